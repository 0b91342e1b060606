"""A traced call, ready to be run again, with the tests that say when it may.

Its *held* tensors are those that the guards have found, such as parameters. Its *fresh* ones may be
others in each run: they are the arguments, and the gradients from before the call that it reads.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

from minifw.backends import arrays
from minifw.backends.arrays import Array
from minifw.backends.dispatch import fresh_kernel_context
from minifw.compiler import Unreplayable
from minifw.compiler.calls import Call, outline
from minifw.compiler.state import Snapshot
from minifw.compiler.steps import Value, as_function
from minifw.compiler.tape import Tape
from minifw.compiler.undoing import Plan
from minifw.nn import Module

# The weights of `Program.gain`, fitted to small MLPs and to a Llama's tokens.
_PER_MODULE, _PER_ELEMENT, _PER_REPLAY, _PER_GUARD = 1.5, 1e-4, 5.5, 0.04


class Fresh(NamedTuple):
    """A fresh tensor, as it was before the traced call."""

    tensor: Value
    array: Value
    outline: tuple[Any, ...]
    parts: list[int]  # their ids
    owner: int | None  # for a gradient: a position among the arguments and then the held tensors


def parts_of(tensor: Any) -> list[int]:
    """The ids of all that two tensors can have in common."""
    return [id(tensor), id(tensor._array), id(tensor._counter), id(tensor._node or tensor)]


class Program:
    """`grad_types` has the class of each owner's `.grad`, or nothing if no code looks at those."""

    def __init__(
        self,
        plan: Plan,
        fresh: list[Fresh],
        snapshot: Snapshot,
        grad_types: list[type],
        goes_backward: bool,
    ) -> None:
        self.tape: Tape | None = None
        self.traced: tuple[Any, ...] = ()  # the function, and the objects whose ids the key has
        self.replays = self.misses = self.idle = 0
        self.guards, self._held = snapshot.guards, snapshot.tensors
        self._module_count = sum(issubclass(type(x), Module) for x in snapshot.objects.values())
        self._grad_types, self._goes_backward = grad_types, goes_backward

        steps = self.steps = plan.steps
        read = {value for step in steps for value in step.inputs}
        fresh = [x for x in fresh if x.owner is None or x.tensor in read]
        self._old_grads = [x for x in fresh if x.owner is not None]
        self._held_parts = {part for tensor in self._held for part in parts_of(tensor)}
        self._kinship = self._kinship_of(part for x in fresh for part in x.parts)

        written = {value.memory for step in steps for value in step.writes}
        self._written_fresh = [k for k, x in enumerate(fresh) if x.array in written]
        self._written, self._read = _held_arrays(written), _held_arrays(x.memory for x in read)
        if _overlap(self._written, self._read):
            raise Unreplayable("it writes to a tensor that shares memory with another")

        self._function = as_function(steps, [x.tensor for x in fresh], plan.undo, plan.sure_from)

    @property
    def op_count(self) -> int:
        """How many of the traced ops its kernels stand for."""
        return sum(step.fuses for step in self.steps if step.is_kernel)

    @functools.cached_property
    def gain(self) -> float:
        """About what a replay saves, in units of the Python of one op. It may be negative.

        Large results may gain from fusion, and beside them the guards hardly count.
        """
        written = sum(x.size for step in self.steps if step.is_kernel for x in step.outputs)
        saved = self.op_count + _PER_MODULE * self._module_count + _PER_ELEMENT * written
        passes = 3 if self.tape else 1  # a backward pass counts as two
        return saved * passes - _PER_REPLAY - _PER_GUARD * len(self.guards)

    def _kinship_of(self, parts: Iterable[int]) -> list[int]:
        """For each id: itself if it is of a held tensor, and else where it first comes."""
        first: dict[int, int] = {}
        return [x if x in self._held_parts else first.setdefault(x, k) for k, x in enumerate(parts)]

    def run(self, call: Call) -> Any:
        """The result; or `NotImplemented`, with nothing changed, if the call needs other steps."""
        if not self.guards.hold() or (fresh := self._fresh_tensors(call)) is None:
            return NotImplemented
        result = fresh_kernel_context().run(self._function, fresh)
        self.misses += result is NotImplemented
        self.replays += result is not NotImplemented
        return result

    def _fresh_tensors(self, call: Call) -> list[Any] | None:
        """None unless they are like the traced ones, and stand to the held ones as those did."""
        fresh, owners = call.tensors.copy(), call.tensors + self._held
        if self._grad_types and [type(x._grad) for x in owners] != self._grad_types:
            return None
        for old in self._old_grads:
            fresh.append(grad := owners[old.owner or 0]._grad)
            if outline(grad) != old.outline:
                return None
        if fresh and self._kinship_of([k for x in fresh for k in parts_of(x)]) != self._kinship:
            return None
        if self._goes_backward and has_hooks(owners):
            return None
        return None if (self._written or self._written_fresh) and self._is_shared(fresh) else fresh

    def _is_shared(self, fresh: list[Any]) -> bool:
        """Whether a write could be seen through another tensor, which the traced ones could not."""
        own = [x._array for x in fresh]
        return (
            any(len(x._counter) > 2 for x in self._held)
            or _overlap(self._written, own)
            or _overlap([own[k] for k in self._written_fresh], own + self._read)
        )


def has_hooks(tensors: list[Any]) -> bool:
    """Whether a backward pass would run more than its ops for any of them."""
    return any(x._node.hooks or getattr(x._node, "watchers", None) for x in tensors if x._node)


def _held_arrays(values: Iterable[Value]) -> list[Array]:
    return [x.held for x in set(values) if x.is_given and x.is_array and x.held is not None]


def _overlap(written: list[Array], others: list[Array]) -> bool:
    views = [x for x in others if x.base is not None]  # two owners of memory never overlap
    return any(
        x is not y and type(x) is type(y) and arrays.overlap(x, y)
        for x in written
        for y in (views if x.base is None else others)
    )
