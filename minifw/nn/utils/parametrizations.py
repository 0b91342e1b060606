"""Ready-made parametrizations. `parametrize.remove_parametrizations` takes them off again."""

from __future__ import annotations

import functools
from typing import Any, TypeVar

from minifw._tensor import Tensor
from minifw.autograd.grad_mode import no_grad
from minifw.nn import functional as F
from minifw.nn.module import Module
from minifw.nn.utils.parametrize import register_parametrization
from minifw.nn.utils.reparametrizing import as_matrix, lengths

__all__ = ["spectral_norm", "weight_norm"]

_Module = TypeVar("_Module", bound=Module)


def _tensor_of(caller: str, module: Module, name: str) -> Tensor:
    if not isinstance(weight := getattr(module, name, None), Tensor):
        raise ValueError(f"{caller}: {type(module).__name__} has no parameter or buffer {name!r}")
    return weight


class _WeightNorm(Module):
    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return weight_v * (weight_g / lengths(weight_v, self.dim))

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return lengths(weight, self.dim), weight


def _rename_older_keys(name: str, state_dict: dict[str, Any], prefix: str, *_: Any) -> None:
    for k, key in enumerate((f"{prefix}{name}_g", f"{prefix}{name}_v")):
        if key in state_dict:
            state_dict[f"{prefix}parametrizations.{name}.original{k}"] = state_dict.pop(key)


def weight_norm(module: _Module, name: str = "weight", dim: int | None = 0) -> _Module:
    """Learn a weight as a length and a direction, one each along `dim`.

    The checkpoints of the older `nn.utils.weight_norm` load too.
    """
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module._register_load_state_dict_pre_hook(functools.partial(_rename_older_keys, name))
    return module


class _SpectralNorm(Module):
    def __init__(
        self, weight: Tensor, n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12
    ) -> None:
        super().__init__()
        if n_power_iterations < 1:
            raise ValueError(
                f"spectral_norm: n_power_iterations must be positive, not {n_power_iterations}"
            )
        self.n_power_iterations, self.dim, self.eps = n_power_iterations, dim, eps
        if weight.ndim > 1:
            matrix = as_matrix(weight, dim)
            for name, size in zip(("_u", "_v"), matrix.shape, strict=True):
                self.register_buffer(name, self._unit(matrix.new_empty(size).normal_()))
            self._iterate(matrix, 15)

    def _unit(self, vector: Tensor) -> Tensor:
        return F.normalize(vector, dim=0, eps=self.eps)

    @no_grad()
    def _iterate(self, matrix: Tensor, count: int) -> None:
        for _ in range(count):
            self._u.copy_(self._unit(matrix @ self._v))
            self._v.copy_(self._unit(self._u @ matrix))

    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return self._unit(weight)
        matrix = as_matrix(weight, self.dim)
        self._iterate(matrix, self.n_power_iterations if self.training else 0)
        # On copies, as a GAN runs forward again, which moves the two, before it runs backward.
        return weight / (self._u.clone() @ (matrix @ self._v.clone()))

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: _Module,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> _Module:
    """Divide a weight by its largest singular value, which power iteration tracks in training."""
    weight = _tensor_of("spectral_norm", module, name)
    outputs_axis = int(getattr(module, "transposed", False)) if dim is None else dim
    return register_parametrization(
        module, name, _SpectralNorm(weight, n_power_iterations, outputs_axis, eps)
    )
