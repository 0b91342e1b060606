"""Bringing a tensor to a dtype or a device."""

from __future__ import annotations

from typing import TYPE_CHECKING

from minifw.autograd.graph import Value, widen
from minifw.autograd.op import LinearOp
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array
from minifw.core import devices, dtypes, layout
from minifw.core.layout import preserve_format

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class ToCopy(LinearOp):
    def forward(self, x: Array, dtype: dtypes.dtype) -> Array:
        # Straight from bfloat16, integers that do not fit would not wrap round as others do.
        source = x if dtype.is_floating_point else widen(x)
        return arrays.copy(source, preserve_format, dtype._numpy)

    def backward(self, grad: Value) -> Value:
        return grad  # the engine casts it back


class Clone(LinearOp):
    def forward(self, x: Array, format: layout.memory_format) -> Array:
        return kernels.copy(x, format)

    def backward(self, grad: Value) -> Value:
        return grad


class Move(LinearOp):
    def forward(self, x: Array, source: devices.device, target: devices.device) -> Array:
        return arrays.to_device(x, target)

    def backward(self, grad: Value, source: devices.device, target: devices.device) -> Value:
        return Move.on(grad, target, source)


def cast(input: Tensor, dtype: dtypes.dtype) -> Tensor:
    """The tensor itself if it has that dtype, else a copy that does."""
    if input._array.dtype == dtype._numpy:
        return input
    return ToCopy.apply(input if dtype.is_floating_point else input.detach(), dtype)


def move(input: Tensor, device: devices.device) -> Tensor:
    """The tensor itself if it is on that (resolved) device, else a copy there."""
    source = arrays.device_of(input._array)
    return input if source is device else Move.apply(input, source, device)
