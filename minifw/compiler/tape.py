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
from minifw.autograd.graph import AccumulateGrad, Counter, Node, Shares, Walk, next_rank, wrap
from minifw.autograd.op_node import ForkNode, OpNode
from minifw.autograd.outputs import OutputNode
from minifw.backends import native
from minifw.backends.cuda import runtime
from minifw.compiler import Unreplayable, passes
from minifw.compiler.steps import Step, Value, as_function
from minifw.compiler.tracing import Tracer

_Marks = Sequence[tuple[Counter, int]]  # counters, each with its version at the end of the call

_BUILT_IN = tuple(
    f"minifw.autograd.{name}" for name in ("graph", "op_node", "outputs", "view_nodes")
)
_FIELDS = ("shape", "dtype", "plan", "index", "placement", "_outputs")
_MOST_PROGRAMS = 4


class _Blank(NamedTuple):
    """A node without its arrays, for which it has `Value`s."""

    kind: type[Node]
    fields: dict[str, Any]
    parents: list[int | None]  # positions among the nodes
    saved: list[Any] | None
    versions: list[tuple[int, int | None, int]]  # a slot, a mark, and the writes since the saving


class _Backward(NamedTuple):
    steps: list[Step]
    run: Callable[[list[Any]], Any]


class Tape:
    """The nodes between the `roots` and the `ends`, which are those of the call's inputs.

    `ends` has the value of each one's tensor, and `counters` a tensor's value by its counter's id.
    """

    def __init__(
        self, roots: list[Any], ends: dict[Node, Value], counters: dict[int, Value], tracer: Tracer
    ) -> None:
        nodes = _between(roots, ends, tracer.since)
        reached, inner = [x for x in nodes if x in ends], [x for x in nodes if x not in ends]
        places = {node: k for k, node in enumerate(reached + inner)}
        self._marked: dict[Value, int] = {}
        self._saved: dict[Value, int] = {}
        self._blanks = [self._blank(node, places, counters, tracer) for node in inner]
        self._roots = [places[root] for root in roots]
        self._ends = [Node((), node) for node in reached]  # for their shapes alone
        self.needs = [*(ends[node] for node in reached), *self._marked, *self._saved]
        self.programs: dict[Any, _Backward | None] = {}  # by a gradient's strides, and the kernels
        self._is_ordinary = all(map(_is_ordinary, self._blanks))

    def _blank(
        self, node: Any, places: dict[Node, int], counters: dict[int, Value], tracer: Tracer
    ) -> _Blank:
        def stand_in(x: Any) -> Any:
            if value := tracer.find(x):
                self._saved.setdefault(value, len(self._saved))
            elif _is_array(x):
                raise Unreplayable(f"{node.name()} has saved an array from an unknown place")
            return value or x

        def mark(counter: Counter) -> int | None:
            tensor = counters.get(id(counter))
            return None if tensor is None else self._marked.setdefault(tensor, len(self._marked))

        if node.hooks or type(node).__module__ not in _BUILT_IN:
            raise Unreplayable("a result's history has a hook, or a Function")
        saved = getattr(node, "saved", ())
        return _Blank(
            Node if type(node) is AccumulateGrad else type(node),  # no one has that leaf
            {name: stand_in(getattr(node, name)) for name in _FIELDS if hasattr(node, name)},
            [None if parent is None else places[parent] for parent in node.parents],
            None if saved is None else list(map(stand_in, saved)),
            [(k, mark(x), x[0] - version) for k, x, version in (node.versions if saved else ())],
        )

    def attach(self, *values: Any) -> None:
        """Give the results their nodes. The values of `needs` follow them."""
        rest = iter(values)
        results = [next(rest) for _ in self._roots]
        ends = [next(rest)._node for _ in self._ends]
        marks = [(counter := next(rest)._counter, counter[0]) for _ in self._marked]
        # A watched leaf gets its gradient as soon as it can, and so needs the real ranks.
        if len(results) == 1 and not any(getattr(end, "watchers", None) for end in ends):
            results[0]._node = Replayed(self, ends, marks, list(rest), results[0]._array)
            return
        nodes = self._built(ends, marks, list(rest), next_rank)
        for result, root in zip(results, self._roots, strict=True):
            result._node = nodes[root]

    def _built(
        self, ends: Sequence[Any], marks: _Marks, saved: Any, rank: Callable[[], float]
    ) -> list[Any]:
        """The ends, followed by new nodes, the oldest first. Without `saved`, those are freed."""

        def filled(x: Any) -> Any:
            return saved and saved[self._saved[x]] if type(x) is Value else x

        def version(slot: int, mark: int | None, since: int) -> tuple[int, Counter, int]:
            counter, then = ([0, None], 0) if mark is None else marks[mark]
            return slot, counter, then - since

        nodes = list(ends)
        for blank in self._blanks:
            node: Any = object.__new__(blank.kind)
            node.parents = [None if k is None else nodes[k] for k in blank.parents]
            node.rank, node.hooks = rank(), None
            for name, value in blank.fields.items():
                setattr(node, name, filled(value))
            if isinstance(node, OpNode):
                is_freed = blank.saved is None or (saved is None and blank.versions)
                node.saved = None if is_freed else list(map(filled, blank.saved or ()))
                node.versions = [version(*each) for each in blank.versions]
            if type(node) is ForkNode:
                node._outputs = copy.copy(node._outputs)
                node._outputs.nodes = {}
            elif type(node) is OutputNode:
                node.call = call = nodes[blank.parents[0] or 0]
                call._outputs.nodes[node.index] = weakref.ref(node)
            nodes.append(node)
        return nodes

    def unfolded(self, node: Node, marks: _Marks, saved: Any, wanted: set[Node] | None) -> Node:
        """The root of a real tape, whose ranks lie between that node's and all older ones."""
        count = len(self._blanks)
        ranks = (node.rank + (count - k) / (count + 1) for k in range(count))
        nodes = self._built(node.parents, marks, saved, ranks.__next__)
        for new in nodes[len(node.parents) :]:
            if wanted and not wanted.isdisjoint(new.parents):
                wanted.add(new)
        root: Node = nodes[self._roots[0]]
        return root

    def gradients(self, grad: Any, marks: _Marks, saved: list[Any]) -> Any:
        """The ends' gradients, after which `saved` is empty; or None, for the real tape to do."""
        if not self._is_ordinary or any(counter[0] != version for counter, version in marks):
            return None
        key = grad.strides, native.is_enabled()
        if key not in self.programs and len(self.programs) < _MOST_PROGRAMS:
            # A trace tells arrays apart by identity, which `y.backward(y.detach())` defeats.
            are_distinct = len({id(x) for x in (*saved, grad)}) > len(saved)
            return self._traced(key, grad, marks, saved) if are_distinct else None
        if (program := self.programs.get(key)) is None:
            return None
        saved.append(grad)
        return program.run(saved)

    def _traced(self, key: Any, grad: Any, marks: _Marks, saved: list[Any]) -> list[Any]:
        ends, found, tracer = [Node((), end) for end in self._ends], {}, Tracer()
        root = self._built(ends, marks, saved, next_rank)[self._roots[0]]
        given = [
            tracer.enter(x, Value.of(x, is_given=True) if _is_array(x) else Value(is_given=True))
            for x in (*saved, grad)
        ]
        tracer.allows_reads = False  # once the saved arrays are freed, there is no way back
        saved.clear()

        def deliver(node: Node, share: Any, private: bool) -> None:
            found[node] = share.clone()  # a pass takes out the copies that are needless

        self.programs[key] = None
        with tracer:
            BackwardPass([(root, wrap(grad))], set(), deliver, False, False).run()
        with tracer.minding():
            shares = [tracer.value_of(found.get(end)) for end in ends]
            tracer.add("result", lambda *shares: shares, *shares, keeps=True)
        if not tracer.obstacle:
            steps = passes.improved(tracer.steps)
            self.programs[key] = _Backward(steps, as_function(steps, given))
        return [found[end]._array if end in found else None for end in ends]


def _is_array(x: Any) -> bool:
    return type(x) is np.ndarray or runtime.holds(x)


def _is_ordinary(blank: _Blank) -> bool:
    """Not if it has to raise an error, or if its gradient is sparse, which only a leaf can take."""
    if blank.saved is None or any(since for _, _, since in blank.versions):
        return False
    is_embedding = "plan" in blank.fields and blank.fields["plan"].op.name == "embedding"
    return not (is_embedding and any(setting is True for setting in blank.saved))


def _between(roots: list[Any], ends: dict[Node, Value], since: float) -> list[Node]:
    """The nodes from the roots back to the ends, the oldest first."""
    if any(type(root) is AccumulateGrad or root in ends for root in roots):
        raise Unreplayable("it returns a new leaf that requires grad")
    found: dict[Node, None] = {}
    pending = list(roots)
    while pending:
        if (node := pending.pop()) is not None and node not in found:
            found[node] = None
            if node not in ends and node.rank > since:
                raise Unreplayable("a result's history goes back to a tensor from an unknown place")
            pending += () if node in ends else node.parents
    return sorted(found, key=lambda node: -node.rank)


class Replayed(Node):
    """All the ops of a replayed call."""

    __slots__ = ("_marks", "_saved", "_tape")

    makes_private_gradients = True

    def __init__(self, tape: Tape, ends: list[Node], marks: _Marks, saved: list[Any], array: Any):
        super().__init__(ends, array)
        self._tape: Tape | None = tape  # None once the real one is in place
        self._marks = marks
        self._saved: list[Any] | None = saved

    def name(self) -> str:
        return "CompiledFunctionBackward"

    def backward(self, grad: Any, walk: Walk) -> Shares:
        tape, saved = self._tape, self._saved
        is_plain = not (walk.on_tensors or walk.retain_graph or walk.wanted or thread.modes)
        if tape and is_plain and saved is not None:
            shares = tape.gradients(grad, self._marks, saved)
            if shares is not None:
                self._saved = None
                return [x for x in zip(self.parents, shares, strict=True) if x[1] is not None]
        if tape:
            self.parents = [tape.unfolded(self, self._marks, saved, walk.wanted)]
            self._tape = self._saved = None
        return [(self.parents[0], grad)]
