"""Layers that learn the size of their input from the first one, and then become ordinary layers."""

from __future__ import annotations

import inspect
from typing import Any, ClassVar

from minifw._tensor import Tensor
from minifw.autograd.grad_mode import no_grad
from minifw.core import devices, dtypes
from minifw.nn import conv, hooks, linear, normalization
from minifw.nn.module import Module
from minifw.nn.parameter import UninitializedBuffer, UninitializedParameter, is_lazy


class LazyModuleMixin(Module):
    """The first base of a module with uninitialized tensors. It defines `initialize_parameters`.

    That runs before the first forward pass, after which the class is `cls_to_become`, if given.
    Loading a `state_dict` gives the tensors their shapes too.
    """

    cls_to_become: ClassVar[type[Module] | None] = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        hook = type(self)._infer_parameters
        self._initialize_hook = self.register_forward_pre_hook(hook, with_kwargs=True)

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Materialize and fill the tensors, given the arguments of the first call."""
        raise NotImplementedError(f"{type(self).__name__} must define initialize_parameters")

    def has_uninitialized_params(self) -> bool:
        """Whether any of the module's own parameters and buffers still lacks its shape."""
        return any(map(is_lazy, (*self._parameters.values(), *self._buffers.values())))

    def _infer_parameters(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.initialize_parameters(*args, **kwargs)
        if self.has_uninitialized_params():
            raise RuntimeError(f"{type(self).__name__}: has not been fully initialized")
        vars(self).pop("_initialize_hook").remove()
        hooks.adopt(self)  # without hooks, later calls take the fast way
        self.__class__ = self.cls_to_become or type(self)  # type: ignore[assignment]


class _LazyLayer(LazyModuleMixin):
    """The layer that is the next base, without the first of its arguments, which is a size."""

    _size_name: ClassVar[str]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        signature = None
        if cls.__module__ == __name__ and len(cls.__bases__) == 2:
            cls.cls_to_become = cls.__bases__[1]
            size, *others = inspect.signature(cls.cls_to_become).parameters.values()
            cls._size_name = size.name
            signature = inspect.Signature(others) if cls.__init__ is _LazyLayer.__init__ else None
        cls.__signature__ = signature  # type: ignore[attr-defined]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(0, *args, **kwargs)
        for name, tensor in (*self.named_parameters(), *self.named_buffers()):
            if tensor.ndim:  # the count of batches has its shape already
                kind = UninitializedParameter if name in self._parameters else UninitializedBuffer
                setattr(self, name, kind(device=tensor.device, dtype=tensor.dtype))

    def _shapes_for(self, input: Tensor) -> tuple[int, dict[str, tuple[int, ...]]]:
        """The size that the input has, and the shapes that go with it."""
        raise NotImplementedError

    def reset_parameters(self) -> None:
        """As in the ordinary layer, once the size is known."""
        if getattr(self, self._size_name) and not self.has_uninitialized_params():
            super().reset_parameters()  # type: ignore[misc]

    @no_grad()
    def initialize_parameters(self, input: Tensor, *args: Any, **kwargs: Any) -> None:
        size, shapes = self._shapes_for(input)
        is_loaded = not self.has_uninitialized_params()
        for name, shape in shapes.items():
            if is_lazy(tensor := getattr(self, name)):
                tensor.materialize(shape)
            elif tensor is not None and tensor.shape != shape:
                raise RuntimeError(
                    f"{type(self).__name__}: input {list(input.shape)} needs a {name} of shape "
                    f"{list(shape)}, but the loaded one has {list(tensor.shape)}"
                )
        setattr(self, self._size_name, size)
        if not is_loaded:
            self.reset_parameters()


class LazyLinear(_LazyLayer, linear.Linear):
    """`Linear` without `in_features`."""

    def _shapes_for(self, input: Tensor) -> tuple[int, dict[str, tuple[int, ...]]]:
        size = input.size(-1)
        return size, {"weight": (self.out_features, size), "bias": (self.out_features,)}


class _LazyConv(_LazyLayer):
    def _shapes_for(self, input: Tensor) -> tuple[int, dict[str, tuple[int, ...]]]:
        rank, outputs, groups = self._rank, self.out_channels, self.groups
        if input.ndim - rank not in (1, 2) or (size := input.shape[-1 - rank]) % groups:
            raise ValueError(
                f"{type(self).__name__}: expected {rank + 1}D or {rank + 2}D input whose channels "
                f"are divisible by groups={groups}, but got {list(input.shape)}"
            )
        channels = (size, outputs // groups) if self.transposed else (outputs, size // groups)
        return size, {"weight": (*channels, *self.kernel_size), "bias": (outputs,)}


class _LazyNorm(_LazyLayer):
    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: devices.DeviceLike | None = None,
        dtype: dtypes.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def _shapes_for(self, input: Tensor) -> tuple[int, dict[str, tuple[int, ...]]]:
        self._check_input_dim(input)
        is_single = (
            isinstance(self, normalization._InstanceNorm) and input.ndim == self._input_ranks[0]
        )
        size = input.shape[0 if is_single else 1]
        return size, dict.fromkeys(("weight", "bias", "running_mean", "running_var"), (size,))


class LazyConv1d(_LazyConv, conv.Conv1d):
    """`Conv1d` without `in_channels`."""


class LazyConv2d(_LazyConv, conv.Conv2d):
    """`Conv2d` without `in_channels`."""


class LazyConv3d(_LazyConv, conv.Conv3d):
    """`Conv3d` without `in_channels`."""


class LazyConvTranspose1d(_LazyConv, conv.ConvTranspose1d):
    """`ConvTranspose1d` without `in_channels`."""


class LazyConvTranspose2d(_LazyConv, conv.ConvTranspose2d):
    """`ConvTranspose2d` without `in_channels`."""


class LazyConvTranspose3d(_LazyConv, conv.ConvTranspose3d):
    """`ConvTranspose3d` without `in_channels`."""


class LazyBatchNorm1d(_LazyNorm, normalization.BatchNorm1d):
    """`BatchNorm1d` without `num_features`."""


class LazyBatchNorm2d(_LazyNorm, normalization.BatchNorm2d):
    """`BatchNorm2d` without `num_features`."""


class LazyBatchNorm3d(_LazyNorm, normalization.BatchNorm3d):
    """`BatchNorm3d` without `num_features`."""


class LazyInstanceNorm1d(_LazyNorm, normalization.InstanceNorm1d):
    """`InstanceNorm1d` without `num_features`. By default it is affine, and tracks statistics."""


class LazyInstanceNorm2d(_LazyNorm, normalization.InstanceNorm2d):
    """`InstanceNorm2d` without `num_features`. By default it is affine, and tracks statistics."""


class LazyInstanceNorm3d(_LazyNorm, normalization.InstanceNorm3d):
    """`InstanceNorm3d` without `num_features`. By default it is affine, and tracks statistics."""
