"""Stochastic gradient descent."""

from __future__ import annotations

from typing import Any

from minifw._tensor import Tensor
from minifw.backends import kernels
from minifw.ops.array.sparse import SelectedRows
from minifw.optim.optimizer import Group, Params, settings_in
from minifw.optim.parameterwise import ParameterwiseOptimizer


def _sgd(calls: list[tuple[Any, ...]]) -> None:
    kernels.sgd_steps([(param, grad, velocity, *rest) for rest, grad, param, velocity in calls])


class SGD(ParameterwiseOptimizer):
    """v = momentum * v + (1 - dampening) * g, then p -= lr * v, where g includes weight decay.

    With `nesterov`, the step is along g + momentum * v. `foreach` and `fused` are hints, and have
    no effect.
    """

    _kernel = _sgd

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
        super().__init__(params, settings_in(locals()))

    def _check_settings(self, group: Group) -> None:
        super()._check_settings(group)
        if group["nesterov"] and (group["momentum"] <= 0 or group["dampening"]):
            raise ValueError("SGD: Nesterov momentum requires a momentum and zero dampening")

    def _update(self, param: Tensor, grad: Tensor, state: dict[str, Any], group: Group) -> Any:
        momentum = float(group["momentum"])
        if isinstance(state.get("momentum_buffer"), SelectedRows):
            state["momentum_buffer"] = state["momentum_buffer"].to_dense()
        # The first velocity is the gradient itself, undamped.
        inflow = 1.0 if state.get("momentum_buffer") is None else 1 - float(group["dampening"])
        velocity = self._buffer(param, state, "momentum_buffer") if momentum else None
        lr, decay = float(group["lr"]), float(group["weight_decay"])
        return (lr, decay, momentum, inflow, bool(group["nesterov"])), grad, param, velocity

    def _update_rows(
        self, param: Tensor, grad: SelectedRows, state: dict[str, Any], group: Group
    ) -> Any:
        velocity, momentum = state.get("momentum_buffer"), float(group["momentum"])
        if group["weight_decay"] or isinstance(velocity, Tensor):  # every row moves
            return self._update(param, grad.to_dense(), state, group)
        if momentum:
            inflow = (
                grad if velocity is None else velocity * momentum + grad * (1 - group["dampening"])
            )
            velocity = state["momentum_buffer"] = inflow.coalesce()
            grad = grad + velocity * momentum if group["nesterov"] else velocity
        param.detach()._add_at((grad.rows,), grad.values * -float(group["lr"]))
        return None
