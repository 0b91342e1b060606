"""One optimizer step for one parameter. These kernels write into their arguments."""

from __future__ import annotations

import numpy as np

from minifw.backends.arrays import Array
from minifw.backends.dispatch import kernel, widen


@kernel
def sgd_step(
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


@kernel
def adam_step(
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
