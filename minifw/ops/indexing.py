"""Reading and assigning by index."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw import dtypes
from minifw.autograd.graph import Value, is_tensor, unwrap, wrap
from minifw.autograd.op import Op
from minifw.autograd.scatter import Scatter
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array
from minifw.ops.arguments import array_of, axis_of
from minifw.ops.conversion import cast, move
from minifw.ops.elementwise import Where
from minifw.ops.ownership import fresh
from minifw.ops.promotion import as_operand, convert
from minifw.ops.value_checks import in_range
from minifw.ops.writing import Assign, deliver, filler_for, write
from minifw.slips import warn

if TYPE_CHECKING:
    from minifw._tensor import Tensor

ALL = slice(None)


class Slice(Op):
    """Integers, slices and new axes. The index has an `...`, so that a 0-d result is a view too."""

    may_alias = True

    def forward(self, x: Array, index: tuple[Any, ...]) -> Array:
        return x[index]

    def backward(self, grad: Value, index: tuple[Any, ...]) -> Value:
        return Scatter(index, grad)


class Index(Op):
    """For each leading axis, `ALL` or a tensor of positions that are known to be in range."""

    def forward(self, x: Array, *index: Any) -> Array:
        if len(index) == 1 and index[0] is not ALL and index[0].ndim:
            return kernels.take_rows(x, index[0])
        result = x[index]
        # NumPy lays the indexed axes out first, whatever their place in the shape.
        return result if result.flags.c_contiguous else result.copy(order="C")

    def backward(self, grad: Value, *index: Any) -> Value:
        return Scatter(index, grad)


def positions_in(op: str, index: Tensor, input: Tensor, axis: int, negative: bool) -> Tensor:
    """An index tensor for one axis of the input, checked and on the input's device."""
    if array_of(op, index).dtype.kind != "i" or index._array.itemsize < 4:
        error = IndexError if op == "index" else RuntimeError
        raise error(f"{op}: an index must be int64 or int32, but is {index.dtype._name}")
    if index.is_cuda and not input.is_cuda:
        raise RuntimeError(f"{op}: the index is on {index.device}, but the tensor is on cpu")
    size = input._array.shape[axis]
    complaint = f"{op}: index {{}} is out of bounds for dimension {axis} with size {size}"
    return move(in_range(index, -size if negative else 0, size, complaint), input.device)


def _normalized(item: Any) -> Any:
    """An item of a key as None, `...`, a bool, an int, a slice of ints, or a tensor with axes."""
    if item is None or item is ... or isinstance(item, int):
        return item
    if isinstance(item, slice):
        bounds = (item.start, item.stop, item.step)
        return slice(*[bound if bound is None else operator.index(bound) for bound in bounds])
    if isinstance(item, (list, tuple, range, np.ndarray, np.generic)):
        array = np.array(item)
        if array.dtype.kind not in "biuf":
            raise TypeError(f"an index must hold integers or bools, but holds {array.dtype}")
        is_mask = array.dtype == np.bool_ or (array.ndim and array.dtype == np.uint8)
        is_float = array.dtype.kind == "f" and array.size  # NumPy takes `[]` for floats
        item = wrap(array if is_mask or is_float else array.astype(np.int64))
    if not is_tensor(item) or item.dtype.is_floating_point:
        kind = item.dtype._name if is_tensor(item) else type(item).__name__
        raise IndexError(
            "only integers, slices, `...`, None, and integer or bool tensors and lists are valid "
            f"indices, but got {kind}"
        )
    if item.dtype is dtypes.uint8:
        warn("a uint8 index is a mask, not positions; convert it with .bool() or .long()")
        item = cast(item, dtypes.bool)
    return item if item._array.ndim else item.item()


def _axes_taken(item: Any) -> int:
    if is_tensor(item):
        return item._array.ndim if item.dtype is dtypes.bool else 1
    return int(type(item) in (int, slice))


def _split_key(input: Tensor, key: Any) -> tuple[tuple[Any, ...], list[Any]]:
    """A key as a `Slice`, and the `Index` (if any) into the result of that.

    Integers thus apply first, as in PyTorch. NumPy would broadcast them with the index tensors.
    """
    # As in PyTorch, a short list of anything but plain numbers stands for a tuple.
    nested = type(key) is list and len(key) < 32 and not all(map(np.isscalar, key))
    items = [_normalized(item) for item in (key if nested or isinstance(key, tuple) else (key,))]
    shape = input._array.shape
    skipped = len(shape) - sum(map(_axes_taken, items))
    if skipped < 0:
        raise IndexError(f"too many indices for tensor of dimension {len(shape)}")
    basic: list[Any] = []
    advanced: list[Any] = []
    axis = 0
    for item in items:
        if item is ...:
            basic += [ALL] * skipped
            advanced += [ALL] * skipped
            axis, skipped = axis + skipped, 0
        elif type(item) is bool:
            basic.append(None)
            advanced.append(move(wrap(np.zeros(int(item), np.int64)), input.device))
        elif not is_tensor(item):
            basic.append(item)
            advanced += [] if isinstance(item, int) else [ALL]
        elif item.dtype is dtypes.bool:
            _check_mask_fits(item, shape, axis)
            basic += [ALL] * item.ndim
            advanced += nonzero(move(item, input.device), as_tuple=True)
        else:
            basic.append(ALL)
            advanced.append(positions_in("index", item, input, axis, negative=True))
        axis += _axes_taken(item)
    shapes = [item._array.shape for item in advanced if item is not ALL]
    try:
        np.broadcast_shapes(*shapes)
    except ValueError:
        raise IndexError(
            f"index tensors of shapes {list(map(list, shapes))} do not broadcast"
        ) from None
    return (*basic, ...), advanced if shapes else []


def _check_mask_fits(mask: Tensor, shape: tuple[int, ...], axis: int) -> None:
    if mask._array.shape != shape[axis : axis + mask._array.ndim]:
        raise IndexError(
            f"the shape of the mask {list(mask.shape)} does not match the shape of the indexed "
            f"tensor {list(shape)} at dimension {axis}"
        )


def _sliced(input: Tensor, basic: tuple[Any, ...]) -> Tensor:
    return input if all(item == ALL for item in basic[:-1]) else Slice.apply(input, basic)


def getitem(input: Tensor, key: Any) -> Tensor:
    """input[key]: a view for integers and slices, a copy for tensors, lists and masks."""
    if type(key) is int:
        return Slice.apply(input, (key, ...))
    basic, advanced = _split_key(input, key)
    return Index.apply(_sliced(input, basic), *advanced) if advanced else Slice.apply(input, basic)


def setitem(input: Tensor, key: Any, value: Any) -> None:
    """input[key] = value."""
    value = as_operand("__setitem__", value)
    if not is_tensor(value):
        (value,) = convert([filler_for("__setitem__", value, input.dtype, 1)], input.dtype)
        if is_tensor(key) and key.dtype is dtypes.bool and key.device == input.device:
            # Finding the mask's positions would make the host wait for the GPU.
            _check_mask_fits(key, input._array.shape, 0)
            mask = key.reshape(key.shape + (1,) * (input.ndim - key.ndim))
            key, value = ..., Where.apply(value, input, mask)
    write_at("__setitem__", Assign, input, key, value)


def write_at(name: str, op: type[Op], input: Tensor, key: Any, value: Any) -> None:
    """`write` to the elements that `input[key]` would read."""
    if is_tensor(value):
        leading_ones = next((k for k, size in enumerate(value.shape) if size != 1), value.ndim)
        value = value.reshape(value.shape[leading_ones:]) if leading_ones else value
    basic, advanced = _split_key(input, key)
    target, index = (_sliced(input, basic), advanced) if advanced else (input, list(basic))
    try:
        write(name, op, target, value, *index)
    except ValueError:
        Assign.explain_failure(target._array, unwrap(value), *map(unwrap, index))


class Nonzero(Op):
    def forward(self, x: Array) -> Array:
        return np.argwhere(x != 0)


def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """The positions of the nonzero elements: one row each, or one tensor for each axis."""
    ndim = array_of("nonzero", input).ndim
    if not as_tuple:
        return Nonzero.apply(input.detach())
    return Nonzero.apply(input.detach() if ndim else input.detach()[None]).unbind(1)


@fresh
def index_select(input: Tensor, dim: int, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The slices along `dim` that a vector of positions names."""
    axis = axis_of("index_select", dim, array_of("index_select", input).ndim)
    if array_of("index_select", index).ndim > 1:
        raise IndexError(f"index_select: the index must be a vector, but is {list(index.shape)}")
    source = input if input.ndim else input[None]
    positions = positions_in("index_select", index.reshape(-1), source, axis, negative=False)
    result = Index.apply(source, *[ALL] * axis, positions)
    return deliver("index_select", result if input.ndim else result.reshape(()), out)


def index_along(axis: int, positions: Tensor) -> list[Any]:
    """The `Index` that has `positions` on one axis, and on the others each one's own place."""
    with arrays.making_on(positions.device) as xp:
        index = list(map(wrap, xp.ix_(*(xp.arange(size) for size in positions._array.shape))))
    index[axis] = positions
    return index


def take_along(input: Tensor, axis: int, positions: Tensor) -> Tensor:
    """`gather`, for positions that are known to be valid."""
    if not input._array.ndim or not positions._array.ndim:
        return Index.apply(input.reshape(-1), positions.reshape(-1)).reshape(positions.shape)
    return Index.apply(input, *index_along(axis, positions))


def positions_along(op: str, index: Tensor, input: Tensor, axis: int) -> Tensor:
    """`positions_in` for the gathers and scatters, where PyTorch's error is a RuntimeError."""
    try:
        return positions_in(op, index, input if input.ndim else input[None], axis, negative=False)
    except IndexError as error:
        raise RuntimeError(*error.args) from None


@fresh
def gather(input: Tensor, dim: int, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """For dim=1, result[i][j] = input[i][index[i][j]]; likewise along any other dim."""
    shape, wanted = array_of("gather", input).shape or (1,), array_of("gather", index).shape or (1,)
    axis = axis_of("gather", dim, len(shape))
    if not index._array.size:
        return deliver("gather", input.reshape(-1)[:0].reshape(wanted), out)
    if len(shape) != len(wanted) or any(wanted[k] > n for k, n in enumerate(shape) if k != axis):
        raise RuntimeError(
            f"gather: index {list(index.shape)} must have as many dimensions as the input "
            f"{list(input.shape)}, and be no larger apart from dimension {axis}"
        )
    positions = positions_along("gather", index, input, axis)
    return deliver("gather", take_along(input, axis, positions), out)
