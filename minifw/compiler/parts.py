"""The modules that a function calls, each replayed by itself while the function runs in Python."""

from __future__ import annotations

import enum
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
_SAMPLES = 4  # programs of one make, from which a trial tells what its other modules would gain
_COST_OF_A_LOOK = 0.8  # at a module, to find its part; in the units of `Program.gain`


class _Phase(enum.Enum):
    TRIAL = "a few modules of each make are traced, to see whether they pay"
    PAYING = "all modules are traced"
    RESTING = "no module is offered to its unit"


class Parts:
    """A unit for each module that is worth one. They rest for a while if together they lose."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function  # if it is a module, it is no part of itself
        self._units: dict[int, Unit | None] = {}  # by a module's id
        self._modules: dict[int, weakref.ref[Module]] = {}  # each drops its unit when it dies
        self._lessons: dict[tuple[type, ...], Lesson] = {}
        self._phase = _Phase.TRIAL
        self._calls_left, self._next_rest, self._balance = _TRIAL, _SHORTEST_REST, 0.0

    def named(self) -> list[tuple[str, Unit]]:
        """The units, each with the name of its module's class."""
        pairs = ((module, self._units.get(key)) for key, module in self._modules.copy().items())
        return [(type(module()).__name__, unit) for module, unit in pairs if unit]

    def why_idle(self, unit: Unit) -> str | None:
        """Why a unit is not offered its module's calls, if it is not."""
        if self._phase is _Phase.RESTING:
            return "the parts together have gained too little, and rest for now"
        return "it waits for others of its make to gain" if self._waits(unit) else None

    def _waits(self, unit: Unit) -> bool:
        """A deep model has hundreds of like modules, and tracing them all takes a second."""
        is_sampled = unit.lesson.program_count >= _SAMPLES
        return is_sampled and not unit.programs and self._phase is not _Phase.PAYING

    def run(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Run the function's Python, and offer each module that it calls to its unit."""
        if self._calls_left <= 0:
            self._end_period()
        self._calls_left -= 1
        outer = thread.forward_of
        thread.forward_of = None if self._phase is _Phase.RESTING else self._forward_of
        try:
            return function(*args, **kwargs)
        finally:
            thread.forward_of = outer

    def _end_period(self) -> None:
        """A trial goes by counts and not by the clock, so that two runs round alike."""
        balance = self._balance + sum(x.collect_gain() for x in list(self._units.values()) if x)
        if self._phase is _Phase.RESTING:
            self._phase, self._calls_left = _Phase.TRIAL, _TRIAL
        elif balance >= 0:
            self._phase, self._calls_left, self._next_rest = _Phase.PAYING, _TRIAL, _SHORTEST_REST
        else:
            self._phase, self._calls_left = _Phase.RESTING, self._next_rest
            self._next_rest = min(4 * self._next_rest, _LONGEST_REST)
        self._balance = 0.0

    def _forward_of(self, module: Module) -> Callable[..., Any]:
        """What stands for `module.forward`."""
        self._balance -= _COST_OF_A_LOOK
        unit = self._units[id(module)] if id(module) in self._units else self._new_unit(module)
        if unit is None or must_run_python():
            return module.forward
        if self._waits(unit):
            self._balance += unit.lesson.least_gain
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
        forget = functools.partial(_forget, weakref.ref(self), id(module))
        self._modules[id(module)] = weakref.ref(module, forget)
        return unit


def _forget(owner: weakref.ref[Parts], key: int, _: object) -> None:
    """The owner is held weakly, or `reset` would leave its tensors to the cycle collector."""
    if parts := owner():
        del parts._units[key], parts._modules[key]


def _plainly(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    return function(*args, **kwargs)
