"""Timing statements, and comparing the times in a table."""

from __future__ import annotations

import dataclasses
import math
import statistics
import textwrap
import time
import timeit
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

import numpy as np

import minifw
from minifw.backends import native
from minifw.backends.cuda import runtime
from minifw.inspection.table import Colored, Table

__all__ = ["Compare", "Measurement", "TaskSpec", "Timer", "timer"]

_Callback = Callable[[int, float], object] | None


def timer() -> float:
    """The time in seconds, once the GPUs have finished their work."""
    if runtime.is_in_use():
        runtime.wait_for(*runtime.started())
    return time.perf_counter()


def _unit(seconds: float) -> tuple[str, float]:
    units = (("s", 1.0), ("ms", 1e-3), ("us", 1e-6))
    return next(((name, size) for name, size in units if seconds >= size), ("ns", 1e-9))


@dataclasses.dataclass(frozen=True)
class TaskSpec:
    """What a `Timer` runs, and what to call it."""

    stmt: str
    setup: str
    global_setup: str = ""
    label: str | None = None
    sub_label: str | None = None
    description: str | None = None
    env: str | None = None
    num_threads: int = 1

    @property
    def title(self) -> str:
        """The label or else the statement, and the sub-label."""
        return ": ".join(filter(None, (self.label or self.stmt, self.sub_label)))


@dataclasses.dataclass(repr=False)
class Measurement:
    """The seconds that each block of runs took. It has the attributes of its `task_spec` too."""

    number_per_run: int
    raw_times: list[float]
    task_spec: TaskSpec
    metadata: dict[Any, Any] | None = None

    def __getattr__(self, name: str) -> Any:
        # While it is being unpickled, it has no task yet.
        return object.__getattribute__(vars(self).get("task_spec", self), name)

    @property
    def times(self) -> list[float]:
        """The seconds for one run, in each block."""
        return [seconds / self.number_per_run for seconds in self.raw_times]

    @property
    def mean(self) -> float:
        """The mean of `times`."""
        return statistics.fmean(self.times)

    @property
    def median(self) -> float:
        """The median of `times`."""
        return statistics.median(self.times)

    @property
    def iqr(self) -> float:
        """The interquartile range of `times`."""
        return float(np.ptp(np.percentile(self.times, [25, 75])))

    @property
    def significant_figures(self) -> int:
        """How many digits of the median lie outside its 90% confidence interval, from 1 to 5."""
        interval = 1.645 * self.iqr / math.sqrt(len(self.times))
        return round(np.clip(math.log10(self.median / interval), 1, 5)) if interval else 5

    @property
    def has_warnings(self) -> bool:
        """Whether the times scatter too much to be trusted."""
        return not self.meets_confidence()

    def meets_confidence(self, threshold: float = 0.1) -> bool:
        """Whether the interquartile range is less than that share of the median."""
        return self.iqr < threshold * self.median

    @staticmethod
    def merge(measurements: Iterable[Measurement]) -> list[Measurement]:
        """One measurement for each task, with all its times."""
        times: dict[TaskSpec, list[float]] = {}
        for measurement in measurements:
            times.setdefault(measurement.task_spec, []).extend(measurement.times)
        return [Measurement(1, seconds, task) for task, seconds in times.items()]

    def __repr__(self) -> str:
        unit, size = _unit(self.median)
        lines = (
            self.title,
            self.description,
            self.setup != "pass" and f"setup: {self.setup}",
            f"  Median: {self.median / size:.2f} {unit}",
            len(self.times) > 3 and f"  IQR:    {self.iqr / size:.2f} {unit}",
            f"  {len(self.times)} x {self.number_per_run} runs, num_threads={self.num_threads}",
            self.has_warnings and "  The times scatter widely: the machine may be busy.",
        )
        return "\n".join(line for line in lines if line)


class Timer:
    """Times `stmt` on `num_threads` threads, after `setup` and a warm-up.

    Both see `globals`, in which `torch` is minifw unless it is given. The labels and `env` say
    where `Compare` puts the result.
    """

    def __init__(
        self,
        stmt: str = "pass",
        setup: str = "pass",
        global_setup: str = "",
        timer: Callable[[], float] = timer,
        globals: dict[str, Any] | None = None,
        label: str | None = None,
        sub_label: str | None = None,
        description: str | None = None,
        env: str | None = None,
        num_threads: int = 1,
        language: str = "python",
    ) -> None:
        if global_setup or language not in ("py", "python"):
            raise ValueError("Timer: only Python is timed, so use setup in place of global_setup")
        if not isinstance(stmt, str) or not isinstance(setup, str):
            raise ValueError("Timer: stmt and setup are source code; pass a function in globals")
        stmt, setup = (textwrap.dedent(code).strip() for code in (stmt, setup))
        self._timer = timeit.Timer(stmt, setup, timer, {"torch": minifw} | (globals or {}))
        self._task = TaskSpec(stmt, setup, "", label, sub_label, description, env, num_threads)

    def _time(self, number: int) -> float:
        with ExitStack() as afterwards:
            afterwards.callback(native.set_num_threads, native.get_num_threads())
            native.set_num_threads(self._task.num_threads)
            return self._timer.timeit(number)

    def timeit(self, number: int = 1000000) -> Measurement:
        """Time one block of `number` runs."""
        if number < 1:
            raise ValueError(f"timeit: needs at least one run, but got {number}")
        self._time(max(number // 100, 2))
        return Measurement(number, [self._time(number)], self._task)

    def blocked_autorange(
        self, callback: _Callback = None, min_run_time: float = 0.2
    ) -> Measurement:
        """Time blocks of runs for `min_run_time` seconds. `callback` gets each size and time."""
        return self._blocks(callback, min_run_time, lambda result: True)

    def adaptive_autorange(
        self,
        threshold: float = 0.1,
        *,
        min_run_time: float = 0.01,
        max_run_time: float = 10.0,
        callback: _Callback = None,
    ) -> Measurement:
        """Time blocks until IQR / median is below `threshold`, or `max_run_time` has passed."""

        def is_enough(result: Measurement) -> bool:
            is_steady = len(result.raw_times) > 3 and result.meets_confidence(threshold)
            return is_steady or sum(result.raw_times) > max_run_time

        return self._blocks(callback, min(min_run_time, max_run_time), is_enough)

    def _blocks(
        self, callback: _Callback, seconds: float, is_enough: Callable[[Measurement], bool]
    ) -> Measurement:
        self._time(1)  # the first run may load or compile something
        # A block is to last so long that reading the clock, or waiting for a GPU, is lost in it.
        number, shortest = 1, min(1e4 * min(self._time(0) for _ in range(3)), seconds / 10)
        while self._time(number) < shortest:
            number *= 10
        result = Measurement(number, times := list[float](), self._task)
        while not times or sum(times) < seconds or not is_enough(result):
            times.append(self._time(number))
            if callback:
                callback(number, times[-1])
        return result


class Compare:
    """Medians in a table for each label: a column for each description, a row for the rest."""

    def __init__(self, results: Iterable[Measurement]) -> None:
        self._results: list[Measurement] = []
        self._trims = False
        self._rivals: Callable[[Measurement], Any] | None = None  # equal for those that compete
        self.extend_results(results)

    def extend_results(self, results: Iterable[Measurement]) -> None:
        """Add measurements. Those of the same task are merged."""
        added = list(results)
        if others := {type(x).__name__ for x in added if not isinstance(x, Measurement)}:
            raise ValueError(f"Compare: expected Measurements, but got {', '.join(others)}")
        self._results = Measurement.merge(self._results + added)

    def trim_significant_figures(self) -> None:
        """Round each time to the digits that its scatter warrants."""
        self._trims = True

    def colorize(self, rowwise: bool = False) -> None:
        """In each column, or row, show the best times in green and those over double in red."""
        self._rivals = _row if rowwise else lambda x: (x.description, x.num_threads)

    def print(self) -> None:
        """Print the tables."""
        print(self)

    def __str__(self) -> str:
        groups: dict[str, list[Measurement]] = {}
        for result in sorted(self._results, key=lambda x: x.num_threads):
            groups.setdefault(result.label or result.stmt, []).append(result)
        return "\n\n".join(self._table(*group) for group in groups.items())

    def _table(self, label: str, results: list[Measurement]) -> str:
        unit, size = _unit(min(x.median for x in results))
        columns = list(dict.fromkeys(x.description or "" for x in results))
        cells = {(_row(x), x.description or ""): self._cell(x, size, results) for x in results}
        rows: list[list[str | Colored]] = [
            [*row, *(cells.get((row, column), "") for column in columns)]
            for row in dict.fromkeys(map(_row, results))
        ]
        return str(Table([label, "Threads", *columns], rows, f"Times are in {unit}.", left=1))

    def _cell(self, result: Measurement, unit: float, table: list[Measurement]) -> str | Colored:
        value = result.median / unit
        rounded = float(f"{value:.{result.significant_figures}g}")
        text = f"{rounded:.12g}" if self._trims else f"{value:.1f}"
        if not self._rivals:
            return text
        best = min(x.median for x in table if self._rivals(x) == self._rivals(result))
        is_good = result.median <= 1.1 * best
        return Colored(text, 32 if is_good else 31 if result.median > 2 * best else 39)


def _row(result: Measurement) -> tuple[str, str]:
    env = f" ({result.env})" if result.env else ""
    return (result.sub_label or result.stmt) + env, str(result.num_threads)
