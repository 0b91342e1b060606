"""Adam, and its variant with decoupled weight decay."""

from __future__ import annotations

from typing import Any

from minifw import dtypes
from minifw._tensor import Tensor
from minifw.backends import kernels
from minifw.backends.arrays import Array
from minifw.ops.creation import zeros
from minifw.optim.optimizer import Group, KernelOptimizer, Params


class Adam(KernelOptimizer):
    """p -= lr * m / (sqrt(v) + eps), where m and v are bias-corrected averages of g and g * g.

    With `amsgrad`, v is the largest seen so far. `foreach`, `capturable` and `fused` are hints, and
    have no effect.
    """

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
        settings = dict(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, amsgrad=amsgrad)
        flags = dict(
            maximize=maximize,
            differentiable=differentiable,
            decoupled_weight_decay=decoupled_weight_decay,
        )
        hints = dict(foreach=foreach, capturable=capturable, fused=fused)
        super().__init__(params, {**settings, **flags, **hints})

    def _check_settings(self, group: Group) -> None:
        self._require(group, **{name: group[name] >= 0 for name in ("lr", "eps", "weight_decay")})
        self._require(
            group, betas=len(group["betas"]) == 2 and all(0 <= b < 1 for b in group["betas"])
        )

    def _update(self, param: Tensor, grad: Array, state: dict[str, Any], group: Group) -> None:
        if "step" not in state:
            state["step"] = zeros((), dtype=dtypes.float32)
        average = self._buffer(param, state, "exp_avg")
        square_average = self._buffer(param, state, "exp_avg_sq")
        square_peak = self._buffer(param, state, "max_exp_avg_sq") if group["amsgrad"] else None
        count = state["step"]._array
        count[()] = step = count.item() + 1
        lr, decay = float(group["lr"]), float(group["weight_decay"])
        beta1, beta2 = map(float, group["betas"])
        coupled, shrink = (0.0, 1 - lr * decay) if group["decoupled_weight_decay"] else (decay, 1.0)
        kernels.adam_step(
            *(param._array, grad, average, square_average, square_peak),
            *(lr / (1 - beta1**step), beta1, beta2, (1 - beta2**step) ** -0.5),
            *(float(group["eps"]), coupled, shrink),
        )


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
