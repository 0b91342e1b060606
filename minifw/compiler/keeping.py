"""Keeps what a program derives from weights alone, for as long as their bytes stay the same.

A write through `.data`, NumPy or another process is counted nowhere. So each replay compares the
weights with a copy, which is quicker than folding, normalising or casting them, but takes memory.
"""

from __future__ import annotations

import weakref
from collections.abc import Collection
from typing import Any

import numpy as np

from minifw.backends.arrays import Array, address
from minifw.compiler.steps import Step, Value, as_function, needed
from minifw.core import devices, layout

_MOST_BYTES = 4 << 20  # of copies and results, in the whole process

_keepers: weakref.WeakSet[_Keeper] = weakref.WeakSet()


class _Keeper:
    """A kernel that runs some steps only if the weights have changed since it last did.

    They run on the copies, which no other thread can change meanwhile.
    """

    def __init__(self, steps: list[Step], weights: list[Value], results: list[Value]) -> None:
        self.nbytes = _nbytes([*weights, *results])
        steps = needed([*steps, Step("kept", lambda *x: x, [*results])])
        held = (x for step in steps for x in step.inputs if x.held is not None)
        twins = {x: x.twin() for x in held if x.memory in weights}
        self._derive = as_function([step.reading(twins) for step in steps], [*twins.values()])
        self._places = [
            (x, weights.index(x.memory), address(x.held) - address(x.memory.held)) for x in twins
        ]
        in_order = (x.held.transpose(layout.axis_order(x.held)) for x in weights)
        self._memory = [x.reshape(-1).view(np.uint8).data for x in in_order]
        self._known: tuple[list[bytes], Any] | None = None  # replaced whole, for other threads
        _keepers.add(self)

    def __call__(self, *weights: Array) -> Any:
        """The weights are arguments only so that the program knows that they are read."""
        known = self._known
        # Unlike `==` on a memoryview, `startswith` compares at the speed of memory.
        if known is None or not all(map(bytes.startswith, known[0], self._memory)):
            copies = list(map(bytes, self._memory))
            arrays = [
                np.ndarray(x.shape, x.dtype, copies[k], offset, x.strides)
                for x, k, offset in self._places
            ]
            known = self._known = copies, self._derive(arrays)
        return known[1]


def _nbytes(values: Collection[Value]) -> int:
    return sum(x.size * x.dtype.itemsize for x in values)


def _sources(steps: list[Step], weights: Collection[Value]) -> dict[Step, set[Value]]:
    """The steps that depend on weights alone, each with those weights."""
    written = {x.memory for step in steps for x in step.writes}
    escaping = written | {x.memory for step in steps if step.keeps for x in step.inputs}
    of_value = {x: {x} for x in weights if x.is_dense and x.size and x not in written}
    of_step: dict[Step, set[Value]] = {}
    for step in steps[:-1]:
        # A held value is a constant, or else a tensor's memory or a view of it.
        varying = [x for x in step.inputs if x.held is None]
        varying += [x.memory for x in step.inputs if x.held is not None and x.memory.is_given]
        are_plain = all(x.is_array and x.device is devices.CPU for x in step.inputs + step.outputs)
        is_pure = are_plain and not step.has_effect and all(x in of_value for x in varying)
        if is_pure and varying and escaping.isdisjoint(x.memory for x in step.outputs):
            of_step[step] = set().union(*map(of_value.__getitem__, varying))
            of_value |= dict.fromkeys(step.outputs, of_step[step])
    return of_step


def hoisted(steps: list[Step], weights: Collection[Value]) -> list[Step]:
    """The steps, with one at the start in the place of those whose results are worth keeping."""
    sources, room = _sources(steps, weights), _MOST_BYTES - sum(x.nbytes for x in _keepers)
    wanted = {x for step in steps if step not in sources for x in step.inputs}
    kept: list[Step] = []
    for step in (step for step in sources if not wanted.isdisjoint(step.outputs)):
        new = [x for x in step.outputs if not x.memory.is_given]
        read, made = _nbytes(sources[step]), _nbytes(new)
        # Viewing a table, or picking a few of its rows, is quicker than comparing it.
        if read <= 4 * made and read + made <= room:
            room -= read + made
            kept.append(step)
    if not kept:
        return steps
    used = list(set().union(*map(sources.__getitem__, kept)))
    results = [x for step in kept for x in step.outputs]
    for value in results:
        value.memory.is_kept = True
    memories = {x.memory for x in results}
    makers = (step.title for step in sources if not memories.isdisjoint(step.outputs))
    title = f"kept: {', '.join(dict.fromkeys(makers))}"
    keeper = _Keeper(list(sources), used, results)
    first = Step(title, keeper, [*used], results, unpacks=True, fuses=len(kept))
    return needed([first, *(step for step in steps if step not in kept)])
