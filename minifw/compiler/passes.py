"""Makes a list of steps quicker to run. Each pass gives the same values, apart from rounding."""

from __future__ import annotations

import collections
from collections.abc import Collection, Iterator

import numpy as np

from minifw.autograd.accumulation import AddInto, _laid_out
from minifw.autograd.op import New
from minifw.backends import native
from minifw.backends.dispatch import quietly
from minifw.compiler import chains, gathering, keeping, layers, products, rectifying
from minifw.compiler.steps import Step, Value, last_uses, needed
from minifw.core import devices
from minifw.ops.base.casting import Clone
from minifw.ops.base.overwriting import ApplyInPlace
from minifw.ops.base.writing import Assign
from minifw.ops.reduce.reductions import Sum

_LARGEST_CONSTANT = 1 << 14  # elements


def improved(steps: list[Step], weights: Collection[Value] = ()) -> list[Step]:
    """The steps after all the passes. The last step stands for all that is needed afterwards.

    `weights` are the held values that will probably stay as they are.
    """
    steps = needed(list(_without_copies(needed(steps))))
    steps = needed(list(_without_constants(steps)))
    steps = needed(rectifying.lightened(steps))
    steps = needed(gathering.merged(layers.merged(list(_as_formulas(steps)))))
    steps = needed(list(_without_constants(needed(products.direct(steps)))))
    return chains.fused(keeping.hoisted(steps, weights) if weights else steps)


def _without_copies(steps: list[Step]) -> Iterator[Step]:
    """What nothing else can see needs no copy, and a write into it may as well make a new value."""
    ends, renamed = last_uses(steps), dict[Value, Value]()
    members: dict[Value, list[Value]] = collections.defaultdict(list)  # by memory, so far
    escaped: set[Value] = set()

    def is_private(x: object, k: int, but: object = None) -> bool:
        """Whether no value on its memory, but that one, is read after step k."""
        if type(x) is not Value or not x.fills_own_memory() or x.memory in escaped:
            return False
        return all(ends[other] <= k for other in members[x.memory] if other is not but)

    def rename(old: Value, new: Value) -> None:
        renamed[old], ends[new] = new, ends[old]
        if old.memory is not new.memory:
            renamed[old.memory] = renamed.get(old.memory, new.memory)

    def current(x: Value) -> Value:
        while renamed.get(x, x) is not x:
            x = renamed[x]
        return x

    for k, step in enumerate(steps):
        step.args = [current(x) if type(x) is Value else x for x in step.args]
        step.writes = list(map(current, step.writes))
        first, *rest = step.args or [None]
        for value in step.outputs:
            value.base = value.base and current(value.base)
        if step.op is Clone or step.kernel is _laid_out:
            if first.form == step.outputs[0].form and is_private(first, k):
                rename(step.outputs[0], first)
                continue
        elif step.writes == [first] and is_private(first, k, but=first):
            is_apart = all(x is first or x.memory is not first.memory for x in step.inputs)
            is_whole = step.op is Assign and rest[1:] in ([...], [])
            if is_apart and is_whole and is_private(rest[0], k) and rest[0].form == first.form:
                rename(first, rest[0])
                continue
            if is_apart and (pure := _without_write(step)):
                step, old = pure, first
                rename(old, step.outputs[0])
        for value in step.outputs:
            members[value.memory].append(value)
        escaped.update(value.memory for value in step.inputs if step.keeps)
        yield step


def _without_write(step: Step) -> Step | None:
    target, *rest = step.args
    if step.op not in (AddInto, ApplyInPlace) or target.device is not devices.CPU:
        return None
    name, operands = ("add", rest) if step.op is AddInto else (rest[0].name, rest[1:])
    return chains.formula_step(name, [target, *operands], target.twin())


def _without_constants(steps: list[Step]) -> Iterator[Step]:
    """Small values that depend on no input are computed now, and so are views of parameters."""
    changing = {value.memory for step in steps for value in step.writes}
    changing |= {value.memory for step in steps if step.keeps for value in step.inputs}
    for step in steps:
        is_view = step.op is not None and step.op.may_alias and len(step.inputs) == 1
        if is_view and step.outputs and step.outputs[0].base and step.inputs[0].memory.is_given:
            is_fixed = step.inputs[0].held is not None
        else:
            is_fixed = (
                (step.inputs or step.kernel == New._forward)
                and all(x.held is not None and not x.memory.is_given for x in step.inputs)
                and all(x.is_array and x.memory not in changing for x in step.outputs)
                and all(x.base or x.size <= _LARGEST_CONSTANT for x in step.outputs)
            )
        if not is_fixed or step.has_effect or step is steps[-1]:
            yield step
            continue
        result = quietly(step.kernel, *(x.held if type(x) is Value else x for x in step.args))
        for value, array in zip(step.results, result if step.unpacks else [result], strict=True):
            if value is not None:
                value.held = np.asarray(array) if isinstance(array, np.generic) else array


def _as_formulas(steps: list[Step]) -> Iterator[Step]:
    """Squares and cubes become products, and a mean a sum, so that they can join a chain."""
    for step in steps:
        name, x = step.op and step.op.name, step.args[0] if step.args else None
        if type(x) is not Value or x.dtype != np.float32 or not step.outputs:
            yield step
        elif name == "pow" and type(step.args[1]) is not Value and step.args[1] in (2, 3):
            formula = "mul" if step.args[1] == 2 else "triple_product"
            yield chains.formula_step(formula, [x] * int(step.args[1]), step.outputs[0]) or step
        elif name == "mean" and x.device is devices.CPU and native.is_enabled() and x.size:
            mean, total = step.outputs[0], step.outputs[0].twin()
            yield Step("sum", Sum._forward, step.args, [total], op=Sum)
            yield chains.formula_step("div", [total, x.size // mean.size], mean)  # type: ignore[misc]
        else:
            yield step
