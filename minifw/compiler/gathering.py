"""Joins a gather of rows with the scatter that adds them up, as in a graph network's messages."""

from __future__ import annotations

import collections
import dataclasses

from minifw.backends import native
from minifw.backends.arrays import FLOAT32
from minifw.compiler.steps import Step, Value
from minifw.core import devices
from minifw.ops.array.indexing import Index
from minifw.ops.base.writing import AddAt


def merged(steps: list[Step]) -> list[Step]:
    """A scatter that alone reads a gather's rows takes them from the table instead."""
    uses = collections.Counter(value for step in steps for value in step.inputs)
    gathers: dict[Value, Step] = {}  # those whose operands cannot have changed since
    result: list[Step] = []
    for step in steps:
        if step.op is Index and len(step.inputs) == len(step.args) == 2:
            gathers |= {rows: step for rows in step.outputs if uses[rows] == 1}
        elif step.op is AddAt and len(step.inputs) == len(step.args) == 3:
            step = _joined(gathers[step.args[1]], step) if step.args[1] in gathers else step
        if step.writes or step.is_final or step.is_update:
            gathers.clear()
        result.append(step)
    return result


def _joined(gather: Step, scatter: Step) -> Step:
    """One step for both, or else the scatter."""
    (table, sources), (target, rows, positions) = gather.args, scatter.args
    is_native = native.is_enabled() and all(x.device is devices.CPU for x in scatter.inputs)
    is_plain = target.fills_own_memory() and sorted(target.strides)[::-1] == [*target.strides]
    fits = len(sources.shape) == 1 and rows.shape == positions.shape + target.shape[1:]
    fits = fits and positions.shape == sources.shape and positions.dtype.kind == "i"
    is_float = table.dtype == target.dtype == FLOAT32 and rows.size
    if not (is_native and is_plain and fits and is_float) or table.memory is target.memory:
        return scatter
    title, args = f"{gather.title} + {scatter.title}", [target, positions, table, sources]
    kernel = native.kernels["add_rows_of"]
    return dataclasses.replace(scatter, title=title, kernel=kernel, args=args, op=None, fuses=2)
