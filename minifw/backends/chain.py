"""Several formulas as one kernel: how that is described, and how `native/src/chain.h` gets it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from minifw.backends import native
from minifw.backends.arrays import Array, Shape
from minifw.backends.formulas import POSITIONS


class Line(NamedTuple):
    """One formula, or with None just a sum. An int is a variable, and a float a constant.

    The first variables are the inputs, and the next ones the results.
    """

    formula: str | None
    operands: list[int | float]
    variable: int


class Result(NamedTuple):
    """An array that a chain gives."""

    shape: Shape
    strides: Shape
    summed_to: Shape | None = None  # for a sum: its shape, with 1 for each summed axis
    reuses: int | None = None  # an input that nothing needs any more, and that is overwritten


def on_host(
    lines: Sequence[Line], inputs: int, results: Sequence[Result], dtype: Any
) -> Callable[..., list[Array]]:
    """A function from the input arrays to the results."""
    arrays = inputs + len(results)
    constants = [x for line in lines for x in line.operands if type(x) is float]
    next_constant = iter(range(arrays, arrays + len(constants)))
    last_reads = {x: k for k, line in enumerate(lines) for x in line.operands if type(x) is int}
    registers, free, code = {k: k for k in range(arrays)}, list[int](), list[list[int]]()
    scratch = arrays + len(constants)  # the first register that has not been used yet
    for k, (formula, operands, variable) in enumerate(lines):
        sources = [next(next_constant) if type(x) is float else registers[int(x)] for x in operands]
        variables = {x for x in operands if type(x) is int and x >= arrays}
        free += sorted(registers[x] for x in variables if last_reads[x] == k)
        is_sum = variable < arrays and results[variable - inputs].summed_to is not None
        if formula and (is_sum or variable >= arrays):
            target, scratch = (free.pop(), scratch) if free else (scratch, scratch + 1)
        else:
            target = variable
        if formula:
            code.append([POSITIONS[formula], target, *(sources * 4)[:4]])
        if is_sum:
            code.append([-1, variable, *[target if formula else sources[0]] * 4])
            free += [target] if formula else []
        registers.setdefault(variable, target)
    table, numbers = np.array(code, np.int32), np.array(constants, dtype)
    kernel = native.kernels["run_chain"]

    makers = [_maker(result, dtype) for result in results]
    sums = [(inputs + k, x.summed_to) for k, x in enumerate(results) if x.summed_to is not None]

    def run(*given: Array) -> list[Array]:
        made = [given[make] if type(make) is int else make() for make in makers]
        operands = [*given, *made]
        for k, shape in sums:
            operands[k] = operands[k].reshape(shape)
        kernel(table, tuple(operands), inputs, numbers)
        return made

    return run


def _maker(result: Result, dtype: Any) -> Any:
    if result.reuses is not None:
        return result.reuses
    if result.strides == np.empty(result.shape, dtype).strides:  # this way is far quicker
        return functools.partial(np.empty, result.shape, dtype)
    return functools.partial(np.ndarray, result.shape, dtype, None, 0, result.strides)
