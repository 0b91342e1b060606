"""Where gradients end up: in `.grad`, and with whoever is waiting for that."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from minifw.autograd import locks
from minifw.autograd.errors import describe
from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import (
    AccumulateGrad,
    Node,
    SparseValue,
    Value,
    ancestry,
    as_tensor,
    computed,
    copy_of,
    is_tensor,
    unwrap,
    wrap,
)
from minifw.autograd.hooks import RemovableHandle
from minifw.autograd.op import Op
from minifw.autograd.views import mark_written
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array
from minifw.core.layout import axis_order

if TYPE_CHECKING:
    from minifw._tensor import Tensor

_any_watched = False  # until a leaf is, no backward pass spends time on finding those that are


def receiver(node: Node) -> Tensor | None:
    """The tensor in whose `.grad` the node's gradient belongs, if any."""
    if isinstance(node, AccumulateGrad):
        return node.tensor()
    return node.hooks.retainer() if node.hooks and node.hooks.retainer else None


class AddInto(Op):
    """total += grad."""

    writes = takes_complex = True

    def forward(self, total: Array, grad: Array) -> Array:
        kernels.add_into(total, grad)
        return total


def _laid_out(grad: Array, order: tuple[int, ...]) -> Array:
    kernels.assign(copy := arrays.empty(grad, grad.shape, order), grad)
    return copy


def as_own_tensor(grad: Value, private: bool) -> Any:
    """A tensor that shares its memory with no other gradient."""
    return as_tensor(grad) if private else copy_of(grad)


def add_to_grad(tensor: Tensor | None, grad: Value, private: bool) -> None:
    """Add a gradient to `.grad`. One that is `private` may become it."""
    if tensor is None or tensor._node is None:  # it has died, or stopped requiring grad
        return
    current, array = tensor._grad, tensor._array
    sparse = isinstance(grad, SparseValue)
    if grad.shape != array.shape or not (sparse or unwrap(grad).dtype == array.dtype):
        raise RuntimeError(
            f"backward: a leaf became {describe(tensor)} through its .data after the forward pass"
        )
    is_transformed = is_tensor(grad) and any(mode.transforms for mode in thread.modes)
    if sparse or thread.recording or is_transformed or isinstance(current, SparseValue):
        own = as_own_tensor(grad, private)
        tensor._grad = own if current is None else current + own
    elif current is not None:
        if arrays.has_repeats(current._array):  # an expanded tensor was assigned to `.grad`
            current = tensor._grad = current.clone()
        with locks.memory:
            AddInto.on(current if is_tensor(grad) else current._array, grad)
        mark_written("backward", current)
    elif private and grad.strides == array.strides:
        tensor._grad = wrap(grad)
    else:
        # Optimizers are fastest on a gradient that is laid out like its parameter.
        tensor._grad = as_tensor(computed(_laid_out, grad, axis_order(array)))
    if _any_watched and isinstance(tensor._node, AccumulateGrad):
        for watcher in sorted(tensor._node.watchers.values(), key=lambda w: type(w) is RunsLast):
            result = watcher(tensor)
            if is_tensor(result) and result is not tensor and result is not tensor._grad:
                raise RuntimeError("a post-accumulate hook cannot return a gradient; set .grad")


class RunsLast(functools.partial[None]):
    """A watcher that has to see the gradient as all the others leave it."""


def watch(leaf: AccumulateGrad, watcher: Callable[[Tensor], None]) -> RemovableHandle:
    """Have the leaf's tensor passed to `watcher` whenever a gradient has gone into its `.grad`."""
    global _any_watched
    _any_watched = True
    return RemovableHandle(leaf.watchers, watcher)


def with_watchers(roots: Iterable[Node], run: Callable[[], None]) -> None:
    """Run a backward pass, and if it is not within another, then `thread.epilogues`."""
    if not _any_watched:
        return run()
    outer = thread.epilogues
    epilogues = thread.epilogues = {} if outer is None else outer
    try:
        with _watched_leaves_early(roots):
            run()
    finally:
        thread.epilogues = outer
    for epilogue in epilogues.values() if outer is None else ():
        epilogue()


@contextmanager
def _watched_leaves_early(roots: Iterable[Node]) -> Iterator[None]:
    """Rank each watched leaf just behind the oldest node that uses it.

    Leaves are older than the rest of a tape, so they would all get their gradients at the very end.
    """
    last_users = {
        parent: node.rank
        for node in ancestry(roots)
        for parent in node.parents
        if isinstance(parent, AccumulateGrad) and parent.watchers
    }
    own_ranks = {leaf: leaf.rank for leaf in last_users}
    try:
        for count, (leaf, rank) in enumerate(last_users.items(), 1):
            leaf.rank = rank + count / (len(last_users) + 1)
        yield
    finally:
        for leaf, rank in own_ranks.items():
            leaf.rank = rank
