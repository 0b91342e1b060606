"""Optimizers that scale each element's step by the history of its gradient, other than Adam.

Where they have it, `weight_decay * p` is added to the gradient g first. `foreach`, `fused` and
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
from minifw.ops.array.indexing import Index
from minifw.ops.array.sparse import SelectedRows
from minifw.ops.base.writing import Assign, update_each, write
from minifw.optim.optimizer import Group, Params, settings_in
from minifw.optim.parameterwise import ParameterwiseOptimizer


def _decayed(grad: Tensor, param: Tensor, group: Group) -> Tensor:
    return grad.add(param, alpha=float(group["weight_decay"])) if group["weight_decay"] else grad


def _decayed_either_way(grad: Tensor, param: Tensor, group: Group) -> Tensor:
    """`_decayed`, unless the decay is decoupled: that shrinks the parameter instead."""
    if not group["decoupled_weight_decay"]:
        return _decayed(grad, param, group)
    if group["weight_decay"]:
        param.mul_(1 - float(group["lr"]) * float(group["weight_decay"]))
    return grad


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
        self._count(state)  # which comes first in the state
        return self._buffer(param, state, "sum", group["initial_accumulator_value"])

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
        grad = _decayed_either_way(grad, param, group)
        average = self._buffer(param, state, "exp_avg").lerp_(grad, 1 - beta1)
        squares = _blend_squares(self._buffer(param, state, "exp_avg_sq"), grad, beta2)
        factor, is_reliable = computed(_rectification, count, beta1, beta2)
        param.addcdiv_(average * factor, _spread(squares, group).where(is_reliable, 1), value=-lr)


class NAdam(ParameterwiseOptimizer):
    """Adam with Nesterov's momentum, which at step t is beta1 * (1 - 0.96 ** (t * decay) / 2)."""

    _scalars = ("step", "mu_product")

    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, settings_in(locals()))

    def _update(self, param: Tensor, grad: Tensor, state: dict[str, Any], group: Group) -> None:
        count, (beta1, beta2) = self._count(state).add_(1).double(), map(float, group["betas"])
        now, ahead = (
            beta1 * (1 - 0.96 ** (steps * group["momentum_decay"]) / 2)
            for steps in (count, count + 1)
        )
        product = self._scalar(state, "mu_product", 1).mul_(now.float()).double()
        grad = _decayed_either_way(grad, param, group)
        average = self._buffer(param, state, "exp_avg").lerp_(grad, 1 - beta1)
        squares = _blend_squares(self._buffer(param, state, "exp_avg_sq"), grad, beta2)
        blend = grad * ((1 - now) / (1 - product)) + average * (ahead / (1 - product * ahead))
        spread = _spread(squares / (1 - beta2**count), group)
        param.addcdiv_(blend, spread, value=-float(group["lr"]))


class Adamax(ParameterwiseOptimizer):
    """Adam that divides by u = max(beta2 * u, |g| + eps), in place of a root of mean squares."""

    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, settings_in(locals()))

    def _update(self, param: Tensor, grad: Tensor, state: dict[str, Any], group: Group) -> None:
        count, (beta1, beta2) = self._count(state).add_(1).double(), map(float, group["betas"])
        grad = _decayed(grad, param, group)
        average = self._buffer(param, state, "exp_avg").lerp_(grad, 1 - beta1)
        peak = self._buffer(param, state, "exp_inf")
        peak.copy_((peak * beta2).maximum(grad.abs() + float(group["eps"])))
        param.addcdiv_(average / (1 - beta1**count), peak, value=-float(group["lr"]))


class Rprop(ParameterwiseOptimizer):
    """p -= sign(g) * s. Each element's s starts as `lr`, and stays within `step_sizes`.

    It grows by `etas[1]` while g keeps its sign. When that flips, it shrinks by `etas[0]`, and the
    element rests for a step.
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, settings_in(locals()))

    def _update(self, param: Tensor, grad: Tensor, state: dict[str, Any], group: Group) -> None:
        self._count(state).add_(1)
        previous, (shrink, grow) = self._buffer(param, state, "prev"), map(float, group["etas"])
        sizes = self._buffer(param, state, "step_size", float(group["lr"]))
        agreement = grad.sign() * previous.sign()  # the product of small gradients would be 0
        flipped = agreement < 0
        changed = (sizes * shrink).where(flipped, (sizes * grow).where(agreement > 0, sizes))
        sizes.copy_(changed.clamp(*group["step_sizes"]))
        previous.copy_(grad.masked_fill(flipped, 0))
        param.addcmul_(previous.sign(), sizes, value=-1)


class ASGD(ParameterwiseOptimizer):
    """SGD at the rate lr / (1 + lambd * lr * t) ** alpha, which also shrinks p by `lambd` times it.

    The state `ax` is the average of p from step `t0` on.
    """

    _scalars = ("step", "eta", "mu")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, settings_in(locals()))

    def _update(self, param: Tensor, grad: Tensor, state: dict[str, Any], group: Group) -> None:
        count, lr, lambd = self._count(state).add_(1).double(), float(group["lr"]), group["lambd"]
        rate, share = self._scalar(state, "eta", lr), self._scalar(state, "mu", 1)
        param.sub_(_decayed(grad, param, group).add(param, alpha=lambd) * rate)
        self._buffer(param, state, "ax").lerp_(param, share.to(param.dtype))
        rate.copy_(lr / (1 + lambd * lr * count) ** group["alpha"])
        share.copy_(1 / (count - group["t0"]).clamp(min=1))


def _sparse_adam(calls: list[tuple[Any, ...]]) -> None:
    for settings, rows, values, param, *averages in calls:
        runtime.follow(param)
        kernels.adam_rows_step(rows, param, values, *averages, *settings)


class SparseAdam(ParameterwiseOptimizer):
    """Adam for sparse gradients: only the rows that have one move, and so do their averages."""

    _is_elementwise = False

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
