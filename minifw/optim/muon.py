"""Muon: momentum whose steps are nearly orthogonal matrices."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from minifw._tensor import Tensor
from minifw.optim.optimizer import Group, Params, settings_in
from minifw.optim.parameterwise import VALID, ParameterwiseOptimizer

# The factor on the rate, from a matrix's numbers of rows and columns.
_ADJUSTMENTS: dict[str, Callable[[int, int], float]] = {
    "original": lambda rows, columns: max(1, rows / columns) ** 0.5,
    "match_rms_adamw": lambda rows, columns: 0.2 * max(rows, columns) ** 0.5,
}


def _orthogonalized(matrix: Tensor, group: Group) -> Tensor:
    """Newton-Schulz steps, which take each singular value s to a s + b s^3 + c s^5."""
    if matrix.shape[0] > matrix.shape[1]:  # the other Gram matrix is smaller
        return _orthogonalized(matrix.T, group).T
    x, (a, b, c) = matrix.bfloat16(), group["ns_coefficients"]
    x = x / x.norm().clamp(min=group["eps"])
    for _ in range(group["ns_steps"]):
        gram = x @ x.T
        x = x.addmm(gram.addmm(gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(ParameterwiseOptimizer):
    """For matrices only: p -= lr * the running average of g, with its singular values near 1.

    That is computed in bfloat16, and scaled for the shape as `adjust_lr_fn` says: `"original"` or
    `"match_rms_adamw"`. Weight decay is decoupled.
    """

    _is_elementwise = False
    _valid = VALID | {
        "adjust_lr_fn": lambda name: name is None or name in _ADJUSTMENTS,
        "ns_coefficients": lambda values: len(values) == 3,
        "ns_steps": lambda count: 0 <= count < 100,
    }

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        super().__init__(params, settings_in(locals()))

    def _check_settings(self, group: Group) -> None:
        super()._check_settings(group)
        if others := [list(param.shape) for param in group["params"] if param.ndim != 2]:
            raise ValueError(
                f"Muon: only supports 2D parameters, but got {others[0]}; give the rest to AdamW"
            )

    def _update(self, param: Tensor, grad: Tensor, state: dict[str, Any], group: Group) -> None:
        lr, momentum = float(group["lr"]), float(group["momentum"])
        average = self._buffer(param, state, "momentum_buffer").lerp_(grad, 1 - momentum)
        step = _orthogonalized(
            grad.lerp(average, momentum) if group["nesterov"] else average, group
        )
        adjustment = _ADJUSTMENTS[group["adjust_lr_fn"] or "original"](*param.shape)
        param.mul_(1 - lr * float(group["weight_decay"])).add_(step, alpha=-lr * adjustment)
