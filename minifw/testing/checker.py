"""Compares a function's backward pass with its central differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import minifw
from minifw import Tensor


class GradcheckError(RuntimeError):
    """A gradient is not what the function's values imply."""


def _tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, (tuple, list)) else (value,)


def _flat_output(func: Callable[..., Any], inputs: Sequence[Any]) -> Tensor:
    outputs = [o for o in _tuple(func(*inputs)) if minifw.is_tensor(o) and o.is_floating_point()]
    return minifw.cat([output.reshape(-1) for output in outputs])


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Check the gradient of `func` for each of the (float64) `inputs` that requires grad."""
    inputs = _tuple(inputs)
    checked = [k for k, x in enumerate(inputs) if minifw.is_tensor(x) and x.requires_grad]
    if not checked:
        raise ValueError("gradcheck: none of the inputs requires grad")
    output = _flat_output(func, inputs)
    weights = minifw.randn_like(output, generator=minifw.Generator(output.device))
    for position in checked:
        x = inputs[position]
        analytic = np.zeros(x.shape)
        if output.requires_grad:
            options: Any = {"retain_graph": True, "materialize_grads": True}
            analytic += minifw.autograd.grad(output, x, weights, **options)[0].numpy(force=True)
        for index in np.ndindex(x.shape):
            sides = []
            for step in (eps, -eps):
                moved = x.detach().clone()
                moved[index] += step
                arguments = (*inputs[:position], moved.requires_grad_(), *inputs[position + 1 :])
                sides.append((_flat_output(func, arguments) * weights).sum().item())
            numeric = (sides[0] - sides[1]) / (2 * eps)
            if not abs(analytic[index] - numeric) <= atol + rtol * abs(numeric):
                if not raise_exception:
                    return False
                raise GradcheckError(
                    f"input {position} at {list(index)}: backward gives {analytic[index]}, but "
                    f"the values imply {numeric}"
                )
    return True


def gradgradcheck(func: Callable[..., Any], inputs: Any, **options: Any) -> bool:
    """`gradcheck` for the gradient of `func`, as a function of the inputs and of its own seed."""
    inputs = _tuple(inputs)
    output = _flat_output(func, inputs)
    seed = minifw.randn_like(output, generator=minifw.Generator(output.device), requires_grad=True)

    def gradient(seed: Tensor, *arguments: Any) -> Any:
        wanted = [x for x in arguments if minifw.is_tensor(x) and x.requires_grad]
        output = _flat_output(func, arguments)
        return minifw.autograd.grad(output, wanted, seed, create_graph=True, materialize_grads=True)

    return gradcheck(gradient, (seed, *inputs), **options)
