"""Optimizers that scale each element's step by the history of its gradient, other than Adam.

In all of them `weight_decay * p` is added to the gradient g first, and `foreach`, `fused` and
`capturable` are hints without effect.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from minifw._tensor import Tensor
from minifw.backends import kernels
from minifw.backends.arrays import Array
from minifw.ops.arithmetic import Add, Addcdiv, Addcmul, Div, Mul
from minifw.ops.creation import full_like, zeros
from minifw.ops.sparse import SelectedRows
from minifw.ops.unary import Sqrt
from minifw.optim.kernel_optimizer import KernelOptimizer
from minifw.optim.optimizer import Group, Params, settings_in


def _decayed(grad: Array, param: Tensor, group: Group) -> Array:
    return grad + float(group["weight_decay"]) * param._array if group["weight_decay"] else grad


def _blend(average: Array, new: Array, keep: float) -> Array:
    """Move a running average toward a new value, in place."""
    kernels.assign(average, kernels.blend(average, new, keep, 1 - keep))
    return average


def _spread(squares: Array, group: Group) -> Array:
    return Add.on(Sqrt.on(squares), float(group["eps"]))


def _descend(param: Tensor, lr: float, step: Array, divisor: Array = 1.0) -> None:
    """p -= lr * step / divisor. The ops' kernels, unlike NumPy's operators, use all the cores."""
    kernels.assign(param._array, Addcdiv.on(param._array, step, divisor, -lr))


class RMSprop(KernelOptimizer):
    """p -= lr * g / (sqrt(v) + eps), where v is a running average of g * g, at the rate `alpha`.

    `centered` takes the squared average of g off v, and `momentum` smooths the steps.
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, settings_in(locals()))

    def _update(self, param: Tensor, grad: Array, state: dict[str, Any], group: Group) -> None:
        self._count_step(state)
        grad, alpha = _decayed(grad, param, group), float(group["alpha"])
        variance = _blend(self._buffer(param, state, "square_avg"), Mul.on(grad, grad), alpha)
        if group["centered"]:
            variance = variance - _blend(self._buffer(param, state, "grad_avg"), grad, alpha) ** 2
        if not group["momentum"]:
            return _descend(param, float(group["lr"]), grad, _spread(variance, group))
        velocity = self._buffer(param, state, "momentum_buffer")
        velocity *= float(group["momentum"])
        kernels.add_into(velocity, Div.on(grad, _spread(variance, group)))
        _descend(param, float(group["lr"]), velocity)


class Adagrad(KernelOptimizer):
    """p -= lr * g / (sqrt(s) + eps), where s is the sum of all g * g. It takes sparse gradients.

    At step t the learning rate is lr / (1 + (t - 1) * lr_decay).
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, settings_in(locals()))

    def _advance(self, param: Tensor, state: dict[str, Any], group: Group) -> tuple[Array, float]:
        """The sums of squares, and this step's learning rate."""
        if "sum" not in state:
            state.update(
                step=zeros(()).float(), sum=full_like(param, group["initial_accumulator_value"])
            )
        lr = float(group["lr"]) / (1 + (self._count_step(state) - 1) * group["lr_decay"])
        return self._buffer(param, state, "sum"), lr

    def _update(self, param: Tensor, grad: Array, state: dict[str, Any], group: Group) -> None:
        (sums, lr), grad = self._advance(param, state, group), _decayed(grad, param, group)
        kernels.assign(sums, Addcmul.on(sums, grad, grad, 1.0))
        _descend(param, lr, grad, _spread(sums, group))

    def _update_rows(
        self, param: Tensor, grad: SelectedRows, state: dict[str, Any], group: Group
    ) -> None:
        if group["weight_decay"]:
            raise RuntimeError("Adagrad: weight_decay is not compatible with sparse gradients")
        (sums, lr), merged = self._advance(param, state, group), grad.coalesce()
        rows, values = merged.rows._array, merged.values._array
        kernels.assign_at(sums, (rows,), touched := sums[rows] + values * values)
        kernels.scatter_add(param._array, (rows,), -lr * values / _spread(touched, group))


class Adadelta(KernelOptimizer):
    """p -= lr * d, with d = g * sqrt((u + eps) / (v + eps)); u and v average d * d and g * g."""

    def __init__(
        self,
        params: Params,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, settings_in(locals()))

    def _update(self, param: Tensor, grad: Array, state: dict[str, Any], group: Group) -> None:
        self._count_step(state)
        grad, rho, eps = _decayed(grad, param, group), float(group["rho"]), float(group["eps"])
        squares = _blend(self._buffer(param, state, "square_avg"), Mul.on(grad, grad), rho)
        steps = self._buffer(param, state, "acc_delta")
        delta = np.sqrt(steps + eps) / np.sqrt(squares + eps) * grad
        _blend(steps, delta * delta, rho)
        _descend(param, float(group["lr"]), delta)


class RAdam(KernelOptimizer):
    """Adam, which takes plain momentum steps at first, while its average of g * g is unreliable."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, settings_in(locals()))

    def _update(self, param: Tensor, grad: Array, state: dict[str, Any], group: Group) -> None:
        count, lr, (beta1, beta2) = (
            self._count_step(state),
            float(group["lr"]),
            map(float, group["betas"]),
        )
        if group["decoupled_weight_decay"]:
            param._array *= 1 - lr * group["weight_decay"]
        else:
            grad = _decayed(grad, param, group)
        step = _blend(self._buffer(param, state, "exp_avg"), grad, beta1) / (1 - beta1**count)
        squares = _blend(self._buffer(param, state, "exp_avg_sq"), Mul.on(grad, grad), beta2)
        # The number of samples that the average of squares is worth: in the end, and by now.
        final, correction = 2 / (1 - beta2) - 1, 1 - beta2**count
        now = final - 2 * count * beta2**count / correction
        if now <= 5:
            return _descend(param, lr, step)
        rectifier = (now - 4) * (now - 2) * final / ((final - 4) * (final - 2) * now)
        _descend(param, lr * (rectifier * correction) ** 0.5, step, _spread(squares, group))


class SparseAdam(KernelOptimizer):
    """Adam for sparse gradients: only the rows that have one move, and so do their averages."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, settings_in(locals()))

    def _update(self, param: Tensor, grad: Array, state: dict[str, Any], group: Group) -> None:
        raise RuntimeError("SparseAdam does not support dense gradients; use Adam, or sparse=True")

    def _update_rows(
        self, param: Tensor, grad: SelectedRows, state: dict[str, Any], group: Group
    ) -> None:
        count = state["step"] = state.get("step", 0) + 1
        merged, (beta1, beta2) = grad.coalesce(), map(float, group["betas"])
        rows, values = merged.rows._array, merged.values._array
        first, second = (self._buffer(param, state, name) for name in ("exp_avg", "exp_avg_sq"))
        size = float(group["lr"]) * (1 - beta2**count) ** 0.5 / (1 - beta1**count)
        settings = size, beta1, beta2, float(group["eps"])
        kernels.adam_rows_step(rows, param._array, values, first, second, *settings)
