"""Stochastic gradient descent."""

from __future__ import annotations

from typing import Any

from minifw._tensor import Tensor
from minifw.backends import kernels
from minifw.backends.arrays import Array
from minifw.optim.optimizer import Group, KernelOptimizer, Params
from minifw.sparse import SelectedRows


class SGD(KernelOptimizer):
    """v = momentum * v + (1 - dampening) * g, then p -= lr * v, where g includes weight decay.

    With `nesterov`, the step is along g + momentum * v. `foreach` and `fused` are hints, and have
    no effect.
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        settings = dict(lr=lr, momentum=momentum, dampening=dampening, weight_decay=weight_decay)
        flags = dict(nesterov=nesterov, maximize=maximize, differentiable=differentiable)
        super().__init__(params, {**settings, **flags, "foreach": foreach, "fused": fused})

    def _check_settings(self, group: Group) -> None:
        self._require(
            group, **{name: group[name] >= 0 for name in ("lr", "momentum", "weight_decay")}
        )
        if group["nesterov"] and (group["momentum"] <= 0 or group["dampening"]):
            raise ValueError("SGD: Nesterov momentum requires a momentum and zero dampening")

    def _update(self, param: Tensor, grad: Array, state: dict[str, Any], group: Group) -> None:
        momentum = float(group["momentum"])
        # The first velocity is the gradient itself, undamped.
        inflow = 1.0 if state.get("momentum_buffer") is None else 1 - float(group["dampening"])
        velocity = self._buffer(param, state, "momentum_buffer") if momentum else None
        lr, decay = float(group["lr"]), float(group["weight_decay"])
        kernels.sgd_step(
            param._array, grad, velocity, lr, decay, momentum, inflow, bool(group["nesterov"])
        )

    def _update_rows(
        self, param: Tensor, grad: SelectedRows, state: dict[str, Any], group: Group
    ) -> None:
        if group["momentum"] or group["weight_decay"]:  # these move every row
            self._update(param, grad.to_dense()._array, state, group)
        else:
            param.detach()._add_at((grad.rows,), grad.values * -float(group["lr"]))
