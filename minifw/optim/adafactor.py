"""Adafactor: adaptive steps from little state."""

from __future__ import annotations

from typing import Any

from minifw._tensor import Tensor
from minifw.autograd.graph import widen
from minifw.core.dtypes import finfo
from minifw.optim.optimizer import Group, Params, settings_in
from minifw.optim.parameterwise import VALID, ParameterwiseOptimizer


def _root_mean_square(values: Tensor) -> Tensor:
    return widen(values).norm() / max(values.numel(), 1) ** 0.5


class Adafactor(ParameterwiseOptimizer):
    """Like RMSprop, but keeps a matrix's mean of g * g only for each row and for each column.

    At step t that mean takes in the share t ** beta2_decay. The direction is clipped to a root mean
    square of `d`, and scaled by min(lr, 1 / sqrt(t)) times that of p, or `eps[1]` if that is more.
    `eps[0]` is the least divisor, by default the dtype's precision. Weight decay is decoupled.
    """

    _is_elementwise = False
    _valid = VALID | {
        "beta2_decay": lambda value: value <= 0,
        "d": lambda value: value >= 1,
        "eps": lambda pair: len(pair) == 2 and (pair[0] or 0) >= 0 and pair[1] >= 0,
    }

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, settings_in(locals()))

    def _update(self, param: Tensor, grad: Tensor, state: dict[str, Any], group: Group) -> None:
        count, lr, wide = self._count(state).add_(1).double(), float(group["lr"]), widen(grad)
        floor, least_scale = group["eps"]
        floor = finfo(param.dtype).eps if floor is None else floor
        share, squares = (count ** group["beta2_decay"]).to(param.dtype), wide * wide

        def tracked(name: str, new: Tensor) -> Tensor:
            new = new.to(param.dtype)
            return widen(self._buffer(new, state, name).lerp_(new, share))

        if param.ndim > 1:
            rows = tracked("row_var", squares.mean(-1, keepdim=True))
            columns = tracked("col_var", squares.mean(-2, keepdim=True))
            variance = rows / rows.mean(-2, keepdim=True).clamp(min=floor) * columns
        else:
            variance = tracked("variance", squares)
        direction = wide / variance.sqrt().clamp(min=floor)
        size = _root_mean_square(param).clamp(min=least_scale) * count.rsqrt().clamp(max=lr)
        excess = (_root_mean_square(direction) / group["d"]).clamp(min=1)
        if group["weight_decay"]:
            param.mul_(1 - lr * float(group["weight_decay"]))
        param.sub_(direction * (size / excess))
