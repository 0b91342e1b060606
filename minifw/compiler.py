"""Stand-ins for PyTorch's compiler, which leave the code to run as it is."""

from __future__ import annotations

import functools
import importlib
import sys
from typing import Any

__all__ = [
    "allow_in_graph", "assume_constant_result", "compile", "cudagraph_mark_step_begin", "disable",
    "is_compiling", "is_dynamo_compiling", "is_exporting", "reset",
]  # fmt: skip


@functools.cache
def _say_so() -> None:
    if importlib.import_module("multiprocessing").current_process().name == "MainProcess":
        print("minifw: torch.compile and torch.jit run the code eagerly", file=sys.stderr)


def compile(model: Any = None, *inputs: Any, **options: Any) -> Any:
    """The function or module itself. Without one, a decorator that gives it back."""
    _say_so()
    return compile if model is None else model


def disable(fn: Any = None, *args: Any, **options: Any) -> Any:
    """A decorator that speaks only to a compiler, with or without arguments."""
    return fn if callable(fn) else disable


def is_compiling() -> bool:
    """False: the code always runs as it is."""
    return False


def reset() -> None:
    """Nothing, as nothing is compiled."""


allow_in_graph = assume_constant_result = disable
is_dynamo_compiling = is_exporting = is_compiling
cudagraph_mark_step_begin = reset
