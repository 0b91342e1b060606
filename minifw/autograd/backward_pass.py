"""The backward pass."""

from __future__ import annotations

import math
from collections.abc import Callable
from heapq import heappop, heappush
from typing import TYPE_CHECKING

import numpy as np

from minifw.autograd import locks
from minifw.autograd.grad_mode import thread, under_casting
from minifw.autograd.graph import Deferred, Node, Shares, Value, Walk, ancestry, is_tensor, unwrap
from minifw.autograd.hook_calls import hooked_turn, through_tensor_hooks
from minifw.autograd.hooks import Hooks
from minifw.autograd.modes import every_op_is_seen, surrounded
from minifw.backends import kernels
from minifw.backends.cuda import runtime
from minifw.backends.dispatch import kernel_context
from minifw.backends.kernels import add, add_into
from minifw.core import dtypes
from minifw.core.temporary import swapped

if TYPE_CHECKING:
    from minifw._tensor import Tensor


_ndarray = np.ndarray


class BackwardPass(Walk):
    """One backward pass. It delivers the gradient of each leaf, target and hooked node on its way.

    A node is always newer than its parents. So when the newest one is taken from the queue, all of
    its gradient has arrived.
    """

    def __init__(
        self,
        seeds: list[tuple[Node, Tensor]],
        targets: set[Node],
        deliver: Callable[[Node, Value, bool], None],
        retain_graph: bool | None,
        create_graph: bool,
        on_tensors: bool = False,
    ) -> None:
        self.create_graph = create_graph
        self.on_tensors = (
            on_tensors or create_graph or every_op_is_seen() or any(s.is_meta for _, s in seeds)
        )
        self.retain_graph = create_graph if retain_graph is None else retain_graph
        self.wanted = _leading_to(targets, [node for node, _ in seeds]) if targets else None
        self.casting = thread.casting
        self._seeds, self._targets, self._deliver = seeds, targets, deliver
        self._queue: list[tuple[float, Node]] = []  # a heap, by rank
        self._sums: dict[Node, Value] = {}  # for each node in the queue: its dense shares so far
        self._deferred: dict[Node, list[Deferred]] = {}  # and its other shares
        self._private: set[Node] = set()  # the nodes whose sum is a buffer that nothing else holds

    def run(self) -> None:
        """Walk the tape."""
        outer = thread.switch(self.create_graph, thread.inference)
        try:
            with runtime.keeping_current_device(), swapped(thread, "function_modes", ()):
                under_casting(None, kernel_context().run, self._walk)
        finally:
            thread.switch(*outer)

    def _walk(self) -> None:
        wanted, is_watched = self.wanted, bool(thread.modes)
        seeds = [(n, self.value_of(seed)) for n, seed in self._seeds if not wanted or n in wanted]
        self._receive(seeds, None, None)
        queue, sums, deferred, targets = self._queue, self._sums, self._deferred, self._targets
        while queue:
            node = heappop(queue)[1]
            grad = sums.pop(node)
            if deferred and node in deferred:
                grad = self._combined(node, grad)
            if type(grad) is not _ndarray:
                runtime.follow(unwrap(grad))
            if node.hooks is not None:
                self._with_hooks(node, node.hooks, grad)
                continue
            if not node.parents or (targets and node in targets):
                self._hand_over(node, grad)
            if node.parents and (wanted is None or not wanted.isdisjoint(node.parents)):
                if is_watched:
                    shares = surrounded("backward", _whole_turn, node, grad, self)
                else:
                    shares = node.backward(grad, self)
                self._receive(shares, node, grad)
                del shares  # each has to go once it is delivered

    def _with_hooks(self, node: Node, hooks: Hooks, grad: Value) -> None:
        """What `_walk` does for the other nodes. A leaf's turn is the delivery of its gradient."""

        def turn(grad: Value) -> Shares:
            if not node.parents:
                self._hand_over(node, grad)
                return ()
            hooks.prepare(self)
            return surrounded("backward", _whole_turn, node, grad, self)

        grad = through_tensor_hooks(hooks, grad, self)
        if node.parents:
            self._hand_over(node, grad)
            if not any(self.needs(node.parents)):
                return
        is_hooked = hooks.before or hooks.after
        shares = hooked_turn(node, hooks, grad, self, turn) if is_hooked else turn(grad)
        self._receive(shares, None if is_hooked else node, grad)

    def _receive(self, shares: Shares, source: Node | None, grad: Value) -> None:
        """Add up what one node has made of its gradient, and queue the parents."""
        sums, private = self._sums, self._private
        makes_private = source and source.makes_private_gradients and not self.on_tensors
        for parent, share in shares:
            if parent not in sums:
                sums[parent] = None
                heappush(self._queue, (parent.rank, parent))
            if (
                type(share) is not _ndarray
                or share.dtype is not parent.dtype
                or share.shape != parent.shape
            ):
                if isinstance(share, Deferred):
                    self._deferred.setdefault(parent, []).append(share)
                    continue
                runtime.follow(unwrap(share))
                share = _conform(share, parent, source)
            if (total := sums[parent]) is None:
                sums[parent] = share
                # Addition hands one array to both its inputs, so only a new one may be added into.
                if makes_private and share is not grad and share.base is None:
                    private.add(parent)
            elif parent in private:
                add_into(total, share)
            elif self.on_tensors:
                sums[parent] = total + share
            else:
                total = add(total, share)
                sums[parent] = total if type(total) is _ndarray else _conform(total, parent, source)
                private.add(parent)

    def _combined(self, node: Node, dense: Value | None) -> Value:
        parts = self._deferred.pop(node)
        if not self.on_tensors:
            self._private.add(node)
        return parts[0].combine(node, dense, parts)

    def _hand_over(self, node: Node, grad: Value) -> None:
        # A hook may have kept the buffer, and a node with parents is about to pass it on.
        private = node in self._private and node.hooks is None and not node.parents
        with locks.gradients:
            if thread.modes:
                surrounded("deliver", self._deliver, node, grad, private)
            else:
                self._deliver(node, grad, private)


def _whole_turn(node: Node, grad: Value, walk: Walk) -> Shares:
    """A node's turn as the modes see it: the sums and casts of its shares are its work too."""
    return [
        (parent, share if isinstance(share, Deferred) else _conform(share, parent, node))
        for parent, share in node.backward(grad, walk)
    ]


def _conform(share: Value, parent: Node, source: Node | None) -> Value:
    """Sum a gradient back over the axes that were broadcast, and give it its input's dtype."""
    array, shape = unwrap(share), parent.shape
    if array.shape != shape:
        extra = array.ndim - len(shape)
        if extra < 0 or any(
            n not in (1, m) for n, m in zip(shape, array.shape[extra:], strict=True)
        ):
            raise RuntimeError(
                f"{source and source.name()} returned an invalid gradient: its shape is "
                f"{list(array.shape)}, but the input's is {list(shape)}"
            )
        axes = (*range(extra), *(extra + k for k, size in enumerate(shape) if size == 1))
        if not is_tensor(share):
            share = kernels.total(share, axes, extra == 0)
        elif array.size != math.prod(shape):
            share = share.sum(axes, keepdim=extra == 0)
        if share.shape != shape:
            share = share.reshape(shape)
    if array.dtype.kind == "c" and parent.dtype.kind != "c":
        share = share.real
    if is_tensor(share):
        same = share._array.dtype == parent.dtype
        return share if same else share.to(dtypes.of_array(parent))
    if isinstance(share, np.generic):
        share = np.asarray(share)
    return share if share.dtype == parent.dtype else kernels.converted(share, parent.dtype)


def _leading_to(targets: set[Node], roots: list[Node]) -> set[Node]:
    """The nodes between the roots and the targets. No gradient is computed for any other."""
    wanted = set(targets)
    for node in reversed(ancestry(roots, max(target.rank for target in targets))):
        if not wanted.isdisjoint(node.parents):
            wanted.add(node)
    return wanted
