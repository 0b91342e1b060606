"""Calls with several differentiable results. Each result has a node that leads to the call's."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from minifw.autograd.graph import Deferred, Node, Shares, Value, Walk, is_tensor, unwrap
from minifw.backends.arrays import Shape
from minifw.backends.cuda import runtime
from minifw.core import devices


class Spec(NamedTuple):
    """What it takes to make zeros for the gradient of a result."""

    shape: Shape
    dtype: Any
    device: devices.device


class Outputs:
    """The results of one call. It holds their nodes weakly, so that the tape has no cycles."""

    def __init__(self, results: Sequence[Any]) -> None:
        self.specs = [
            Spec(r._array.shape, r._array.dtype, r.device) if is_tensor(r) else None
            for r in results
        ]
        self.nodes: dict[int, weakref.ref[OutputNode]] = {}

    def node(self, call: Node, index: int) -> OutputNode:
        """The node of one result. If the old one has died, no gradient can come that way."""
        node = self.nodes[index]() if index in self.nodes else None
        if node is None:
            node = OutputNode(call, index, self.specs[index])
            self.nodes[index] = weakref.ref(node)
        return node


class OutputNode(Node):
    """One result of such a call."""

    __slots__ = ("__weakref__", "call", "index")

    def __init__(self, call: Node, index: int, spec: Spec | None) -> None:
        super().__init__([call], spec)
        self.call, self.index = call, index

    def _shown(self) -> tuple[Node, int]:
        return self.call, self.index

    def backward(self, grad: Value, walk: Walk) -> Shares:
        return [(self.call, _OutputGradient(self.index, grad))]


class _OutputGradient(Deferred):
    """The gradient of one result, waiting for those of the others."""

    __slots__ = ("index", "values")

    def __init__(self, index: int, values: Value) -> None:
        self.index, self.values = index, values

    @staticmethod
    def combine(node: Any, dense: None, parts: list[_OutputGradient]) -> list[Value | None]:
        runtime.follow(unwrap(parts[0].values))  # the last node may have run on another GPU
        arrived = {part.index: part.values for part in parts}
        return [arrived.get(index) for index in range(len(node._outputs.specs))]
