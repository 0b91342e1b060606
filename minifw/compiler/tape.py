"""The history of a replayed call's results.

The nodes of the traced call are kept as blanks, from which a real tape can be built at any time. A
single result gets just one node, whose ordinary turn is a program too. For anything else, such as
a second derivative, that node puts the real tape in its place.
"""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from minifw.autograd.backward_pass import BackwardPass
from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import AccumulateGrad, Node, Shares, Walk, next_rank, wrap
from minifw.autograd.op_node import ForkNode, OpNode
from minifw.autograd.outputs import OutputNode
from minifw.backends.cuda import runtime
from minifw.compiler import Unreplayable, passes
from minifw.compiler.steps import Step, Value, as_function
from minifw.compiler.tracing import Tracer


class _Blank(NamedTuple):
    """A node without its arrays. Each number is a position in one of the lists that `build` has."""

    kind: type[Node]
    fields: dict[str, Any]  # with a `Value` for each array or memo
    parents: list[int | None]
    versions: list[tuple[int, int | None, int]]  # a slot, a counter, and the writes since


class Tape:
    """`needs` are the tensors at which it ends, then those whose counters it minds, then arrays."""

    def __init__(
        self, roots: list[Any], ends: dict[Node, Value], counters: dict[int, Value], tracer: Tracer
    ) -> None:
        nodes = _between(roots, ends, tracer.since)
        self._ends = [node for node in nodes if node in ends]
        inner = [node for node in nodes if node not in ends]
        places = {node: k for k, node in enumerate((*self._ends, *inner))}
        self._counters: dict[Value, int] = {}
        self._saved: dict[Value, int] = {}
        self._blanks = [self._blank(node, places, counters, tracer) for node in inner]
        self._roots = [places[root] for root in roots]
        self.needs = [*(ends[node] for node in self._ends), *self._counters, *self._saved]
        self._ends = [Node((), node) for node in self._ends]  # only their shapes
        self.programs: dict[Any, tuple[Callable[[list[Any]], Any], list[Step]] | None] = {}
        self.is_intact = not any(  # else the real tape has to raise its own error
            blank.fields.get("saved", ()) is None or any(since for *_, since in blank.versions)
            for blank in self._blanks
        )
        plans = [(getattr(node, "plan", None), getattr(node, "saved", None)) for node in inner]
        # The gradient of a sparse embedding depends on the kind of node that it goes to.
        self._is_dense = not any(
            plan and plan.op.name == "embedding" and any(x is True for x in saved or ())
            for plan, saved in plans
        )

    def _blank(
        self, node: Any, places: dict[Node, int], counters: dict[int, Value], tracer: Tracer
    ) -> _Blank:
        def stand_in(x: Any) -> Any:
            if (value := tracer.find(x)) is None and _is_array(x):
                raise Unreplayable(f"{node.name()} has saved an array from an unknown place")
            return (
                x if value is None else (self._saved.setdefault(value, len(self._saved)), value)[1]
            )

        kind = Node if type(node) is AccumulateGrad else type(node)  # no one has that leaf
        if node.hooks or not kind.__module__.endswith(
            ("graph", "op_node", "outputs", "view_nodes")
        ):
            raise Unreplayable("a result's history has a hook, or a Function")
        fields = {
            name: getattr(node, name)
            for name in ("shape", "dtype", "plan", "index", "_outputs")
            if hasattr(node, name)
        }
        if hasattr(node, "placement"):
            fields["placement"] = stand_in(node.placement)
        if isinstance(node, OpNode):
            fields["saved"] = node.saved and list(map(stand_in, node.saved))
        versions = [
            (
                slot,
                own and self._counters.setdefault(own, len(self._counters)),
                counter[0] - version,
            )
            for slot, counter, version in (node.versions if fields.get("saved") else ())
            for own in [counters.get(id(counter))]
        ]
        return _Blank(
            kind, fields, [parent and places[parent] for parent in node.parents], versions
        )

    def attach(self, *values: Any) -> None:
        """Give the results their nodes. `needs` follow them."""
        first, second = len(self._roots), len(self._roots) + len(self._ends)
        ends = [tensor._node for tensor in values[first:second]]
        third = second + len(self._counters)
        marks = [(x._counter, x._counter[0]) for x in values[second:third]]
        # A watched leaf gets its gradient as soon as it can, and so needs the real ranks.
        if first == 1 and self._is_dense and not any(getattr(x, "watchers", 0) for x in ends):
            values[0]._node = Replayed(self, ends, marks, list(values[third:]), values[0]._array)
        else:
            nodes = self.build(ends, marks, values[third:], next_rank)
            for tensor, root in zip(values, self._roots, strict=False):
                tensor._node = nodes[root]

    def build(
        self, ends: Sequence[Node], marks: Any, saved: Any, rank: Callable[[], float]
    ) -> list[Any]:
        """The ends, followed by new nodes, the oldest first. Without `saved`, those are freed."""

        def filled(x: Any) -> Any:
            return saved and saved[self._saved[x]] if type(x) is Value else x

        nodes: list[Any] = list(ends)
        for kind, fields, parents, versions in self._blanks:
            nodes.append(node := object.__new__(kind))
            node.parents = [None if k is None else nodes[k] for k in parents]
            node.rank, node.hooks = rank(), None
            for name, value in fields.items():
                setattr(
                    node,
                    name,
                    list(map(filled, value)) if name == "saved" and value else filled(value),
                )
            if issubclass(kind, OpNode):
                node.saved = None if saved is None and versions else node.saved
                own = [
                    (slot, ([0, None], 0) if k is None else marks[k], since)
                    for slot, k, since in versions
                ]
                node.versions = [
                    (slot, counter, then - since) for slot, (counter, then), since in own
                ]
            if kind is ForkNode:
                node._outputs = copy.copy(node._outputs)
                node._outputs.nodes = {}
            elif kind is OutputNode:
                node.call = node.parents[0]
                node.call._outputs.nodes[node.index] = weakref.ref(node)
        return nodes

    def gradients(self, grad: Any, marks: Any, saved: list[Any]) -> Any:
        """The ends' gradients, or `NotImplemented`. It empties `saved`, unless it gives that."""
        if grad.strides not in self.programs and len(self.programs) < 4:
            return self._traced(grad, marks, saved)
        if (program := self.programs.get(grad.strides)) is None:
            return NotImplemented
        saved.append(grad)
        return program[0](saved)

    def _traced(self, grad: Any, marks: Any, saved: list[Any]) -> list[Any]:
        ends, found, tracer = [Node((), end) for end in self._ends], {}, Tracer()
        root = self.build(ends, marks, saved, next_rank)[self._roots[0]]
        given = [
            tracer.enter(x, Value.of(x, is_given=True) if _is_array(x) else Value(is_given=True))
            for x in (*saved, grad)
        ]
        is_distinct = len({id(x) for x in (*saved, grad)}) == len(given)
        saved.clear()

        def deliver(node: Node, share: Any, private: bool) -> None:
            found[node] = share.clone()

        self.programs[grad.strides] = None
        with tracer:
            BackwardPass([(root, wrap(grad))], set(), deliver, False, False).run()
        with tracer.minding():
            shares = [tracer.value_of(found.get(end)) for end in ends]
            tracer.add("result", lambda *shares: shares, *shares, keeps=True)
        if (
            is_distinct
            and not tracer.obstacle
            and not any(step.writes and step.writes[0].memory.is_given for step in tracer.steps)
        ):
            steps = passes.improved(tracer.steps)
            self.programs[grad.strides] = as_function(steps, given), steps
        return [found[end]._array if end in found else None for end in ends]


def _is_array(x: Any) -> bool:
    return type(x) is np.ndarray or runtime.holds(x)


def _between(roots: list[Any], ends: dict[Node, Value], since: float) -> list[Node]:
    """The nodes from the roots back to the ends, the oldest first."""
    found: dict[Node, None] = {}
    pending = list(roots)
    while pending:
        if (node := pending.pop()) is not None and node not in found:
            found[node] = None
            if node not in ends and node.rank > since:
                raise Unreplayable("a result's history goes back to a tensor from an unknown place")
            pending += () if node in ends else node.parents
    if any(type(root) is AccumulateGrad or root in ends for root in roots):
        raise Unreplayable("it returns a new leaf that requires grad")
    return sorted(found, key=lambda node: -node.rank)


class Replayed(Node):
    """All the ops of a replayed call."""

    __slots__ = ("_marks", "_saved", "_tape")

    makes_private_gradients = True

    def __init__(self, tape: Tape, ends: list[Node], marks: Any, saved: list[Any], array: Any):
        super().__init__(ends, array)
        self._tape: Tape | None = tape
        self._marks = marks
        self._saved: list[Any] | None = saved

    def name(self) -> str:
        return "CompiledFunctionBackward"

    def backward(self, grad: Any, walk: Walk) -> Shares:
        tape, saved = self._tape, self._saved
        is_ordinary = not (walk.on_tensors or walk.retain_graph or walk.wanted or thread.modes)
        if tape and saved is not None and is_ordinary and tape.is_intact:
            if all(counter[0] == version for counter, version in self._marks):
                if (shares := tape.gradients(grad, self._marks, saved)) is not NotImplemented:
                    self._saved = None
                    return [
                        pair
                        for pair in zip(self.parents, shares, strict=True)
                        if pair[1] is not None
                    ]
        if tape:
            self._unfold(tape, walk)
        return [(self.parents[0], grad)]

    def _unfold(self, tape: Tape, walk: Walk) -> None:
        """The new nodes are older than this one, and newer than all that is older still."""
        count = len(tape._blanks)
        ranks = (self.rank + (count - k) / (count + 1) for k in range(count))
        nodes = tape.build(self.parents, self._marks, self._saved, ranks.__next__)  # type: ignore[arg-type]
        for node in nodes[len(self.parents) :]:
            if walk.wanted and not walk.wanted.isdisjoint(node.parents):
                walk.wanted.add(node)
        self.parents, self._tape, self._saved = [nodes[tape._roots[0]]], None, None
