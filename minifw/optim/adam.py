"""Adam, and its variant with decoupled weight decay."""

from __future__ import annotations

from typing import Any

from minifw._tensor import Tensor
from minifw.backends import kernels
from minifw.optim.optimizer import Group, Params, settings_in
from minifw.optim.parameterwise import ParameterwiseOptimizer


def _adam(calls: list[tuple[Any, ...]]) -> None:
    """Count each step, and work out the corrections for it."""
    steps = []
    for (lr, beta1, beta2, *rest), grad, param, *averages, count in calls:
        count[()] = step = count.item() + 1
        corrected = lr / (1 - beta1**step), beta1, beta2, (1 - beta2**step) ** -0.5
        steps.append((param, grad, *averages, *corrected, *rest))
    kernels.adam_steps(steps)


class Adam(ParameterwiseOptimizer):
    """p -= lr * m / (sqrt(v) + eps), where m and v are bias-corrected averages of g and g * g.

    With `amsgrad`, v is the largest seen so far. `foreach`, `capturable` and `fused` are hints, and
    have no effect.
    """

    _kernel = _adam

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(params, settings_in(locals()))

    def _update(self, param: Tensor, grad: Tensor, state: dict[str, Any], group: Group) -> Any:
        count = self._count(state)
        average = self._buffer(param, state, "exp_avg")
        square_average = self._buffer(param, state, "exp_avg_sq")
        square_peak = self._buffer(param, state, "max_exp_avg_sq") if group["amsgrad"] else None
        lr, decay = float(group["lr"]), float(group["weight_decay"])
        beta1, beta2 = map(float, group["betas"])
        coupled, shrink = (0.0, 1 - lr * decay) if group["decoupled_weight_decay"] else (decay, 1.0)
        settings = lr, beta1, beta2, float(group["eps"]), coupled, shrink
        return settings, grad, param, average, square_average, square_peak, count


class AdamW(Adam):
    """Adam, with weight decay that shrinks the parameters directly: p *= 1 - lr * weight_decay."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            *(params, lr, betas, eps, weight_decay, amsgrad),
            foreach=foreach,
            maximize=maximize,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
            decoupled_weight_decay=True,
        )

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take over a copy of a saved state. The decay stays decoupled, even if Adam saved it."""
        super().load_state_dict(state_dict)
        for group in self.param_groups:
            group["decoupled_weight_decay"] = True
