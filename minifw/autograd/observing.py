"""Watching each op, forward and backward, without changing what it does."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any

from minifw.autograd.grad_mode import mode
from minifw.autograd.graph import Node, Value

Shares = list[tuple[Node, Value]]

_UNWATCHED = nullcontext()


class Observer:
    """Stands around this thread's ops between `start` and `stop`. `run` is the op's own work."""

    innermost = False  # one that measures time must not count that of the others

    def forward(self, function: Any, args: tuple[Any, ...], run: Callable[[], Any]) -> Any:
        """A call of an op or of a user's Function. The ops within that are not shown."""
        return run()

    def backward(self, node: Node, grad: Value, run: Callable[[], Shares]) -> Shares:
        """A node's turn in a backward pass."""
        return run()

    def deliver(self, node: Node, grad: Value, run: Callable[[], None]) -> None:
        """A finished gradient going into `.grad`, or to the caller of `autograd.grad`."""
        run()

    def span(self, name: str, phase: str, written: Any = ()) -> AbstractContextManager[Any]:
        """A context around work that is no op, and that changes the tensors within `written`."""
        return nullcontext()

    def start(self) -> None:
        """Begin to observe."""
        _set_observers((self, *mode.observers) if self.innermost else (*mode.observers, self))

    def stop(self) -> None:
        """Cease to observe."""
        _set_observers(tuple(other for other in mode.observers if other is not self))


def name_of(function: Any) -> str:
    """What to call an op, or a user's Function."""
    return function.name if hasattr(function, "_plan") else function.__name__


def _set_observers(observers: tuple[Observer, ...]) -> None:
    mode.observers = observers
    if mode.interceptor in (None, observed_call):  # gradcheck's has the ops to itself
        mode.interceptor = observed_call if observers else None


def observed_call(function: Any, args: tuple[Any, ...]) -> Any:
    """The interceptor while there are observers."""
    run = functools.partial(function.apply, *args)
    for observer in mode.observers:
        run = functools.partial(observer.forward, function, args, run)
    return run()


def observed(event: str, work: Callable[..., Any]) -> Callable[..., Any]:
    """`work(node, grad, ...)` in a backward pass, within each observer's method of that name."""

    def watched(node: Node, grad: Value, *args: Any) -> Any:
        run = functools.partial(work, node, grad, *args)
        for observer in mode.observers:
            run = functools.partial(getattr(observer, event), node, grad, run)
        return run()

    return watched


def marked(name: str, phase: str = "", written: Any = ()) -> AbstractContextManager[Any]:
    """A block that the observers get to know under that name."""
    if not mode.observers:
        return _UNWATCHED
    spans = ExitStack()
    for observer in reversed(mode.observers):
        spans.enter_context(observer.span(name, phase, written))
    return spans
