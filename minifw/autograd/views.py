"""Keeps the histories of a base and its views right when one of them is written to.

A view shares its base's memory and version counter. A recorded write to the base gives the base a
new node, and so does a write through any of its views. Every other view then has a stale node,
which `history` notices and replaces the next time that the view is used.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import AccumulateGrad, Node, TensorBase
from minifw.autograd.hooks import Hooks
from minifw.autograd.view_nodes import view_of_base, write_through_view
from minifw.backends import allocations, arrays

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class ViewRecord(NamedTuple):
    """What makes a tensor a view."""

    base: Tensor  # never a view itself
    base_node: Node | None  # the base's node when the view's own was last right
    # If the view's history cannot be derived from the base's: where it was made.
    cut_off: str | None


class Tie:
    """Stands in a counter whose tensors are a copy of other memory, or have one, to be matched."""

    def is_alive(self) -> bool:
        """Whether it still matters."""
        return True

    def check(self, op: str, source_requires_grad: bool) -> None:
        """Refuse a write that could not be matched."""

    def follow(self, op: str | None) -> None:
        """Match the values that an op has written, or with None their new history."""


_UNDER_NO_GRAD = "under no_grad"
_new_tuple = tuple.__new__


def link(result: Tensor, source: Tensor, cut_off: str | None = None) -> None:
    """Make `result` a view of the base of `source`, if it looks at the same memory."""
    if arrays.shares_memory(result._array, source._array):
        attach(result, source, cut_off)


def attach(result: Tensor, source: Tensor, cut_off: str | None = None) -> Tensor:
    """`link`, for a result that is known to be on that memory."""
    view = source._view and _live_view(source)
    base = source if view is None else view.base
    cut_off = cut_off or (view and view.cut_off) or (None if thread.recording else _UNDER_NO_GRAD)
    result._view = _new_tuple(ViewRecord, (base, base._node, cut_off))  # its `__new__` is slow
    result._counter = source._counter
    return result


def _live_view(tensor: TensorBase) -> ViewRecord | None:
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
    if view.cut_off is _UNDER_NO_GRAD and not thread.recording:
        return tensor._node
    if view.cut_off is not None:
        raise RuntimeError(
            f"this view was made {view.cut_off}, and its base has since been modified in place, "
            "so its gradient would be wrong; clone or detach the view first"
        )
    _replace_node(tensor, view_of_base(node, tensor._array, base._array))
    tensor._view = ViewRecord(base, node, None)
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
    for tie in tensor._counter[2:]:
        tie.check(op, source_requires_grad)
    if tensor._counter[0] < 0 and not thread.inference:
        raise RuntimeError(
            f"{op}: an inference tensor cannot be changed outside inference_mode; clone it first"
        )
    if not thread.recording:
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
    if len(counter) > 2:
        for tie in counter[2:]:
            tie.follow(op)


def rebase(tensor: Tensor, node: Node) -> None:
    """Record that the tensor's memory now holds the value of `node`."""
    view = _live_view(tensor)
    if view is None:
        _replace_node(tensor, node)
    else:
        base = view.base
        _replace_node(base, write_through_view(base._node, node, tensor._array, base._array))
        history(tensor)
    for tie in tensor._counter[2:]:
        tie.follow(None)


def _replace_node(tensor: Tensor, node: Node) -> None:
    """Hooks stay with the old value, but `retain_grad` follows the tensor."""
    hooks = tensor._node and tensor._node.hooks
    if hooks and hooks.retainer:
        Hooks.of(node).retainer, hooks.retainer = hooks.retainer, None
    tensor._node = node
