"""Hands products on the CPU straight to their kernel, with weights that are packed where that pays.

A linear layer's weight lies transposed, and each product would turn it anew. Packed, it has been
turned once, and the kernel reads it where it lies.
"""

from __future__ import annotations

import collections
import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from minifw.backends import kernels, native
from minifw.backends.arrays import FLOAT32, FLOAT64, Array
from minifw.compiler.steps import Step, Value
from minifw.core import devices
from minifw.ops.array.reshaping import Transpose
from minifw.ops.linalg.products import Addmm, Mm, as_rows

# Fewer rows are dot products, which read the weight as it is. A larger weight leaves the cache.
_FEWEST_ROWS, _MOST_BYTES, _PANEL = 11, 256 << 10, 32
_FEWEST_USES = 4  # in one run, from which packing pays


def is_served(step: Step) -> bool:
    """Whether the native kernel is sure to take a product's operands."""
    (a, b), bias = step.inputs[:2], step.inputs[2:]
    is_host = native.is_enabled() and all(x.device is devices.CPU for x in step.inputs)
    are_floats = {x.dtype for x in step.inputs} in ({FLOAT32}, {FLOAT64})
    is_plain = all(x.strides == (x.dtype.itemsize,) and x.shape == b.shape[:1] for x in bias)
    return is_host and are_floats and is_plain and a.size * b.size > 0 and len(a.shape) > 1


def linear(x: Array, weight: Array, bias: Array | None, formula: int) -> Array:
    """`Addmm` by the native kernel, followed by the formula at that position."""
    return _on_rows(x, weight.T, bias, formula)


def _on_rows(x: Array, *others: Any) -> Array:
    rows = native.kernels["matmul"](as_rows(x), *others)
    return rows.reshape(*x.shape[:-1], rows.shape[1])


def _pack(matrix: Array) -> Array:
    kernels.assign(packed := np.empty(matrix.shape, matrix.dtype), matrix)
    return packed


def _suits_packing(a: Value, b: Value) -> bool:
    is_turned = len(b.shape) == 2 and b.strides[0] == b.dtype.itemsize and b.shape[0] > 1
    fits = b.shape[-1] % _PANEL == 0 and b.size * b.dtype.itemsize <= _MOST_BYTES
    return is_turned and fits and math.prod(a.shape[:-1]) >= _FEWEST_ROWS


def _transposed(x: Value, steps: list[Step]) -> Value:
    """A view of it, by a step that is added."""
    shape, strides = ((*each[:-2], each[-1], each[-2]) for each in (x.shape, x.strides))
    view = Value(shape, strides, x.dtype, x.device, x.is_dense, base=x)
    steps.append(Step("transpose", np.ndarray.swapaxes, [x, -1, -2], [view], op=Transpose))
    return view


def _packed(x: Value, steps: list[Step]) -> Value:
    """A contiguous copy of it, by a step that is added."""
    copy = Value(x.shape, (x.shape[1] * x.dtype.itemsize, x.dtype.itemsize), x.dtype, is_dense=True)
    steps.append(Step("pack", _pack, [x], [copy]))
    return copy


def direct(steps: list[Step]) -> list[Step]:
    """The steps, with each product that the native kernel serves as a call of that."""
    packs: dict[tuple[Value, bool], Value] = {}  # of operands that cannot have changed since
    result: list[Step] = []
    for step in steps:
        if step.writes or step.is_update:
            packs.clear()
        is_linear = step.op is Addmm or step.kernel is linear
        if (is_linear or (step.op and issubclass(step.op, Mm))) and is_served(step):
            a, given, *rest = step.args
            flips_a, flips_b = (False, True) if is_linear else rest
            a = _transposed(a, result) if flips_a else a
            b = _transposed(given, result) if flips_b else given
            if _suits_packing(a, b):
                b = packs[given, flips_b] = packs.get((given, flips_b)) or _packed(b, result)
            has_batch = is_linear and math.prod(a.shape[:-2]) > 1
            kernel = _on_rows if has_batch else native.kernels["matmul"]
            args = [a, b, *rest] if is_linear else [a, b]
            step = dataclasses.replace(step, kernel=kernel, args=args, op=None)
        result.append(step)
    return list(_without_rare_packs(result))


def _without_rare_packs(steps: list[Step]) -> Iterator[Step]:
    """A weight with few products is better left for the kernel to turn, in all its threads."""
    uses = collections.Counter(value for step in steps for value in step.inputs)
    sources: dict[Value, Value] = {}
    for step in steps:
        if step.kernel is _pack and uses[step.outputs[0]] < _FEWEST_USES:
            sources[step.outputs[0]] = step.args[0]
        else:
            yield step.reading(sources)
