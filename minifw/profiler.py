"""Where the time goes: op by op, forward and backward."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, Self

from minifw.autograd.observing import marked
from minifw.files import replacing
from minifw.inspection.table import Table
from minifw.inspection.timing import Event, Recorder

__all__ = ["ProfilerActivity", "profile", "record_function"]

_SORTABLE = ("self_cpu_time_total", "cpu_time_total", "count")


class ProfilerActivity(enum.Enum):
    """What PyTorch can be asked to profile. minifw always times both."""

    CPU, CUDA = range(2)


@contextlib.contextmanager
def record_function(name: str) -> Iterator[None]:
    """A block, or a decorated function, that appears in a profile under that name."""
    with marked(name):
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

    def table(self, sort_by: str | None = None, row_limit: int = 100) -> str:
        """A table as text, with the slowest first. A limit of -1 shows all rows."""
        return repr(self._as_table(sort_by, row_limit))

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return self._as_table()._repr_html_()


class profile:
    """Times this thread's ops and optimizer steps within a block. Print it, or show it in Jupyter.

    On a GPU it waits for each op, so the times are right but the program is slower. `record_shapes`
    keeps the shapes of the inputs to forward ops.
    """

    def __init__(
        self, *, activities: Iterable[ProfilerActivity] | None = None, record_shapes: bool = False
    ) -> None:
        self._recorder = Recorder(record_shapes)

    def start(self) -> None:
        """Begin to record, as entering the block does."""
        self._recorder.start()

    def stop(self) -> None:
        """Cease to record, as leaving the block does."""
        self._recorder.stop()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def step(self) -> None:
        """A hint that a training step has ended, which has no effect."""

    def key_averages(self, group_by_input_shape: bool = False) -> Averages:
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
        with replacing(path) as file:
            file.write(json.dumps({"traceEvents": events}).encode())

    def __repr__(self) -> str:
        return self.key_averages().table(row_limit=20)

    def _repr_html_(self) -> str:
        return self.key_averages()._as_table(row_limit=20)._repr_html_()
