"""Stand-ins for TorchScript, which leave the code to run as it is."""

from __future__ import annotations

import functools
import importlib
import sys
from typing import Any, Final

from minifw import compiler

__all__ = [
    "Final", "annotate", "export", "ignore", "is_scripting", "is_tracing", "script",
    "script_if_tracing", "trace", "unused",
]  # fmt: skip


@functools.cache
def _say_so() -> None:
    if importlib.import_module("multiprocessing").current_process().name == "MainProcess":
        print("minifw: torch.jit runs the code eagerly", file=sys.stderr)


def script(obj: Any, *args: Any, **options: Any) -> Any:
    """The function or module itself."""
    _say_so()
    return obj


def trace(func: Any, *args: Any, **options: Any) -> Any:
    """The function or module itself."""
    return script(func)


def ignore(fn: Any = None, *args: Any, **options: Any) -> Any:
    """A decorator that speaks only to TorchScript, with or without arguments."""
    return fn if callable(fn) else ignore


def annotate(the_type: Any, the_value: Any) -> Any:
    """The value itself."""
    return the_value


export = script_if_tracing = unused = ignore
is_scripting = is_tracing = compiler.is_compiling
