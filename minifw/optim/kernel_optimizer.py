"""The base of the built-in optimizers that take one gradient a step, and work on raw arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from minifw import dtypes
from minifw._tensor import Tensor
from minifw.autograd import locks, views
from minifw.autograd.errors import describe
from minifw.autograd.grad_mode import enable_grad, no_grad
from minifw.autograd.observing import marked
from minifw.backends.arrays import Array
from minifw.backends.cuda import runtime
from minifw.backends.dispatch import quietly
from minifw.ops.creation import full, zeros_like
from minifw.ops.sparse import SelectedRows
from minifw.optim.optimizer import Group, Optimizer

_VALID: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(
        ("alpha", "eps", "initial_accumulator_value", "lr", "lr_decay", "momentum", "weight_decay"),
        lambda value: value >= 0,
    ),
    "betas": lambda pair: len(pair) == 2 and all(0 <= beta < 1 for beta in pair),
    "rho": lambda value: 0 <= value <= 1,
}


class KernelOptimizer(Optimizer):
    """An optimizer that updates each parameter by itself, working on its array."""

    _kernel: Callable[[list[tuple[Any, ...]]], None]

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        name = f"{type(self).__name__}.step"
        span = marked(name, "update", self.param_groups)
        with no_grad(), runtime.keeping_current_device(), span, locks.memory:
            quietly(self._update_all, name)
        return loss

    def _update_all(self, name: str) -> None:
        calls: list[tuple[Any, ...]] = []
        try:
            for group in self.param_groups:
                for param in group["params"]:
                    if (grad := param._grad) is not None:
                        views.check_writable(name, param, False)
                        self._check_like(param, "grad", grad)
                        runtime.follow(param._array)
                        grad, state = -grad if group["maximize"] else grad, self.state[param]
                        if isinstance(grad, SelectedRows):
                            call = self._update_rows(param, grad, state, group)
                        else:
                            call = self._update(param, grad._array, state, group)
                        calls += [call] if call else ()
                        for written in (param, *state.values()):
                            if isinstance(written, Tensor):
                                views.mark_written(name, written)
        finally:  # those whose steps have been counted must take them
            if calls:
                self._kernel(calls)

    def _update(self, param: Tensor, grad: Array, state: dict[str, Any], group: Group) -> Any:
        """Update the parameter; or return its arguments for `_kernel`, which gets all at once."""
        raise NotImplementedError

    def _update_rows(
        self, param: Tensor, grad: SelectedRows, state: dict[str, Any], group: Group
    ) -> Any:
        raise RuntimeError(f"{type(self).__name__} does not support sparse gradients")

    def _buffer(self, param: Tensor, state: dict[str, Any], name: str) -> Array:
        """The array of a state tensor that is like the parameter. It starts as zeros."""
        if (buffer := state.get(name)) is None:
            buffer = state[name] = zeros_like(param)
        self._check_like(param, name, buffer)
        return buffer._array

    def _check_like(self, param: Tensor, name: str, companion: Tensor) -> None:
        own: Any = param._array
        if isinstance(companion, SelectedRows):
            fits = describe(companion) == describe(param)
        else:
            array = companion._array
            fits = array.shape == own.shape and array.dtype == own.dtype
            fits = fits and type(array) is type(own) and array.device == own.device
        if not fits:
            raise RuntimeError(
                f"{type(self).__name__}.step: a parameter is {describe(param)}, but its {name} is "
                f"{describe(companion)}; move or cast the model before the first step"
            )

    def _count_step(self, state: dict[str, Any]) -> float:
        """Advance the parameter's count of steps, which is a tensor on the CPU, and return it."""
        if not isinstance(state.get("step"), Tensor):  # older checkpoints have a number
            state["step"] = full((), state.get("step", 0), dtype=dtypes.float32)
        count = state["step"]._array
        count[()] = step = count.item() + 1
        return step

    def _check_settings(self, group: Group) -> None:
        if group.get("differentiable"):
            raise ValueError(f"{type(self).__name__}: differentiable=True is not supported")
        for name in self.defaults:
            if not _VALID.get(name, lambda value: True)(group[name]):
                raise ValueError(f"{type(self).__name__}: invalid {name}: {group[name]}")
