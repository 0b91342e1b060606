"""Weights that are computed from other parameters before each forward pass."""

from __future__ import annotations

from typing import Any

from minifw._tensor import Tensor
from minifw.autograd.grad_mode import no_grad
from minifw.nn import functional as F
from minifw.nn.module import Module, _Module
from minifw.nn.parameter import Parameter


def lengths(weight: Tensor, dim: int | None) -> Tensor:
    """The norm of each slice along `dim`."""
    if dim is None or dim == -1:  # PyTorch takes -1 for "the whole tensor"
        return weight.norm()
    others = [axis for axis in range(weight.ndim) if axis != dim % weight.ndim]
    return weight.norm(2, others, keepdim=True) if others else weight.abs()


def as_matrix(weight: Tensor, dim: int) -> Tensor:
    """A row for each slice along `dim`."""
    return weight.movedim(dim, 0).reshape(weight.shape[dim], -1)


def spectral_axis(module: Module, n_power_iterations: int, dim: int | None) -> int:
    """Check a spectral norm's settings, and give its axis: by default, that of the outputs."""
    if n_power_iterations < 1:
        raise ValueError(
            f"spectral_norm: n_power_iterations must be positive, not {n_power_iterations}"
        )
    return int(getattr(module, "transposed", False)) if dim is None else dim


class _Reparametrization:
    """A forward pre-hook that sets the module's attribute `name`."""

    parts: tuple[str, ...]  # the suffixes of what the weight is computed from

    def __init__(self, name: str) -> None:
        self.name = name

    def weight(self, module: Module, training: bool) -> Tensor:
        raise NotImplementedError

    def __call__(self, module: Module, args: Any) -> None:
        setattr(module, self.name, self.weight(module, module.training))

    def take_weight(self, module: Module) -> Parameter:
        """Remove the parameter that this is to replace, and return it."""
        weight = module._parameters.get(self.name)
        if weight is None:
            raise ValueError(
                f"{type(module).__name__} has no parameter {self.name!r}, or it is normalised "
                "already"
            )
        delattr(module, self.name)
        module.register_forward_pre_hook(self)
        return weight

    @classmethod
    def remove(cls, module: _Module, name: str) -> _Module:
        """Make the weight a plain parameter again, with its present value."""
        for key, hook in module._forward_pre_hooks.items():
            if isinstance(hook, cls) and hook.name == name:
                weight = Parameter(hook.weight(module, training=False).detach())
                for suffix in ("", *hook.parts):
                    delattr(module, name + suffix)
                del module._forward_pre_hooks[key]
                module.register_parameter(name, weight)
                return module
        raise ValueError(f"{type(module).__name__} has no {cls.__name__} on {name!r}")


class WeightNorm(_Reparametrization):
    parts = ("_g", "_v")

    def __init__(self, name: str, dim: int | None) -> None:
        super().__init__(name)
        self.dim = dim

    def weight(self, module: Module, training: bool) -> Tensor:
        length, direction = (getattr(module, self.name + suffix) for suffix in self.parts)
        return direction * (length / lengths(direction, self.dim))


def weight_norm(module: _Module, name: str = "weight", dim: int | None = 0) -> _Module:
    """Learn a weight as a length `weight_g` and a direction `weight_v`, one each along `dim`."""
    hook = WeightNorm(name, dim)
    weight = hook.take_weight(module).detach()
    module.register_parameter(f"{name}_g", Parameter(lengths(weight, dim)))
    module.register_parameter(f"{name}_v", Parameter(weight))
    setattr(module, name, hook.weight(module, training=False).detach())
    return module


def remove_weight_norm(module: _Module, name: str = "weight") -> _Module:
    """Undo `weight_norm`, keeping the weight's value."""
    return WeightNorm.remove(module, name)


class SpectralNorm(_Reparametrization):
    parts = ("_orig", "_u", "_v")

    def __init__(self, name: str, n_power_iterations: int, dim: int, eps: float) -> None:
        super().__init__(name)
        self.n_power_iterations, self.dim, self.eps = n_power_iterations, dim, eps

    def weight(self, module: Module, training: bool) -> Tensor:
        weight, left, right = (getattr(module, self.name + suffix) for suffix in self.parts)
        matrix = as_matrix(weight, self.dim)
        with no_grad():
            for _ in range(self.n_power_iterations if training else 0):
                right.copy_(F.normalize(left @ matrix, dim=0, eps=self.eps))
                left.copy_(F.normalize(matrix @ right, dim=0, eps=self.eps))
        # On copies, as a GAN runs forward again, which moves the two, before it runs backward.
        return weight / (left.clone() @ (matrix @ right.clone()))


def spectral_norm(
    module: _Module,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> _Module:
    """Divide a weight by its largest singular value, which power iteration tracks in training."""
    outputs_axis = spectral_axis(module, n_power_iterations, dim)
    hook = SpectralNorm(name, n_power_iterations, outputs_axis, eps)
    weight = hook.take_weight(module)
    module.register_parameter(f"{name}_orig", weight)
    for suffix, size in zip(("_u", "_v"), as_matrix(weight, outputs_axis).shape, strict=True):
        module.register_buffer(
            name + suffix, F.normalize(weight.new_empty(size).normal_(), dim=0, eps=eps)
        )
    setattr(module, name, weight.data)
    return module


def remove_spectral_norm(module: _Module, name: str = "weight") -> _Module:
    """Undo `spectral_norm`, keeping the weight's value."""
    return SpectralNorm.remove(module, name)
