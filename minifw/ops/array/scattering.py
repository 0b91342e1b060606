"""Writing, adding and reducing at indices.

The in-place forms touch only the elements concerned. The others are those, on a copy.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from minifw.autograd.graph import Value, computed, is_tensor, widen
from minifw.autograd.op import Op
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array, Shape
from minifw.core import dtypes
from minifw.core.dtypes import ANY, REAL
from minifw.ops.array.conversion import clone, detach
from minifw.ops.array.gathering import as_vector, index_along, positions_along, unravel_index
from minifw.ops.array.indexing import ALL, Index, positions_in, steps, write_at
from minifw.ops.array.joining import cat
from minifw.ops.array.padding import pad
from minifw.ops.base.aliasing import is_differentiated
from minifw.ops.base.arguments import (
    Operand,
    array_of,
    axis_of,
    check_choice,
    check_real,
    check_same_dtype,
    check_tensors,
)
from minifw.ops.base.autocast import WIDEST_ON_CPU, WIDEST_ON_GPU
from minifw.ops.base.elementwise import Where, choose
from minifw.ops.base.value_checks import in_range
from minifw.ops.base.writing import AddAt, Assign, add_at, scalar_for, write
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _with_axis(x: Tensor) -> Tensor:
    return x if x._array.ndim else x[None]


def _source(op: str, input: Tensor, source: Tensor) -> Tensor:
    """The values to write, safe from being overwritten on the way."""
    check_same_dtype(op, input=input, source=source)
    if source.device != input.device:
        raise RuntimeError(f"{op}: the source is on {source.device}, the input on {input.device}")
    shared = source._counter is input._counter or arrays.overlap(source._array, input._array)
    return clone(source) if shared else source


def _also_on_a_copy(declare: Callable[[Any], Any]) -> Callable[[_Function], _Function]:
    """Declare `scatter`, say, from `scatter_`."""

    def add(in_place: _Function) -> _Function:
        name = in_place.__name__.removesuffix("_")

        @functools.wraps(in_place)
        def on_a_copy(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            check_tensors(name, input)
            return in_place(clone(input), *args, **kwargs)

        on_a_copy.__name__, on_a_copy.__doc__ = name, f"`{name}_` on a copy."
        declare(on_a_copy)
        return in_place

    return add


class Leaders(Op):
    """Numbers the `count` writes that `index` makes to a tensor of that shape.

    Of those that go to one element, one is the leader. This gives each write's leader, and whether
    it is its own.
    """

    outputs = ("output", "leads")

    def forward(self, shape: Shape, count: int, *index: Array) -> tuple[Array, Array]:
        xp = arrays.namespace(index[-1])
        numbers, table = xp.arange(count), xp.empty(shape, np.int64)
        kernels.assign_at(table, index, numbers.reshape(table[index].shape))
        leaders = table[index].reshape(-1)
        return leaders, leaders == numbers


def group_sizes(groups: Tensor, size: int) -> Tensor:
    """How often each number below `size` occurs. Unlike `bincount`, it makes no GPU wait."""
    return add_at(groups.new_zeros(size), (groups,), groups.new_ones(groups.shape))


class GroupExtreme(Op):
    """The largest or smallest value in each group. Ties share the gradient evenly."""

    def forward(self, x: Array, groups: Array, size: int, largest: bool) -> Array:
        return kernels.group_extremes(x, groups, size, largest)

    def backward(self, grad: Value, x: Value, groups: Value, output: Value) -> Value:
        wins = x == output[groups]
        return choose(wins, (grad / computed(_ties, output, groups, wins))[groups], 0)


def _ties(extremes: Array, groups: Array, wins: Array) -> Array:
    counts = np.zeros_like(extremes)
    kernels.scatter_add(counts, (groups,), wins.astype(counts.dtype))
    return np.maximum(counts, 1)


def _group_products(values: Tensor, groups: Tensor, size: int) -> Tensor:
    """Running products within the sorted groups, by doubling.

    It only multiplies, so zeros need no special case in derivatives of any order.
    """
    order = groups.argsort(stable=True)
    values, groups = Index.apply(values, order), Index.apply(groups, order)
    for power in range((len(values) - 1).bit_length()):
        shift = (2**power, -(2**power))
        values = values * Where.apply(pad(values, shift), 1, pad(groups, shift, value=-1) == groups)
    return Index.apply(values, group_sizes(groups, size).cumsum(0) - 1)


def _reduced(values: Tensor, groups: Tensor, size: int, reduce: str) -> Tensor:
    """One value for each of `size` groups. That of an empty group means nothing."""
    if reduce == "prod":
        return _group_products(values, groups, size)
    if reduce != "mean":
        return GroupExtreme.apply(values, groups, size, reduce == "amax")
    sums = add_at(values.new_zeros(size), (groups,), values)
    counts = group_sizes(groups, size).clamp(min=1)
    return sums / counts if sums.is_floating_point() else sums // counts


def _reduce_at(
    op: str, target: Tensor, index: Sequence[Any], source: Tensor, reduce: str, include_self: bool
) -> None:
    """Combine the values that go to each element of `target[index]`, whose shape they have."""
    check_choice(op, "reduce", reduce, ("sum", "prod", "mean", "amax", "amin"))
    if reduce == "mean" and target.dtype is dtypes.bool:
        raise RuntimeError(f"{op}: the mean is not defined for bool; convert it with .to()")
    size = source.numel()
    if reduce == "sum" or not size:
        if not include_self:
            write(op, Assign, target, 0, *index)
        write(op, AddAt, target, source, *index)
        return
    leaders, leads = Leaders.apply(target._array.shape, size, *index)
    values, groups = source.reshape(size), leaders
    if include_self:
        groups = cat([steps(target, size), groups])
        values = cat([Index.apply(target, *index).reshape(size), values])
    results = _reduced(widen(values), groups, size, reduce)
    # Every write to an element carries its result, but only the leader may take its gradient.
    results = Where.apply(results, Index.apply(detach(results), leaders), leads)
    write(op, Assign, target, results.reshape(source.shape), *index)


def _elements(op: str, input: Tensor, dim: int, index: Tensor, src: Any) -> tuple[list[Any], Any]:
    """For the scatters: the `Index` of the elements to write, and the part of `src` for them."""
    shape, wanted = array_of(op, input).shape or (1,), array_of(op, index).shape or (1,)
    axis = axis_of(op, dim, len(shape))
    src = (
        _with_axis(_source(op, input, src)) if is_tensor(src) else scalar_for(op, src, input.dtype)
    )
    if not index._array.size:  # it writes nothing, whatever its shape and dtype
        nothing = input.new_zeros(0, dtype=dtypes.int64)
        return [nothing] * len(shape), src[:0].reshape(0) if is_tensor(src) else src
    supply = src.shape if is_tensor(src) else wanted
    if not len(shape) == len(wanted) == len(supply) or any(
        n > supply[k] or (k != axis and n > shape[k]) for k, n in enumerate(wanted)
    ):
        raise RuntimeError(
            f"{op}: index {list(index.shape)} must have as many dimensions as the input "
            f"{list(input.shape)} and the source {list(supply)}, and be no larger than the source, "
            f"or than the input apart from dimension {axis}"
        )
    positions = _with_axis(positions_along(op, index, input, axis))
    used = src if supply == wanted else src[tuple(map(slice, wanted))]
    return index_along(axis, positions), used


@op(home="Tensor")
@_also_on_a_copy(op(ANY, method=True, out=True))
def scatter_(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Operand | None = None,
    *,
    value: float | None = None,
    reduce: str | None = None,
) -> Tensor:
    """For dim=1, input[i][index[i][j]] = src[i][j], or a number; likewise along any other dim.

    With `reduce="add"` or `"multiply"` the values are combined with what is there.
    """
    if (src is None) == (value is None):
        raise TypeError("scatter: needs either src or value")
    check_choice("scatter", "reduce", reduce, (None, "add", "multiply"))
    places, values = _elements("scatter", input, dim, index, value if src is None else src)
    if reduce is None:
        write("scatter_", Assign, _with_axis(input), values, *places)
        return input
    if not is_tensor(values):
        values = input.new_full(places[axis_of("scatter", dim, input.ndim)].shape, values)
    how = "sum" if reduce == "add" else "prod"
    _reduce_at("scatter_", _with_axis(input), places, values, how, include_self=True)
    return input


@op(home="Tensor")
@_also_on_a_copy(op(ANY, method=True, out=True, autocast=WIDEST_ON_GPU))
def scatter_add_(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """For dim=1, input[i][index[i][j]] += src[i][j], counting repeats."""
    check_tensors("scatter_add", src)
    places, values = _elements("scatter_add", input, dim, index, src)
    write("scatter_add_", AddAt, _with_axis(input), values, *places)
    return input


@op(home="Tensor")
@_also_on_a_copy(op(REAL, method=True, out=True))
def scatter_reduce_(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """`scatter_`, combining all that goes to one element by sum, prod, mean, amax or amin.

    The element's old value takes part if `include_self`. An element that gets nothing keeps it.
    """
    check_real("scatter_reduce", src)
    places, values = _elements("scatter_reduce", input, dim, index, src)
    _reduce_at("scatter_reduce_", _with_axis(input), places, values, reduce, include_self)
    return input


def _slices(op: str, input: Tensor, dim: int, index: Tensor, negative: bool = False) -> list[Any]:
    """The `Index` of the slices along `dim` that a vector of positions names."""
    axis = axis_of(op, dim, array_of(op, input).ndim)
    if array_of(op, index).ndim > 1:
        raise IndexError(f"{op}: the index must be a vector, but is {list(index.shape)}")
    return [*[ALL] * axis, positions_in(op, _with_axis(index), _with_axis(input), axis, negative)]


def _slices_of(op: str, input: Tensor, places: list[Any], source: Tensor) -> Tensor:
    """The source, which must have one slice for each position."""
    source, wanted = _with_axis(_source(op, input, source)), list(input.shape or (1,))
    wanted[len(places) - 1] = len(places[-1])
    if list(source.shape) != wanted:
        raise RuntimeError(
            f"{op}: {len(places[-1])} slices along dimension {len(places) - 1} of "
            f"{list(input.shape)} need a source of shape {wanted}, but got {list(source.shape)}"
        )
    return source


@op(home="Tensor")
@_also_on_a_copy(op(ANY, method=True, out=True))
def index_add_(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1
) -> Tensor:
    """Add `alpha` times the k-th slice of `source` to slice `index[k]`, counting repeats."""
    places = _slices("index_add", input, dim, index)
    values = _slices_of("index_add", input, places, source)
    if alpha != 1:
        values = values * scalar_for("index_add", alpha, input.dtype)
    write("index_add_", AddAt, _with_axis(input), values, *places)
    return input


@op(home="Tensor")
@_also_on_a_copy(op(REAL, method=True, out=True))
def index_reduce_(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
) -> Tensor:
    """Combine the k-th slice of `source` with slice `index[k]`, by prod, mean, amax or amin.

    The old slice takes part if `include_self`. One that gets nothing stays as it is.
    """
    check_choice("index_reduce", "reduce", reduce, ("prod", "mean", "amax", "amin"))
    check_real("index_reduce", input)
    places = _slices("index_reduce", input, dim, index)
    values = _slices_of("index_reduce", input, places, source)
    _reduce_at("index_reduce_", _with_axis(input), places, values, reduce, include_self)
    return input


@op(home="Tensor")
@_also_on_a_copy(op(ANY, method=True, out=True, autocast=WIDEST_ON_CPU))
def index_copy_(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """Copy the k-th slice of `source` along `dim` to slice `index[k]`."""
    places = _slices("index_copy", input, dim, index)
    values = _slices_of("index_copy", input, places, source)
    write("index_copy_", Assign, _with_axis(input), values, *places)
    return input


@op(home="Tensor")
@_also_on_a_copy(op(ANY, method=True))
def index_fill_(input: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    """Set the slices along `dim` that `index` names to a number, or to a 0-d tensor."""
    places, target = _slices("index_fill", input, dim, index, negative=True), _with_axis(input)
    if not is_tensor(value):
        value = scalar_for("index_fill", value, input.dtype)
    elif value.ndim:
        raise RuntimeError(f"index_fill: the value must be 0-d, but has shape {list(value.shape)}")
    elif is_differentiated(value):  # a slice that is named twice must count once in its gradient
        axis, value = len(places) - 1, value.to(input.device)
        _, leads = Leaders.apply((target.shape[axis],), len(places[-1]), places[-1])
        leads = leads.reshape(len(leads), *[1] * (target.ndim - 1 - axis))
        value = Where.apply(value, detach(value), leads)
    write("index_fill_", Assign, target, value, *places)
    return input


@op(method=True)
@_also_on_a_copy(op(ANY, method=True, autocast=WIDEST_ON_GPU))
def index_put_(
    input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    """input[indices] = values; or with `accumulate`, += with repeats counted."""
    if not isinstance(indices, Sequence):
        raise TypeError(
            f"index_put: indices must be a tuple of tensors, not {type(indices).__name__}"
        )
    check_tensors("index_put", input, values, *indices)
    values = _source("index_put", input, values if values.ndim else values.to(input.device))
    write_at("index_put_", AddAt if accumulate else Assign, input, tuple(indices), values)
    return input


@op(home="Tensor")
@_also_on_a_copy(op(ANY, method=True))
def put_(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """Write, or with `accumulate` add, the values at positions in the flattened input."""
    flat, values = as_vector("put", index), as_vector("put", _source("put", input, source))
    if flat.dtype is not dtypes.int64 or len(flat) != len(values):
        error = IndexError if flat.dtype is dtypes.int64 else RuntimeError
        raise error(
            f"put: needs an int64 position for each of {len(values)} values, but got "
            f"{flat.dtype._name} {list(index.shape)}"
        )
    target, size = _with_axis(input), input.numel()
    flat = in_range(flat, -size, size, f"put: index {{}} is out of range for {size} elements")
    places = unravel_index(flat.to(input.device), target.shape)
    write("put_", AddAt if accumulate else Assign, target, values, *places)
    return input
