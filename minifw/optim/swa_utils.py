"""Averages of a model's weights over the course of training: even (SWA) or exponential (EMA)."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import Any

from minifw._tensor import Tensor
from minifw.autograd.grad_mode import no_grad
from minifw.core import devices
from minifw.core.temporary import swapped
from minifw.nn.module import Module
from minifw.nn.normalization import _BatchNorm
from minifw.ops.array.creation import tensor
from minifw.optim.lr_scheduler import LRScheduler, _per_group, _require
from minifw.optim.optimizer import Optimizer

__all__ = [
    "SWALR", "AveragedModel", "get_ema_avg_fn", "get_ema_multi_avg_fn", "get_swa_avg_fn",
    "get_swa_multi_avg_fn", "update_bn",
]  # fmt: skip

# Each takes the average, the new value, and the number of values in the average so far.
_Average = Callable[[Tensor, Tensor, Any], Tensor]
_MultiAverage = Callable[[Sequence[Tensor], Sequence[Tensor], Any], None]


def get_swa_avg_fn() -> _Average:
    """An `avg_fn` that gives all values the same weight."""
    return no_grad()(lambda average, new, count: average + (new - average) / (count + 1))


def get_ema_avg_fn(decay: float = 0.999) -> _Average:
    """An `avg_fn` that gives the new value the weight 1 - decay."""
    if not 0 <= decay <= 1:
        raise ValueError(f"an exponential average needs a decay in [0, 1], but got {decay}")
    return no_grad()(lambda average, new, count: average + (new - average) * (1 - decay))


def _in_place(avg_fn: _Average) -> _MultiAverage:
    def update(averages: Sequence[Tensor], values: Sequence[Tensor], count: Any) -> None:
        for average, new in zip(averages, values, strict=True):
            average.detach().copy_(avg_fn(average, new, count))

    return no_grad()(update)


def get_swa_multi_avg_fn() -> _MultiAverage:
    """`get_swa_avg_fn`, as a `multi_avg_fn`."""
    return _in_place(get_swa_avg_fn())


def get_ema_multi_avg_fn(decay: float = 0.999) -> _MultiAverage:
    """`get_ema_avg_fn`, as a `multi_avg_fn`."""
    return _in_place(get_ema_avg_fn(decay))


class AveragedModel(Module):
    """A copy of `model`, whose parameters average those given to `update_parameters`.

    `avg_fn(average, new, count)` returns the new average, and `multi_avg_fn` updates lists of them
    in place; the default is the plain mean. Buffers are copied, or with `use_buffers` averaged too.
    """

    def __init__(
        self,
        model: Module,
        device: devices.DeviceLike | None = None,
        avg_fn: _Average | None = None,
        multi_avg_fn: _MultiAverage | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn and multi_avg_fn:
            raise AssertionError("AveragedModel: takes avg_fn or multi_avg_fn, but got both")
        self.module = copy.deepcopy(model) if device is None else copy.deepcopy(model).to(device)
        self.register_buffer("n_averaged", tensor(0, device=device))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    @no_grad()
    def update_parameters(self, model: Module) -> None:
        """Take the model's present values into the average."""
        has_begun = bool(self.n_averaged)
        alike: dict[Any, list[tuple[Tensor, Tensor]]] = {}
        for kind, averages in (("parameters", True), ("buffers", self.use_buffers)):
            for own, new in zip(getattr(self.module, kind)(), getattr(model, kind)(), strict=True):
                if averages and has_begun and own.dtype._name != "bool":  # a mask has no average
                    pair = own.detach(), new.detach().to(own.device)
                    alike.setdefault((own.device, own.dtype), []).append(pair)
                else:
                    own.copy_(new)
        update = self.multi_avg_fn or _in_place(self.avg_fn or get_swa_avg_fn())
        for (device, _), pairs in alike.items():
            update([own for own, _ in pairs], [new for _, new in pairs], self.n_averaged.to(device))
        self.n_averaged.add_(1)


@no_grad()
def update_bn(
    loader: Iterable[Any], model: Module, device: devices.DeviceLike | None = None
) -> None:
    """Make each batch norm's running statistics the average over the loader's batches.

    A batch is the model's input, or a list or a tuple that begins with it.
    """
    norms = [layer for layer in model.modules() if isinstance(layer, _BatchNorm)]
    with ExitStack() as changes:
        for layer in norms:
            layer.reset_running_stats()
            changes.enter_context(swapped(layer, "momentum", None))
        for module in model.modules():
            changes.callback(setattr, module, "training", module.training)
        model.train()
        for batch in loader if norms else ():
            input = batch[0] if isinstance(batch, (list, tuple)) else batch
            model(input if device is None else input.to(device))


class SWALR(LRScheduler):
    """Takes the rate to `swa_lr` in `anneal_epochs`, by `"cos"` or `"linear"`, and holds it."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        _require(
            anneal_strategy in ("cos", "linear") and anneal_epochs >= 0,
            self,
            f"anneal_strategy 'cos' or 'linear' and anneal_epochs >= 0, not {anneal_strategy!r} "
            f"and {anneal_epochs}",
        )
        self._anneal_strategy, self.anneal_epochs = anneal_strategy, anneal_epochs
        rates = _per_group(optimizer, "swa_lr", swa_lr)
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["swa_lr"] = rate
        super().__init__(optimizer, last_epoch)

    def _left(self, steps: int) -> float:
        """The share of the way that is still to go."""
        progress = min(max(steps, 0) / self.anneal_epochs, 1) if self.anneal_epochs else 1
        is_cosine = self._anneal_strategy == "cos"
        return (1 + math.cos(math.pi * progress)) / 2 if is_cosine else 1 - progress

    def get_lr(self) -> list[float]:
        self._warn_of_direct_call()
        now, before = self._left(self._step_count - 1), self._left(self._step_count - 2)
        kept, groups = now and now / before, self.optimizer.param_groups
        return [group["swa_lr"] + (group["lr"] - group["swa_lr"]) * kept for group in groups]
