"""The base of the built-in optimizers that take one gradient a step."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

import numpy as np

from minifw._tensor import Tensor
from minifw.autograd import views
from minifw.autograd.errors import describe
from minifw.autograd.grad_mode import enable_grad, no_grad
from minifw.autograd.modes import marked
from minifw.core import dtypes
from minifw.ops.array.creation import full, full_like, zeros_like
from minifw.ops.array.sparse import SelectedRows
from minifw.ops.base.writing import update_each
from minifw.ops.math.complex_numbers import view_as_complex
from minifw.optim.optimizer import Group, Optimizer, real_view

Checks: TypeAlias = dict[str, Callable[[Any], bool]]

_NOT_NEGATIVE = (
    "alpha eps initial_accumulator_value lr lr_decay momentum momentum_decay weight_decay"
)
VALID: Checks = {
    **dict.fromkeys(_NOT_NEGATIVE.split(), lambda value: value >= 0),
    "etas": lambda pair: len(pair) == 2 and 0 < pair[0] < 1 < pair[1],
    "betas": lambda pair: len(pair) == 2 and all(0 <= beta < 1 for beta in pair),
    "rho": lambda value: 0 <= value <= 1,
}


class ParameterwiseOptimizer(Optimizer):
    """An optimizer that updates each parameter by itself: with ops, or all in one kernel."""

    # It takes a list of calls: each has the settings, a gradient, its parameter, and the state.
    _kernel: ClassVar[Callable[[list[tuple[Any, ...]]], None] | None] = None
    # While these settings stay on or off, a step after the first has the same tensors in its calls,
    # and one group's calls all have the same settings. `compile` builds on that.
    _switches: ClassVar[tuple[str, ...]] = ("amsgrad", "maximize", "momentum")
    _valid: ClassVar[Checks] = VALID
    _is_elementwise = True  # so that a complex number's two parts can count as two parameters

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        name = f"{type(self).__name__}.step"
        with no_grad(), marked(name, "update", self.param_groups):
            self._update_all(name)
        return loss

    def _update_all(self, name: str) -> list[tuple[Any, ...]]:
        """It returns the calls that `_kernel` has had."""
        calls: list[tuple[Any, ...]] = []
        try:
            for group in self.param_groups:
                for param in group["params"]:
                    if (grad := param._grad) is not None:
                        views.check_writable(name, param, False)
                        self._check_like(param, "grad", grad)
                        grad, state = -grad if group.get("maximize") else grad, self.state[param]
                        if param._array.dtype.kind == "c":
                            call = self._update_complex(param, grad.to_dense(), state, group)
                        elif isinstance(grad, SelectedRows):
                            call = self._update_rows(param, grad, state, group)
                        else:
                            call = self._update(param, grad, state, group)
                        calls += [call] if call else ()
        finally:  # those whose state has been started must take their step
            if kernel := type(self)._kernel:
                update_each(name, kernel, 2, calls)
        return calls

    def _update(self, param: Tensor, grad: Tensor, state: dict[str, Any], group: Group) -> Any:
        """Update the parameter; or return its arguments for `_kernel`, which gets all at once."""
        raise NotImplementedError

    def _update_rows(
        self, param: Tensor, grad: SelectedRows, state: dict[str, Any], group: Group
    ) -> Any:
        raise RuntimeError(f"{type(self).__name__} does not support sparse gradients")

    def _update_complex(
        self, param: Tensor, grad: Tensor, state: dict[str, Any], group: Group
    ) -> Any:
        """`_update` on real views. The state that it adds is kept complex."""
        if not self._is_elementwise:
            raise RuntimeError(f"{type(self).__name__} does not support complex parameters")
        parts = {k: real_view(x) if isinstance(x, Tensor) else x for k, x in state.items()}
        call = self._update(real_view(param), real_view(grad), parts, group)
        for name, value in parts.items():
            if name in self._scalars:
                state[name] = value
            elif state.get(name) is None and value is not None:
                state[name] = view_as_complex(value)
        return call

    def _buffer(self, param: Tensor, state: dict[str, Any], name: str, start: float = 0) -> Tensor:
        """A state tensor that is like the parameter. It begins with `start` in each element."""
        if (buffer := state.get(name)) is None:
            buffer = state[name] = full_like(param, start) if start else zeros_like(param)
        self._check_like(param, name, buffer)
        return buffer

    def _check_like(self, param: Tensor, name: str, companion: Tensor) -> None:
        own: Any = param._array
        if type(companion) is SelectedRows:
            fits = describe(companion) == describe(param)
        else:
            array = companion._array
            fits = (
                array.shape == own.shape and array.dtype == own.dtype and type(array) is type(own)
            )
            fits = fits and (type(own) is np.ndarray or array.device == own.device)
        if not fits:
            raise RuntimeError(
                f"{type(self).__name__}.step: a parameter is {describe(param)}, but its {name} is "
                f"{describe(companion)}; move or cast the model before the first step"
            )

    def _scalar(self, state: dict[str, Any], name: str, start: float) -> Tensor:
        """A number in the state, which is a tensor on the CPU."""
        if not isinstance(state.get(name), Tensor):  # older checkpoints have a number
            state[name] = full((), state.get(name, start), dtype=dtypes.float32, device="cpu")
        return state[name]

    def _count(self, state: dict[str, Any]) -> Tensor:
        """The parameter's count of steps."""
        return self._scalar(state, "step", 0)

    def _check_settings(self, group: Group) -> None:
        if group.get("differentiable"):
            raise ValueError(f"{type(self).__name__}: differentiable=True is not supported")
        for name in self.defaults:
            if not self._valid.get(name, lambda value: True)(group[name]):
                raise ValueError(f"{type(self).__name__}: invalid {name}: {group[name]}")
