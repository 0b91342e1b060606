"""Copies: in another dtype, on another device, or in another memory format."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from minifw import devices, dtypes, layout
from minifw.autograd.graph import Value, is_tensor, unwrap, wrap
from minifw.autograd.op import Op
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array
from minifw.backends.dispatch import widen
from minifw.layout import contiguous_format, preserve_format
from minifw.ops.arguments import array_of, floats_of

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class ToCopy(Op):
    def forward(self, x: Array, dtype: dtypes.dtype) -> Array:
        # Straight from bfloat16, integers that do not fit would not wrap round as others do.
        source = x if dtype.is_floating_point else widen(x)
        return arrays.copy(source, preserve_format, dtype._numpy)

    def backward(self, grad: Value) -> Value:
        return grad  # the engine casts it back


class Clone(Op):
    def forward(self, x: Array, format: layout.memory_format) -> Array:
        return kernels.copy(x, format)

    def backward(self, grad: Value) -> Value:
        return grad


class Move(Op):
    def forward(self, x: Array, source: devices.device, target: devices.device) -> Array:
        return arrays.to_device(x, target)

    def backward(self, grad: Value, source: devices.device, target: devices.device) -> Value:
        return Move.on(grad, target, source)


def detach(input: Tensor) -> Tensor:
    """A tensor on the same memory that is not on the tape."""
    return wrap(array_of("detach", input), None, input._counter)


def clone(input: Tensor, *, memory_format: layout.memory_format = preserve_format) -> Tensor:
    """A copy, through which gradients flow."""
    array_of("clone", input)
    return Clone.apply(input, memory_format)


def is_contiguous(input: Tensor, memory_format: layout.memory_format = contiguous_format) -> bool:
    """Whether the elements lie in memory without gaps, in the order of that format."""
    fits = memory_format is not layout.channels_last or input._array.ndim == 4
    return fits and arrays.has_format(input._array, memory_format)


def contiguous(input: Tensor, memory_format: layout.memory_format = contiguous_format) -> Tensor:
    """The tensor itself if it is contiguous in that format, else a copy that is."""
    return input if is_contiguous(input, memory_format) else Clone.apply(input, memory_format)


def cast(input: Tensor, dtype: dtypes.dtype) -> Tensor:
    """The tensor itself if it has that dtype, else a copy that does."""
    if input._array.dtype == dtype._numpy:
        return input
    return ToCopy.apply(input if dtype.is_floating_point else detach(input), dtype)


def wide(value: Value) -> Value:
    """A tensor, or in a backward rule an array, in float32 if it is of a half type."""
    return ToCopy.on(value, dtypes.float32) if arrays.is_half(unwrap(value)) else value


def widened(op: str, input: Tensor) -> Tensor:
    """`wide`, for an argument that has to be a floating-point tensor."""
    floats_of(op, input)
    return wide(input)


def move(input: Tensor, device: devices.device) -> Tensor:
    """The tensor itself if it is on that (resolved) device, else a copy there."""
    source = arrays.device_of(input._array)
    return input if source is device else Move.apply(input, source, device)


def read_destination(
    args: tuple[Any, ...], device: Any, dtype: Any
) -> tuple[devices.device | None, dtypes.dtype | None]:
    """The device and the dtype that the arguments of `to` ask for."""
    for arg in args:
        if is_tensor(arg):
            device, dtype = arg.device, arg.dtype
        elif isinstance(arg, (dtypes.dtype, type)):
            if dtype is not None:
                raise TypeError(f"to: got two dtypes, {dtype} and {arg}")
            dtype = arg
        elif arg is not None and not isinstance(arg, bool):
            device = arg
    return (
        None if device is None else arrays.resolve_device(device),
        None if dtype is None else dtypes.resolve(dtype),
    )


def to(
    input: Tensor,
    *args: Any,
    device: devices.DeviceLike | None = None,
    dtype: dtypes.dtype | None = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: layout.memory_format = preserve_format,
) -> Tensor:
    """The tensor on a device, in a dtype, or like another tensor; itself if nothing changes."""
    target, dtype = read_destination(args, device, dtype)
    result = input if target is None else move(input, target)
    result = result if dtype is None else cast(result, dtype)
    if memory_format is not preserve_format:
        result = contiguous(result, memory_format)
    # Positional flags are `non_blocking`, then `copy`.
    copy = copy or [arg for arg in args if isinstance(arg, bool)][1:] == [True]
    return clone(input) if copy and result is input else result


def type_as(input: Tensor, other: Tensor) -> Tensor:
    """The tensor with the dtype and the device of `other`."""
    array_of("type_as", other)
    return to(input, other)


def cpu(input: Tensor) -> Tensor:
    """The tensor on the CPU."""
    return move(input, devices.CPU)


def cuda(
    input: Tensor, device: devices.DeviceLike | None = None, non_blocking: bool = False
) -> Tensor:
    """The tensor on a GPU: by default, the current one."""
    target = arrays.resolve_device("cuda" if device is None else device)
    if target.type != "cuda":
        raise RuntimeError(f"cuda: {target} is not a GPU")
    return move(input, target)


def caster(dtype: dtypes.dtype) -> Callable[..., Tensor]:
    """The method, such as `float()`, that converts to one dtype."""

    def method(input: Tensor, memory_format: layout.memory_format = preserve_format) -> Tensor:
        result = cast(input, dtype)
        return result if memory_format is preserve_format else contiguous(result, memory_format)

    method.__doc__ = f"The tensor in {dtype._name}."
    return method
