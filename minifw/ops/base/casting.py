"""Bringing a tensor to a dtype or a device."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd.graph import Value, widen
from minifw.autograd.op import LinearOp
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array
from minifw.backends.shape_only import NoValues
from minifw.core import devices, dtypes, layout
from minifw.core.layout import preserve_format
from minifw.core.slips import warn

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Copying(LinearOp):
    """An op that moves elements and computes nothing."""

    takes_any_dtype = True


class ToCopy(Copying):
    def forward(self, x: Array, dtype: dtypes.dtype) -> Array:
        # Straight from bfloat16, integers that do not fit would not wrap round as others do.
        source = x if dtype._is_inexact else widen(x)
        if dtype is dtypes.float8_e4m3fn:  # it has no infinity, and would overflow to NaN
            source = np.clip(source.astype(np.float32), -448, 448)
        return kernels.copy(source, preserve_format, dtype._numpy)

    def backward(self, grad: Value) -> Value:
        return grad  # the engine casts it back


class Clone(Copying):
    def forward(self, x: Array, format: layout.memory_format) -> Array:
        return kernels.copy(x, format)

    def backward(self, grad: Value) -> Value:
        return grad


class Move(Copying):
    def forward(self, x: Array, source: devices.device, target: devices.device) -> Array:
        return arrays.to_device(x, target)

    @classmethod
    def outline(cls, *values: Any) -> Any:
        raise NoValues

    def backward(self, grad: Value, source: devices.device, target: devices.device) -> Value:
        return Move.on(grad, target, source)


def cast(input: Tensor, dtype: dtypes.dtype) -> Tensor:
    """The tensor itself if it has that dtype, else a copy that does."""
    if input._array.dtype == dtype._numpy:
        return input
    if input._array.dtype.kind == "c" and not dtype.is_complex and dtype is not dtypes.bool:
        warn("casting complex values to a real dtype discards the imaginary part")
        input = input.real
    return ToCopy.apply(input if dtype._is_inexact else input.detach(), dtype)


def move(input: Tensor, device: devices.device) -> Tensor:
    """The tensor itself if it is on that (resolved) device, else a copy there."""
    source = arrays.device_of(input._array)
    return input if source is device else Move.apply(input, source, device)
