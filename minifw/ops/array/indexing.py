"""Reading and assigning by index."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd.graph import Value, constant, is_tensor, unwrap
from minifw.autograd.op import Op, ViewOp
from minifw.autograd.scatter import Scatter
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array
from minifw.backends.stand_in import StandIn
from minifw.core import devices, dtypes
from minifw.core.dtypes import ANY
from minifw.core.slips import warn
from minifw.ops.base.aliasing import is_transformed
from minifw.ops.base.arguments import array_of
from minifw.ops.base.casting import Copying, cast, move
from minifw.ops.base.elementwise import Where
from minifw.ops.base.overrides import WATCHED, hand_over, is_taken_over
from minifw.ops.base.promotion import as_operand, convert
from minifw.ops.base.recipes import recall
from minifw.ops.base.value_checks import in_range
from minifw.ops.base.writing import Assign, filler_for, write
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor

ALL = slice(None)
_READS, _WRITES = dict[bytes, Any](), dict[bytes, Any]()  # their recipes


def steps(like: Value, count: int) -> Value:
    """For a backward rule: 0, 1, ... up to `count`, as an array or a tensor beside `like`."""
    if is_tensor(like):
        return constant("arange", like.device, lambda xp: xp.arange(count))
    return arrays.namespace(like).arange(count)


class Slice(ViewOp):
    """Integers, slices and new axes. The index has an `...`, so that a 0-d result is a view too."""

    def forward(self, x: Array, index: tuple[Any, ...]) -> Array:
        return x[index]

    @classmethod
    def call_for(cls, args: Sequence[Any]) -> Sequence[Any]:
        return operator.getitem, *args

    def backward(self, grad: Value, index: tuple[Any, ...]) -> Value:
        return Scatter(index, grad)


class Select(ViewOp):
    """The view at the position that a 0-d tensor names. Only the op itself reads that."""

    outputs, mixes_devices = ("output", "position"), True

    def forward(self, x: Array, axis: int, index: Array) -> tuple[Array, Array]:
        number = 0 if arrays.is_meta(x) and arrays.is_meta(index) else arrays.to_host(index).item()
        with arrays.making_on(arrays.device_of(x)) as xp:
            return x[*[ALL] * axis, number, ...], xp.full(1, number, np.int64)

    def backward(self, grad: Value, axis: int, position: Value) -> Value:
        return Scatter((*[ALL] * axis, position), grad[*[ALL] * axis, None])


class Index(Copying):
    """For each leading axis, `ALL` or a tensor of positions that are known to be in range."""

    def forward(self, x: Array, *index: Any) -> Array:
        if len(index) == 1 and index[0] is not ALL and index[0].ndim:
            return kernels.take_rows(x, index[0])
        return kernels.take_at(x, index)

    def backward(self, grad: Value, *index: Any) -> Value:
        return Scatter(index, grad)


class Masked(Copying):
    """`Index` by a mask for the leading axes, which is faster without finding its positions."""

    size_from_values = True

    def forward(self, x: Array, mask: Array) -> Array:
        if x.flags.c_contiguous and mask.ndim == x.ndim:  # x[mask] would branch on each element
            return x.compress(mask.ravel())
        return np.ascontiguousarray(x[mask])

    def backward(self, grad: Value, mask: Value) -> Value:
        positions = Nonzero.on(mask)
        return Scatter(tuple(positions[:, axis] for axis in range(mask.ndim)), grad)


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
    """An item of a key as None, `...`, a bool, an int, a slice of ints, or a tensor."""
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
        if not (array.ndim or is_float):
            return array.item()
        array = array if is_mask or is_float else array.astype(np.int64)
        item = constant("tensor", devices.CPU, lambda xp: array)
    if not is_tensor(item) or item.dtype._is_inexact:
        kind = item.dtype._name if is_tensor(item) else type(item).__name__
        raise IndexError(
            "only integers, slices, `...`, None, and integer or bool tensors and lists are valid "
            f"indices, but got {kind}"
        )
    if item.dtype is dtypes.uint8:
        warn("a uint8 index is a mask, not positions; convert it with .bool() or .long()")
        item = cast(item, dtypes.bool)
    return item.item() if item.dtype is dtypes.bool and not item._array.ndim else item


def _axes_taken(item: Any) -> int:
    if is_tensor(item):
        return item._array.ndim if item.dtype is dtypes.bool else 1
    return int(type(item) in (int, slice))


def _split_key(input: Tensor, key: Any) -> tuple[Tensor, tuple[Any, ...], list[Any]]:
    """What the key's 0-d tensors select, a `Slice` of that, and any `Index` into the result.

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
    axis, source, selected = 0, input, 0
    for item in items:
        if item is ...:
            basic += [ALL] * skipped
            advanced += [ALL] * skipped
            axis, skipped = axis + skipped, 0
        elif type(item) is bool:
            basic.append(None)
            advanced.append(input.new_zeros(int(item), dtype=dtypes.int64))
        elif not is_tensor(item):
            basic.append(item)
            advanced += [] if isinstance(item, int) else [ALL]
        elif item.dtype is dtypes.bool:
            _check_mask_fits(item, shape, axis)
            basic += [ALL] * item.ndim
            advanced += nonzero(move(item, input.device), as_tuple=True)
        elif not item._array.ndim and type(item._array) is not StandIn:
            source, selected = Select.apply(source, axis - selected, item)[0], selected + 1
        else:
            basic.append(ALL)
            advanced.append(positions_in("index", item, input, axis, negative=True))
        axis += _axes_taken(item)
    shapes = [item._array.shape for item in advanced if item is not ALL]
    try:
        if len(shapes) > 1:
            np.broadcast_shapes(*shapes)
    except ValueError:
        raise IndexError(
            f"index tensors of shapes {list(map(list, shapes))} do not broadcast"
        ) from None
    return source, (*basic, ...), advanced if shapes else []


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
    if WATCHED and is_taken_over(input, key):
        return hand_over(getitem, input, key)
    if (result := recall(getitem, _READS, (input, key), None)) is not NotImplemented:
        return result
    if type(key) is int:
        return Slice.apply(input, (key, ...))
    is_mask = is_tensor(key) and key.dtype is dtypes.bool and key.ndim
    if is_mask and key.is_cpu and input.is_cpu and not is_transformed():
        _check_mask_fits(key, input._array.shape, 0)
        return Masked.apply(input, key)
    input, basic, advanced = _split_key(input, key)
    return Index.apply(_sliced(input, basic), *advanced) if advanced else Slice.apply(input, basic)


def setitem(input: Tensor, key: Any, value: Any) -> None:
    """input[key] = value."""
    if WATCHED and is_taken_over(input, key, value):
        return hand_over(setitem, input, key, value)
    if recall(setitem, _WRITES, (input, key, value), None) is None:
        return None
    value = as_operand("__setitem__", value)
    if not is_tensor(value):
        (value,) = convert([filler_for("__setitem__", value, input.dtype, 1)], input.dtype)
        if is_tensor(key) and key.dtype is dtypes.bool and key.device == input.device:
            # Finding the mask's positions would make the host wait for the GPU.
            _check_mask_fits(key, input._array.shape, 0)
            mask = key.reshape(key.shape + (1,) * (input.ndim - key.ndim))
            key, value = ..., Where.apply(value, input, mask)
    write_at("__setitem__", Assign, input, key, value)


getitem.__name__, setitem.__name__ = "__getitem__", "__setitem__"  # as an override knows them


def write_at(name: str, op: type[Op], input: Tensor, key: Any, value: Any) -> None:
    """`write` to the elements that `input[key]` would read."""
    if is_tensor(value):
        leading_ones = next((k for k, size in enumerate(value.shape) if size != 1), value.ndim)
        value = value.reshape(value.shape[leading_ones:]) if leading_ones else value
    input, basic, advanced = _split_key(input, key)
    target, index = (_sliced(input, basic), advanced) if advanced else (input, list(basic))
    try:
        write(name, op, target, value, *index)
    except ValueError:
        Assign.explain_failure(target._array, unwrap(value), *map(unwrap, index))


class Nonzero(Op):
    takes_complex = True
    size_from_values = True

    def forward(self, x: Array) -> Array:
        return kernels.true_positions(x if x.dtype.kind == "b" else x != 0)


@op(ANY, method=True)
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """The positions of the nonzero elements: one row each, or one tensor for each axis."""
    ndim = array_of("nonzero", input).ndim
    if not as_tuple:
        return Nonzero.apply(input.detach())
    return Nonzero.apply(input.detach() if ndim else input.detach()[None]).unbind(1)
