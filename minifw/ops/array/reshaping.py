"""Views that rearrange a tensor's axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, cast

from minifw.autograd import views
from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import Node, Value
from minifw.autograd.op import Op, ViewOp
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array, Shape
from minifw.core import dtypes
from minifw.core.dtypes import ANY
from minifw.ops.array.conversion import contiguous
from minifw.ops.base.arguments import Ints, array_of, axes_of, axis_of, ints_of
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class View(ViewOp):
    def forward(self, x: Array, shape: Shape) -> Array:
        return x.reshape(shape) if x.flags.c_contiguous else kernels.reshape(x, shape)

    def backward(self, grad: Value, x_shape: Shape) -> Value:
        return View.on(grad, x_shape)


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


@op(ANY, method=True)
def reshape(input: Tensor, *sizes: Any, shape: Sequence[int] | None = None) -> Tensor:
    """The elements in a new shape, of which one size may be -1: a view if possible, else a copy."""
    given = sizes if shape is None else shape
    return View.apply(input, _resolved_shape("reshape", array_of("reshape", input), given))


@op(home="Tensor")
def view(
    input: Tensor, *shape: Any, size: Sequence[int] | None = None, dtype: dtypes.dtype | None = None
) -> Tensor:
    """The elements in a new shape, or their bits as another dtype, always on the same memory."""
    shape = shape if size is None else (*shape, size)
    if dtype is not None or (shape and type(shape[0]) is dtypes.dtype):
        return _as_dtype(input, *shape, *[dtype] if dtype else ())
    result = View.apply(input, _resolved_shape("view", input._array, shape))
    if result._view is None and result._array.size:
        raise RuntimeError(
            f"view: size {list(result.shape)} is not compatible with the input's size "
            f"{list(input.shape)} and stride {input.stride()}; use .reshape(...) instead"
        )
    return result


class Reinterpret(Op):
    takes_any_dtype = may_alias = minds_addresses = True

    def forward(self, x: Array, dtype: dtypes.dtype) -> Array:
        return x.view(dtype._numpy)


def _as_dtype(input: Tensor, dtype: dtypes.dtype) -> Tensor:
    """A gradient does not flow through it. The last axis makes up for another size of element."""
    if dtype is input.dtype:
        return View.apply(input, input._array.shape)
    array, size = input._array, dtype.itemsize
    if arrays.address(array) % size and not input.storage_offset():
        # Older safetensors files do not align their tensors, and the kernels need that.
        array = (input := input.clone())._array
    if size != array.itemsize and array.size:
        steps = (step for n, step in zip(array.shape[:-1], array.strides, strict=False) if n > 1)
        fits = array.ndim and (array.shape[-1] == 1 or array.strides[-1] == array.itemsize)
        if (
            not fits
            or math.gcd(array.shape[-1] * array.itemsize, arrays.address(array), *steps) % size
        ):
            raise RuntimeError(
                f"view: to see {input.dtype._name} as {dtype._name}, the last dimension must be "
                f"contiguous, and rows must start and end at multiples of {size} bytes; the size "
                f"is {list(input.shape)} and the stride {input.stride()}"
            )
    return Reinterpret.apply(input, dtype).detach()


@op(home="Tensor")
def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    """`reshape` to the shape of another tensor."""
    return reshape(input, other.shape)


@op(home="Tensor")
def view_as(input: Tensor, other: Tensor) -> Tensor:
    """`view` with the shape of another tensor."""
    return view(input, other.shape)


@op(ANY, method=True)
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge the axes from `start_dim` to `end_dim` into one."""
    shape = array_of("flatten", input).shape
    start, end = axis_of("flatten", start_dim, len(shape)), axis_of("flatten", end_dim, len(shape))
    if start > end:
        raise RuntimeError(f"flatten: start_dim {start_dim} cannot come after end_dim {end_dim}")
    if start == end and shape:
        return input
    return View.apply(input, (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :]))


@op(ANY, method=True)
def ravel(input: Tensor) -> Tensor:
    """The elements as a contiguous vector: a view if the input is contiguous, else a copy."""
    size = array_of("ravel", input).size
    return View.apply(contiguous(input), (size,))


@op(ANY, method=True)
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Split one axis into several."""
    shape = array_of("unflatten", input).shape
    axis = axis_of("unflatten", dim, len(shape))
    if not shape or not sizes:
        raise RuntimeError(f"unflatten: cannot split {list(shape)} into sizes {list(sizes)}")
    parts = _resolved_shape("unflatten", arrays.broadcast(0, (shape[axis],)), sizes)
    return View.apply(input, (*shape[:axis], *parts, *shape[axis + 1 :]))


@op(ANY, method=True)
def squeeze(input: Tensor, dim: Ints | None = None, *more: int) -> Tensor:
    """Drop the axes of size 1: all of them, or those among `dim`."""
    shape = array_of("squeeze", input).shape
    dims: Any = (dim, *more) if more else dim
    axes = () if dims in ((), []) else axes_of("squeeze", dims, len(shape))
    return View.apply(input, tuple(n for k, n in enumerate(shape) if n != 1 or k not in axes))


@op(ANY, method=True)
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Insert an axis of size 1."""
    shape = array_of("unsqueeze", input).shape
    axis = axis_of("unsqueeze", dim, len(shape) + 1)
    return View.apply(input, (*shape[:axis], 1, *shape[axis:]))


def _at_least(op: str, tensors: Sequence[Any], padded: dict[int, Shape]) -> Any:
    """`padded` gives, for each rank that is too low, the axes to insert."""

    def raised(tensor: Tensor) -> Tensor:
        for axis in padded.get(array_of(op, tensor).ndim, ()):
            tensor = unsqueeze(tensor, axis)
        return tensor

    given = tensors[0] if len(tensors) == 1 else tensors
    return tuple(map(raised, given)) if isinstance(given, Sequence) else raised(given)


@op(ANY)
def atleast_1d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor with at least one axis. Several, or a list of them, give a tuple."""
    return _at_least("atleast_1d", tensors, {0: (0,)})


@op(ANY)
def atleast_2d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor with at least two axes: a vector becomes a row."""
    return _at_least("atleast_2d", tensors, {0: (0, 0), 1: (0,)})


@op(ANY)
def atleast_3d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor with at least three axes: [N] becomes [1, N, 1], and [M, N] becomes [M, N, 1]."""
    return _at_least("atleast_3d", tensors, {0: (0, 0, 0), 1: (0, 2), 2: (2,)})


class Permute(ViewOp):
    def forward(self, x: Array, axes: Shape) -> Array:
        return x.transpose(axes)

    def backward(self, grad: Value, axes: Shape) -> Value:
        return Permute.on(grad, tuple(sorted(range(len(axes)), key=axes.__getitem__)))


@op(ANY, method=True)
def permute(input: Tensor, *order: Any, dims: Sequence[int] | None = None) -> Tensor:
    """The axes in a new order."""
    ndim = array_of("permute", input).ndim
    given = ints_of("permute", order if dims is None else dims)
    if len(given) != ndim:
        raise RuntimeError(f"permute: {list(given)} does not order the axes of {list(input.shape)}")
    return Permute.apply(input, axes_of("permute", given, ndim))


class Transpose(ViewOp):
    def forward(self, x: Array, first: int, second: int) -> Array:
        return x.swapaxes(first, second) if x.ndim else x[...]

    def backward(self, grad: Value, first: int, second: int) -> Value:
        return Transpose.on(grad, first, second)


@op(ANY, aliases="swapdims", method=True)
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Swap two axes."""
    ndim = array_of("transpose", input).ndim
    return Transpose.apply(
        input, axis_of("transpose", dim0, ndim), axis_of("transpose", dim1, ndim)
    )


@op(method=True)
def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """`transpose`, by NumPy's names."""
    return transpose(input, axis0, axis1)


@op(ANY, method=True)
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


@op(ANY, aliases="moveaxis", method=True)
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


def become(name: str, input: Tensor, viewing: Callable[[Tensor], Tensor]) -> Tensor:
    """Turn the tensor into a view of all of itself.

    No element changes, so what the tape has saved stays good. If the tensor is a base, its other
    views see its new node, and derive their histories from its new layout.
    """
    array_of(name, input)
    if input.is_leaf:
        if input.requires_grad:
            views.check_writable(name, input, source_requires_grad=False)
        input._array = viewing(input)._array
        input._replace_leaf_node(input._array)
    else:
        # Even under no_grad, since the old node expects a gradient of the old shape.
        outer = thread.switch(True, False)
        try:
            result = viewing(input)
        finally:
            thread.switch(*outer)
        # The base holds what it held, so this is not a write through the view.
        record, input._view, input._array = input._view, None, result._array
        views.rebase(input, cast(Node, result._node))
        input._view = record
    if input._grad is not None:
        input._grad = viewing(input._grad.detach()).detach()
    return input


@op(home="Tensor")
def squeeze_(input: Tensor, dim: Ints | None = None, *more: int) -> Tensor:
    """`squeeze`, in place."""
    return become("squeeze_", input, lambda x: squeeze(x, dim, *more))


@op(home="Tensor")
def unsqueeze_(input: Tensor, dim: int) -> Tensor:
    """`unsqueeze`, in place."""
    return become("unsqueeze_", input, lambda x: unsqueeze(x, dim))


@op(home="Tensor", aliases="swapdims_")
def transpose_(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """`transpose`, in place."""
    return become("transpose_", input, lambda x: transpose(x, dim0, dim1))


@op(home="Tensor")
def swapaxes_(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """`swapaxes`, in place."""
    return transpose_(input, axis0, axis1)


@op(home="Tensor")
def t_(input: Tensor) -> Tensor:
    """`t`, in place."""
    return become("t_", input, t)
