"""Schedules for an optimizer's learning rates. Call `step()` after the optimizer's own."""

from __future__ import annotations

import bisect
import inspect
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from minifw.autograd.graph import is_tensor
from minifw.core.slips import warn
from minifw.optim.optimizer import Optimizer

__all__ = [
    "CosineAnnealingLR", "ExponentialLR", "LRScheduler", "LambdaLR", "LinearLR", "MultiStepLR",
    "OneCycleLR", "ReduceLROnPlateau", "SequentialLR", "StepLR",
]  # fmt: skip


def _per_group(optimizer: Optimizer, name: str, value: Any) -> list[Any]:
    count = len(optimizer.param_groups)
    if isinstance(value, (list, tuple)) and len(value) != count:
        raise ValueError(
            f"expected {count} values for {name}, one for each group, but got {len(value)}"
        )
    return list(value) if isinstance(value, (list, tuple)) else [value] * count


def _own(rate: Any) -> Any:
    """A rate that later steps leave alone: they write into one that is a tensor."""
    return rate.detach().clone() if is_tensor(rate) else rate


def _require(holds: bool, scheduler: object, needs: str) -> None:
    if not holds:
        raise ValueError(f"{type(scheduler).__name__}: needs {needs}")


class LRScheduler:
    """The base of all schedulers. A subclass defines `get_lr`, in terms of `last_epoch`.

    To resume, load a `state_dict`, or pass the `last_epoch` at which the optimizer was saved.
    """

    _get_lr_called_within_step = False  # programs' own schedulers read it too

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"{type(optimizer).__name__} is not an Optimizer")
        self.optimizer, self.last_epoch, self._step_count = optimizer, last_epoch, 0
        for group in optimizer.param_groups:
            if last_epoch != -1 and "initial_lr" not in group:
                raise KeyError("resuming at last_epoch needs 'initial_lr' in each parameter group")
            group.setdefault("initial_lr", _own(group["lr"]))
        self.base_lrs = [_own(group["initial_lr"]) for group in optimizer.param_groups]
        self.step()

    def get_lr(self) -> list[float]:
        """The rate of each group for `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr")

    def _get_closed_form_lr(self) -> list[float]:
        return self.get_lr()

    def get_last_lr(self) -> list[float]:
        """The rates that were last set."""
        return self._last_lr

    def _rates(self) -> list[float]:
        return [_own(group["lr"]) for group in self.optimizer.param_groups]

    def _set(self, rates: list[float]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            if is_tensor(group["lr"]):  # whoever passed it may still hold it
                group["lr"].detach().fill_(float(rate))
            else:
                group["lr"] = rate
        self._last_lr = self._rates()

    def step(self, epoch: int | None = None) -> None:
        """Go on to the next epoch, or to the given one."""
        if self._step_count == 1 and not self.optimizer._has_stepped:
            warn(
                "lr_scheduler.step() was called before optimizer.step(), so the first rate of the "
                "schedule is skipped; call them in the opposite order"
            )
        self._step_count += 1
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._get_lr_called_within_step = True
        try:
            self._set(self.get_lr() if epoch is None else self._get_closed_form_lr())
        finally:
            self._get_lr_called_within_step = False

    def _warn_of_direct_call(self) -> None:
        if not self._get_lr_called_within_step:
            warn("get_lr() works out a further step; for the present rates, use get_last_lr()")

    def state_dict(self) -> dict[str, Any]:
        """The scheduler's attributes, without the optimizer."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Continue from what `state_dict` returned. The rates come with the optimizer's own."""
        vars(self).update(state_dict)


_LRScheduler = LRScheduler


class _Scaling(LRScheduler):
    """Multiplies the rates as they are, so that other schedulers, or the user, can change them."""

    def _factor(self, epoch: int) -> float:
        """The rate at that epoch, over the initial one."""
        raise NotImplementedError

    def _change(self, epoch: int) -> float:
        """The rate at that epoch, over the one before."""
        raise NotImplementedError

    def get_lr(self) -> list[float]:
        self._warn_of_direct_call()
        change = self._change(self.last_epoch)
        return [rate * change for rate in self._rates()]

    def _get_closed_form_lr(self) -> list[float]:
        return [rate * self._factor(self.last_epoch) for rate in self.base_lrs]


class StepLR(_Scaling):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        _require(step_size > 0, self, f"a positive step_size, not {step_size}")
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma ** (epoch // self.step_size)

    def _change(self, epoch: int) -> float:
        return 1 if epoch % self.step_size or not epoch else self.gamma


class MultiStepLR(_Scaling):
    """Multiplies the rate by `gamma` at each of the milestones."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma ** sum(count for at, count in self.milestones.items() if at <= epoch)

    def _change(self, epoch: int) -> float:
        return self.gamma ** self.milestones.get(epoch, 0)


class ExponentialLR(_Scaling):
    """Multiplies the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma**epoch

    def _change(self, epoch: int) -> float:
        return 1 if self._step_count == 1 else self.gamma


class LinearLR(_Scaling):
    """Scales the rate by a factor that goes evenly from start to end in `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        _require(
            0 < start_factor <= 1 and 0 <= end_factor <= 1,
            self,
            f"start_factor in (0, 1] and end_factor in [0, 1], not {start_factor} and {end_factor}",
        )
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        progress = min(epoch, self.total_iters) / max(self.total_iters, 1)
        return self.start_factor + (self.end_factor - self.start_factor) * progress

    def _change(self, epoch: int) -> float:
        if not epoch:
            return self.start_factor
        is_kept = self._step_count == 1 or epoch > self.total_iters
        return 1 if is_kept else self._factor(epoch) / self._factor(epoch - 1)


class LambdaLR(LRScheduler):
    """The initial rate times `lr_lambda(epoch)`. There may be one function for each group."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self.lr_lambdas = _per_group(optimizer, "lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [
            rate * factor(self.last_epoch)
            for rate, factor in zip(self.base_lrs, self.lr_lambdas, strict=True)
        ]

    def state_dict(self) -> dict[str, Any]:
        # A function cannot be saved, but the attributes of a callable object can.
        saved = [
            None if inspect.isroutine(f) else dict(getattr(f, "__dict__", {}))
            for f in self.lr_lambdas
        ]
        return super().state_dict() | {"lr_lambdas": saved}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for function, attributes in zip(self.lr_lambdas, state_dict["lr_lambdas"], strict=True):
            if attributes:
                vars(function).update(attributes)
        super().load_state_dict(state_dict | {"lr_lambdas": self.lr_lambdas})


class CosineAnnealingLR(LRScheduler):
    """Follows half a cosine from the initial rate down to `eta_min`, in `T_max` epochs."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        _require(T_max > 0, self, f"a positive T_max, not {T_max}")
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def _height(self, epoch: int) -> float:
        return (1 + math.cos(math.pi * epoch / self.T_max)) / 2

    def _get_closed_form_lr(self) -> list[float]:
        return [
            self.eta_min + (rate - self.eta_min) * self._height(self.last_epoch)
            for rate in self.base_lrs
        ]

    def get_lr(self) -> list[float]:
        self._warn_of_direct_call()
        epoch, floor = self.last_epoch, self.eta_min
        if self._step_count == 1:
            return self._rates()
        if (epoch - 1 - self.T_max) % (2 * self.T_max) == 0:  # from the bottom, no factor leads up
            pairs = zip(self._rates(), self.base_lrs, strict=True)
            return [rate + (base - floor) * self._height(epoch) for rate, base in pairs]
        change = self._height(epoch) / self._height(epoch - 1)
        return [floor + (rate - floor) * change for rate in self._rates()]


class OneCycleLR(LRScheduler):
    """Rises from max_lr / div_factor to `max_lr`, then falls far below; step it after each batch.

    The momentum, or Adam's first beta, meanwhile falls to `base_momentum` and rises again.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self.total_steps = (
            (epochs or 0) * (steps_per_epoch or 0) if total_steps is None else total_steps
        )
        _require(
            self.total_steps > 0, self, "a positive total_steps, or epochs and steps_per_epoch"
        )
        _require(0 <= pct_start <= 1, self, f"pct_start in [0, 1], not {pct_start}")
        _require(
            anneal_strategy in ("cos", "linear"),
            self,
            f"anneal_strategy 'cos' or 'linear', not {anneal_strategy!r}",
        )
        _require(
            not cycle_momentum or bool({"momentum", "betas"} & optimizer.defaults.keys()),
            self,
            "an optimizer with momentum or betas, or cycle_momentum=False",
        )
        self.cycle_momentum, self._anneal_func_type = cycle_momentum, anneal_strategy
        peak = pct_start * self.total_steps - 1
        # The corners of the schedule: the step, and the names of the rate and the momentum there.
        self._corners = [(0.0, "initial_lr", "max_momentum"), (peak, "max_lr", "base_momentum")]
        self._corners += [(2 * peak, "initial_lr", "max_momentum")] * three_phase
        self._corners += [(self.total_steps - 1, "min_lr", "max_momentum")]
        given = {"max_lr": max_lr} | (
            {"base_momentum": base_momentum, "max_momentum": max_momentum} if cycle_momentum else {}
        )
        for k, group in enumerate(optimizer.param_groups if last_epoch == -1 else ()):
            group.update(
                {name: _per_group(optimizer, name, value)[k] for name, value in given.items()}
            )
            group["initial_lr"] = group["max_lr"] / div_factor
            group["min_lr"] = group["initial_lr"] / final_div_factor
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        step = self.last_epoch
        if step > self.total_steps:
            raise ValueError(
                f"OneCycleLR: tried to step {step} times, but total_steps is {self.total_steps}"
            )
        phases = list(itertools.pairwise(self._corners))
        start, end = next((phase for phase in phases if step <= phase[1][0]), phases[-1])
        progress = (step - start[0]) / (end[0] - start[0]) if end[0] != start[0] else 1
        if self._anneal_func_type == "cos":
            progress = (1 - math.cos(math.pi * progress)) / 2
        rates = []
        for group in self.optimizer.param_groups:
            rates.append(group[start[1]] * (1 - progress) + group[end[1]] * progress)
            if self.cycle_momentum:
                momentum = group[start[2]] * (1 - progress) + group[end[2]] * progress
                group.update(
                    {"betas": (momentum, group["betas"][1])}
                    if "betas" in group
                    else {"momentum": momentum}
                )
        return rates


class SequentialLR(LRScheduler):
    """Uses each scheduler in turn, changing over at the milestones."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        _require(len(milestones) == len(schedulers) - 1, self, "one scheduler more than milestones")
        usable = (
            s.optimizer is optimizer and not isinstance(s, ReduceLROnPlateau) for s in schedulers
        )
        _require(all(usable), self, "schedulers of the same optimizer, whose step takes no metric")
        self.optimizer, self.last_epoch = optimizer, last_epoch + 1
        self._schedulers, self._milestones = schedulers, milestones
        # Each scheduler took its first step when it was made. Only one of those may count.
        self._set([group["initial_lr"] for group in optimizer.param_groups])
        for scheduler in schedulers:
            scheduler.last_epoch -= 1
        first = schedulers[bisect.bisect_right(milestones, 0)]  # a phase of no epochs is skipped
        first._step_count = 0
        if isinstance(first, SequentialLR):
            first.step(0)
        else:
            first.step()
        self._last_lr = self._rates()

    def step(self, epoch: int | None = None) -> None:
        """Go on to the next epoch, or to the given one."""
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        index = bisect.bisect_right(self._milestones, self.last_epoch)
        since = self.last_epoch - (self._milestones[index - 1] if index else 0)
        self._schedulers[index].step(None if since and epoch is None else since)
        self._last_lr = self._rates()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [s.state_dict() for s in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for scheduler, state in zip(self._schedulers, state_dict["_schedulers"], strict=True):
            scheduler.load_state_dict(state)
        super().load_state_dict(state_dict | {"_schedulers": self._schedulers})


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` when a metric stalls for more than `patience` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        _require(factor < 1, self, f"a factor below 1, not {factor}")
        _require(mode in ("min", "max"), self, f"mode 'min' or 'max', not {mode!r}")
        _require(
            threshold_mode in ("rel", "abs"),
            self,
            f"threshold_mode 'rel' or 'abs', not {threshold_mode!r}",
        )
        self.optimizer, self.min_lrs = optimizer, _per_group(optimizer, "min_lr", min_lr)
        self.mode, self.factor, self.patience, self.cooldown = mode, factor, patience, cooldown
        self.threshold, self.threshold_mode, self.eps = threshold, threshold_mode, eps
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        self._last_lr = self._rates()

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take note of this epoch's metric."""
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        value, margin = float(metrics), self.threshold * (-1 if self.mode == "min" else 1)
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        improved = value < bar if self.mode == "min" else value > bar
        self.best = value if improved else self.best
        self.num_bad_epochs = 0 if improved or self.cooldown_counter else self.num_bad_epochs + 1
        self.cooldown_counter = max(self.cooldown_counter - 1, 0)
        rates = self._rates()
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            floors = self.min_lrs + self.min_lrs[-1:] * (len(rates) - len(self.min_lrs))
            lowered = (
                max(rate * self.factor, floor) for rate, floor in zip(rates, floors, strict=True)
            )
            rates = [
                new if old - new > self.eps else old
                for old, new in zip(rates, lowered, strict=True)
            ]
        self._set(rates)
