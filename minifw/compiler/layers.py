"""Moves a bias, a batch norm and an activation into the product or convolution before them."""

from __future__ import annotations

import collections
from typing import Any

import numpy as np

from minifw.backends import kernels
from minifw.backends.arrays import FLOAT32, Array
from minifw.backends.formulas import POSITIONS
from minifw.compiler import chains, products
from minifw.compiler.steps import Step, Value, on_device
from minifw.core import devices
from minifw.core.layout import suggested_format
from minifw.ops.linalg.products import Addmm

_ACTIVATIONS = ("gelu", "gelu_tanh", "hardswish", "relu", "sigmoid", "silu", "tanh")


def merged(steps: list[Step]) -> list[Step]:
    """Each step that is the only reader of the step just before may become a part of that."""
    uses = collections.Counter(value for step in steps for value in step.inputs)
    result: list[Step] = []
    for step in steps:
        before = result[-1] if result else None
        made = before.outputs if before and before.op and not before.has_effect else []
        follows = len(made) == 1 and step.args[:1] == made and uses[made[0]] == 1
        if before and follows and (both := _joined(before, step, uses)):
            result[-1:] = both
        else:
            result += _spelled_out(step, uses)
    return result


def _is_norm(step: Step) -> bool:
    is_norm = step.op is not None and step.op.name == "batch_norm" and len(step.outputs) == 3
    return is_norm and all(value.dtype == FLOAT32 and value.size for value in step.inputs)


def _is_fixed_norm(step: Step, uses: dict[Value, int]) -> bool:
    """Whether it is a batch norm in evaluation, for which no backward pass has been recorded."""
    return _is_norm(step) and not step.args[5] and not any(uses[x] for x in step.outputs[1:])


def _joined(first: Step, second: Step, uses: dict[Value, int]) -> list[Step]:
    """Steps that do the work of both, or none."""
    own, kind = first.outputs[0], first.op and first.op.name
    if not (own.size and second.outputs and second.outputs[0].form == own.form):
        return []
    joint = Step(f"{first.title} + {second.title}", first.kernel, [], second.outputs[:1])
    if kind == "convolution" and own.dtype == FLOAT32:
        is_norm = _is_fixed_norm(second, uses)
        return (_with_norm if is_norm else _with_slope)(first, second, joint)
    if kind in ("mm", "addmm") and products.is_served(first):
        return (_with_bias if kind == "mm" else _with_activation)(first, second, joint)
    return []


def _with_slope(convolution: Step, activation: Step, joint: Step) -> list[Step]:
    slope = {"relu": 0.0, "leaky_relu": activation.args[-1] or None}.get(activation.formula or "")
    if type(slope) not in (int, float):
        return []
    joint.kernel = on_device(joint.outputs[0].device, _convolve)
    joint.args = [*convolution.args, slope]
    return [joint]


def _with_norm(convolution: Step, norm: Step, joint: Step) -> list[Step]:
    """Only for small filters, as the folded ones may have to be made for each run."""
    x, weight, bias, *settings = convolution.args
    if 8 * weight.size > joint.outputs[0].size:
        return []
    folded = [weight.twin(), Value(weight.shape[:1], (4,), FLOAT32, weight.device)]
    operands = [weight, bias, *norm.args[1:5], norm.args[6]]
    joint.op, joint.args = convolution.op, [x, *folded, *settings]
    return [Step("fold", on_device(weight.device, _folded), operands, folded, unpacks=True), joint]


def _with_bias(product: Step, addition: Step, joint: Step) -> list[Step]:
    (a, b, flips_a, flips_b), bias = product.args, addition.args[-1]
    form = joint.outputs[0].shape[-1:], (a.dtype.itemsize,), a.dtype, devices.CPU
    if addition.formula != "add" or getattr(bias, "form", None) != form or flips_a or b.shape[2:]:
        return []
    weight = b if flips_b else Value(b.shape[::-1], b.strides[::-1], b.dtype, base=b)
    joint.op, joint.kernel, joint.args = Addmm, Addmm._forward, [a, weight, bias]
    return [joint] if flips_b else [Step("t", np.ndarray.transpose, [b], [weight]), joint]


def _with_activation(product: Step, activation: Step, joint: Step) -> list[Step]:
    if activation.formula not in _ACTIVATIONS:
        return []
    joint.kernel = products.linear
    joint.args = [*product.args, POSITIONS[activation.formula]]
    return [joint]


def _spelled_out(step: Step, uses: dict[Value, int]) -> list[Step]:
    """A batch norm that stays by itself becomes a formula, which can join a chain."""
    if not (_is_norm(step) and (step.args[5] or _is_fixed_norm(step, uses))):
        return [step]
    (x, weight, bias, *moments, is_training, eps), (result, *own_moments) = step.args, step.outputs
    shape = (x.shape[1], *[1] * (len(x.shape) - 2))
    parts = [Value(shape, (4,) * len(shape), x.dtype, x.device) for _ in range(3)]
    formula = chains.formula_step("normalized", [x, *parts], result)
    if formula is None or x.form != result.form:
        return [step]
    operands = [weight, bias, *(own_moments if is_training else moments), eps, shape]
    steps = [Step("scales", _scales, operands, parts, unpacks=True), formula]
    if is_training:
        steps.insert(0, Step("moments", kernels.channel_moments, [x], own_moments, unpacks=True))
    return steps


def _scales(
    weight: Any, bias: Any, center: Array, variance: Array, eps: float, shape: Any = -1
) -> Any:
    """None is a view, as a write to the operands may come before they are used."""
    scale = kernels.over_spread(1.0 if weight is None else weight, variance, eps)
    shift = np.zeros_like(scale) if bias is None else bias.copy()
    return center.copy().reshape(shape), scale.reshape(shape), shift.reshape(shape)


def _folded(weight: Array, bias: Array | None, *norm: Any) -> tuple[Array, Array]:
    center, scale, shift = _scales(*norm)
    scaled = weight * scale.reshape(-1, *[1] * (weight.ndim - 1))
    return scaled, shift + scale * (-center if bias is None else bias - center)


def _convolve(x: Array, weight: Array, bias: Any, window: Any, groups: int, slope: float) -> Array:
    return kernels.convolve(x, weight, bias, window, groups, suggested_format(x, weight), slope)
