"""Views that stretch axes of size 1."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from minifw.autograd.graph import Value
from minifw.autograd.op import ViewOp
from minifw.backends import arrays
from minifw.backends.arrays import Array, Shape
from minifw.core.dtypes import ANY
from minifw.core.layout import Size
from minifw.ops.array.reshaping import View
from minifw.ops.base.arguments import (
    Ints,
    array_of,
    check_choice,
    common_shape,
    ints_of,
    stretches_to,
)
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Expand(ViewOp):
    def forward(self, x: Array, shape: Shape) -> Array:
        return arrays.broadcast(x, shape)

    def backward(self, grad: Value) -> Value:
        return grad  # the engine sums it back


@op(home="Tensor")
def expand(input: Tensor, *sizes: Any, size: Sequence[int] | None = None) -> Tensor:
    """Stretch axes of size 1, and add leading ones, without copying. A size of -1 keeps an axis."""
    old = array_of("expand", input).shape
    given = ints_of("expand", sizes if size is None else (*sizes, size))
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


@op(home="Tensor")
def expand_as(input: Tensor, other: Tensor) -> Tensor:
    """`expand` to the shape of another tensor."""
    return expand(input, other.shape)


@op(ANY, method=True)
def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    """The same as `expand`."""
    return expand(input, size)


@op(ANY, home="Tensor")
def sum_to_size(input: Tensor, *sizes: Any, size: Sequence[int] | None = None) -> Tensor:
    """The sums over the axes along which that size would be stretched to this tensor's."""
    shape = ints_of("sum_to_size", sizes if size is None else (*sizes, size))
    if not stretches_to(shape, input.shape):
        raise RuntimeError(f"sum_to_size: {list(shape)} does not expand to {list(input.shape)}")
    axes = [k for k in range(-input.ndim, 0) if k < -len(shape) or shape[k] != input.shape[k]]
    return input.sum(axes).reshape(shape) if axes or not shape else input


@op(method=True)
def is_same_size(input: Tensor, other: Tensor) -> bool:
    """Whether the two have one shape."""
    return array_of("is_same_size", input).shape == array_of("is_same_size", other).shape


@op()
def broadcast_shapes(*shapes: Ints) -> Size:
    """The shape that tensors of these shapes broadcast to."""
    op = "broadcast_shapes"
    return Size(common_shape(op, *(ints_of(op, (shape,)) for shape in shapes)))


@op(ANY)
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors, all expanded to one shape."""
    op = "broadcast_tensors"
    shape = common_shape(op, *(array_of(op, tensor).shape for tensor in tensors))
    return tuple(Expand.apply(tensor, shape) for tensor in tensors)


@op(ANY)
def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """Views of N vectors on one N-dimensional grid, the k-th running along axis k.

    With `indexing="xy"` the first two change axes, as the x and y of an image do.
    """
    vectors = tensors[0] if len(tensors) == 1 and isinstance(tensors[0], Sequence) else tensors
    shapes = [list(array_of("meshgrid", vector).shape) for vector in vectors]
    if not shapes or max(map(len, shapes)) > 1:
        raise RuntimeError(f"meshgrid: needs one or more vectors, but got shapes {shapes}")
    if len({(vector.dtype, vector.device) for vector in vectors}) > 1:
        found = ", ".join(f"{vector.dtype._name} on {vector.device}" for vector in vectors)
        raise RuntimeError(f"meshgrid: needs the same dtype and device, but got {found}")
    check_choice("meshgrid", "indexing", indexing, (None, "ij", "xy"))
    axes = list(range(len(vectors)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    lines = [
        View.apply(vector, (vector._array.size, *[1] * (len(axes) - 1 - axis)))
        for vector, axis in zip(vectors, axes, strict=True)
    ]
    return broadcast_tensors(*lines)
