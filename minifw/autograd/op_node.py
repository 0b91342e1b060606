"""A call of a built-in op on the tape: what it has saved, and its turn in a backward pass."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from minifw.autograd.errors import freed_error, inference_error, overwritten_error
from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import Node, Shares, TensorBase, Value, Walk, ancestry, widen, wrap
from minifw.autograd.modes import by_kernel
from minifw.autograd.outputs import Outputs
from minifw.autograd.plan import Plan

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class OpNode(Node):
    """One call of a built-in op."""

    __slots__ = ("plan", "saved", "versions")
    plan: Plan
    saved: Any  # laid out as the plan says; None once freed
    versions: Any  # for each saved tensor: its slot in `saved`, its counter, and its version

    makes_private_gradients = True

    def __init__(self, plan: Plan, parents: list[Any], results: tuple[Any, ...]) -> None:
        super().__init__(parents, results[0]._array)
        self.plan = plan

    def node_of(self, index: int) -> Node:
        """The node of a differentiable result."""
        return self

    def name(self) -> str:
        return f"{type(self.plan.op).__name__}Backward0"

    def inputs(self) -> list[Node | None]:
        return [self.parents[position] for position in self.plan.inputs]

    def save(self, values: tuple[Any, ...]) -> None:
        """Keep what the needed rules read, out of forward's arguments and results."""
        saved: list[Any] = []
        versions = []
        for position in self.plan.kept:
            value = values[position]
            if isinstance(value, TensorBase):
                counter = value._counter
                if counter[0] < 0:
                    raise inference_error(self.plan.op.name)
                versions.append((len(saved), counter, counter[0]))
                value = value._array
            saved.append(value)
        for position in self.plan.measured:
            saved.append(values[position]._array.shape)
        self.saved = saved
        self.versions = versions
        if versions and thread.on_save:
            thread.on_save(self)

    def backward(self, grad: Value, walk: Walk) -> Shares:
        plan, saved = self.plan, self.saved
        parents: Any = self.parents
        if saved is None:
            raise freed_error(plan.op.name)
        if self.versions:
            for slot, counter, version in self.versions:
                if counter[0] != version:
                    raise overwritten_error(plan.op.name, saved[slot], counter, version)
            if walk.on_tensors:
                saved = self.as_tensors(saved)
            if not walk.retain_graph:
                self.saved = None

        shares: list[Any] = []
        wanted = walk.wanted
        for position, rule, pick, formula in plan.rules:
            if position is None:  # one rule for all the arguments
                needs = walk.needs(parents)
                grads = rule(grad, needs, *pick(saved))
                return [(parents[k], share) for k, share in enumerate(grads) if needs[k]]
            parent = parents[position]
            if wanted is None or parent in wanted:
                values = pick(saved) if saved else ()
                if formula is None:
                    share = rule(grad, *values)
                elif walk.on_tensors:
                    share = by_kernel(formula, grad, *values, parent.shape)
                else:
                    share = formula(grad, *values, parent.shape)
                if share is NotImplemented:
                    # The formula would have computed half types in float32.
                    is_half = self.dtype.itemsize == 2
                    share = rule(*map(widen, (grad, *values))) if is_half else rule(grad, *values)
                shares.append((parent, share))
        return shares

    def as_tensors(self, saved: list[Any]) -> list[Any]:
        """The saved values with their places on the tape, so that the rules can be recorded."""
        results = map(self.node_of, range(self.plan.op.differentiable))
        nodes = dict(enumerate([*self.parents, *results]))
        values = saved.copy()
        for slot, counter, _ in self.versions:
            values[slot] = wrap(saved[slot], nodes.get(self.plan.kept[slot]), counter)
        return values


class ForkNode(OpNode):
    """One call of a built-in op with several differentiable results."""

    __slots__ = ("_outputs",)

    makes_private_gradients = False  # a rule may hand on any of its gradients

    def __init__(self, plan: Plan, parents: list[Any], results: tuple[Any, ...]) -> None:
        super().__init__(plan, parents, results)
        self._outputs = Outputs(results[: plan.op.differentiable])

    def node_of(self, index: int) -> Node:
        return self._outputs.node(self, index)


def protect_saved(result: Tensor, target: Tensor, since: int) -> None:
    """Prepare the ops that made `result` after rank `since` for its being written into `target`.

    What they saved of the target is about to be lost, so they get a copy of it. What the last one
    saved of the result becomes the target, whose later changes must be noticed.
    """
    for node in ancestry([result._node], since):
        if not isinstance(node, OpNode) or node.saved is None:
            continue
        for k, (slot, counter, _) in enumerate(node.versions):
            if counter is target._counter:
                node.saved[slot] = wrap(node.saved[slot]).clone()._array
                node.versions[k] = slot, [0, None], 0
            elif node.saved[slot] is result._array:
                node.saved[slot] = target._array
                node.versions[k] = slot, target._counter, target._counter[0] + 1
