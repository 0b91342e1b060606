"""Lets the gradients of ReLU and its kin read less memory, without a change to their values."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

from minifw.backends.formulas import FORMULAS
from minifw.compiler import chains
from minifw.compiler.steps import Step, Value
from minifw.ops.nn.pooling import MaxPool, Unpool
from minifw.ops.reduce.reductions import Sum


def lightened(steps: list[Step]) -> list[Step]:
    """The steps after both rewrites. Those move reads, so they only touch what cannot change."""
    written = {x.memory for step in steps for x in step.writes}
    steady = {x for step in steps for x in step.outputs if not x.memory.is_given}
    steady = {x for x in steady if x.memory not in written}
    return list(_before_unpooling(_from_outputs(steps, steady), steady.copy()))


def _from_outputs(steps: list[Step], steady: set[Value]) -> Iterator[Step]:
    """Where the output tells the slope as well as the input does, the input need not be stored."""
    outputs: dict[tuple[Any, ...], Value] = {}  # by a gradient's formula and its further operands
    for step in steps:
        operands = step.args[: FORMULAS[step.formula]] if step.formula else []
        if (key := (step.formula, *operands[1:])) in outputs:
            step = dataclasses.replace(step, args=[step.args[0], outputs[key], *step.args[2:]])
        elif _output_tells_slope(step) and steady.issuperset(step.inputs + step.outputs):
            outputs[f"{step.formula}_x", *step.args] = step.outputs[0]
        yield step


def _output_tells_slope(step: Step) -> bool:
    if step.formula not in ("hardtanh", "leaky_relu") or len(step.inputs) != 1:
        return False
    is_alike = [x.form for x in step.outputs] == [step.args[0].form]
    keeps_sign = step.formula == "hardtanh" or step.args[1] >= 0
    return is_alike and keeps_sign and step.args[0].dtype.char in "fd"  # a half type rounds bounds


def _before_unpooling(steps: Iterator[Step], steady: set[Value]) -> Iterator[Step]:
    """Only a window's maximum has a gradient, so a mask and a bias's sum can skip the rest."""
    pools: dict[Value, Step] = {}  # by their positions
    unpools: dict[Value, Step] = {}  # by their results
    for step in steps:
        unpool = unpools.get(step.inputs[0]) if step.inputs else None
        if unpool and step.op is Sum and set(range(2, len(unpool.args[2]))) <= set(step.args[1]):
            step = step.reading({step.args[0]: unpool.args[0]})
        elif unpool and (mask := _pooled_mask(step, unpool, pools[unpool.args[1]])):
            yield mask
            steady.update(mask.outputs)
            args = [*mask.outputs, *unpool.args[1:]]
            step = dataclasses.replace(unpool, args=args, results=step.results)
        if step.op in (MaxPool, Unpool) and steady.issuperset(step.inputs + step.outputs):
            if step.op is MaxPool and set(step.args[1].dilation) == {1}:  # no window is empty
                pools[step.outputs[1]] = step
            elif step.op is Unpool and step.args[1] in pools:
                unpools[step.outputs[0]] = step
        yield step


def _pooled_mask(step: Step, unpool: Step, pool: Step) -> Step | None:
    """If the step is the gradient of a ReLU that was pooled: the same for the maxima alone."""
    grad, maxima = unpool.args[0], pool.outputs[0]
    follows = step.formula == "relu_x" and step.args[1] is pool.args[0]
    if follows and grad.form == maxima.form and step.outputs[0].form == unpool.outputs[0].form:
        return chains.formula_step("relu_x", [grad, maxima], grad.twin())
    return None
