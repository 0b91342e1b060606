"""Views of the parts of a tensor along one axis, and of sliding windows."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd import views
from minifw.autograd.errors import describe
from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import Value, is_tensor
from minifw.autograd.op import ViewOp
from minifw.autograd.scatter import Scatter
from minifw.backends import arrays
from minifw.backends.arrays import Array
from minifw.core import dtypes
from minifw.core.dtypes import ANY
from minifw.core.layout import contiguous_format
from minifw.ops.array.indexing import ALL, Slice, steps
from minifw.ops.array.reshaping import movedim
from minifw.ops.base.arguments import Ints, array_of, axis_of, check_least_rank, ints_of
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def _axis_and_size(op: str, input: Tensor, dim: int) -> tuple[int, int]:
    shape = array_of(op, input).shape
    if not shape:
        error = IndexError if op in ("select", "unbind") else RuntimeError
        raise error(f"{op}: cannot be applied to a 0-dim tensor")
    axis = axis_of(op, dim, len(shape))
    return axis, shape[axis]


def _along(input: Tensor, axis: int, item: int | slice) -> Tensor:
    return Slice.apply(input, (*[ALL] * axis, item, ...))


@op(ANY, method=True)
def select(input: Tensor, dim: int, index: int) -> Tensor:
    """The view at one position along `dim`, without that axis."""
    return _along(input, _axis_and_size("select", input, dim)[0], operator.index(index))


@op(ANY, method=True)
def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """The view of `length` positions along `dim`, from `start`."""
    axis, size = _axis_and_size("narrow", input, dim)
    if is_tensor(start) and (start.ndim or start._array.dtype.kind not in "iu"):
        raise RuntimeError(f"narrow: start must be a 0-dim integer, but is {describe(start)}")
    start, length = ints_of("narrow", (start, length))
    first = start + (size if start < 0 else 0)
    if not 0 <= first <= first + length <= size:
        error = RuntimeError if 0 <= first <= size else IndexError
        raise error(f"narrow: start {start} and length {length} do not fit in size {size}")
    return _along(input, axis, slice(first, first + length))


@op(method=True, out=True)
def narrow_copy(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """A contiguous copy of what `narrow` gives."""
    return narrow(input, dim, start, length).clone(memory_format=contiguous_format)


@op(ANY, method=True)
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """The views at each position along `dim`."""
    axis, size = _axis_and_size("unbind", input, dim)
    return tuple([_along(input, axis, position) for position in range(size)])


@op(ANY)
def split(
    tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0
) -> tuple[Tensor, ...]:
    """Views of consecutive parts: of one size (the last may be shorter), or of the listed sizes."""
    axis, size = _axis_and_size("split", tensor, dim)
    sizes = split_size_or_sections
    if not isinstance(sizes, Sequence):
        sizes = operator.index(sizes)
        whole, rest = divmod(size, sizes) if sizes > 0 else (1, 0)
        sizes = [sizes] * whole + ([rest] if rest or not whole else [])
    if sum(sizes) != size or min(sizes, default=0) < 0:
        raise RuntimeError(f"split: cannot split size {size} by {split_size_or_sections}")
    ends = np.cumsum(sizes, dtype=np.int64).tolist()
    return tuple(
        _along(tensor, axis, slice(end - n, end)) for n, end in zip(sizes, ends, strict=True)
    )


@op(method=True)
def split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """`split` into parts of the listed sizes."""
    return split(input, ints_of("split_with_sizes", split_sizes), dim)


@op(method=True)
def unsafe_split(input: Tensor, split_size: int, dim: int = 0) -> tuple[Tensor, ...]:
    """The same as `split`: the checks on writes to views stay on."""
    return split(input, split_size, dim)


@op(ANY, aliases="unsafe_chunk", method=True)
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """At most `chunks` views of equal size; the last may be shorter."""
    size = _axis_and_size("chunk", input, dim)[1]
    if chunks <= 0:
        raise RuntimeError(f"chunk: chunks must be greater than 0, but is {chunks}")
    return split(input, -(-size // chunks) if size else [0] * chunks, dim)


@op(ANY, method=True)
def tensor_split(
    input: Tensor,
    indices_or_sections: int | Sequence[int] | Tensor | None = None,
    dim: int = 0,
    *,
    indices: Sequence[int] | None = None,
    sections: int | None = None,
) -> tuple[Tensor, ...]:
    """Views of so many parts of nearly equal size, or of the parts between the listed positions."""
    axis, size = _axis_and_size("tensor_split", input, dim)
    given = [cuts for cuts in (indices_or_sections, indices, sections) if cuts is not None]
    if len(given) != 1:
        raise TypeError("tensor_split: needs either indices or a number of sections")
    cuts: Any = given[0]
    if is_tensor(cuts):
        if cuts.dtype is not dtypes.int64 or cuts.ndim > 1:
            raise RuntimeError(
                f"tensor_split: needs an int64 number or vector, but got {describe(cuts)}"
            )
        cuts = cuts.tolist()
    if not isinstance(cuts, Sequence):
        if cuts <= 0:
            raise RuntimeError(f"tensor_split: needs at least one section, but got {cuts}")
        least, longer = divmod(size, cuts)
        cuts = [k * least + min(k, longer) for k in range(1, cuts)]
    bounds = itertools.pairwise((0, *ints_of("tensor_split", cuts), size))
    return tuple(_along(input, axis, slice(start, end)) for start, end in bounds)


def _split_evenly(op: str, input: Tensor, cuts: Ints, axis: int, ndim: int) -> tuple[Tensor, ...]:
    check_least_rank(op, input, ndim)
    if not isinstance(cuts, Sequence) and (cuts <= 0 or input.shape[axis] % cuts):
        raise RuntimeError(
            f"{op}: cannot split dimension {axis} of {list(input.shape)} into {cuts} equal parts"
        )
    return tensor_split(input, cuts, axis)


@op(method=True)
def hsplit(input: Tensor, indices_or_sections: Ints) -> tuple[Tensor, ...]:
    """Views along axis 1, or along a vector: so many equal parts, or those between positions."""
    axis = int(array_of("hsplit", input).ndim > 1)
    return _split_evenly("hsplit", input, indices_or_sections, axis, 1)


@op(method=True)
def vsplit(input: Tensor, indices_or_sections: Ints) -> tuple[Tensor, ...]:
    """Like `hsplit`, along axis 0."""
    return _split_evenly("vsplit", input, indices_or_sections, 0, 2)


@op(method=True)
def dsplit(input: Tensor, indices_or_sections: Ints) -> tuple[Tensor, ...]:
    """Like `hsplit`, along axis 2."""
    return _split_evenly("dsplit", input, indices_or_sections, 2, 3)


class SlidingWindows(ViewOp):
    """The last axis as two: [which window, place in it]."""

    def forward(self, x: Array, size: int, step: int) -> Array:
        shape = (*x.shape[:-1], (x.shape[-1] - size) // step + 1, size)
        return arrays.restride(x, shape, (*x.strides[:-1], x.strides[-1] * step, x.strides[-1]))

    def backward(self, grad: Value, size: int, step: int) -> Value:
        positions = steps(grad, grad.shape[-2])[:, None] * step + steps(grad, size)
        return Scatter((*[ALL] * (grad.ndim - 2), positions), grad)


@op(ANY, home="Tensor")
def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """A view of the windows of `size` elements, `step` apart, with a new last axis inside them.

    Windows that overlap are for reading: clone them in order to write.
    """
    shape = array_of("unfold", input).shape or (1,)
    axis = axis_of("unfold", dimension, input.ndim)
    size, step = ints_of("unfold", (size, step))
    if not 0 <= size <= shape[axis] or step < 1:
        raise RuntimeError(
            f"unfold: needs a size from 0 to {shape[axis]} and a positive step, but got size "
            f"{size} and step {step}"
        )
    if not input.ndim:
        return input[None][:size]
    result = movedim(SlidingWindows.apply(movedim(input, axis, -1), size, step), -2, axis)
    if step < size and result.shape[axis] > 1:
        # Of two writes to one place only one survives, but both would get its gradient.
        views.link(result, input, "by unfold, with overlap," if thread.recording else None)
        if arrays.is_host(result._array):
            result._array.flags.writeable = False
    return result
