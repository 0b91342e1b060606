"""An optimizer's update within a replay. It reads the settings and the state afresh each time."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from minifw._tensor import Tensor
from minifw.autograd import locks
from minifw.autograd.grad_mode import no_grad
from minifw.compiler.guards import Guards
from minifw.optim.optimizer import Group
from minifw.optim.parameterwise import ParameterwiseOptimizer

_is_writable = operator.attrgetter("flags.writeable")
_shape_and_dtype = operator.attrgetter("shape", "dtype")


class Update:
    """A kernel that runs the optimizer's Python, and then only repeats that while nothing changes.

    The program's own guards see to the groups, and to the parameters in them.
    """

    def __init__(self, optimizer: ParameterwiseOptimizer, name: str) -> None:
        self._optimizer, self._name = optimizer, name
        self._last: _Repetition | None = None

    def __call__(self) -> None:
        if not (self._last and self._last.run(self._name)):
            self._last = None
            with no_grad():
                calls = self._optimizer._update_all(self._name)
            if _are_plain(self._optimizer, calls):
                self._last = _Repetition(self._optimizer, calls)


def _are_plain(optimizer: ParameterwiseOptimizer, calls: list[Any]) -> bool:
    """Whether the kernel has had each parameter and its gradient as they are, on the CPU."""
    moved = [param for param in optimizer._all_params() if param._grad is not None]
    return len(calls) == len(moved) and all(
        grad is own._grad
        and param is own
        and all(type(x._array) is np.ndarray and len(x._counter) == 2 for x in _written(call))
        for own, call in zip(moved, calls, strict=True)
        for _, grad, param, *_ in [call]
    )


def _written(call: tuple[Any, ...]) -> list[Tensor]:
    return [x for x in call[2:] if x is not None]


def _is_on(group: Group, switch: str) -> bool:
    return bool(group.get(switch))


class _Repetition:
    """The calls of the optimizer's kernel, without the settings and the gradients."""

    def __init__(self, optimizer: ParameterwiseOptimizer, calls: list[Any]) -> None:
        self._optimizer, self._params = optimizer, optimizer._all_params()
        self._grad_types = [type(param._grad) for param in self._params]
        self._moved = [call[2] for call in calls]
        self._forms = [_shape_and_dtype(param._array) for param in self._moved]
        self._arrays = [[getattr(x, "_array", None) for x in call[2:]] for call in calls]
        self._counters = [x._counter for call in calls for x in _written(call)]
        self._groups = [
            (group, own[0], optimizer.state[own[0]], len(own))
            for group in optimizer.param_groups
            if (own := [param for param in group["params"] if param._grad is not None])
        ]
        self._guards = guards = Guards()
        guards.add("", getattr, optimizer, "state")
        for table in (optimizer.state, *map(optimizer.state.get, self._moved)):
            guards.add_items("", table.keys(), table.values())  # type: ignore[union-attr]
        for group in optimizer.param_groups:
            for switch in optimizer._switches:
                guards.add("", _is_on, group, switch)
        for param in self._moved:
            guards.add("", _is_writable, param._array)
        for tensor in (x for call in calls for x in _written(call)):
            guards.add("", getattr, tensor, "_array")
            guards.add_size("", guards.add("", getattr, tensor, "_counter"))

    def run(self, name: str) -> bool:
        """False, with nothing changed, if the optimizer might now make other calls."""
        if [type(x._grad) for x in self._params] != self._grad_types or not self._guards.hold():
            return False
        grads = [param._grad._array for param in self._moved]
        if list(map(_shape_and_dtype, grads)) != self._forms or {*map(type, grads)} - {np.ndarray}:
            return False
        settings: list[Any] = []
        for group, param, state, count in self._groups:
            settings += [self._optimizer._update(param, param._grad, state, group)[0]] * count
        kernel: Any = type(self._optimizer)._kernel
        with locks.memory:
            kernel([(a, b, *c) for a, b, c in zip(settings, grads, self._arrays, strict=True)])
        for counter in self._counters:
            counter[0] += 1
            counter[1] = name
        return True
