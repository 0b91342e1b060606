"""Scaling the loss, so that small gradients do not vanish in float16."""

from __future__ import annotations

import dataclasses
import math
import warnings
from typing import Any

import numpy as np

from minifw._tensor import Tensor
from minifw.backends import arrays, kernels
from minifw.backends.cuda import runtime
from minifw.backends.dispatch import quietly
from minifw.core import dtypes
from minifw.nn.utils.gradients import gradient_values
from minifw.ops.array.creation import zeros
from minifw.ops.base.writing import update_each
from minifw.optim import Optimizer


@dataclasses.dataclass
class _Round:
    """What has happened to one optimizer since the last `update`."""

    flags: list[Tensor]  # for each device: whether a gradient there was not finite
    stepped: bool = False
    _overflowed: bool | None = None

    def overflowed(self) -> bool:
        if self._overflowed is None:  # this is where the host waits
            self._overflowed = any(self.flags)
        return self._overflowed


class GradScaler:
    """Multiplies the loss by a large factor, and divides the gradients by it before each step.

    A step whose gradients are not finite is skipped, and the factor shrinks by `backoff_factor`.
    After `growth_interval` good steps in a row, it grows by `growth_factor`.
    """

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if enabled and device == "cuda" and runtime.why_unavailable():
            warnings.warn("GradScaler: CUDA is not available, so it is disabled", stacklevel=2)
            enabled = False
        if enabled and not 0 < backoff_factor < 1 < growth_factor:
            raise ValueError("GradScaler: needs growth_factor > 1 and 0 < backoff_factor < 1")
        self._enabled = enabled
        self._rounds: dict[int, _Round] = {}
        # Under the names of PyTorch's checkpoints. The tracker counts the good steps in a row.
        self._state: dict[str, Any] = {
            "scale": _in_float32(init_scale),
            "growth_factor": growth_factor,
            "backoff_factor": backoff_factor,
            "growth_interval": growth_interval,
            "_growth_tracker": 0,
        }

    def scale(self, outputs: Any) -> Any:
        """A tensor, or each of several, times the factor."""
        if not self._enabled:
            return outputs
        if isinstance(outputs, Tensor):  # by a float32 tensor, which a half loss is promoted to
            return outputs * outputs.new_full((), self.get_scale(), dtype=dtypes.float32)
        scaled = map(self.scale, outputs)
        return type(outputs)(scaled) if isinstance(outputs, (list, tuple)) else scaled

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divide the optimizer's gradients by the factor now, so that they can be clipped."""
        if not self._enabled:
            return
        if id(optimizer) in self._rounds:
            last = "step" if self._rounds[id(optimizer)].stepped else "unscale_"
            raise RuntimeError(f"unscale_: {last}() was already called since the last update()")
        grads = gradient_values(p for group in optimizer.param_groups for p in group["params"])
        if any(grad.dtype is dtypes.float16 for grad in grads):
            raise ValueError(
                "unscale_: attempting to unscale FP16 gradients, which would vanish again; keep "
                "the parameters in float32, and leave the conversion to autocast"
            )
        places = {arrays.device_of(grad._array) for grad in grads}
        flags = {place: zeros((), dtype=dtypes.bool, device=place) for place in places}
        factor = _in_float32(1 / self.get_scale()) if self.get_scale() else math.inf
        update_each("unscale_", _unscale, 1, [(factor, grad, flags[grad.device]) for grad in grads])
        self._rounds[id(optimizer)] = _Round(list(flags.values()))

    def step(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        """Unscale the gradients if that is still to do, and step unless one is not finite."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs or any(map(callable, args)):
            raise RuntimeError("step: a closure would make gradients that are not unscaled")
        if id(optimizer) not in self._rounds:
            self.unscale_(optimizer)
        progress = self._rounds[id(optimizer)]
        if progress.stepped:
            raise RuntimeError("step: step() has already been called since the last update()")
        progress.stepped = True
        return None if progress.overflowed() else optimizer.step(*args, **kwargs)

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """Adjust the factor, or set it, once all the optimizers have had their `step`."""
        if not self._enabled:
            return
        state = self._state
        if new_scale is not None:
            state["scale"] = _in_float32(float(new_scale))
        elif not self._rounds:
            raise RuntimeError("update: no gradients have been checked; call step(optimizer) first")
        elif any(progress.overflowed() for progress in self._rounds.values()):
            state["scale"] = _in_float32(state["scale"] * state["backoff_factor"])
            state["_growth_tracker"] = 0
        elif state["_growth_tracker"] + 1 < state["growth_interval"]:
            state["_growth_tracker"] += 1
        else:
            grown = _in_float32(state["scale"] * state["growth_factor"])
            state.update(scale=grown if grown < math.inf else state["scale"], _growth_tracker=0)
        self._rounds.clear()

    def is_enabled(self) -> bool:
        """Whether it does anything."""
        return self._enabled

    def get_scale(self) -> float:
        """The current factor, or 1 if it is disabled."""
        return self._state["scale"] if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        """By how much the factor grows."""
        return self._state["growth_factor"]

    def set_growth_factor(self, new_factor: float) -> None:
        """Set by how much the factor grows."""
        self._state["growth_factor"] = new_factor

    def get_backoff_factor(self) -> float:
        """By how much the factor shrinks."""
        return self._state["backoff_factor"]

    def set_backoff_factor(self, new_factor: float) -> None:
        """Set by how much the factor shrinks."""
        self._state["backoff_factor"] = new_factor

    def get_growth_interval(self) -> int:
        """After how many good steps the factor grows."""
        return self._state["growth_interval"]

    def set_growth_interval(self, new_interval: int) -> None:
        """Set after how many good steps the factor grows."""
        self._state["growth_interval"] = new_interval

    def state_dict(self) -> dict[str, Any]:
        """The factor and the settings; nothing if it is disabled."""
        return dict(self._state) if self._enabled else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take over what `state_dict` returned."""
        if self._enabled and not state_dict:
            raise RuntimeError("load_state_dict: the state is empty, as a disabled GradScaler's is")
        if self._enabled:
            self._state = {name: state_dict[name] for name in self._state}


def _in_float32(number: float) -> float:
    return float(quietly(np.float32, number))


def _unscale(calls: list[tuple[Any, ...]]) -> None:
    kernels.unscale_gradients([(grad, flag, factor) for factor, grad, flag in calls])
