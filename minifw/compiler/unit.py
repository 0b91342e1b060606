"""The programs of one function, and the choice for each call: to replay, trace, or run Python."""

from __future__ import annotations

import dataclasses
import math
import sys
import threading
from collections.abc import Callable
from typing import Any

from minifw.compiler import Unreplayable
from minifw.compiler.calls import Call
from minifw.compiler.program import Program
from minifw.compiler.recording import Recording
from minifw.compiler.tracing import Unsettled
from minifw.compiler.watching import Footprint

_MOST_KEYS, _MOST_FOR_A_KEY, _LONGEST_WAIT = 32, 4, 1 << 14
_LONGEST_IDLE = 64  # calls with its key that no program has served


@dataclasses.dataclass
class Lesson:
    """What tracing has shown of some code. Modules of one make share theirs."""

    footprint: Footprint = dataclasses.field(default_factory=Footprint)
    obstacle: Unreplayable | None = None
    failures: int = 0  # in a row
    wait: int = 0  # calls until the next attempt
    program_count: int = 0
    least_gain: float = math.inf  # of those programs


class Unit:
    """The programs of one function, or of one module's `forward`."""

    def __init__(self, lesson: Lesson, fullgraph: bool = False, fewest_ops: int = 0) -> None:
        self.lesson, self._fullgraph, self._fewest_ops = lesson, fullgraph, fewest_ops
        self.programs: dict[Any, list[Program]] = {}
        self.replays = self.traces = self.python_calls = 0
        self._gain = 0.0
        self._seen: set[Any] = set()
        self._tracing = threading.Lock()

    def call(self, function: Any, args: Any, kwargs: Any, in_python: Callable[..., Any]) -> Any:
        """`in_python(function, args, kwargs)` is for a call that is neither replayed nor traced."""
        if self.programs or self._may_trace():
            call = Call(args, kwargs)
            if (result := self._replayed(function, call)) is not NotImplemented:
                return result
            is_due = self._may_trace() and (self._fullgraph or self._is_worth_a_trace(call))
            # Another profiler may have the place that tracing needs.
            if is_due and not sys.getprofile() and self._tracing.acquire(False):
                try:
                    return self._traced(function, call, args, kwargs)
                finally:
                    self._tracing.release()
        self.lesson.wait -= 1
        self.python_calls += 1
        return in_python(function, args, kwargs)

    def collect_gain(self) -> float:
        """What the replays have saved since this was last asked; see `Program.gain`."""
        gain, self._gain = self._gain, 0.0
        return gain

    def _replayed(self, function: Any, call: Call) -> Any:
        for program in (known := self.programs.get(call.key, ())):
            if (
                program.traced[0] == function
                and (result := program.run(call)) is not NotImplemented
            ):
                self.replays, program.idle = self.replays + 1, 0
                self._gain += program.gain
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

    def _may_trace(self) -> bool:
        """A failure is followed by a wait, unless the call has to be replayed."""
        return self._fullgraph or self.lesson.wait <= 0

    def _is_worth_a_trace(self, call: Call) -> bool:
        """Only what comes again is traced, and only as often as that pays."""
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
        elif outcome.op_count < self._fewest_ops:
            lesson.obstacle, lesson.wait = Unreplayable("it is too small to gain"), sys.maxsize
        elif not self._fullgraph and len(outcome.guards) > _most_guards(outcome):
            self._failed(Unreplayable(f"it is too small to pay for {len(outcome.guards)} guards"))
        else:
            lesson.obstacle, lesson.failures = None, 0
            lesson.program_count += 1
            lesson.least_gain = min(lesson.least_gain, outcome.gain)
            earlier = self.programs.pop(call.key, [])[: _MOST_FOR_A_KEY - 1]
            self.programs[call.key] = [outcome, *earlier]
            if len(self.programs) > _MOST_KEYS:
                del self.programs[next(iter(self.programs))]
        return result

    def _failed(self, obstacle: Unreplayable) -> None:
        lesson = self.lesson
        # One that has outlasted a wait is likely to stay.
        is_lasting = not isinstance(obstacle, Unsettled) and str(obstacle) == str(lesson.obstacle)
        lesson.obstacle, lesson.failures = obstacle, lesson.failures + 1 + is_lasting
        may_settle = isinstance(obstacle, Unsettled) and lesson.failures < 3
        lesson.wait = 0 if may_settle else min(4 ** (lesson.failures + 1), _LONGEST_WAIT)


def _most_guards(program: Program) -> int:
    """More would surely cost more than a replay saves."""
    return 2000 + 200 * program.op_count


def _first_line(function: Any) -> str:
    code = getattr(getattr(function, "forward", function), "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else ""
