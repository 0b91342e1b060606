"""A traced call, ready to be run again, with the guards that say when it may."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array
from minifw.backends.dispatch import fresh_kernel_context
from minifw.compiler import Unreplayable
from minifw.compiler.calls import Call, outline
from minifw.compiler.state import Snapshot
from minifw.compiler.steps import Step, Value, as_function
from minifw.compiler.tape import Tape
from minifw.compiler.tracing import on_device

_MOST_TO_UNDO = 1 << 18  # elements
_grad_of = operator.attrgetter("_grad")


class Program:
    """Its *fresh* tensors, which may be others in each run, are the arguments and old gradients."""

    def __init__(
        self, snapshot: Snapshot, call: Call, fresh: list[Any], grads: list[Any], owners: list[int]
    ) -> None:
        self.guards, self.objects = snapshot.guards, call.objects  # the key has the latter's ids
        self.steps: Sequence[Step] = ()
        self.tape: Tape | None = None
        self.function: Any = None  # that it was traced from
        self.replays = self.misses = 0
        self._held = [tensor for tensor, _ in snapshot.tensors]
        self._grad_types, self._owners = list(map(type, grads)), owners
        self._places = {id(part): ~k for x in self._held for k, part in enumerate(_parts(x), id(x))}
        self._count = len(call.tensors)
        self._facts = [(outline(x), [id(part) for part in _parts(x)]) for x in fresh]

    def build(self, steps: list[Step], given: list[Value], goes_backward: bool) -> None:
        """Make the function. Old gradients that no step reads are left out of the guards too."""
        read = {value for step in steps for value in step.inputs}
        kept = [k for k, value in enumerate(given) if k < self._count or value in read]
        self._owners = [self._owners[k - self._count] for k in kept[self._count :]]
        self._outlines = [self._facts[k][0] for k in kept[self._count :]]
        self._kinship = self._kin([key for k in kept for key in self._facts[k][1]])
        self._goes_backward, given = goes_backward, [given[k] for k in kept]
        written = {value.memory for step in steps for value in step.writes}
        arrays_of = {step.args[0]: step.outputs[0] for step in steps if step.title == "array"}
        self._writes_to = [k for k, x in enumerate(given) if arrays_of.get(x) in written]
        self._written = [value.held for value in written if value.held is not None]
        self._read = [
            x.held
            for x in {x.memory for x in read}
            if x.is_given and x.dtype is not None and x.held is not None
        ]
        if self._overlap([], self._read):
            raise Unreplayable("it writes to a tensor that shares memory with another")
        self.steps, undo, sure_from = _undoable(self._dropping_grads_early(steps))
        self._function = as_function(self.steps, given, undo, sure_from)

    def _dropping_grads_early(self, steps: list[Step]) -> list[Step]:
        """An old gradient goes once nothing can fail, and not only when the new one is there."""
        last = max((k for k, step in enumerate(steps) if step.may_fail), default=-1) + 1
        owners = dict.fromkeys(step.args[0] for step in steps if step.title == "set_grad")
        first = next((k for k, step in enumerate(steps) if step.is_final), len(steps))
        update = next((k for k, s in enumerate(steps) if s.title.endswith(".step")), len(steps))
        replaced = {step.args[0] for step in steps[:update] if step.title == "set_grad"}
        large = [
            x for x in owners if x in replaced and x.held is not None and x.held.numel() > 1 << 14
        ]
        drops = [Step("set_grad", setattr, [x, "_grad", None], is_final=True) for x in large]
        return [*steps[:last], *drops, *steps[last:]] if last <= first else steps

    def _kin(self, keys: list[int]) -> list[int]:
        """For each id: which of the held tensors' parts it is, or else where it first comes."""
        seen: dict[int, int] = {}
        return [self._places.get(key) or seen.setdefault(key, k) for k, key in enumerate(keys)]

    def _overlap(self, fresh: list[Array], others: list[Array]) -> bool:
        """Whether memory that is written to can be reached through another of those arrays."""
        written = [*self._written, *(fresh[k] for k in self._writes_to if fresh)]
        shared = [x for x in others if x.base is not None]
        return any(
            x is not y and type(x) is type(y) and arrays.overlap(x, y)
            for x in written
            for y in (shared if x.base is None else others)
        )

    def fitting(self, call: Call) -> list[Any] | None:
        """The fresh tensors, if the program serves the call."""
        if not self.guards.hold():
            return None
        fresh = call.tensors.copy()
        if self._grad_types:
            grads = list(map(_grad_of, (*fresh, *self._held)))
            if list(map(type, grads)) != self._grad_types:
                return None
            fresh += (old := [grads[k] for k in self._owners])
            if list(map(outline, old)) != self._outlines:
                return None
        if fresh and self._kin([id(part) for x in fresh for part in _parts(x)]) != self._kinship:
            return None
        if self._goes_backward:
            for x in (*call.tensors, *self._held):
                if (node := x._node) and (node.hooks or getattr(node, "watchers", None)):
                    return None
        if self._written or self._writes_to:
            own = [x._array for x in fresh]
            is_tied = any(len(x._counter) > 2 for x in self._held)
            if is_tied or self._overlap(own, own + self._read if self._writes_to else own):
                return None
        return fresh

    def run(self, fresh: list[Any]) -> Any:
        """The result; or `NotImplemented`, with nothing changed, if the values take another way."""
        return fresh_kernel_context().run(self._function, fresh)


def _parts(tensor: Any) -> tuple[Any, ...]:
    """What two tensors can have in common."""
    return tensor, tensor._array, tensor._counter, tensor._node or tensor


def _undoable(steps: list[Step]) -> tuple[list[Step], Step | None, int]:
    """The steps with backups, the step that restores those, and where undoing is no longer needed.

    If a replay fails, the Python runs instead, so that errors and branches are its own.
    """
    last = max((k for k, step in enumerate(steps) if step.may_fail), default=-1)
    backed: dict[Any, tuple[Value, Value]] = {}
    result: list[Step] = []
    for k, step in enumerate(steps):
        changed = [value for value in step.writes if value.memory.is_given]
        if step.is_final or ((changed or step.draws) and k > last):
            if k < last:
                raise Unreplayable(
                    f"{steps[last].title} may fail after {step.title} has taken effect"
                )
            break
        for value in changed + [x for x in step.inputs if x.name == "stream"]:
            if backed.setdefault(value, (value, backup := Value()))[1] is backup:
                take = operator.methodcaller("copy" if value in changed else "get_state")
                result.append(Step("backup", on_device(value.device, take), [value], [backup]))
        result.append(step)
    if sum(value.size for value in backed) > _MOST_TO_UNDO:
        raise Unreplayable(f"{steps[last].title} may fail after large tensors have been written to")
    k = min(k, len(steps) - 1)
    sure_from = len(result) - (len(result) > 0 and result[-1] is steps[-1])
    undo = Step("undo", _restore, [x for pair in backed.values() for x in pair])
    return [*result[:sure_from], *steps[k:]], undo if backed else None, sure_from


def _restore(*pairs: Any) -> None:
    for target, backup in reversed(list(zip(pairs[::2], pairs[1::2], strict=True))):
        if isinstance(backup, bytes):
            target.set_state(backup)
        elif backup is not None:
            on_device(arrays.device_of(target), kernels.assign)(target, backup)
