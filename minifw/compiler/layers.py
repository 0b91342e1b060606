"""Moves a bias, a batch norm and an activation into the product or convolution before them."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import Any

import numpy as np

from minifw.backends import kernels, native
from minifw.backends.arrays import Array
from minifw.backends.formulas import FORMULAS
from minifw.compiler import chains
from minifw.compiler.steps import Step, Value
from minifw.compiler.tracing import on_device
from minifw.core import devices
from minifw.core.layout import suggested_format
from minifw.ops.linalg.products import Addmm, as_rows

_ACTIVATIONS = ("gelu", "gelu_tanh", "hardswish", "relu", "sigmoid", "silu", "tanh")


def merged(steps: list[Step]) -> list[Step]:
    """Each step that is the only reader of the step just before may become a part of that."""
    uses = collections.Counter(value for step in steps for value in step.inputs)
    result: list[Step] = []
    for step in steps:
        before = result[-1] if result else None
        made = before.outputs if before and before.op and not before.has_effect else []
        follows = len(made) == 1 and step.args[:1] == made and uses[made[0]] == 1
        if (
            before
            and follows
            and made[0].dtype == np.float32
            and (both := _joined(before, step, uses))
        ):
            result[-1:] = both
        else:
            result += _spelled_out(step, uses)
    return result


def _is_fixed_norm(step: Step, uses: dict[Value, int]) -> bool:
    """Whether it is a batch norm in evaluation, for which no backward pass has been recorded."""
    if not step.op or step.op.name != "batch_norm" or step.args[5] or len(step.outputs) < 3:
        return False
    is_float = all(value.dtype == np.float32 and value.size for value in step.inputs)
    return is_float and not any(uses[value] for value in step.outputs[1:])


def _joined(first: Step, second: Step, uses: dict[Value, int]) -> list[Step]:
    kind, (own,), results = first.op and first.op.name, first.outputs, second.outputs[:1]
    title, other = f"{first.title} + {second.title}", second.args[-1]
    if not results or results[0].form != own.form or not own.size:
        return []
    if kind == "convolution" and second.formula in ("relu", "leaky_relu"):
        slope = 0.0 if second.formula == "relu" else other
        if type(slope) is not Value and (slope != 0 or second.formula == "relu"):
            return [Step(title, on_device(own.device, _convolve), [*first.args, slope], results)]
    # The weights are scaled for each run, as a write through `.data` could not be noticed.
    if kind == "convolution" and _is_fixed_norm(second, uses) and 8 * first.args[1].size < own.size:
        x, weight, bias, *rest = first.args
        folded = [weight.twin(), Value(weight.shape[:1], (4,), own.dtype, own.device, True)]
        operands = [weight, bias, *second.args[1:5], second.args[6]]
        fold = Step("fold", on_device(own.device, _folded), operands, folded, unpacks=True)
        return [fold, Step(title, first.kernel, [x, *folded, *rest], results, op=first.op)]
    if own.device is not devices.CPU or not native.is_enabled():
        return []
    is_bias = (
        second.formula == "add"
        and type(other) is Value
        and other.form[:3] == (own.shape[-1:], (4,), own.dtype)
    )
    if kind == "mm" and is_bias and len(first.args[1].shape) == 2 and not first.args[2]:
        a, b, _, is_flipped = first.args
        weight = b if is_flipped else Value(b.shape[::-1], b.strides[::-1], b.dtype, base=b)
        flip = [] if is_flipped else [Step("t", np.ndarray.transpose, [b], [weight])]
        return [*flip, Step(title, Addmm._forward, [a, weight, other], results, op=Addmm)]
    if kind == "addmm" and second.formula in _ACTIVATIONS and first.args[0].size:
        if first.args[2] is None or first.args[2].strides == (4,):
            formula = list(FORMULAS).index(second.formula)
            return [Step(title, _activated, [*first.args, formula], results)]
    return []


def _spelled_out(step: Step, uses: dict[Value, int]) -> Iterator[Step]:
    """A batch norm that stays by itself becomes a formula, which can join a chain."""
    if _is_fixed_norm(step, uses):
        x, shape = step.args[0], (step.args[0].shape[1], *[1] * (len(step.args[0].shape) - 2))
        parts = [Value(shape, (4,) * len(shape), x.dtype, x.device) for _ in range(3)]
        if formula := chains.formula_step("normalized", [x, *parts], step.outputs[0]):
            if x.strides == step.outputs[0].strides:
                operands = [*step.args[1:5], step.args[6], shape]
                yield Step("scales", on_device(x.device, _scales), operands, parts, unpacks=True)
                step = formula
    yield step


def _scales(weight: Any, bias: Any, center: Array, variance: Array, eps: float, shape: Any) -> Any:
    scale = kernels.over_spread(1.0 if weight is None else weight, variance, eps)
    shift = np.zeros_like(scale) if bias is None else bias
    return center.reshape(shape), scale.reshape(shape), shift.reshape(shape)


def _folded(weight: Array, bias: Array | None, *norm: Any) -> tuple[Array, Array]:
    center, scale, shift = _scales(*norm, -1)
    scaled = weight * scale.reshape(-1, *[1] * (weight.ndim - 1))
    return scaled, shift + scale * (-center if bias is None else bias - center)


def _convolve(x: Array, weight: Array, bias: Any, window: Any, groups: int, slope: float) -> Array:
    return kernels.convolve(x, weight, bias, window, groups, suggested_format(x, weight), slope)


def _activated(x: Array, weight: Array, bias: Array | None, formula: int) -> Array:
    rows = native.kernels["matmul_activated"](as_rows(x), weight.T, bias, formula)
    return rows if x.ndim == 2 else rows.reshape(*x.shape[:-1], len(weight))
