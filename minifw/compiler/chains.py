"""Gathers formulas on the same elements, and the sums that end them, into one kernel each."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from minifw.backends import chain, native
from minifw.backends.arrays import FLOAT32, FLOAT64, Shape
from minifw.backends.cuda import runtime
from minifw.backends.formulas import FORMULAS, MOST_AXES
from minifw.compiler.steps import Step, Value, last_uses, on_device
from minifw.core import devices
from minifw.ops.reduce.reductions import Sum

_LARGE = 1 << 13  # elements, from which memory counts for more than calls
_MOST_WAITING = 4  # large inputs that groups keep alive


class _Space(NamedTuple):
    """The elements that a kernel goes through. Steps with the same can share one."""

    shape: Shape
    order: Shape
    dtype: Any
    device: devices.device

    @property
    def is_large(self) -> bool:
        return math.prod(self.shape) >= _LARGE


def formula_step(name: str, operands: list[Any], result: Value) -> Step | None:
    """A step for the native formula of that name, if that is sure to serve the operands."""
    values = [x for x in (*operands, result) if type(x) is Value]
    are_floats = all(x.dtype == FLOAT32 and x.device is devices.CPU for x in values)
    fits = result.size and len(result.shape) <= MOST_AXES
    if are_floats and fits and name in FORMULAS and name in native.kernels:
        return Step(name, native.kernels[name], operands, [result], formula=name)
    return None


def _operands(step: Step) -> list[Any]:
    return step.args[: FORMULAS[step.formula] if step.formula else 1]


def _order(value: Value) -> Shape:
    axes = (axis for axis, size in enumerate(value.shape) if size > 1)
    return tuple(sorted(axes, key=value.strides.__getitem__))


def _space(step: Step) -> _Space | None:
    """None for a step that has to stay by itself."""
    if not (step.formula or step.op is Sum) or len(step.outputs) != 1:
        return None
    (result,), operands = step.outputs, [x for x in _operands(step) if type(x) is Value]
    shape = np.broadcast_shapes(*(x.shape for x in operands))
    size, on_host = math.prod(shape), result.device is devices.CPU
    orders = {_order(x) for x in (result, *operands) if x.shape == shape and x.is_dense}
    if not (size and len(shape) <= MOST_AXES and len(orders) == 1 and result.is_dense):
        return None
    is_sum = step.op is Sum or result.shape != shape
    if is_sum and not (on_host and 8 * result.size <= size):  # each thread has a copy of the sums
        return None
    types = {x.dtype for x in (result, *operands)}
    is_served = (result.dtype == FLOAT32 and types <= {FLOAT32, np.dtype(bool)}) or (
        types == {FLOAT64} and on_host and not is_sum
    )
    has_kernel = is_served and (native.is_enabled() or not on_host)
    return _Space(shape, orders.pop(), result.dtype, result.device) if has_kernel else None


class _Group:
    """Steps that are put off until one of their results is needed."""

    def __init__(self, space: _Space) -> None:
        self.space, self.steps = space, list[Step]()
        self.made: set[Value] = set()
        self.inputs: set[Value] = set()  # those of the whole shape

    def add(self, steps: list[Step]) -> None:
        self.steps += steps
        self.made.update(x for step in steps for x in step.outputs)
        needed = (x for step in steps for x in step.inputs if x not in self.made)
        self.inputs.update(x for x in needed if x.shape == self.space.shape)

    def can_take(self, step: Step, space: _Space | None) -> bool:
        """Nothing can be done with a sum until the whole pass is over."""
        own = self.made.intersection(step.inputs)
        return space == self.space and all(x.shape == self.space.shape for x in own)

    def can_wait_for(self, step: Step) -> bool:
        """Of all effects, only a write to other memory, as to a running average, may come first.

        `Program` sees to it that given memory which is written overlaps no other.
        """
        if step.keeps or step.is_final or not step.writes:
            return not (step.keeps or step.has_effect)
        read = {x.memory for own in self.steps for x in own.inputs}
        return all(x.memory.is_given and x.memory not in read for x in step.writes)


def _grouped(steps: list[Step]) -> Iterator[list[Step]]:
    """The steps in another order. The groups that wait at one time need nothing of each other."""
    waiting: list[_Group] = []

    def finished(groups: list[_Group]) -> Iterator[list[Step]]:
        for group in groups:
            waiting.remove(group)
            yield group.steps

    for step in steps:
        space = _space(step)
        sources = [group for group in waiting if not group.made.isdisjoint(step.inputs)]
        takers = [group for group in sources if group.can_take(step, space)]
        if space is None or (step.op is Sum and not takers):
            yield from finished([x for x in waiting if x in sources or not x.can_wait_for(step)])
            yield [step]
            continue
        yield from finished([group for group in sources if group not in takers])
        alike = [x for x in waiting if x.space == space and not x.inputs.isdisjoint(step.inputs)]
        group, *others = takers or alike[:1] or [_Group(space)]
        group.add([*(each for other in others for each in other.steps), step])
        waiting[:] = [*(x for x in waiting if x is not group and x not in others), group]
        large = [x for x in waiting if x.space.is_large]
        while sum(not x.memory.is_given for each in large for x in each.inputs) > _MOST_WAITING:
            yield from finished([large.pop(0)])


def fused(steps: list[Step]) -> list[Step]:
    """The steps, with each group that gains by it as one."""
    groups = list(_grouped(steps))
    ends = last_uses([step for group in groups for step in group])
    lives: dict[Value, float] = collections.defaultdict(int)  # each memory's last use
    for value, end in ends.items():
        lives[value.memory] = max(lives[value.memory], end)
    lives |= {x.memory: math.inf for step in steps if step.keeps for x in step.inputs}
    result, start = list[Step](), 0
    for group in groups:
        space = _space(group[0]) if group[0].formula else None
        if space and len(group) >= _fewest_steps(space):
            result.append(_as_one(group, space, start, ends, lives))
        else:
            result += group
        start += len(group)
    return result


def _fewest_steps(space: _Space) -> int:
    """Even one large step gains, by using memory again. For small ones, the call counts."""
    return 2 if space.device is not devices.CPU else 1 if space.is_large else 4


def _as_one(
    steps: list[Step], space: _Space, start: int, ends: dict[Value, int], lives: dict[Value, float]
) -> Step:
    makers = {step.outputs[0]: (start + k, step) for k, step in enumerate(steps)}
    inputs = list(dict.fromkeys(x for step in steps for x in step.inputs if x not in makers))
    results = [x for x in makers if ends[x] >= start + len(steps)]
    numbers = {x: k for k, x in enumerate(dict.fromkeys((*inputs, *results, *makers)))}

    def line(step: Step) -> chain.Line:
        operands = [numbers[x] if type(x) is Value else float(x) for x in _operands(step)]
        return chain.Line(step.formula, operands, numbers[step.outputs[0]])

    sharers = collections.Counter(x.memory for x in inputs)
    spare = [x for x in inputs if x.fills_own_memory() and x.held is None and sharers[x.memory] < 2]

    def described(value: Value) -> chain.Result:
        position, step = makers[value]
        if value.shape != space.shape:
            summed = step.args[1] if step.op is Sum else None
            kept = [1 if axis in (summed or ()) else n for axis, n in enumerate(space.shape)]
            return chain.Result(value.shape, value.strides, (*kept,) if summed else value.shape)
        for dead in spare if space.is_large else ():
            if dead.form == value.form and lives[dead.memory] <= position:
                spare.remove(dead)
                return chain.Result(value.shape, value.strides, reuses=numbers[dead])
        return chain.Result(value.shape, value.strides)

    prepare = chain.on_host if space.device is devices.CPU else runtime.part("elementwise").chain
    kernel = prepare(
        list(map(line, steps)), len(inputs), list(map(described, results)), space.dtype
    )
    title, kernel = ", ".join(step.title for step in steps), on_device(space.device, kernel)
    return Step(title, kernel, list(inputs), results, unpacks=True, fuses=len(steps))
