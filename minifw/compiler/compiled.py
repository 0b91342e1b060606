"""A compiled function. For each call it decides whether to replay, to trace, or to run Python."""

from __future__ import annotations

import dataclasses
import functools
import sys
import threading
import types
import weakref
from collections.abc import Callable
from contextlib import ContextDecorator
from typing import Any

from minifw.autograd.grad_mode import thread
from minifw.compiler import Unreplayable
from minifw.compiler.calls import Call
from minifw.compiler.program import Program
from minifw.compiler.recording import Recording
from minifw.compiler.tracing import Unsettled
from minifw.compiler.watching import Footprint
from minifw.nn import Module
from minifw.ops.base import overrides

_MOST_KEYS, _MOST_FOR_A_KEY, _MOST_PARTS, _LONGEST_WAIT = 32, 4, 4096, 1 << 14
_LONGEST_IDLE = 64  # calls with its key that no program has served
_FEWEST_STEPS = 3  # that make it worth guarding a part
_TRIAL, _REST = 32, 512  # calls in which parts must pay, and for which they rest if they do not
_COST_OF_A_LOOK = 0.4  # at a module, to find its part; in the units of `Program.gain`

_everything: weakref.WeakSet[Compiled] = weakref.WeakSet()


@dataclasses.dataclass
class Lesson:
    """What tracing has shown of some code. Modules of one make share theirs."""

    footprint: Footprint = dataclasses.field(default_factory=Footprint)
    obstacle: Unreplayable | None = None
    failures: int = 0  # in a row
    wait: int = 0  # calls until the next attempt


class Unit:
    """The programs of one function, or of one module's `forward`."""

    def __init__(self, lesson: Lesson, fullgraph: bool = False, fewest_steps: int = 0) -> None:
        self.lesson, self._fullgraph, self._fewest_steps = lesson, fullgraph, fewest_steps
        self.programs: dict[Any, list[Program]] = {}
        self.replays = self.traces = self.python_calls = 0
        self.gain = 0.0  # of its replays, since that was last collected
        self._seen: set[Any] = set()
        self._tracing = threading.Lock()

    def sits_out(self) -> bool:
        """Whether this call is left to Python without a look at it. If so, it has been counted."""
        if self.programs or self.lesson.wait <= 0 or self._fullgraph:
            return False
        self.lesson.wait -= 1
        self.python_calls += 1
        return True

    def call(self, function: Any, args: Any, kwargs: Any, in_python: Callable[..., Any]) -> Any:
        """`in_python(function, args, kwargs)` is for a call that is neither replayed nor traced."""
        call = Call(args, kwargs)
        if (result := self._replayed(function, call)) is not NotImplemented:
            return result
        # Another profiler may have the place that tracing needs.
        if self._is_due(call) and not sys.getprofile() and self._tracing.acquire(False):
            try:
                return self._traced(function, call, args, kwargs)
            finally:
                self._tracing.release()
        self.lesson.wait -= 1
        self.python_calls += 1
        return in_python(function, args, kwargs)

    def _replayed(self, function: Any, call: Call) -> Any:
        for program in (known := self.programs.get(call.key, ())):
            if (
                program.traced[0] == function
                and (result := program.run(call)) is not NotImplemented
            ):
                self.replays, program.idle = self.replays + 1, 0
                self.gain += program.gain
                return result
            if program.misses > 2 + program.replays // 8:
                self.programs[call.key] = [other for other in known if other is not program]
                self._failed(Unreplayable("a value that it reads keeps changing"))
        if known:
            self._drop_stale(call.key)
        return NotImplemented

    def _drop_stale(self, key: Any) -> None:
        """State that has moved on may never come back, and its guards take time and memory."""
        known = self.programs.pop(key, [])
        for program in known:
            program.idle += 1
        if kept := [program for program in known if program.idle <= _LONGEST_IDLE]:
            self.programs[key] = kept

    def _is_due(self, call: Call) -> bool:
        """Only what comes again is traced, and only as often as that pays."""
        if self._fullgraph or self.lesson.wait > 0:
            return self._fullgraph
        is_known = call.key in self._seen or not self.lesson.footprint.scopes
        if len(self._seen) > 8 * _MOST_KEYS:
            self._seen.clear()
        self._seen.add(call.key)
        # A trace costs as much as some fifty calls, and a replay saves about half of one.
        return is_known and self.traces < 12 + self.replays // 128 + self.python_calls // 1024

    def _traced(self, function: Any, call: Call, args: Any, kwargs: Any) -> Any:
        self.traces, self.python_calls = self.traces + 1, self.python_calls + 1
        lesson, recording = self.lesson, Recording(function, call, self.lesson.footprint)
        recording.allows_reads = not self._fullgraph
        result, outcome = recording.run(args, kwargs)
        lesson.footprint = recording.watch.footprint
        if isinstance(outcome, Unreplayable):
            self._failed(outcome)
            if self._fullgraph and lesson.wait > 0:
                reason = (
                    f"compile: with fullgraph=True, the call must be replayed, but {outcome.reason}"
                )
                raise Unreplayable(reason, outcome.place or _first_line(function))
        elif outcome.op_count < self._fewest_steps:
            lesson.obstacle, lesson.wait = Unreplayable("it is too small to gain"), sys.maxsize
        elif not self._fullgraph and len(outcome.guards) > _most_guards(outcome):
            self._failed(Unreplayable(f"it is too small to pay for {len(outcome.guards)} guards"))
        else:
            lesson.obstacle, lesson.failures = None, 0
            earlier = self.programs.pop(call.key, [])[: _MOST_FOR_A_KEY - 1]
            self.programs[call.key] = [outcome, *earlier]
            if len(self.programs) > _MOST_KEYS:
                del self.programs[next(iter(self.programs))]
        return result

    def _failed(self, obstacle: Unreplayable) -> None:
        lesson = self.lesson
        lesson.obstacle, lesson.failures = obstacle, lesson.failures + 1
        may_settle = isinstance(obstacle, Unsettled) and lesson.failures < 3
        lesson.wait = 0 if may_settle else min(4 ** (lesson.failures + 1), _LONGEST_WAIT)


class Compiled:
    """What `compile` makes of a function. Where that runs in Python, its modules are tried."""

    def __init__(self, function: Callable[..., Any], fullgraph: bool = False) -> None:
        functools.update_wrapper(self, function, updated=())
        self.__wrapped__, self._fullgraph = function, fullgraph
        self.reset()
        _everything.add(self)

    def reset(self) -> None:
        """Forget all that has been traced."""
        self.whole = Unit(Lesson(), self._fullgraph)
        self.parts: dict[int, Any] = {}  # by a module's id: its unit, if it is worth one
        self.modules: dict[int, weakref.ref[Module]] = {}  # each drops its part when it dies
        self._lessons: dict[tuple[type, ...], Lesson] = {}
        self.trial_calls = self._looks = 0  # the first is negative while the parts rest

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _is_watched():
            return self.__wrapped__(*args, **kwargs)
        if self.whole.sits_out():
            return self._in_pieces(self.__wrapped__, args, kwargs)
        return self.whole.call(self.__wrapped__, args, kwargs, self._in_pieces)

    def _in_pieces(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if self.trial_calls >= _TRIAL:
            self._judge_parts()
        self.trial_calls += 1
        outer, thread.pieces = thread.pieces, self._forward_of if self.trial_calls > 0 else None
        try:
            return function(*args, **kwargs)
        finally:
            thread.pieces = outer

    def _judge_parts(self) -> None:
        """By counts and never by the clock, so that two runs of a program round alike."""
        balance = -_COST_OF_A_LOOK * self._looks
        for unit in filter(None, list(self.parts.values())):
            balance, unit.gain = balance + unit.gain, 0.0
        self.trial_calls, self._looks = -_REST if balance < 0 else 0, 0

    def _forward_of(self, module: Module) -> Callable[..., Any]:
        """What stands for `module.forward`, for each module that is called meanwhile."""
        self._looks += 1
        if (unit := self.parts.get(id(module), self)) is self:
            unit = self._new_part(module)
        if unit is None or unit.sits_out() or _is_watched():
            return module.forward
        return lambda *args, **kwargs: unit.call(module.forward, args, kwargs, _plainly)

    def _new_part(self, module: Module) -> Unit | None:
        if len(self.parts) >= _MOST_PARTS:
            return None
        make = tuple(map(type, module.modules()))
        is_layer = len(make) == 1 and make[0].__module__.startswith("minifw.")
        is_tried = not is_layer and module is not self.__wrapped__
        lesson = self._lessons.setdefault(make, Lesson())
        unit = self.parts[id(module)] = Unit(lesson, False, _FEWEST_STEPS) if is_tried else None
        forget = functools.partial(_forget, id(module), self.parts, self.modules)
        self.modules[id(module)] = weakref.ref(module, forget)
        return unit

    def __get__(self, instance: Any, kind: type | None = None) -> Any:
        is_method = instance is not None and isinstance(self.__wrapped__, types.FunctionType)
        return types.MethodType(self, instance) if is_method else self

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        is_global = getattr(sys.modules.get(self.__module__), name, None) is self
        return name if is_global else (Compiled, (self.__wrapped__, self._fullgraph))


def _most_guards(program: Program) -> int:
    """More would surely cost more than a replay saves."""
    return 2000 + 200 * program.op_count


def _forget(key: int, parts: dict[int, Any], modules: dict[int, Any], _: object) -> None:
    del parts[key], modules[key]


def _first_line(function: Any) -> str:
    code = getattr(getattr(function, "forward", function), "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else ""


def _plainly(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    return function(*args, **kwargs)


def _is_watched() -> bool:
    """Whether something has to see each op, or each call of a public function."""
    is_overridden = overrides.WATCHED and overrides.has_torch_function(())
    return bool(thread.modes or thread.on_save or is_overridden or set_stance.is_eager)


def reset() -> None:
    """Forget all that has been traced, and free the tensors that it holds."""
    for compiled in _everything:
        compiled.reset()


class set_stance(ContextDecorator):
    """With `"force_eager"` all compiled functions run their Python, until `"default"` is set.

    As a block or a decorator, it holds only within that.
    """

    is_eager = False

    def __init__(self, stance: str = "default") -> None:
        if stance not in ("default", "force_eager"):
            raise ValueError(f"set_stance: takes 'default' or 'force_eager', but got {stance!r}")
        self._own, self._outer = stance == "force_eager", set_stance.is_eager
        set_stance.is_eager = self._own

    def __call__(self, function: Any) -> Any:
        set_stance.is_eager = self._outer
        return super().__call__(function)

    def __enter__(self) -> None:
        set_stance.is_eager = self._own

    def __exit__(self, *exception: object) -> None:
        set_stance.is_eager = self._outer
