"""`compile`: build a function's ops into a program once, and replay that. See docs/compile.md.

Start at `compiled.py`, and go on to `unit.py`, which decides for each call, and `recording.py`.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any

from minifw.autograd.grad_mode import thread
from minifw.core.lazy import loader
from minifw.core.temporary import swapped

__all__ = [
    "Unreplayable", "allow_in_graph", "assume_constant_result", "compile",
    "cudagraph_mark_step_begin", "disable", "explain", "is_compiling", "is_dynamo_compiling",
    "is_exporting", "reset", "set_stance",
]  # fmt: skip

__getattr__ = loader(
    __name__,
    {
        "compiler.compiled": "reset",
        "compiler.stance": "set_stance",
        "compiler.explaining": "explain",
    },
)


class Unreplayable(RuntimeError):
    """Why a call cannot be replayed, and at which line. `fullgraph=True` raises it."""

    def __init__(self, reason: str, place: str = "") -> None:
        super().__init__(f"{reason}, at {place}" if place else reason)
        self.reason, self.place = reason, place


def _part(name: str) -> Any:
    """The rest of the package loads on first use."""
    return importlib.import_module(f"{__name__}.{name}")


def compile(
    model: Any = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str | None = None,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    name: str | None = None,
    disable: bool = False,
    recompile_limit: int | None = None,
    isolate_recompiles: bool = False,
    shapes_spec: Any = None,
) -> Any:
    """A function or Module that does what `model` does, and replays its ops where that is safe.

    Without `model`, it is a decorator. With `fullgraph`, a call that cannot be replayed raises
    `Unreplayable`, after it has run. The other options tune PyTorch's compiler, and have no effect.
    """
    if not (backend is None or isinstance(backend, str)):
        raise NotImplementedError("compile: minifw makes no FX graph for a backend; leave it out")
    if model is None:
        return functools.partial(compile, fullgraph=fullgraph, disable=disable)
    if not callable(model):
        raise TypeError(f"compile: needs a function or a Module, but got {type(model).__name__}")
    if disable or isinstance(model, type):
        return model
    return _part("standing_in").in_place_of(model, _part("compiled").Compiled(model, fullgraph))


def disable(fn: Any = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """A function or Module whose Python always runs, and so also that of all its callers.

    Unless it is `recursive`, the modules that it calls may still be replayed.
    """
    if fn is None:
        return functools.partial(disable, recursive=recursive, reason=reason)
    if isinstance(fn, type):
        fn.__call__ = disable(fn.__call__, recursive, reason=reason)  # type: ignore[method-assign]
        return fn

    @functools.wraps(fn, updated=())
    def in_python(*args: Any, **kwargs: Any) -> Any:
        for mode in thread.modes:
            getattr(mode, "refuse", str)(f"it calls a function that is disabled ({reason or fn})")
        with swapped(thread, "forward_of", None if recursive else thread.forward_of):
            return fn(*args, **kwargs)

    return _part("standing_in").in_place_of(fn, in_python) if hasattr(fn, "_modules") else in_python


def allow_in_graph(fn: Callable[..., Any]) -> Callable[..., Any]:
    """The function itself: its Python is checked as any other is."""
    return fn


def is_compiling() -> bool:
    """False: a traced call is an ordinary one, and must do what any other does."""
    return False


def cudagraph_mark_step_begin() -> None:
    """Nothing, as no result's memory is used again by a later call."""


assume_constant_result = allow_in_graph
is_dynamo_compiling = is_exporting = is_compiling
