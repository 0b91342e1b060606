"""Lets a replay be taken back if a step fails.

The Python then runs instead, so that each error and each branch is its own.
"""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

from minifw.backends import arrays, kernels
from minifw.compiler import Unreplayable
from minifw.compiler.steps import Step, Value, on_device

_MOST_TO_UNDO = 1 << 18  # elements
_LARGE_GRADIENT = 1 << 14


class Plan(NamedTuple):
    """Steps with backups, the step that restores those, and how many steps that can undo."""

    steps: list[Step]
    undo: Step | None
    sure_from: int


def undoable(steps: list[Step], catches: bool) -> Plan:
    """If the function `catches` errors, any step may fail, as it may run out of memory."""
    risky = max((k + 1 for k, step in enumerate(steps) if step.may_fail), default=0)
    if catches:
        first_final = next(k for k, step in enumerate(steps) if step.is_final or step is steps[-1])
        risky = max(risky, first_final)
    backups: dict[Value, Value] = {}
    first: list[Step] = []
    for step in steps[:risky]:
        if step.is_final:
            raise Unreplayable(f"{steps[risky - 1].title} may fail after {step.title} has run")
        for value in _changed_by(step):
            if value not in backups:
                backups[value] = Value()
                take = operator.methodcaller("copy" if value.is_array else "get_state")
                first.append(
                    Step("backup", on_device(value.device, take), [value], [backups[value]])
                )
        first.append(step)
    if sum(value.size for value in backups) > _MOST_TO_UNDO:
        raise Unreplayable(f"{steps[risky - 1].title} may fail after large writes")
    undo = Step("undo", _restore, [*backups, *backups.values()]) if backups else None
    return Plan([*first, *_dropping_old_grads(steps), *steps[risky:]], undo, len(first))


def _changed_by(step: Step) -> list[Value]:
    streams = [value for value in step.inputs if step.draws and not value.is_array]
    return [value for value in step.writes if value.memory.is_given] + streams


def _restore(*values: Any) -> None:
    pairs = zip(values[: len(values) // 2], values[len(values) // 2 :], strict=True)
    for target, backup in reversed(list(pairs)):
        if isinstance(backup, bytes):
            target.set_state(backup)
        elif backup is not None:  # else the replay has not come so far
            on_device(arrays.device_of(target), kernels.assign)(target, backup)


def _dropping_old_grads(steps: list[Step]) -> list[Step]:
    """A gradient that is going to be replaced can be freed as soon as there is no way back."""
    drops = []
    for step in steps:
        if step.kernel is setattr and getattr(step.args[0].held, "nbytes", 0) > _LARGE_GRADIENT:
            drops.append(Step(step.title, setattr, [step.args[0], "_grad", None], is_final=True))
        elif step.is_update:  # it reads the others
            break
    return drops
