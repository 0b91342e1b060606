"""Optimizer steps, and unscaling gradients for them. These kernels write into their arguments."""

from __future__ import annotations

import numpy as np

from minifw.backends.arrays import Array
from minifw.backends.dispatch import kernel, list_kernel, widen
from minifw.backends.reference.indexing import assign_at


def _sgd_step(
    parameter: Array,
    grad: Array,
    velocity: Array | None,
    lr: float,
    weight_decay: float,
    momentum: float,
    inflow: float,
    nesterov: bool,
) -> None:
    """Descend along the gradient, or along a velocity into which `inflow` of it goes."""
    value, direction = widen(parameter), widen(grad)
    if weight_decay:
        direction = direction + weight_decay * value
    if velocity is not None:
        velocity[...] = updated = momentum * widen(velocity) + inflow * direction
        direction = direction + momentum * updated if nesterov else updated
    parameter[...] = value - lr * direction


def _adam_step(
    parameter: Array,
    grad: Array,
    average: Array,
    square_average: Array,
    square_peak: Array | None,
    step_size: float,
    beta1: float,
    beta2: float,
    square_correction: float,
    eps: float,
    weight_decay: float,
    shrink: float,
) -> None:
    """Adam. `weight_decay` goes into the gradient, while `shrink` scales the parameter itself."""
    value, grad = widen(parameter), widen(grad)
    if weight_decay:
        grad = grad + weight_decay * value
    average[...] = first = beta1 * widen(average) + (1 - beta1) * grad
    square_average[...] = second = beta2 * widen(square_average) + (1 - beta2) * grad * grad
    if square_peak is not None:
        square_peak[...] = second = np.maximum(widen(square_peak), second)
    parameter[...] = shrink * value - step_size * first / (
        np.sqrt(second) * square_correction + eps
    )


@kernel
def adam_rows_step(
    rows: Array,
    parameter: Array,
    grad: Array,
    average: Array,
    square_average: Array,
    step_size: float,
    beta1: float,
    beta2: float,
    eps: float,
) -> None:
    """Adam for some distinct rows, which are all that `grad` has."""
    tables = parameter, average, square_average
    parts = [table[rows] for table in tables]
    _adam_step(parts[0], grad, parts[1], parts[2], None, step_size, beta1, beta2, 1, eps, 0, 1)
    for table, part in zip(tables, parts, strict=True):
        assign_at(table, (rows,), part)


def _unscale(grad: Array, overflowed: Array, factor: float) -> None:
    """Multiply a gradient by the factor, and set the flag if it was not finite."""
    values = widen(grad)
    overflowed |= ~np.isfinite(values).all()
    grad[...] = values * factor


sgd_steps = list_kernel("sgd_steps", _sgd_step)
adam_steps = list_kernel("adam_steps", _adam_step)
unscale_gradients = list_kernel("unscale_gradients", _unscale)
