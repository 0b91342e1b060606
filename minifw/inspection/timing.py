"""Timing ops, and noting which kernels served them, for the profiler."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, Self

from minifw.autograd.function_node import FunctionNode
from minifw.autograd.graph import Node, Shares, Value, tensors_in
from minifw.autograd.op_node import OpNode
from minifw.backends import native
from minifw.backends.cuda import runtime
from minifw.inspection.watcher import Watcher


@dataclasses.dataclass
class Event:
    """One op, or one marked block. Times are in microseconds."""

    name: str
    phase: str  # "forward", "backward", "update", or "" for a user's block
    input_shapes: list[list[int]]
    start: float
    duration: float = 0
    self_time: float = 0  # without the events within it
    kernels: set[str] = dataclasses.field(default_factory=set)


def _now() -> float:
    if runtime.is_in_use():  # a GPU works behind the host's back
        runtime.wait_for(*runtime.started())
    return time.perf_counter_ns() / 1000


class _Listening:
    """Wraps the kernels while any thread records, so that dispatch need not know of profiling."""

    def __init__(self) -> None:
        self._lock, self._recorders = threading.Lock(), 0
        self._tables: dict[int, tuple[dict[str, Any], dict[str, Any]]] = {}

    def count(self, change: int) -> None:
        """Note that recorders have started or stopped."""
        with self._lock:
            self._recorders += change
            while self._tables and not self._recorders:
                table, originals = self._tables.popitem()[1]
                table.update(originals)

    def cover_kernels_in_use(self) -> None:
        """A program may switch to other tables at any time."""
        tables = {"native": native.kernels}
        if runtime.is_in_use():
            tables["cuda"] = runtime.part("table").kernels(*runtime.choices)
        with self._lock:
            for label, table in tables.items():
                if id(table) not in self._tables:
                    self._tables[id(table)] = table, dict(table)
                    table.update({k: functools.partial(_noted, label, f) for k, f in table.items()})


class _Thread(threading.local):
    recorders: tuple[Recorder, ...] = ()  # by the time that a kernel runs, the stack is empty


_listening, _this_thread = _Listening(), _Thread()


class Recorder(Watcher):
    """Collects the events of one thread."""

    lowest = True

    def __init__(self, record_shapes: bool) -> None:
        self.events: list[Event] = []
        self._record_shapes = record_shapes
        self._open: list[Event] = []
        self._started: float | None = None
        self._earlier = 0.0

    @property
    def elapsed(self) -> float:
        """The time for which it has been recording."""
        return self._earlier + (0 if self._started is None else _now() - self._started)

    def start(self) -> Self:
        _listening.count(1)
        _this_thread.recorders += (self,)
        self._started = _now()
        return super().start()

    def stop(self) -> None:
        super().stop()
        self._earlier, self._started = self.elapsed, None
        _this_thread.recorders = tuple(x for x in _this_thread.recorders if x is not self)
        _listening.count(-1)

    @contextlib.contextmanager
    def span(self, name: str, phase: str, written: Any = ()) -> Iterator[None]:
        with self._timed(name, phase), self.taking_whole(phase == "update"):
            yield

    @contextlib.contextmanager
    def _timed(self, name: str, phase: str, inputs: Any = ()) -> Iterator[Event]:
        _listening.cover_kernels_in_use()
        shapes = [list(x.shape) for x in tensors_in(inputs)] if self._record_shapes else []
        self._open.append(event := Event(name, phase, shapes, _now()))
        try:
            yield event
        finally:
            event.duration = _now() - event.start
            event.self_time += event.duration
            self._open.pop()
            if self._open:
                self._open[-1].self_time -= event.duration
            self.events.append(event)

    def _call(self, name: str, args: tuple[Any, ...], run: Callable[[], Any]) -> Any:
        if self.is_within:
            return run()
        with self._timed(name, "forward", args):
            result = run()
        if result is NotImplemented:  # a fused op has declined, and its parts will follow
            self.events.pop()
        return result

    def op(self, op: Any, args: tuple[Any, ...]) -> Any:
        return self._call(op.title(args), args, lambda: op.apply(*args))

    def function(self, function: Any, args: tuple[Any, ...], run: Callable[[], Any]) -> Any:
        return self._call(function.__name__, args, self.taking_whole()(run))

    def backward(self, node: Node, grad: Value, run: Callable[[], Shares]) -> Shares:
        if not isinstance(node, (OpNode, FunctionNode)):
            return run()
        name = node.plan.op.name if isinstance(node, OpNode) else node.function.__name__
        with self._timed(name, "backward"):
            return run()

    def deliver(self, node: Node, grad: Value, run: Callable[[], None]) -> None:
        with self._timed("accumulate_grad", "backward"):
            run()


def _noted(label: str, kernel: Callable[..., Any], *args: Any) -> Any:
    result = kernel(*args)
    # A kernel for a list of calls gives back those that it has left.
    left_all = type(args[0]) is list and len(result) == len(args[0])
    if result is not NotImplemented and not left_all:
        for recorder in _this_thread.recorders:
            if recorder._open:
                recorder._open[-1].kernels.add(label)
    return result
