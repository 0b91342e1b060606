"""Trading time for memory: a part of a model forgets its activations, and makes them again."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

from minifw import random
from minifw._tensor import Tensor
from minifw.autograd.errors import overwritten_error
from minifw.autograd.grad_mode import enable_grad, mode
from minifw.autograd.graph import Value, Walk, ancestry, next_rank, tensors_in
from minifw.autograd.hooks import Hooks
from minifw.autograd.op import OpNode
from minifw.autograd.views import history

__all__ = ["checkpoint", "checkpoint_sequential"]


def _savers(run: Callable[[], Any]) -> tuple[Any, list[OpNode]]:
    """The result of `run`, and the nodes behind it that it made and that hold arrays, in order."""
    start = next_rank()
    result = run()
    nodes = ancestry(map(history, tensors_in(result)), start)
    return result, [
        node for node in nodes if isinstance(node, OpNode) and node.versions and node.saved
    ]


class _Segment:
    """Runs the function again when its first node needs what it had saved."""

    def __init__(
        self, run: Callable[[], Any], states: dict[random.Generator, Tensor], nodes: list[OpNode]
    ) -> None:
        self._run, self._states = run, states
        self._expected = [(node.plan.op.name, node.shape) for node in nodes]
        self._saved: dict[int, list[Any]] | None = None

    def take(self, position: int) -> list[Any]:
        if self._saved is None:
            with random.rewound(self._states), enable_grad():
                _, nodes = _savers(self._run)
            if [(node.plan.op.name, node.shape) for node in nodes] != self._expected:
                raise RuntimeError("checkpoint: the function ran other ops when it was run again")
            self._saved = {k: node.saved for k, node in enumerate(nodes)}
            del self._run
        return self._saved.pop(position)


class _Refill(Hooks):
    """Fills a node's emptied list of saved values, just before its turn in the backward pass."""

    def __init__(self, node: OpNode, segment: _Segment, position: int) -> None:
        super().__init__()
        if node.hooks is not None:
            self.functions, self.retainer = node.hooks.functions, node.hooks.retainer
        node.saved.clear()
        self._job: tuple[list[Any], _Segment, int] | None = node.saved, segment, position

    def run(self, grad: Value, walk: Walk) -> Value:
        if self._job is not None:
            saved, segment, position = self._job
            saved[:], self._job = segment.take(position), None
        return super().run(grad, walk)


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, which keeps no activations, and runs again during backward.

    It draws the same random numbers the second time. Derivatives of any order, `autograd.grad` and
    captured parameters all work, so `use_reentrant` makes no difference.
    """
    if not mode.recording:
        return function(*args, **kwargs)
    inputs = tensors_in([args, kwargs])
    versions = [tensor._version for tensor in inputs]
    casting = mode.casting

    def run() -> Any:
        for tensor, version in zip(inputs, versions, strict=True):
            if tensor._version != version:
                raise overwritten_error("checkpoint", tensor._array, tensor._counter, version)
        outer, mode.casting = mode.casting, casting  # the second run is outside `autocast`
        try:
            return function(*args, **kwargs)
        finally:
            mode.casting = outer

    states = random.states_for(inputs) if preserve_rng_state else {}
    result, nodes = _savers(run)
    segment = _Segment(run, states, nodes)
    for position, node in enumerate(nodes):
        node.hooks = _Refill(node, segment, position)
    return result


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    **options: Any,
) -> Any:
    """Call the functions in turn, in that many segments. All but the last are checkpoints."""
    steps = list(functions)
    if not 0 < segments <= len(steps):
        raise ValueError(
            f"checkpoint_sequential: cannot make {segments} segments of {len(steps)} functions"
        )

    def run(part: list[Callable[[Any], Any]], value: Any) -> Any:
        return functools.reduce(lambda x, step: step(x), part, value)

    size = len(steps) // segments
    for start in range(0, size * (segments - 1), size):
        input = checkpoint(run, steps[start : start + size], input, **options)
    return run(steps[size * (segments - 1) :], input)
