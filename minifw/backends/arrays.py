"""The few things that are spelled differently for NumPy and CuPy arrays.

Everything else is written with `np.*`, which NumPy hands over to CuPy for a CuPy array.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import numpy as np

from minifw.backends import shape_only
from minifw.backends.cuda import runtime
from minifw.backends.shape_only import NoValues, ShapeOnly
from minifw.backends.stand_in import StandIn, real
from minifw.core import devices
from minifw.core.layout import axis_order, contiguous_format, memory_format, preserve_format

Array: TypeAlias = Any  # a NumPy or a CuPy array, or a `ShapeOnly`
Shape: TypeAlias = tuple[int, ...]

FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
COMPLEX128 = np.dtype(np.complex128)


def is_host(array: Array) -> bool:
    """Whether this is NumPy's: an array, or the scalar that NumPy makes of a 0-d result."""
    return isinstance(array, (np.ndarray, np.generic))


def is_meta(array: Array) -> bool:
    """Whether it has a shape, but no elements."""
    return type(array) is ShapeOnly


def is_float(array: Array) -> bool:
    """Whether the elements are floating-point. NumPy files bfloat16 under the kind `V`."""
    return array.dtype.kind in "fV"


def is_complex(value: Any) -> bool:
    """Whether the elements are complex, of an array or, in a backward rule, of a Tensor."""
    return getattr(value, "_array", value).dtype.kind == "c"


def is_inexact(array: Array) -> bool:
    """Whether the elements are floating-point or complex, and so can have a gradient."""
    return array.dtype.kind in "fVc"


def is_half(array: Array) -> bool:
    """Whether the elements are float16 or bfloat16."""
    return array.itemsize == 2 and array.dtype.kind not in "iu"


def widest(array: Array) -> Any:
    """The dtype of the same kind with the most digits: int64, float64 or complex128."""
    return COMPLEX128 if is_complex(array) else FLOAT64 if is_float(array) else np.dtype(np.int64)


def are_floats(*operands: Array | None) -> bool:
    """Whether all that are given are of float32, and none is empty."""
    return all(a is None or (a.dtype == FLOAT32 and a.size) for a in operands)


def namespace(array: Array) -> Any:
    """The module that makes arrays like this one: `numpy` or `cupy`."""
    if is_host(array):
        return np
    if type(array) is StandIn:
        return namespace(array.first)
    return shape_only.xp if is_meta(array) else runtime.cupy()


def device_of(array: Array) -> devices.device:
    """Where the array lives."""
    if is_host(array):
        return devices.CPU
    if type(array) is StandIn:
        return device_of(array.first)
    return devices.META if is_meta(array) else runtime.device(array.device.id)


def resolve_device(
    requested: devices.DeviceLike | None, fallback: devices.device = devices.CPU
) -> devices.device:
    """The existing device that a `device=` argument stands for."""
    if requested is None:
        return fallback
    device = requested if isinstance(requested, devices.device) else devices.device(requested)
    if device.type == "cuda":
        return runtime.device(device.index)
    if device.type not in ("cpu", "meta"):
        raise RuntimeError(f"cannot use device '{device}': minifw runs on 'cpu' and on 'cuda'")
    return devices.CPU if device.type == "cpu" else devices.META


def get_default_device() -> devices.device:
    """Where the creation functions put a tensor, unless they are told."""
    return resolve_device(devices.or_default(None))


def making_on(device: devices.device) -> AbstractContextManager[Any]:
    """A context that gives the array module, whose new arrays then live on `device`."""
    if device.index is None:
        return nullcontext(shape_only.xp if device is devices.META else np)
    return runtime.using(device.index)


def to_host(array: Array) -> np.ndarray[Any, Any]:
    """The values as a NumPy array. Every read by the host comes through here."""
    if is_meta(array):
        raise NoValues
    if type(array) is StandIn:
        return np.asarray(array)  # which explains why not
    return array if is_host(array) else runtime.download(array)


def to_device(array: Array, device: devices.device) -> Array:
    """The array itself if it is on `device`, else a copy there with the same order of axes."""
    if device_of(array) is device:
        return array
    order = axis_order(array)
    outermost_first = array.transpose(order)
    if device is devices.META:
        return restore_axes(shape_only.empty(outermost_first.shape, array.dtype), order)
    if device.index is None or is_meta(array):
        return restore_axes(to_host(outermost_first), order)
    return restore_axes(runtime.upload(outermost_first, device.index), order)


def empty(like: Array, shape: Shape, order: Sequence[int], dtype: Any = None) -> Array:
    """An uninitialised array beside `like`, with its axes in memory in the given order."""
    memory = namespace(like).empty([shape[axis] for axis in order], dtype or like.dtype)
    return restore_axes(memory, order)


def empty_in(format: memory_format, like: Array, shape: Shape, dtype: Any = None) -> Array:
    """An uninitialised array beside `like`, and of its rank, in that memory format."""
    if format is contiguous_format:
        return namespace(like).empty(shape, dtype or like.dtype)
    return empty(like, shape, axis_order(like, format), dtype)


def in_order_of_operands(function: Callable[..., Array], values: Sequence[Any]) -> Array:
    """An elementwise function's result, lying in memory as the first operand of its size does.

    NumPy falls back on row-major order when the operands disagree, and CuPy always does.
    """
    operands = [value for value in values if getattr(value, "ndim", 0)]
    if all(operand.flags.c_contiguous for operand in operands):
        return function(*values)
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    full = (x for x in operands if x.shape == shape and not has_repeats(x))
    if (lead := next(full, None)) is None:
        return function(*values)
    order = axis_order(lead)
    turned = (
        x[(None,) * (len(shape) - x.ndim)].transpose(order) if getattr(x, "ndim", 0) else x
        for x in values
    )
    return restore_axes(function(*turned), order)


def restore_axes(array: Array, order: Sequence[int]) -> Array:
    """Undo `array.transpose(order)`."""
    inverse = sorted(range(len(order)), key=order.__getitem__)
    return array if inverse == list(order) == sorted(order) else array.transpose(inverse)


def copy(array: Array, format: memory_format = preserve_format, dtype: Any = None) -> Array:
    """A dense copy, optionally in another memory format or dtype."""
    if format is preserve_format and array.flags.c_contiguous:
        return array.astype(dtype or array.dtype)
    result = empty(array, array.shape, axis_order(array, format), dtype)
    result[...] = array
    return result


def has_format(array: Array, format: memory_format) -> bool:
    """Whether the array is dense, with its axes in memory in the order of that format."""
    return real(array).transpose(axis_order(array, format)).flags.c_contiguous


def in_format(array: Array, format: memory_format) -> Array:
    """The array itself if it has that memory format, else a copy that does."""
    return array if has_format(array, format) else copy(array, format)


def address(array: Array) -> int:
    """The location in memory of the first element."""
    array = real(array)
    return array.__array_interface__["data"][0] if is_host(array) else array.data.ptr


def shares_memory(view: Array, array: Array) -> bool:
    """Whether `view`, which was made from `array`, looks at the same memory."""
    if type(view) is np.ndarray:
        return np.may_share_memory(view, array)
    if type(view) is StandIn:
        return shares_memory(view.first, real(array))
    return view.size > 0 and view.data.mem is array.data.mem


def overlap(first: Array, second: Array) -> bool:
    """Whether two arrays of one device span some of the same memory, however they were made."""
    first, second = real(first), real(second)
    if is_host(first):
        return np.may_share_memory(first, second)
    if is_meta(first):
        return shares_memory(first, second)
    (start, end), (other_start, other_end) = map(runtime.cupy().byte_bounds, (first, second))
    return start < other_end and other_start < end


def has_repeats(array: Array) -> bool:
    """Whether several elements are one place in memory, as after `expand`."""
    return (
        0 in array.strides
        and array.size > 1
        and any(
            stride == 0 and size > 1
            for size, stride in zip(array.shape, array.strides, strict=True)
        )
    )


def restride(array: Array, shape: Sequence[int], strides: Sequence[int]) -> Array:
    """A view that starts where `array` does, with any shape and strides (in bytes)."""
    if array.itemsize == 1 and array.dtype.kind == "f":  # NumPy cannot describe float8_e5m2
        return restride(array.view(np.uint8), shape, strides).view(array.dtype)
    return namespace(array).lib.stride_tricks.as_strided(array, tuple(shape), tuple(strides))


def as_pairs(array: Array) -> Array:
    """A view of a complex array's two parts, along a new last axis."""
    return array[..., None].view(array.dtype.char.lower())


def from_pairs(pairs: Array) -> Array:
    """The inverse of `as_pairs`."""
    return (pairs if pairs.size else pairs.copy()).view(pairs.dtype.char.upper())[..., 0]


def broadcast(array: Array, shape: Shape) -> Array:
    """A view stretched to `shape`. Unlike NumPy's own, it is as writable as `array`."""
    if type(array) is np.ndarray and array.shape == shape:
        return array[...]
    if type(array) is np.ndarray and array.size == 1 and array.ndim <= len(shape):
        return np.ndarray(shape, array.dtype, array, 0, (0,) * len(shape))  # much the quicker way
    view = np.broadcast_to(array, shape)
    if type(array) is np.ndarray:
        view.flags.writeable = array.flags.writeable
    return view
