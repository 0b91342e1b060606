"""An optimizer's update within a replay. It reads the settings and the state afresh each time."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from minifw._tensor import Tensor
from minifw.autograd import locks
from minifw.autograd.grad_mode import no_grad
from minifw.compiler.guards import Guards
from minifw.optim.optimizer import Group
from minifw.optim.parameterwise import ParameterwiseOptimizer

# A larger update spends its time in the kernel, and state that has been dropped must not be held.
_MOST_ELEMENTS = 1 << 20

_array_of_grad = operator.attrgetter("_grad._array")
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
            tensors = [_Tensors(grad, param, state) for _, grad, param, *state in calls]
            size = sum(call.param._array.size for call in tensors)
            if 0 < size <= _MOST_ELEMENTS and _are_plain(self._optimizer, tensors):
                self._last = _Repetition(self._optimizer, tensors)


class _Tensors(NamedTuple):
    """Those of one call of the kernel."""

    grad: Tensor
    param: Tensor
    state: list[Tensor | None]

    @property
    def written(self) -> list[Tensor]:
        return [self.param, *(x for x in self.state if x is not None)]

    @property
    def arrays(self) -> list[Any]:
        return [self.param._array, *(None if x is None else x._array for x in self.state)]


def _are_plain(optimizer: ParameterwiseOptimizer, calls: list[_Tensors]) -> bool:
    """Whether the kernel has had each parameter and its gradient as they are, on the CPU."""
    moved = [param for param in optimizer._all_params() if param._grad is not None]
    expected = [(id(param), id(param._grad)) for param in moved]
    written = [x for call in calls for x in call.written]
    has_ties = any(len(x._counter) > 2 for x in written)  # which would have to follow each write
    is_host = all(type(x._array) is np.ndarray for x in written)
    return is_host and not has_ties and [(id(x.param), id(x.grad)) for x in calls] == expected


def _is_on(group: Group, switch: str) -> bool:
    return bool(group.get(switch))


class _Repetition:
    """The calls of the optimizer's kernel, without the settings and the gradients."""

    def __init__(self, optimizer: ParameterwiseOptimizer, calls: list[_Tensors]) -> None:
        self._optimizer, self._params = optimizer, optimizer._all_params()
        self._grad_types = [type(param._grad) for param in self._params]
        self._moved = [call.param for call in calls]
        self._forms = [_shape_and_dtype(param._array) for param in self._moved]
        self._arrays = [call.arrays for call in calls]
        self._counters = [x._counter for call in calls for x in call.written]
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
        for tensor in (x for call in calls for x in call.written):
            guards.add("", getattr, tensor, "_array")
            guards.add_size("", guards.add("", getattr, tensor, "_counter"))

    def run(self, name: str) -> bool:
        """False, with nothing changed, if the optimizer might now make other calls."""
        if [type(x._grad) for x in self._params] != self._grad_types or not self._guards.hold():
            return False
        grads = list(map(_array_of_grad, self._moved))
        if list(map(_shape_and_dtype, grads)) != self._forms or {*map(type, grads)} - {np.ndarray}:
            return False
        settings: list[Any] = []
        try:
            for group, first, state, count in self._groups:
                shared, *_ = self._optimizer._update(first, first._grad, state, group)
                settings += [shared] * count
        except Exception:  # the optimizer raises it again, once the groups before have moved
            return False
        kernel: Any = type(self._optimizer)._kernel
        with locks.memory:
            kernel([(a, b, *c) for a, b, c in zip(settings, grads, self._arrays, strict=True)])
        for counter in self._counters:  # `mark_written`, without a call for each
            counter[0] += 1
            counter[1] = name
        return True
