"""Where the time goes: op by op, forward and backward."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import gzip
import json
import os
import threading
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from minifw.autograd.grad_mode import thread
from minifw.autograd.modes import marked
from minifw.core.files import replacing
from minifw.inspection.table import Table
from minifw.inspection.timing import Event, Recorder

__all__ = ["ProfilerAction", "ProfilerActivity", "profile", "record_function", "schedule"]

_SORTABLE = ("self_cpu_time_total", "cpu_time_total", "count")


class ProfilerActivity(enum.Enum):
    """What PyTorch can be asked to profile. minifw always times both."""

    CPU, CUDA = range(2)


class ProfilerAction(enum.Enum):
    """What a schedule asks for in one step."""

    NONE, WARMUP, RECORD, RECORD_AND_SAVE = range(4)


def schedule(
    *, wait: int, warmup: int, active: int, repeat: int = 0, skip_first: int = 0
) -> Callable[[int], ProfilerAction]:
    """For `profile`: cycles of steps that record their last `active`. `repeat=0` has no end."""
    if min(wait, warmup, active - 1, repeat, skip_first) < 0:
        raise ValueError("schedule: active must be positive, and no argument negative")

    def action(step: int) -> ProfilerAction:
        cycle, place = divmod(step - skip_first, wait + warmup + active)
        if cycle < 0 or 0 < repeat <= cycle:
            return ProfilerAction.NONE
        thresholds = wait, wait + warmup, wait + warmup + active - 1
        return ProfilerAction(sum(place >= threshold for threshold in thresholds))

    return action


@contextlib.contextmanager
def record_function(name: str, args: str | None = None) -> Iterator[None]:
    """A block, or a decorated function, that appears in a profile under that name."""
    with marked(str(name)):
        yield


@dataclasses.dataclass
class Average:
    """All the calls of one op in one direction. Times are in microseconds."""

    key: str
    phase: str
    input_shapes: str
    kernels: str
    count: int
    cpu_time_total: float
    self_cpu_time_total: float  # without the events within it

    @property
    def cpu_time(self) -> float:
        """The mean time of a call."""
        return self.cpu_time_total / self.count


def _kernels(events: Iterable[Event]) -> str:
    """An op that no faster kernel has served has run on the reference."""
    sets = (event.kernels or {"reference"} for event in events if event.phase)
    return ", ".join(sorted(set().union(*sets)))


class Averages(list[Average]):
    """What `key_averages` gives."""

    elapsed = 0.0

    def _as_table(self, sort_by: str | None = None, row_limit: int = 100) -> Table:
        field = (sort_by or "self_cpu_time_total").replace("cuda", "cpu").replace("device", "cpu")
        field += "_total" * field.endswith("time")
        if field not in _SORTABLE:
            raise ValueError(f"table: sort_by is one of {', '.join(_SORTABLE)}, not {sort_by!r}")
        items = sorted(self, key=lambda item: -getattr(item, field))
        rows = [
            [
                *(f"{item.key} {item.input_shapes}".rstrip(), item.phase, item.kernels),
                *(f"{item.count:,}", f"{item.self_cpu_time_total / 1e3:.3f}"),
                f"{item.self_cpu_time_total / (self.elapsed or 1):.1%}",
                f"{item.cpu_time_total / 1e3:.3f}",
            ]
            for item in (items if row_limit < 0 else items[:row_limit])
        ]
        within = sum(item.self_cpu_time_total for item in self)
        footer = f"{self.elapsed / 1e3:.3f} ms in all, {within / 1e3:.3f} ms of it in these"
        footer += f" and {len(self) - len(rows)} more rows" if len(rows) < len(self) else " rows"
        header = ["Op", "Pass", "Kernels", "Calls", "Self ms", "Self %", "Total ms"]
        return Table(header, rows, footer, left=3)

    def table(
        self, sort_by: str | None = None, row_limit: int = 100, *, max_name_column_width: int = 0
    ) -> str:
        """A table as text, with the slowest first. A limit of -1 shows all rows. No name is cut."""
        return repr(self._as_table(sort_by, row_limit))

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return self._as_table()._repr_html_()


class profile:
    """Times this thread's ops and optimizer steps within a block. Print it, or show it in Jupyter.

    On a GPU it waits for each op, so the times are right but the program is slower. `record_shapes`
    keeps the shapes of the inputs to forward ops. With a `schedule`, it holds the latest cycle, or
    all with `acc_events`, and `on_trace_ready` gets it after each. PyTorch's options for memory,
    stacks, modules and FLOPs only give a warning.
    """

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[[profile], Any] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        acc_events: bool = False,
        use_cuda: bool | None = None,
    ) -> None:
        if profile_memory or with_stack or with_flops or with_modules:
            warnings.warn("profile: records no memory, stacks, modules or FLOPs", stacklevel=2)
        self.step_num = 0
        self._schedule = schedule or (lambda step: ProfilerAction.RECORD)
        self._on_trace_ready = on_trace_ready
        self._record_shapes, self._accumulates = record_shapes, acc_events or schedule is None
        self._recorder = Recorder(record_shapes)
        self._thread: int | None = None

    def start(self) -> None:
        """Begin, as entering the block does."""
        if self._thread is not None:
            raise RuntimeError("profile: it has been started already")
        self._thread = threading.get_ident()
        self._begin_cycle_if_due()

    def stop(self) -> None:
        """Cease, as leaving the block does."""
        self._check_running()
        self._thread = None
        self._end_cycle()

    def step(self) -> None:
        """Tell the schedule that a step has ended."""
        self._check_running()
        ended, self.step_num = self._schedule(self.step_num), self.step_num + 1
        if ended is ProfilerAction.RECORD_AND_SAVE or not self._is_due():
            self._end_cycle()
        self._begin_cycle_if_due()

    def _check_running(self) -> None:
        if self._thread != threading.get_ident():
            raise RuntimeError("profile: it has not been started, or not in this thread")

    def _is_due(self) -> bool:
        return self._schedule(self.step_num).value >= ProfilerAction.RECORD.value

    def _begin_cycle_if_due(self) -> None:
        if self._is_due() and self._recorder not in thread.modes:
            if not self._accumulates:
                self._recorder = Recorder(self._record_shapes)
            self._recorder.start()

    def _end_cycle(self) -> None:
        if self._recorder in thread.modes:
            self._recorder.stop()
            if self._on_trace_ready:
                self._on_trace_ready(self)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def key_averages(
        self, group_by_input_shape: bool = False, group_by_stack_n: int = 0
    ) -> Averages:
        """The times, added up for each op and direction."""
        groups: dict[tuple[str, str, str], list[Event]] = defaultdict(list)
        for event in self._recorder.events:
            shapes = str(event.input_shapes) if group_by_input_shape and event.input_shapes else ""
            groups[event.name, event.phase, shapes].append(event)
        averages = Averages(
            Average(
                *key,
                _kernels(events),
                len(events),
                sum(event.duration for event in events),
                sum(event.self_time for event in events),
            )
            for key, events in groups.items()
        )
        averages.elapsed = self._recorder.elapsed
        return averages

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write each event on a timeline, as JSON for Perfetto or Chrome's tracing page."""
        events: list[dict[str, Any]] = [
            {"name": event.name, "cat": event.phase or "block", "ph": "X", "pid": os.getpid()}
            | {"tid": 0, "ts": event.start, "dur": event.duration}
            | {"args": {"kernels": _kernels([event]), "input shapes": event.input_shapes}}
            for event in sorted(self._recorder.events, key=lambda event: event.start)
        ]
        trace = json.dumps({"traceEvents": events}).encode()
        with replacing(path) as file:
            file.write(gzip.compress(trace) if os.fspath(path).endswith(".gz") else trace)

    def __repr__(self) -> str:
        return self.key_averages().table(row_limit=20)

    def _repr_html_(self) -> str:
        return self.key_averages()._as_table(row_limit=20)._repr_html_()
