"""Views that rearrange a tensor's axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from minifw.autograd.graph import Value
from minifw.autograd.op import Op
from minifw.backends import arrays
from minifw.backends.arrays import Array, Shape
from minifw.ops.arguments import Ints, accepts_numpy_names, array_of, axes_of, axis_of, ints_of

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class View(Op):
    may_alias = True

    def forward(self, x: Array, shape: Shape) -> Array:
        return x.reshape(shape)

    def backward(self, grad: Value, x_shape: Shape) -> Value:
        return grad.reshape(x_shape)


def _resolved_shape(op: str, array: Array, given: Sequence[Any]) -> Shape:
    """The new shape, with its one -1 worked out."""
    shape = ints_of(op, given)
    known = math.prod(shape)
    if shape.count(-1) == 1 and known < 0 and array.size % known == 0:
        shape = tuple([array.size // -known if size == -1 else size for size in shape])
    if math.prod(shape) != array.size or (shape and min(shape) < 0):
        raise RuntimeError(
            f"{op}: shape {list(ints_of(op, given))} is invalid for input of size {array.size} "
            f"(shape {list(array.shape)})"
        )
    return shape


def reshape(input: Tensor, *sizes: Any, shape: Sequence[int] | None = None) -> Tensor:
    """The elements in a new shape, of which one size may be -1: a view if possible, else a copy."""
    given = sizes if shape is None else shape
    return View.apply(input, _resolved_shape("reshape", array_of("reshape", input), given))


def view(input: Tensor, *shape: Any) -> Tensor:
    """The elements in a new shape, always on the same memory."""
    result = View.apply(input, _resolved_shape("view", input._array, shape))
    if result._view is None and result._array.size:
        raise RuntimeError(
            f"view: size {list(result.shape)} is not compatible with the input's size "
            f"{list(input.shape)} and stride {input.stride()}; use .reshape(...) instead"
        )
    return result


def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    """`reshape` to the shape of another tensor."""
    return reshape(input, other.shape)


def view_as(input: Tensor, other: Tensor) -> Tensor:
    """`view` with the shape of another tensor."""
    return view(input, other.shape)


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge the axes from `start_dim` to `end_dim` into one."""
    shape = array_of("flatten", input).shape
    start, end = axis_of("flatten", start_dim, len(shape)), axis_of("flatten", end_dim, len(shape))
    if start > end:
        raise RuntimeError(f"flatten: start_dim {start_dim} cannot come after end_dim {end_dim}")
    if start == end and shape:
        return input
    return View.apply(input, (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :]))


def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Split one axis into several."""
    shape = array_of("unflatten", input).shape
    axis = axis_of("unflatten", dim, len(shape))
    if not shape or not sizes:
        raise RuntimeError(f"unflatten: cannot split {list(shape)} into sizes {list(sizes)}")
    parts = _resolved_shape("unflatten", arrays.broadcast(0, (shape[axis],)), sizes)
    return View.apply(input, (*shape[:axis], *parts, *shape[axis + 1 :]))


@accepts_numpy_names
def squeeze(input: Tensor, dim: Ints | None = None, *more: int) -> Tensor:
    """Drop the axes of size 1: all of them, or those among `dim`."""
    shape = array_of("squeeze", input).shape
    dims: Any = (dim, *more) if more else dim
    axes = () if dims in ((), []) else axes_of("squeeze", dims, len(shape))
    return View.apply(input, tuple(n for k, n in enumerate(shape) if n != 1 or k not in axes))


@accepts_numpy_names
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Insert an axis of size 1."""
    shape = array_of("unsqueeze", input).shape
    axis = axis_of("unsqueeze", dim, len(shape) + 1)
    return View.apply(input, (*shape[:axis], 1, *shape[axis:]))


class Permute(Op):
    may_alias = True

    def forward(self, x: Array, axes: Shape) -> Array:
        return x.transpose(axes)

    def backward(self, grad: Value, axes: Shape) -> Value:
        return Permute.on(grad, tuple(sorted(range(len(axes)), key=axes.__getitem__)))


def permute(input: Tensor, *order: Any, dims: Sequence[int] | None = None) -> Tensor:
    """The axes in a new order."""
    ndim = array_of("permute", input).ndim
    given = ints_of("permute", order if dims is None else dims)
    if len(given) != ndim:
        raise RuntimeError(f"permute: {list(given)} does not order the axes of {list(input.shape)}")
    return Permute.apply(input, axes_of("permute", given, ndim))


class Transpose(Op):
    may_alias = True

    def forward(self, x: Array, first: int, second: int) -> Array:
        return x.swapaxes(first, second) if x.ndim else x[...]

    def backward(self, grad: Value, first: int, second: int) -> Value:
        return Transpose.on(grad, first, second)


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Swap two axes."""
    ndim = array_of("transpose", input).ndim
    return Transpose.apply(
        input, axis_of("transpose", dim0, ndim), axis_of("transpose", dim1, ndim)
    )


def t(input: Tensor) -> Tensor:
    """The transpose of a matrix. A vector or a 0-d tensor stays as it is."""
    if array_of("t", input).ndim > 2:
        raise RuntimeError(f"t: takes at most 2 dimensions, but got shape {list(input.shape)}")
    return Transpose.apply(input, 0, -1)


def reverse_axes(input: Tensor) -> Tensor:
    """The tensor with its axes in reverse order."""
    return Permute.apply(input, tuple(reversed(range(input._array.ndim))))


def transpose_matrices(input: Tensor) -> Tensor:
    """The tensor with its last two axes swapped."""
    if input._array.ndim == 1:
        raise RuntimeError(f"mT: needs a matrix or a batch of them, but got {list(input.shape)}")
    return Transpose.apply(input, -2, -1)


def movedim(input: Tensor, source: Ints, destination: Ints) -> Tensor:
    """Move axes to new positions. The others keep their order."""
    ndim = array_of("movedim", input).ndim
    sources, places = ints_of("movedim", (source,)), ints_of("movedim", (destination,))
    if len(sources) != len(places):
        raise RuntimeError(
            f"movedim: source {source} and destination {destination} differ in length"
        )
    moved = {}
    if sources:
        moved = dict(
            zip(axes_of("movedim", places, ndim), axes_of("movedim", sources, ndim), strict=True)
        )
    rest = (axis for axis in range(ndim) if axis not in moved.values())
    return Permute.apply(input, tuple(moved[k] if k in moved else next(rest) for k in range(ndim)))


class Expand(Op):
    may_alias = True

    def forward(self, x: Array, shape: Shape) -> Array:
        return arrays.broadcast(x, shape)

    def backward(self, grad: Value) -> Value:
        return grad  # the engine sums it back


def expand(input: Tensor, *sizes: Any) -> Tensor:
    """Stretch axes of size 1, and add leading ones, without copying. A size of -1 keeps an axis."""
    old, given = array_of("expand", input).shape, ints_of("expand", sizes)
    added = len(given) - len(old)
    kept = [old_size if n == -1 else n for old_size, n in zip(old, given[added:], strict=False)]
    shape = (*given[:added], *kept)
    if (
        added < 0
        or min(shape, default=0) < 0
        or any(a not in (1, b) for a, b in zip(old, kept, strict=True))
    ):
        raise RuntimeError(
            f"expand: cannot expand {list(old)} to {list(given)}; only axes of size 1 stretch"
        )
    return Expand.apply(input, shape)


def expand_as(input: Tensor, other: Tensor) -> Tensor:
    """`expand` to the shape of another tensor."""
    return expand(input, other.shape)


def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    """The same as `expand`."""
    return expand(input, size)
