"""Optimizers that scale each element's step by the history of its gradient, other than Adam.

In all of them `weight_decay * p` is added to the gradient g first, and `foreach`, `fused` and
`capturable` are hints without effect.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from minifw._tensor import Tensor
from minifw.autograd.graph import computed
from minifw.backends import kernels
from minifw.backends.arrays import Array
from minifw.backends.cuda import runtime
from minifw.ops.array.creation import full_like
from minifw.ops.array.indexing import Index
from minifw.ops.array.sparse import SelectedRows
from minifw.ops.base.writing import Assign, update_each, write
from minifw.optim.optimizer import Group, Params, settings_in
from minifw.optim.parameterwise import ParameterwiseOptimizer


def _decayed(grad: Tensor, param: Tensor, group: Group) -> Tensor:
    return grad.add(param, alpha=float(group["weight_decay"])) if group["weight_decay"] else grad


def _blend_squares(average: Tensor, new: Tensor, keep: float) -> Tensor:
    """Move a running average toward the squares of new values, in place."""
    return average.mul_(keep).addcmul_(new, new, value=1 - keep)


def _spread(squares: Tensor, group: Group) -> Tensor:
    return squares.sqrt() + float(group["eps"])


class RMSprop(ParameterwiseOptimizer):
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

    def _update(self, param: Tensor, grad: Tensor, state: dict[str, Any], group: Group) -> None:
        self._count(state).add_(1)
        grad, alpha, lr = _decayed(grad, param, group), float(group["alpha"]), float(group["lr"])
        variance = _blend_squares(self._buffer(param, state, "square_avg"), grad, alpha)
        if group["centered"]:
            mean = self._buffer(param, state, "grad_avg").lerp_(grad, 1 - alpha)
            variance = variance.addcmul(mean, mean, value=-1)
        if group["momentum"]:
            velocity = self._buffer(param, state, "momentum_buffer").mul_(float(group["momentum"]))
            param.add_(velocity.addcdiv_(grad, _spread(variance, group)), alpha=-lr)
        else:
            param.addcdiv_(grad, _spread(variance, group), value=-lr)


class Adagrad(ParameterwiseOptimizer):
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

    def _descend(
        self, values: Tensor, sums: Tensor, grad: Tensor, state: dict[str, Any], group: Group
    ) -> None:
        """The step for some values and their sums of squares, in place."""
        count = self._count(state).add_(1)
        spread = _spread(sums.addcmul_(grad, grad), group)
        if group["lr_decay"]:
            spread *= 1 + (count.double() - 1) * float(group["lr_decay"])
        values.addcdiv_(grad, spread, value=-float(group["lr"]))

    def _sums(self, param: Tensor, state: dict[str, Any], group: Group) -> Tensor:
        if "sum" not in state:
            state.update(step=0, sum=full_like(param, group["initial_accumulator_value"]))
        return self._buffer(param, state, "sum")

    def _update(self, param: Tensor, grad: Tensor, state: dict[str, Any], group: Group) -> None:
        sums = self._sums(param, state, group)
        self._descend(param, sums, _decayed(grad, param, group), state, group)

    def _update_rows(
        self, param: Tensor, grad: SelectedRows, state: dict[str, Any], group: Group
    ) -> None:
        if group["weight_decay"]:
            raise RuntimeError("Adagrad: weight_decay is not compatible with sparse gradients")
        sums, merged = self._sums(param, state, group), grad.coalesce()
        # The rows were checked when they were looked up. A GPU would report a bad one again.
        values, own_sums = (Index.apply(table, merged.rows) for table in (param, sums))
        self._descend(values, own_sums, merged.values, state, group)
        for table, rows in ((param, values), (sums, own_sums)):
            write("Adagrad.step", Assign, table, rows, merged.rows)


class Adadelta(ParameterwiseOptimizer):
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

    def _update(self, param: Tensor, grad: Tensor, state: dict[str, Any], group: Group) -> None:
        self._count(state).add_(1)
        grad, rho, eps = _decayed(grad, param, group), float(group["rho"]), float(group["eps"])
        squares = _blend_squares(self._buffer(param, state, "square_avg"), grad, rho)
        steps = self._buffer(param, state, "acc_delta")
        delta = (steps + eps).sqrt() / (squares + eps).sqrt() * grad
        _blend_squares(steps, delta, rho)
        param.add_(delta, alpha=-float(group["lr"]))


def _rectification(count: Array, beta1: float, beta2: float) -> tuple[Array, Array]:
    """The factor of RAdam's step, and whether its average of squares can be relied on by now."""
    steps = count.item()
    # The number of samples that this average is worth: in the end, and by now.
    final, correction = 2 / (1 - beta2) - 1, 1 - beta2**steps
    now, factor = final - 2 * steps * beta2**steps / correction, 1 / (1 - beta1**steps)
    if now > 5:
        rectifier = (now - 4) * (now - 2) * final / ((final - 4) * (final - 2) * now)
        factor *= (rectifier * correction) ** 0.5
    return np.array(factor), np.array(now > 5)


class RAdam(ParameterwiseOptimizer):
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

    def _update(self, param: Tensor, grad: Tensor, state: dict[str, Any], group: Group) -> None:
        count = self._count(state).add_(1)
        lr, (beta1, beta2) = float(group["lr"]), map(float, group["betas"])
        if not group["decoupled_weight_decay"]:
            grad = _decayed(grad, param, group)
        elif group["weight_decay"]:
            param.mul_(1 - lr * float(group["weight_decay"]))
        average = self._buffer(param, state, "exp_avg").lerp_(grad, 1 - beta1)
        squares = _blend_squares(self._buffer(param, state, "exp_avg_sq"), grad, beta2)
        factor, is_reliable = computed(_rectification, count, beta1, beta2)
        param.addcdiv_(average * factor, _spread(squares, group).where(is_reliable, 1), value=-lr)


def _sparse_adam(calls: list[tuple[Any, ...]]) -> None:
    for settings, rows, values, param, *averages in calls:
        runtime.follow(param)
        kernels.adam_rows_step(rows, param, values, *averages, *settings)


class SparseAdam(ParameterwiseOptimizer):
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

    def _update(self, param: Tensor, grad: Tensor, state: dict[str, Any], group: Group) -> None:
        raise RuntimeError("SparseAdam does not support dense gradients; use Adam, or sparse=True")

    def _update_rows(
        self, param: Tensor, grad: SelectedRows, state: dict[str, Any], group: Group
    ) -> None:
        count = state["step"] = state.get("step", 0) + 1
        merged, (beta1, beta2) = grad.coalesce(), map(float, group["betas"])
        first, second = (self._buffer(param, state, name) for name in ("exp_avg", "exp_avg_sq"))
        size = float(group["lr"]) * (1 - beta2**count) ** 0.5 / (1 - beta1**count)
        settings = size, beta1, beta2, float(group["eps"])
        call = settings, merged.rows, merged.values, param, first, second
        update_each("SparseAdam.step", _sparse_adam, 3, [call])
