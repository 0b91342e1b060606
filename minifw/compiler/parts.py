"""The modules that a function calls, each replayed by itself while the function runs in Python."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

from minifw.autograd.grad_mode import thread
from minifw.compiler.stance import must_run_python
from minifw.compiler.unit import Lesson, Unit
from minifw.nn import Module

_MOST_PARTS = 4096
_FEWEST_OPS = 3  # that make it worth guarding a part
_TRIAL = 32  # calls in which the parts must pay
_SHORTEST_REST, _LONGEST_REST = 32, 2048  # calls; a first trial may be lost just to warming up
_COST_OF_A_LOOK = 0.4  # at a module, to find its part; in the units of `Program.gain`


class Parts:
    """A unit for each module that is worth one. They rest for a while if together they lose."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function  # if it is a module, it is no part of itself
        self._units: dict[int, Unit | None] = {}  # by a module's id
        self._modules: dict[int, weakref.ref[Module]] = {}  # each drops its unit when it dies
        self._lessons: dict[tuple[type, ...], Lesson] = {}
        self.are_resting, self._calls_left = False, _TRIAL
        self._looks, self._next_rest = 0, _SHORTEST_REST

    def named(self) -> list[tuple[str, Unit]]:
        """The units, each with the name of its module's class."""
        pairs = ((module, self._units.get(key)) for key, module in self._modules.copy().items())
        return [(type(module()).__name__, unit) for module, unit in pairs if unit]

    def run(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Run the function's Python, and offer each module that it calls to its unit."""
        if self._calls_left <= 0:
            self._end_period()
        self._calls_left -= 1
        outer, thread.forward_of = thread.forward_of, None if self.are_resting else self._forward_of
        try:
            return function(*args, **kwargs)
        finally:
            thread.forward_of = outer

    def _end_period(self) -> None:
        """A trial goes by counts and not by the clock, so that two runs round alike."""
        gain = sum(unit.collect_gain() for unit in list(self._units.values()) if unit)
        if self.are_resting:
            self.are_resting, self._calls_left = False, _TRIAL
        elif gain >= _COST_OF_A_LOOK * self._looks:
            self._calls_left, self._next_rest = _TRIAL, _SHORTEST_REST
        else:
            self.are_resting, self._calls_left = True, self._next_rest
            self._next_rest = min(4 * self._next_rest, _LONGEST_REST)
        self._looks = 0

    def _forward_of(self, module: Module) -> Callable[..., Any]:
        """What stands for `module.forward`."""
        self._looks += 1
        unit = self._units[id(module)] if id(module) in self._units else self._new_unit(module)
        if unit is None or must_run_python():
            return module.forward
        return lambda *args, **kwargs: unit.call(module.forward, args, kwargs, _plainly)

    def _new_unit(self, module: Module) -> Unit | None:
        if len(self._units) >= _MOST_PARTS:
            return None
        make = tuple(map(type, module.modules()))
        is_layer = len(make) == 1 and make[0].__module__.startswith("minifw.")
        is_tried = not is_layer and module is not self._function
        lesson = self._lessons.setdefault(make, Lesson())
        unit = self._units[id(module)] = Unit(lesson, False, _FEWEST_OPS) if is_tried else None
        forget = functools.partial(_forget, id(module), self._units, self._modules)
        self._modules[id(module)] = weakref.ref(module, forget)
        return unit


def _forget(key: int, units: dict[int, Any], modules: dict[int, Any], _: object) -> None:
    del units[key], modules[key]


def _plainly(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    return function(*args, **kwargs)
