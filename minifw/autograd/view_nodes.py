"""The nodes that lead from a view to its base and back, once one of them has been written to."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from minifw.autograd.graph import (
    Node,
    Shares,
    Value,
    Walk,
    as_tensor,
    computed,
    copy_of,
    unwrap,
    wrap,
)
from minifw.autograd.modes import every_op_is_seen
from minifw.autograd.scatter import Scatter
from minifw.backends import arrays
from minifw.backends.arrays import Array


class _Placement(NamedTuple):
    """Which elements of a base a view looks at. A layout has each axis's size and stride."""

    view_layout: list[tuple[int, int]]
    base_layout: list[tuple[int, int]]
    base_is_contiguous: bool
    offset: int


def _placement(view: Array, base: Array) -> tuple[_Placement]:
    offset = (arrays.address(view) - arrays.address(base)) // base.itemsize
    return (_Placement(_layout(view), _layout(base), base.flags.c_contiguous, offset),)


def _positions(like: Array, placement: _Placement) -> Array:
    """For each element of the view, its position in the flattened base."""
    xp, base_layout = arrays.namespace(like), placement.base_layout
    in_view = offsets(xp, placement.view_layout) + placement.offset
    if placement.base_is_contiguous:
        return xp.asarray(in_view)
    in_base = offsets(xp, base_layout).reshape(-1)
    lowest = sum(min(0, (size - 1) * stride) for size, stride in base_layout)
    span = 1 + sum(abs((size - 1) * stride) for size, stride in base_layout)
    position_at = xp.empty(span, np.int64)
    position_at[in_base - lowest] = xp.arange(in_base.size)
    return xp.asarray(position_at[in_view - lowest])


def _layout(array: Array) -> list[tuple[int, int]]:
    return [
        (n, stride // array.itemsize) for n, stride in zip(array.shape, array.strides, strict=True)
    ]


def offsets(xp: Any, layout: list[tuple[int, int]]) -> Array:
    """How far in memory each element is from the first."""
    distances = xp.zeros((), np.int64)
    for size, stride in layout:
        distances = distances[..., None] + xp.arange(size) * stride
    return distances


class _ViewNode(Node):
    """A node that knows where in its base a view lies."""

    __slots__ = ("placement",)

    def __init__(self, parents: list[Node | None], view: Array, base: Array, own: Array) -> None:
        super().__init__(parents, own)
        # That can depend on values, as after indexing by a 0-d tensor.
        both = map(wrap, (view, base)) if every_op_is_seen() else (view, base)
        (self.placement,) = computed(_placement, *both)


class _Parts(Node):
    """Leads from complex numbers to their parts or back, as places in memory count in parts."""

    __slots__ = ()

    def backward(self, grad: Value, walk: Walk) -> Shares:
        return [(self.parents[0], walk.value_of(as_tensor(grad)._swap_parts()))]


def _in_parts(node: Node | None, array: Array) -> tuple[Node | None, Array]:
    if not arrays.is_complex(array):
        return node, array
    pairs = computed(arrays.as_pairs, wrap(array) if every_op_is_seen() else array)
    return node and _Parts([node], unwrap(pairs)), unwrap(pairs)


def view_of_base(base_node: Node, view: Array, base: Array) -> Node:
    """The node of a view, as a part of its base's value."""
    (parent, whole), (_, part) = _in_parts(base_node, base), _in_parts(None, view)
    node = ViewOfBase([parent], part, whole, own=part)
    return node if part is view else _Parts([node], view)


def write_through_view(base_node: Node | None, value: Node, view: Array, base: Array) -> Node:
    """The node of a base, once a value has been written to a view of it."""
    (old, whole), (new, part) = _in_parts(base_node, base), _in_parts(value, view)
    node = WriteThroughView([old, new], part, whole, own=whole)
    return node if whole is base else _Parts([node], base)


class ViewOfBase(_ViewNode):
    """A view's value, as part of its base's."""

    __slots__ = ()

    def backward(self, grad: Value, walk: Walk) -> Shares:
        shape = [size for size, _ in self.placement.base_layout]
        if shape:  # a view of a 0-d base is a broadcast, which the engine sums back by itself
            flat = computed(_positions, grad, self.placement).reshape(-1)
            # CuPy's unravel_index would wait for the GPU, to check the bounds.
            index = tuple(flat // math.prod(shape[k + 1 :]) % n for k, n in enumerate(shape))
            grad = Scatter(index, grad.reshape(-1))
        return [(self.parents[0], grad)]


class WriteThroughView(_ViewNode):
    """A base's value after a write: the old one outside the view, and the new one inside."""

    __slots__ = ()

    def backward(self, grad: Value, walk: Walk) -> Shares:
        (old, new), (needs_old, needs_new) = self.parents, walk.needs(self.parents)
        flat, positions = grad.reshape(-1), computed(_positions, grad, self.placement)
        if needs_new:
            yield new, flat[positions]
        if needs_old:
            outside = walk.value_of(copy_of(flat))
            outside[positions] = 0
            yield old, outside.reshape(self.shape)
