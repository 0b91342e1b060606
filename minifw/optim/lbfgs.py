"""Limited-memory BFGS, and its line search."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from minifw._tensor import Tensor
from minifw.autograd.grad_mode import enable_grad, no_grad
from minifw.autograd.graph import computed, is_tensor
from minifw.autograd.modes import marked
from minifw.backends import kernels
from minifw.backends.arrays import Array
from minifw.core import dtypes
from minifw.ops.array.creation import zeros_like
from minifw.ops.array.joining import cat
from minifw.optim.optimizer import Optimizer, Params, real_view, settings_in

_SUFFICIENT_DECREASE, _FLAT_ENOUGH = 1e-4, 0.9  # the constants of the strong Wolfe conditions


class _Trial(NamedTuple):
    """The objective at some distance along the search direction."""

    distance: float
    loss: float
    slope: float
    grad: Tensor


def _cubic_minimum(a: _Trial, b: _Trial, low: float, high: float) -> float:
    """Where in [low, high] the cubic with the losses and slopes of both trials is least."""
    left, right = sorted((a, b), key=lambda trial: trial.distance)
    width = right.distance - left.distance
    bend = left.slope + right.slope - 3 * (right.loss - left.loss) / width if width else math.nan
    if not bend * bend >= left.slope * right.slope:
        return (low + high) / 2
    root = math.sqrt(bend * bend - left.slope * right.slope)
    if not (denominator := right.slope - left.slope + 2 * root):
        return (low + high) / 2
    return min(max(right.distance - width * (right.slope + root - bend) / denominator, low), high)


def _strong_wolfe(
    attempt: Callable[[float], _Trial],
    start: _Trial,
    distance: float,
    resolution: float,
    budget: int,
) -> _Trial:
    """A step that lowers the loss enough and flattens its slope enough, or else the best found.

    It steps outward until two trials enclose such a step, and then closes in (Nocedal and Wright,
    Numerical Optimization, algorithms 3.5 and 3.6).
    """

    def too_high(trial: _Trial) -> bool:
        return trial.loss > start.loss + _SUFFICIENT_DECREASE * trial.distance * start.slope

    def flat(trial: _Trial) -> bool:
        return abs(trial.slope) <= -_FLAT_ENOUGH * start.slope

    previous, trial, used = start, attempt(distance), 0
    while used < budget:
        if too_high(trial) or (used > 1 and trial.loss >= previous.loss):
            break
        if flat(trial):
            return trial
        if trial.slope >= 0:
            break
        least = trial.distance + 0.01 * (trial.distance - previous.distance)
        previous, trial = (
            trial,
            attempt(_cubic_minimum(previous, trial, least, 10 * trial.distance)),
        )
        used += 1
    best, other = sorted((previous if used < budget else start, trial), key=lambda end: end.loss)

    was_near_an_end = False
    for _ in range(used, budget):
        low, high = sorted((best.distance, other.distance))
        if high - low < resolution:
            break
        distance, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
        near_an_end = min(high - distance, distance - low) < margin
        if near_an_end and (was_near_an_end or not low < distance < high):  # it would crawl
            distance, near_an_end = (
                high - margin if high - distance < distance - low else low + margin,
                False,
            )
        trial, was_near_an_end = attempt(distance), near_an_end
        if too_high(trial) or trial.loss >= best.loss:
            best, other = sorted((best, trial), key=lambda end: end.loss)
        elif flat(trial):
            return trial
        else:
            best, other = (
                trial,
                best if trial.slope * (other.distance - best.distance) >= 0 else other,
            )
    return best


def _two_loops(grad: Array, scale: Array, *flat: Array) -> Array:
    """Algorithm 7.4 of Nocedal and Wright, as one op, since many small ones would crawl."""
    direction, history = -grad, [flat[start : start + 3] for start in range(0, len(flat), 3)]

    def along(vector: Array) -> Array:
        return kernels.matmul(vector[None], direction[:, None])[0]

    shares = []
    for change, step, weight in reversed(history):
        shares.append(along(step) * weight)
        direction -= shares[-1] * change
    direction *= scale
    for change, step, weight in history:
        direction += (shares.pop() - along(change) * weight) * step
    return direction


class LBFGS(Optimizer):
    """A quasi-Newton method, which learns the curvature from its last `history_size` steps.

    Each `step(closure)` makes up to `max_iter` moves, calling the closure at most about `max_eval`
    times. A move has length `lr`, or is found by `line_search_fn="strong_wolfe"`.
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        max_eval = max_iter * 5 // 4 if max_eval is None else max_eval
        super().__init__(params, settings_in(locals()))
        if len(self.param_groups) != 1:
            raise ValueError("LBFGS doesn't support per-parameter options (parameter groups)")
        if not (lr >= 0 and history_size > 0 and line_search_fn in (None, "strong_wolfe")):
            raise ValueError(
                "LBFGS: needs lr >= 0, history_size > 0, and line_search_fn None or "
                "'strong_wolfe', "
                f"but got {lr}, {history_size} and {line_search_fn!r}"
            )

    def _flat_grad(self) -> Tensor:
        grads = (zeros_like(p) if p.grad is None else p.grad.to_dense() for p in self._all_params())
        return cat([real_view(grad).reshape(-1) for grad in grads])

    def _move(self, distance: Tensor | float, direction: Tensor) -> None:
        params = [real_view(param) for param in self._all_params()]
        parts = (direction * distance).split([param.numel() for param in params])
        for param, part in zip(params, parts, strict=True):
            param.add_(part.view(param.shape))

    def _direction(self, grad: Tensor, state: dict[str, Any]) -> Tensor:
        """Minus the gradient, times the inverse Hessian that the remembered steps imply."""
        if state["n_iter"] == 1:
            state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1)
            return -grad
        history = state["old_dirs"], state["old_stps"], state["ro"]
        change, step = grad - state["prev_flat_grad"], state["d"] * state["t"]
        if (curvature := change.dot(step)) > 1e-10:
            for items, item in zip(history, (change, step, 1 / curvature), strict=True):
                items[:] = [*items, item][-self.param_groups[0]["history_size"] :]
            state["H_diag"] = curvature / change.dot(change)
        flat = itertools.chain(*zip(*history, strict=True))
        return computed(_two_loops, grad, state["H_diag"], *flat)

    @no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Minimise for a while. Returns the loss from before the first move."""
        if closure is None:
            raise TypeError("LBFGS.step needs a closure that computes the loss and its gradients")
        with marked("LBFGS.step", "update", self.param_groups):
            return self._minimise(closure)

    def _minimise(self, closure: Callable[[], Any]) -> Any:
        group, params = self.param_groups[0], self._all_params()
        state, tolerance = self.state[params[0]], group["tolerance_change"]
        state.setdefault("n_iter", 0)
        budget_end = state.setdefault("func_evals", 0) + group["max_eval"]

        def evaluate() -> tuple[Any, Tensor]:
            state["func_evals"] += 1
            with enable_grad(), marked("LBFGS.closure"):
                return closure(), self._flat_grad().detach()

        def attempt(distance: float) -> _Trial:
            origin = [param.clone() for param in params]
            self._move(distance, state["d"])
            loss, grad = evaluate()
            for param, value in zip(params, origin, strict=True):
                param.copy_(value)
            return _Trial(distance, float(loss), float(grad.dot(state["d"])), grad)

        # Without a line search, the host reads nothing but whether to go on.
        first_loss, grad = evaluate()
        loss = first_loss
        for moves_left in reversed(range(group["max_iter"])):
            if grad.abs().max() <= group["tolerance_grad"]:
                break
            state["n_iter"] += 1
            direction = self._direction(grad, state)
            # A copy, as the closure may return the same tensor each time.
            previous = loss.to(dtypes.float64, copy=True) if is_tensor(loss) else float(loss)
            distance: Any = float(group["lr"])
            if state["n_iter"] == 1:
                distance = (1 / grad.abs().sum().double()).clamp(max=1) * distance
            state.update(d=direction, t=distance, prev_flat_grad=grad, prev_loss=previous)
            slope, reach = grad.dot(direction), direction.abs().max().double()
            if slope > -tolerance:
                break
            if group["line_search_fn"]:
                start, budget = (
                    _Trial(0, float(loss), float(slope), grad),
                    budget_end - state["func_evals"],
                )
                state["t"], loss, _, grad = _strong_wolfe(
                    attempt, start, float(distance), 1e-9 / float(reach), budget
                )
            self._move(state["t"], direction)
            if moves_left and not group["line_search_fn"]:
                loss, grad = evaluate()
            if (
                state["func_evals"] >= budget_end
                or reach * abs(state["t"]) <= tolerance
                or abs(loss - previous) < tolerance
            ):
                break
        return first_loss
