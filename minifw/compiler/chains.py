"""Gathers formulas on the same elements, and the sums that end them, into one kernel each."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from minifw.backends import chain, native
from minifw.backends.cuda import runtime
from minifw.backends.formulas import FORMULAS
from minifw.compiler.steps import Step, Value, last_uses
from minifw.compiler.tracing import on_device
from minifw.core import devices
from minifw.ops.reduce.reductions import Sum

_LARGE = 1 << 13  # elements, from which memory counts for more than calls


def formula_step(name: str, operands: list[Any], result: Value) -> Step | None:
    """A step for the native formula of that name, if that serves the operands."""
    values = [x for x in operands if type(x) is Value]
    is_served = (
        name in FORMULAS and name in native.kernels and result.size and len(result.shape) < 9
    )
    if is_served and all(
        x.dtype == np.float32 and x.device is devices.CPU for x in (*values, result)
    ):
        return Step(name, native.kernels[name], operands, [result], formula=name)
    return None


def sum_step(args: list[Any], result: Value) -> Step:
    """A step for `Sum`."""
    return Step("sum", Sum._forward, args, [result], op=Sum)


def _operands(step: Step) -> list[Any]:
    return step.args[: FORMULAS[step.formula] if step.formula else 1]


def _whole(step: Step) -> tuple[int, ...]:
    """The shape of the formula's values, before any sum."""
    return np.broadcast_shapes(*(x.shape for x in _operands(step) if type(x) is Value))


def _order(value: Value) -> tuple[int, ...]:
    axes = (axis for axis, size in enumerate(value.shape) if size > 1)
    return tuple(sorted(axes, key=value.strides.__getitem__))


def _space(step: Step) -> tuple[Any, ...] | None:
    """Steps with the same can share a kernel. It is None for one that has to stay by itself."""
    if not (step.formula or step.op is Sum) or len(step.outputs) != 1:
        return None
    (result,), operands = step.outputs, [x for x in _operands(step) if type(x) is Value]
    shape, on_host = _whole(step), result.device is devices.CPU
    full = [x for x in (result, *operands) if x.shape == shape and x.is_dense]
    dtypes = (np.float32, np.float64)[: 1 + (on_host and result.shape == shape)]
    if (
        not full
        or not result.is_dense
        or not math.prod(shape) > 0
        or len(shape) > 8
        or result.dtype not in dtypes
        or any(
            x.dtype != result.dtype and (x.dtype, result.dtype) != (bool, np.float32)
            for x in operands
        )
        or any(_order(x) != _order(full[0]) for x in full)
        or (on_host and not native.is_enabled())
        or (
            (step.op is Sum or result.shape != shape)
            and not (on_host and 8 * result.size <= math.prod(shape))
        )
    ):
        return None
    return shape, _order(full[0]), result.dtype, result.device


class _Group:
    """Steps that are put off until one of their results is needed."""

    def __init__(self, space: tuple[Any, ...]) -> None:
        self.space, self.steps = space, list[Step]()
        self.inputs: set[Value] = set()
        self.is_large = math.prod(space[0]) >= _LARGE

    def add(self, steps: list[Step]) -> None:
        self.steps += steps
        self.inputs.update(x for step in steps for x in step.inputs if x.shape == self.space[0])
        self.inputs.difference_update(x for step in self.steps for x in step.outputs)


def _grouped(steps: list[Step]) -> Iterator[list[Step]]:
    pending: list[_Group] = []
    maker: dict[Value, _Group] = {}

    def finished(groups: list[_Group]) -> Iterator[list[Step]]:
        for group in groups:
            pending.remove(group)
            yield group.steps

    for step in steps:
        space = _space(step)
        sources = [group for group in pending if any(maker.get(x) is group for x in step.inputs)]
        # Nothing can be done with a sum until the whole pass is over.
        summed = {maker[x] for x in step.inputs if x in maker and x.shape != maker[x].space[0]}
        joined = [group for group in sources if group.space == space and group not in summed]
        if space is None or (step.op is Sum and not joined):
            yield from finished(pending.copy() if step.has_effect or step.keeps else sources)
            yield [step]
            continue
        yield from finished([group for group in sources if group not in joined])
        alike = [g for g in pending if g.space == space and not g.inputs.isdisjoint(step.inputs)]
        group, *others = joined or alike[:1] or [_Group(space)]
        pending[:] = [*(g for g in pending if g is not group and g not in others), group]
        added = [*(each for other in others for each in other.steps), step]
        group.add(added)
        maker.update((x, group) for each in added for x in each.outputs)
        # A group that waits keeps its inputs alive.
        waiting = [g for g in pending if g.is_large]
        while sum(not x.memory.is_given for g in waiting for x in g.inputs) > 4:
            yield from finished([waiting.pop(0)])


def fused(steps: list[Step]) -> list[Step]:
    """The steps, with each group that gains by it as one."""
    groups = list(_grouped(steps))
    ends = last_uses([step for group in groups for step in group])
    lives: dict[Value, float] = collections.defaultdict(int)  # by memory
    for value, end in ends.items():
        lives[value.memory] = max(lives[value.memory], end)
    lives |= {x.memory: math.inf for step in steps if step.keeps for x in step.inputs}
    result: list[Step] = []
    start = 0
    for group in groups:
        space = _space(group[0]) if group[0].op is not Sum else None
        is_large = space and math.prod(space[0]) >= _LARGE
        on_gpu = space and space[3] is not devices.CPU
        if space and len(group) >= (2 if on_gpu else 1 if is_large else 4):
            result.append(_chain(group, space, ends, lives if is_large else {}, start))
        else:
            result += group
        start += len(group)
    return result


def _chain(
    steps: list[Step], space: tuple[Any, ...], ends: dict[Value, int], lives: Any, start: int
) -> Step:
    """`lives` has the last reader of each memory, after which a result may take it over."""
    shape, _, dtype, device = space
    made = {step.outputs[0]: start + k for k, step in enumerate(steps)}
    inputs = list(dict.fromkeys(x for step in steps for x in step.inputs if x not in made))
    results = [x for x in made if ends[x] >= start + len(steps)]
    places = {
        value: k
        for k, value in enumerate((*inputs, *results, *(x for x in made if x not in results)))
    }
    lines = [
        chain.Line(
            step.formula,
            [places[x] if type(x) is Value else float(x) for x in _operands(step)],
            places[step.outputs[0]],
        )
        for step in steps
    ]
    sharers = collections.Counter(x.memory for x in inputs)
    spare = [
        x for x in inputs if x.fills_own_memory() and x.held is None and sharers[x.memory] == 1
    ]
    outputs = []
    for result in results:
        is_sum = result.shape != shape
        dead = [
            x
            for x in spare
            if x.form == result.form
            and not is_sum
            and lives.get(x.memory, math.inf) <= made[result]
        ]
        spare = [x for x in spare if x not in dead[:1]]
        step = steps[made[result] - start]
        kept = (
            [1 if k in step.args[1] else n for k, n in enumerate(shape)]
            if step.op is Sum
            else result.shape
        )
        outputs.append(
            chain.Result(
                result.shape,
                result.strides,
                (*kept,) if is_sum else None,
                places[dead[0]] if dead else None,
            )
        )
    prepare = chain.on_host if device is devices.CPU else runtime.part("elementwise").chain
    kernel = on_device(device, prepare(lines, len(inputs), outputs, dtype))
    return Step(
        ", ".join(step.title for step in steps),
        kernel,
        list(inputs),
        results,
        unpacks=True,
        fuses=len(steps),
    )
