"""Making tensors: from data, filled with one value, or as ranges."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np

from minifw.autograd.graph import is_tensor, wrap
from minifw.autograd.op import New
from minifw.backends import allocations, arrays, kernels
from minifw.backends.arrays import Array, Shape
from minifw.backends.cuda import runtime
from minifw.backends.pieces import is_large, pieces
from minifw.backends.stand_in import StandIn
from minifw.core import devices, dtypes, layout
from minifw.core.layout import layout as Layout
from minifw.core.slips import warn
from minifw.ops.array.conversion import to
from minifw.ops.base.aliasing import batched_like, is_differentiated
from minifw.ops.base.arguments import Operand, array_of, ints_of, number_of, scalar_of
from minifw.ops.base.results import write_out
from minifw.ops.base.writing import check_storable, filler_for, scalar_for
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Options(TypedDict, total=False):
    """The keywords that all creation functions take. `pin_memory` is a hint, and has no effect."""

    dtype: dtypes.dtype | None
    device: devices.DeviceLike | None
    layout: Layout | None
    requires_grad: bool
    pin_memory: bool
    out: Tensor | None


def _chosen(
    op: str, options: Options, dtype: dtypes.dtype | None, like: Tensor | None
) -> tuple[dtypes.dtype, devices.device]:
    """The options decide; failing them `out`, then `like`, then `dtype` and the defaults."""
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"{op}() got an unexpected keyword argument {unknown.pop()!r}")
    if options.get("layout") not in (None, layout.strided):
        raise TypeError(f"{op}: layout must be minifw.strided, but is {options['layout']!r}")
    out = options.get("out")
    model = like if out is None else out
    dtype = dtypes.resolve(options.get("dtype"), dtype if model is None else model.dtype)
    if out is not None and dtype is not out.dtype:
        raise RuntimeError(f"{op}: dtype is {dtype._name}, but out is {out.dtype._name}")
    if model is None:
        return dtype, arrays.resolve_device(devices.or_default(options.get("device")))
    return dtype, arrays.resolve_device(options.get("device"), model.device)


def _finished(op: str, result: Tensor, options: Options) -> Tensor:
    result = write_out(op, result, options.get("out"))
    return result.requires_grad_() if options.get("requires_grad") else result


def create(
    op: str,
    build: Callable[[Any, dtypes.dtype], Array],
    options: Options,
    dtype: dtypes.dtype | None = None,
    like: Tensor | None = None,
) -> Tensor:
    """A tensor from `build(array module, dtype)`, as the options ask for it."""
    chosen, device = _chosen(op, options, dtype, like)
    result = New.apply(op, device, lambda xp: build(xp, chosen))
    if like is not None and type(like._array) is StandIn:  # each example gets its own
        result = batched_like(result, like).clone()
    return _finished(op, result, options)


def shape_of(op: str, sizes: Sequence[Any], size: Sequence[int] | None = None) -> Shape:
    """The shape of a new tensor: given as integers, as one sequence, or by the keyword `size`."""
    if not sizes and size is None:
        raise TypeError(f"{op}: needs a size; that of a 0-d tensor is ()")
    shape = ints_of(op, sizes if size is None else size)
    if min(shape, default=0) < 0:
        raise RuntimeError(f"{op}: cannot create a tensor with negative dimension: {list(shape)}")
    return shape


def _plain(data: Any, found: set[dtypes.dtype]) -> Any:
    """Nested data in a form that NumPy reads. The dtypes of its elements go into `found`."""
    if is_tensor(data):
        if data.numel() != 1:
            raise TypeError(f"tensor: a list holds a tensor {list(data.shape)}; use minifw.stack")
        found.add(data.dtype)
        return data.item()
    if isinstance(data, (np.ndarray, np.generic)):
        found.add(dtypes.of_array(data))
    elif isinstance(data, (int, float, complex)):
        found.add(dtypes.of_number(data))
    elif isinstance(data, (str, bytes)) or not isinstance(data, Sequence):
        raise TypeError(f"tensor: cannot make a tensor of {type(data).__name__}")
    elif (kinds := set(map(type, data))) <= {bool, int, float, complex}:
        found.update(dtypes.of_number(kind()) for kind in kinds)
    else:
        return [_plain(item, found) for item in data]
    return data


def _array_from(data: Any, dtype: dtypes.dtype) -> Array:
    try:
        return np.array(data, dtype._numpy)
    except OverflowError:  # `scalar_for` wraps a negative number round in uint8, or says why not
        storable = np.frompyfunc(lambda number: scalar_for("tensor", number, dtype), 1, 1)
        return np.array(storable(np.array(data, object)), dtype._numpy)


def _is_on_a_gpu(data: Any) -> bool:
    return not is_tensor(data) and hasattr(data, "__cuda_array_interface__")


@op()
def tensor(data: Any, **options: Unpack[Options]) -> Tensor:
    """A new tensor with a copy of the data: numbers, nested lists, an array or a tensor."""
    if is_tensor(data):
        warn("tensor: a copy of a tensor made this way has no history; write .detach().clone()")
    elif _is_on_a_gpu(data):
        data = as_tensor(data)
    if is_tensor(data):
        options["device"] = devices.or_default(options.get("device"))
        dtype, device = _chosen("tensor", options, None, data)
        return _finished("tensor", to(data.detach(), device, dtype, copy=True), options)
    found: set[dtypes.dtype] = set()
    # Given a dtype, an array of numbers will do even if a tensor cannot hold it as it is.
    if not (options.get("dtype") and isinstance(data, np.ndarray) and data.dtype.kind in "iuf"):
        data = _plain(data, found)

    def build(xp: Any, dtype: dtypes.dtype) -> Array:
        return xp.asarray(_array_from(data, dtype))

    return create(
        "tensor", build, options, functools.reduce(dtypes.promote_types, found) if found else None
    )


@op()
def from_numpy(ndarray: np.ndarray[Any, Any]) -> Tensor:
    """A tensor on the array's own memory: a write to either shows in both."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy: expected np.ndarray, but got {type(ndarray).__name__}")
    if not ndarray.dtype.isnative:
        raise ValueError("from_numpy: the array's byte order is not native; convert it first")
    dtypes.of_array(ndarray)
    if not ndarray.flags.aligned or any(stride % ndarray.itemsize for stride in ndarray.strides):
        raise ValueError("from_numpy: the array is not aligned to its element size; copy it first")
    return wrap(allocations.borrowed(ndarray))


@op()
def as_tensor(
    data: Any, dtype: dtypes.dtype | None = None, device: devices.DeviceLike | None = None
) -> Tensor:
    """The data as a tensor, sharing its memory and its history wherever that is possible."""
    if isinstance(data, np.ndarray) and data.dtype.name in dtypes.BY_NAME:
        data = from_numpy(data)
    elif _is_on_a_gpu(data):
        data = wrap(runtime.borrow(data))
        dtypes.of_array(data._array)
    if is_tensor(data):
        return to(data, dtype=dtype, device=devices.or_default(device))
    return tensor(data, dtype=dtype, device=device)


def _filled(
    op: str,
    shape: Shape,
    value: Any,
    options: Options,
    dtype: dtypes.dtype | None = None,
    like: Tensor | None = None,
    order: Shape | None = None,
) -> Tensor:
    if is_tensor(value):
        result = _filled(op, shape, None, options | {"requires_grad": False}, dtype, like, order)
        check_storable(op, value, result.dtype)
        return result.fill_(value.reshape(())).requires_grad_(options.get("requires_grad", False))

    def build(xp: Any, dtype: dtypes.dtype) -> Array:
        array = xp.empty([shape[axis] for axis in order] if order else shape, dtype._numpy)
        array = arrays.restore_axes(array, order) if order else array
        if value is not None:
            kernels.assign(array, filler_for(op, value, dtype, array.size))
        return array

    return create(op, build, options, dtype, like)


def _filler(name: str, value: int | None, contents: str) -> list[Callable[..., Tensor]]:
    """The three forms of `zeros` and its kin: `zeros`, `zeros_like` and `new_zeros`."""

    def plain(*sizes: Any, size: Sequence[int] | None = None, **options: Unpack[Options]) -> Tensor:
        return _filled(name, shape_of(name, sizes, size), value, options)

    def like(
        input: Tensor,
        *,
        memory_format: layout.memory_format = layout.preserve_format,
        **options: Unpack[Options],
    ) -> Tensor:
        return _like(f"{name}_like", input, value, memory_format, options)

    def new(
        self: Tensor, *sizes: Any, size: Sequence[int] | None = None, **options: Unpack[Options]
    ) -> Tensor:
        shape = shape_of(f"new_{name}", sizes, size)
        return _filled(f"new_{name}", shape, value, options, like=self)

    plain.__doc__ = f"A tensor of that size, {contents}."
    like.__doc__ = f"A tensor like the input, {contents}."
    new.__doc__ = f"A tensor of that size and this dtype and device, {contents}."
    return [
        op(name=name)(plain),
        op(name=f"{name}_like")(like),
        op(home="Tensor", name=f"new_{name}")(new),
    ]


def _fill_value(op: str, given: Any) -> Any:
    """A number, or a tensor that stands for one and need not be read."""
    is_plain = is_tensor(given) and given.numel() == 1 and not is_differentiated(given)
    return given if is_plain else scalar_of(op, "fill_value", given)


def _like(
    op: str, input: Tensor, value: Any, format: layout.memory_format, options: Options
) -> Tensor:
    array = array_of(op, input)
    return _filled(
        op, array.shape, value, options, like=input, order=layout.axis_order(array, format)
    )


empty, empty_like, new_empty = _filler("empty", None, "not initialised")
zeros, zeros_like, new_zeros = _filler("zeros", 0, "filled with 0")
ones, ones_like, new_ones = _filler("ones", 1, "filled with 1")


@op()
def full(size: Sequence[int], fill_value: Operand, **options: Unpack[Options]) -> Tensor:
    """A tensor of that size, filled with one value, whose type decides the default dtype."""
    value = _fill_value("full", fill_value)
    number = value.dtype._numpy.type(0).item() if is_tensor(value) else value
    return _filled("full", shape_of("full", (), size), value, options, dtypes.of_number(number))


@op()
def full_like(
    input: Tensor,
    fill_value: Operand,
    *,
    memory_format: layout.memory_format = layout.preserve_format,
    **options: Unpack[Options],
) -> Tensor:
    """A tensor like the input, filled with one value."""
    value = _fill_value("full_like", fill_value)
    return _like("full_like", input, value, memory_format, options)


@op(home="Tensor")
def new_full(
    self: Tensor, size: Sequence[int], fill_value: Operand, **options: Unpack[Options]
) -> Tensor:
    """A tensor of that size and this dtype and device, filled with one value."""
    value = _fill_value("new_full", fill_value)
    return _filled("new_full", shape_of("new_full", (), size), value, options, like=self)


@op(home="Tensor")
def new_tensor(self: Tensor, data: Any, **options: Unpack[Options]) -> Tensor:
    """`tensor`, with this one's dtype and device."""
    defaults: Options = {"dtype": self.dtype, "device": self.device}
    return tensor(data, **(defaults | options))


@op()
def arange(
    start: float | None = None,
    end: float | None = None,
    step: float = 1,
    **options: Unpack[Options],
) -> Tensor:
    """start, start + step, and so on, stopping before `end`. One number alone is the end."""
    given = (0, start, step) if end is None else (0 if start is None else start, end, step)
    first, stop, stride = (number_of("arange", "a bound", number) for number in given)
    if not (stride and math.isfinite(stop - first) and (stop - first) / stride >= 0):
        raise RuntimeError(f"arange: cannot get from {first} to {stop} in steps of {stride}")
    if options.get("dtype") is dtypes.int64:
        if not int(stride):
            raise ValueError(f"arange: the step {stride} is 0 in int64")
        first, stop, stride = int(first), int(stop), int(stride)
    whole = all(isinstance(number, int) for number in (first, stop, stride))
    count = (
        len(range(int(first), int(stop), int(stride)))
        if whole
        else math.ceil((stop - first) / stride)
    )

    def build(xp: Any, dtype: dtypes.dtype) -> Array:
        if dtype is dtypes.bool or dtype.is_complex:
            raise NotImplementedError(f"arange: is not defined for {dtype._name}")
        kind = float if dtype.is_floating_point else int
        return (kind(first) + kind(stride) * xp.arange(count)).astype(dtype._numpy, copy=False)

    return create("arange", build, options, dtypes.int64 if whole else None)


def _spaced(
    op: str, start: Operand, end: Operand, steps: int, base: float | None, options: Options
) -> Tensor:
    if shapes := [list(bound.shape) for bound in (start, end) if is_tensor(bound) and bound.ndim]:
        raise RuntimeError(f"{op}: start and end must be numbers or 0-d, but one is {shapes[0]}")
    first, last = (scalar_of(op, "a bound", number) for number in (start, end))
    usual = dtypes.of_number(first * last * 1.0)
    (count,) = shape_of(op, (steps,))

    def build(xp: Any, dtype: dtypes.dtype) -> Array:
        if usual.is_complex and not dtype.is_complex:
            raise RuntimeError(f"{op}: {dtype._name} cannot hold the bounds {first} and {last}")
        ends = (first, last) if dtype._is_inexact else (int(first), int(last))
        result, step = xp.empty(count, dtype._numpy), (ends[1] - ends[0]) / max(count - 1, 1)
        if dtype is dtypes.float32 and base is None:  # PyTorch's last bit, for thresholds' sake
            ends = float(np.float32(first)), float(np.float32(last))
            step = float(np.float32(ends[1] - ends[0]) / np.float32(max(count - 1, 1)))
        for (run,) in pieces(result) if is_large(result) else [(slice(0, count),)]:
            places = xp.arange(run.start, min(run.stop, count), dtype=np.float64)
            from_start, from_end = ends[0] + places * step, ends[1] - (count - 1 - places) * step
            values = np.where(places < max(count // 2, 1), from_start, from_end)
            result[run] = values if base is None else base**values
        return result

    return create(op, build, options, usual)


@op()
def linspace(start: Operand, end: Operand, steps: int, **options: Unpack[Options]) -> Tensor:
    """`steps` evenly spaced values from `start` to `end`, both included."""
    return _spaced("linspace", start, end, steps, None, options)


@op()
def logspace(
    start: Operand, end: Operand, steps: int, base: float = 10.0, **options: Unpack[Options]
) -> Tensor:
    """`base` to the power of each value of `linspace(start, end, steps)`."""
    return _spaced("logspace", start, end, steps, number_of("logspace", "base", base), options)


@op()
def eye(n: int, m: int | None = None, **options: Unpack[Options]) -> Tensor:
    """An n by m matrix with ones on its diagonal. By default it is square."""
    shape = shape_of("eye", (n, n if m is None else m))
    return create("eye", lambda xp, dtype: xp.eye(*shape, dtype=dtype._numpy), options)
