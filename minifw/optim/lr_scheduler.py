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
from minifw.core.temporary import swapped
from minifw.optim.optimizer import Group, Optimizer

__all__ = [
    "ChainedScheduler", "ConstantLR", "CosineAnnealingLR", "CosineAnnealingWarmRestarts",
    "CyclicLR", "ExponentialLR", "LRScheduler", "LambdaLR", "LinearLR", "MultiStepLR",
    "MultiplicativeLR", "OneCycleLR", "PolynomialLR", "ReduceLROnPlateau", "SequentialLR", "StepLR",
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


def _require_momentum(scheduler: object, optimizer: Optimizer, cycle_momentum: bool) -> None:
    _require(
        not cycle_momentum or bool({"momentum", "betas"} & optimizer.defaults.keys()),
        scheduler,
        "an optimizer with momentum or betas, or cycle_momentum=False",
    )


def _set_rate(group: Group, rate: float) -> None:
    if is_tensor(group["lr"]):  # whoever passed it may still hold it
        group["lr"].detach().fill_(float(rate))
    else:
        group["lr"] = rate


def _set_momentum(group: Group, momentum: float) -> None:
    group.update(
        {"betas": (momentum, *group["betas"][1:])} if "betas" in group else {"momentum": momentum}
    )


def _state_of(function: Any) -> dict[str, Any] | None:
    """A function cannot be saved, but the attributes of a callable object can."""
    is_object = function is not None and not inspect.isroutine(function)
    return dict(getattr(function, "__dict__", {})) if is_object else None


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
            _set_rate(group, rate)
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
        with swapped(self, "_get_lr_called_within_step", True):
            self._set(self.get_lr() if epoch is None else self._get_closed_form_lr())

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


class ConstantLR(_Scaling):
    """Scales the rate by `factor` for the first `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        _require(0 <= factor <= 1, self, f"a factor in [0, 1], not {factor}")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1

    def _change(self, epoch: int) -> float:
        if not epoch:
            return self._factor(0)
        return 1 / self.factor if epoch == self.total_iters else 1

    def get_lr(self) -> list[float]:
        return super().get_lr() if self.factor else self._get_closed_form_lr()  # 0 has no inverse


class PolynomialLR(_Scaling):
    """Scales the rate by (1 - epoch / total_iters) ** power, until that is 0."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return (1 - min(epoch, self.total_iters) / max(self.total_iters, 1)) ** self.power

    def _change(self, epoch: int) -> float:
        is_kept = self._step_count == 1 or epoch > self.total_iters
        return 1 if is_kept else self._factor(epoch) / self._factor(epoch - 1)


class _ByFunctions(LRScheduler):
    """Has a function of the epoch for each group."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self.lr_lambdas = _per_group(optimizer, "lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def _scaled(self, rates: list[float]) -> list[float]:
        pairs = zip(rates, self.lr_lambdas, strict=True)
        return [rate * factor(self.last_epoch) for rate, factor in pairs]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"lr_lambdas": list(map(_state_of, self.lr_lambdas))}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for function, attributes in zip(self.lr_lambdas, state_dict["lr_lambdas"], strict=True):
            if attributes:
                vars(function).update(attributes)
        super().load_state_dict(state_dict | {"lr_lambdas": self.lr_lambdas})


class LambdaLR(_ByFunctions):
    """The initial rate times `lr_lambda(epoch)`. There may be one function for each group."""

    def get_lr(self) -> list[float]:
        return self._scaled(self.base_lrs)


class MultiplicativeLR(_ByFunctions):
    """Multiplies the rate by `lr_lambda(epoch)`. There may be one function for each group."""

    def get_lr(self) -> list[float]:
        self._warn_of_direct_call()
        return self._rates() if self._step_count == 1 else self._scaled(self._rates())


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


class CosineAnnealingWarmRestarts(LRScheduler):
    """`CosineAnnealingLR` for `T_0` epochs, then again and again, each time `T_mult` as long."""

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        for name, value in (("T_0", T_0), ("T_mult", T_mult)):
            _require(value > 0 and value == int(value), self, f"a whole {name} >= 1, not {value}")
        self.T_0, self.T_i, self.T_mult, self.eta_min = T_0, T_0, T_mult, eta_min
        self.T_cur: float = last_epoch  # how far into the present run, of `T_i` epochs
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        height = (1 + math.cos(math.pi * self.T_cur / self.T_i)) / 2
        return [self.eta_min + (rate - self.eta_min) * height for rate in self.base_lrs]

    def step(self, epoch: float | None = None) -> None:
        """Go on to the next epoch, or to the given one, which may be fractional."""
        if epoch is None:
            self.T_cur += 1
        else:
            _require(epoch >= 0, self, f"an epoch that is not negative, not {epoch}")
            self.T_cur, self.T_i = epoch % self.T_0 if self.T_mult == 1 else epoch, self.T_0
        while self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        self.last_epoch = self.last_epoch + 1 if epoch is None else math.floor(epoch)
        self._set(self.get_lr())


class CyclicLR(LRScheduler):
    """Goes evenly from `base_lr` up to `max_lr` and back, in cycles; step it after each batch.

    The height is halved with each cycle in the mode `"triangular2"`, and shrinks by `gamma` with
    each step in `"exp_range"`. Or it is `scale_fn` of the count that `scale_mode` names: `"cycle"`
    or `"iterations"`. The momentum, or Adam's first beta, moves the other way.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: float | Sequence[float],
        max_lr: float | Sequence[float],
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.8,
        max_momentum: float | Sequence[float] = 0.9,
        last_epoch: int = -1,
    ) -> None:
        modes = ("triangular", "triangular2", "exp_range")
        _require(bool(scale_fn) or mode in modes, self, f"a mode in {modes}, not {mode!r}")
        _require(step_size_up > 0, self, f"a positive step_size_up, not {step_size_up}")
        _require_momentum(self, optimizer, cycle_momentum)
        down = step_size_up if step_size_down is None else step_size_down
        self.total_size, self.step_ratio = step_size_up + down, step_size_up / (step_size_up + down)
        self.mode, self.gamma, self._scale_fn_custom = mode, gamma, scale_fn
        by_mode = "iterations" if mode == "exp_range" else "cycle"
        self.scale_mode, self.cycle_momentum = scale_mode if scale_fn else by_mode, cycle_momentum
        self.max_lrs = _per_group(optimizer, "max_lr", max_lr)
        self.base_momentums = _per_group(optimizer, "base_momentum", base_momentum)
        self.max_momentums = _per_group(optimizer, "max_momentum", max_momentum)
        base_lrs = _per_group(optimizer, "base_lr", base_lr)
        for k, group in enumerate(optimizer.param_groups if last_epoch == -1 else ()):
            _set_rate(group, base_lrs[k])
            if cycle_momentum:
                group.update(
                    max_momentum=self.max_momentums[k], base_momentum=self.base_momentums[k]
                )
        super().__init__(optimizer, last_epoch)
        self.base_lrs = base_lrs  # `initial_lr` may be an earlier scheduler's, such as a warm-up's

    def scale_fn(self, x: float) -> float:
        """The factor on the height, at that cycle or step."""
        if self._scale_fn_custom:
            return self._scale_fn_custom(x)
        if self.mode == "exp_range":
            return self.gamma**x
        return 0.5 ** (x - 1) if self.mode == "triangular2" else 1

    def get_lr(self) -> list[float]:
        cycles, position = divmod(self.last_epoch, self.total_size)
        part, peak = position / self.total_size, self.step_ratio
        height = part / peak if part <= peak else (1 - part) / (1 - peak)
        height *= self.scale_fn(int(cycles) + 1 if self.scale_mode == "cycle" else self.last_epoch)
        for k, group in enumerate(self.optimizer.param_groups if self.cycle_momentum else ()):
            low, high = self.base_momentums[k], self.max_momentums[k]
            _set_momentum(group, high - (high - low) * height)
        pairs = zip(self.base_lrs, self.max_lrs, strict=True)
        return [low + (high - low) * height for low, high in pairs]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_scale_fn_custom": _state_of(self._scale_fn_custom)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if attributes := state_dict["_scale_fn_custom"]:
            vars(self._scale_fn_custom).update(attributes)
        super().load_state_dict(state_dict | {"_scale_fn_custom": self._scale_fn_custom})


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
        _require_momentum(self, optimizer, cycle_momentum)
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
                _set_momentum(group, group[start[2]] * (1 - progress) + group[end[2]] * progress)
        return rates


class _Composite(LRScheduler):
    """Steps other schedulers."""

    def _take(self, optimizer: Optimizer, schedulers: Sequence[LRScheduler]) -> None:
        usable = (
            s.optimizer is optimizer and not isinstance(s, ReduceLROnPlateau) for s in schedulers
        )
        _require(all(usable), self, "schedulers of the same optimizer, whose step takes no metric")
        self.optimizer, self._schedulers = optimizer, schedulers

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [s.state_dict() for s in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for scheduler, state in zip(self._schedulers, state_dict["_schedulers"], strict=True):
            scheduler.load_state_dict(state)
        super().load_state_dict(state_dict | {"_schedulers": self._schedulers})


class ChainedScheduler(_Composite):
    """Steps all the schedulers, one after another, so that their factors multiply."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        _require(len(schedulers) > 0, self, "at least one scheduler")
        self._take(optimizer or schedulers[0].optimizer, schedulers)
        self._last_lr = self._rates()

    def step(self, epoch: int | None = None) -> None:
        """Go on to the next epoch, or with 0 begin again, as a phase of a `SequentialLR` does."""
        _require(not epoch, self, f"to go epoch by epoch, but got the epoch {epoch}")
        if epoch == 0:
            self._set([group["initial_lr"] for group in self.optimizer.param_groups])
        for scheduler in self._schedulers:
            if epoch == 0:
                scheduler.last_epoch, scheduler._step_count = -1, 0
            scheduler.step()
        self._last_lr = self._rates()


class SequentialLR(_Composite):
    """Uses each scheduler in turn, changing over at the milestones."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        _require(len(milestones) == len(schedulers) - 1, self, "one scheduler more than milestones")
        self._take(optimizer, schedulers)
        self.last_epoch, self._milestones = last_epoch + 1, milestones
        # Each scheduler took its first step when it was made. Only one of those may count.
        self._set([group["initial_lr"] for group in optimizer.param_groups])
        for scheduler in (s for s in schedulers if not isinstance(s, ChainedScheduler)):
            scheduler.last_epoch -= 1
        first = schedulers[bisect.bisect_right(milestones, 0)]  # a phase of no epochs is skipped
        first._step_count = 0
        if isinstance(first, (_Composite, CosineAnnealingWarmRestarts)):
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
