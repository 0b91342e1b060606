"""Keeps the histories of a base and its views right when one of them is written to.

A view shares its base's memory and version counter. A recorded write to the base gives the base a
new node, and so does a write through any of its views. Every other view then has a stale node,
which `history` notices and replaces the next time that the view is used.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from minifw.autograd.grad_mode import mode
from minifw.autograd.graph import AccumulateGrad, Node, TensorBase, Value, Walk, unwrap, wrap
from minifw.autograd.hooks import Hooks
from minifw.autograd.scatter import Scatter
from minifw.backends import allocations, arrays
from minifw.backends.arrays import Array

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class View(NamedTuple):
    """What makes a tensor a view."""

    base: Tensor  # never a view itself
    base_node: Node | None  # the base's node when the view's own was last right
    # If the view's history cannot be derived from the base's: where it was made.
    cut_off: str | None


_UNDER_NO_GRAD = "under no_grad"


def link(result: Tensor, source: Tensor, cut_off: str | None = None) -> None:
    """Make `result` a view of the base of `source`, if it looks at the same memory."""
    if not arrays.shares_memory(result._array, source._array):
        return
    view = _live_view(source)
    base = source if view is None else view.base
    cut_off = cut_off or (view and view.cut_off) or (None if mode.recording else _UNDER_NO_GRAD)
    result._view = View(base, base._node, cut_off)
    result._counter = source._counter


def _live_view(tensor: TensorBase) -> View | None:
    """The tensor's view record, unless its base has since been given other memory."""
    view = tensor._view
    return view if view is not None and view.base._counter is tensor._counter else None


def history(tensor: Any) -> Node | None:
    """The tensor's node, brought up to date with any writes to its base."""
    view = tensor._view
    if view is None or view.base._node is view.base_node or _live_view(tensor) is None:
        return tensor._node
    base, node = view.base, view.base._node
    if node is None or isinstance(node, AccumulateGrad):
        return tensor._node  # only `requires_grad` was changed
    if view.cut_off is _UNDER_NO_GRAD and not mode.recording:
        return tensor._node
    if view.cut_off is not None:
        raise RuntimeError(
            f"this view was made {view.cut_off}, and its base has since been modified in place, "
            "so its gradient would be wrong; clone or detach the view first"
        )
    _replace_node(tensor, ViewOfBase([node], tensor._array, base._array))
    tensor._view = View(base, node, None)
    return tensor._node


def check_writable(op: str, tensor: Tensor, source_requires_grad: bool) -> None:
    """Refuse a write that would corrupt memory or lose a gradient."""
    array = tensor._array
    if type(array) is np.ndarray:
        if not array.flags.writeable:
            raise RuntimeError(f"{op}: the tensor wraps a read-only array; clone it first")
    elif not array.flags.c_contiguous and allocations.has_overlapping_axes(array):
        # On the CPU such windows are read-only, for which CuPy has no flag.
        raise RuntimeError(f"{op}: elements of the tensor share memory; clone it first")
    if len(tensor._counter) > 2:
        raise RuntimeError(
            f"{op}: the tensor is a copy of one in another process, which would not see this "
            f"write, as {tensor._counter[2]}; clone it first"
        )
    if tensor._counter[0] < 0 and not mode.inference:
        raise RuntimeError(
            f"{op}: an inference tensor cannot be changed outside inference_mode; clone it first"
        )
    if not mode.recording:
        return
    view = _live_view(tensor)
    base = tensor if view is None else view.base
    if view and view.cut_off and (source_requires_grad or base._node or tensor._node):
        raise RuntimeError(
            f"{op}: a view that was made {view.cut_off} cannot be modified in place while "
            "gradients are recorded; clone it first"
        )
    if isinstance(base._node, AccumulateGrad):
        raise RuntimeError(
            f"{op}: {'a view of ' if view else ''}a leaf Variable that requires grad is being used "
            "in an in-place operation; do it under minifw.no_grad(), or on a clone"
        )
    if view and (source_requires_grad or base._node) and arrays.has_repeats(base._array):
        raise RuntimeError(f"{op}: elements of the tensor's base share memory; clone it first")


def mark_written(op: str, tensor: TensorBase) -> None:
    """Count a write, so that an op which saved the old values notices."""
    counter = tensor._counter
    counter[0] += 1
    counter[1] = op


def rebase(tensor: Tensor, node: Node) -> None:
    """Record that the tensor's memory now holds the value of `node`."""
    view = _live_view(tensor)
    if view is None:
        _replace_node(tensor, node)
        return
    base = view.base
    _replace_node(base, WriteThroughView([base._node, node], tensor._array, base._array))
    history(tensor)


def _replace_node(tensor: Tensor, node: Node) -> None:
    """Hooks stay with the old value, but `retain_grad` follows the tensor."""
    hooks = tensor._node and tensor._node.hooks
    if hooks and hooks.retainer:
        Hooks.of(node).retainer, hooks.retainer = hooks.retainer, None
    tensor._node = node


class _ViewNode(Node):
    """A node that knows which elements of a base a view looks at."""

    __slots__ = ("base_is_contiguous", "base_layout", "offset", "view_layout")

    def __init__(self, parents: list[Node | None], view: Array, base: Array, own: Array) -> None:
        super().__init__(parents, own)
        self.view_layout, self.base_layout = _layout(view), _layout(base)
        self.base_is_contiguous = base.flags.c_contiguous
        self.offset = (arrays.address(view) - arrays.address(base)) // base.itemsize

    def positions(self, like: Value) -> Array:
        """For each element of the view, its position in the flattened base."""
        xp = arrays.namespace(unwrap(like))
        in_view = _offsets(xp, self.view_layout) + self.offset
        if self.base_is_contiguous:
            return xp.asarray(in_view)
        in_base = _offsets(xp, self.base_layout).reshape(-1)
        lowest = sum(min(0, (size - 1) * stride) for size, stride in self.base_layout)
        span = 1 + sum(abs((size - 1) * stride) for size, stride in self.base_layout)
        position_at = xp.empty(span, np.int64)
        position_at[in_base - lowest] = xp.arange(in_base.size)
        return xp.asarray(position_at[in_view - lowest])


def _layout(array: Array) -> list[tuple[int, int]]:
    return [
        (n, stride // array.itemsize) for n, stride in zip(array.shape, array.strides, strict=True)
    ]


def _offsets(xp: Any, layout: list[tuple[int, int]]) -> Array:
    """How far in memory each element is from the first."""
    offsets = xp.zeros((), np.int64)
    for size, stride in layout:
        offsets = offsets[..., None] + xp.arange(size) * stride
    return offsets


class ViewOfBase(_ViewNode):
    """A view's value, as part of its base's."""

    __slots__ = ()

    def __init__(self, parents: list[Node | None], view: Array, base: Array) -> None:
        super().__init__(parents, view, base, own=view)

    def backward(self, grad: Value, walk: Walk) -> Iterable[tuple[Any, Value]]:
        shape = tuple(size for size, _ in self.base_layout)
        if shape:  # a view of a 0-d base is a broadcast, which the engine sums back by itself
            flat = self.positions(grad).reshape(-1)
            # CuPy's unravel_index would wait for the GPU, to check the bounds.
            index = tuple(flat // math.prod(shape[k + 1 :]) % n for k, n in enumerate(shape))
            grad = Scatter(
                tuple(map(wrap, index)) if walk.create_graph else index, grad.reshape(-1)
            )
        return [(self.parents[0], grad)]


class WriteThroughView(_ViewNode):
    """A base's value after a write: the old one outside the view, and the new one inside."""

    __slots__ = ()

    def __init__(self, parents: list[Node | None], view: Array, base: Array) -> None:
        super().__init__(parents, view, base, own=base)

    def backward(self, grad: Value, walk: Walk) -> Iterable[tuple[Any, Value]]:
        (old, new), (needs_old, needs_new) = self.parents, walk.needs(self.parents)
        flat, positions = grad.reshape(-1), self.positions(grad)
        if walk.create_graph:
            positions = wrap(positions)
        if needs_new:
            yield new, flat[positions]
        if needs_old:
            outside = flat.clone() if walk.create_graph else flat.copy()
            outside[positions] = 0
            yield old, outside.reshape(self.shape)
