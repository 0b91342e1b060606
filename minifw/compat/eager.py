"""Stand-ins for PyTorch's compilers, which leave the code to run as it is."""

from __future__ import annotations

import functools
import multiprocessing
import sys
import typing
from typing import Any

from minifw.compat.settings import namespace


@functools.cache
def _say_so() -> None:
    if multiprocessing.current_process().name == "MainProcess":
        print("minifw: torch.compile and torch.jit run the code eagerly", file=sys.stderr)


def compile(model: Any = None, *inputs: Any, **options: Any) -> Any:
    """The function or module itself. Without one, a decorator that gives it back."""
    _say_so()
    return compile if model is None else model


def compile_in_place(module: Any, **options: Any) -> None:
    """`Module.compile`."""
    _say_so()


def _annotation(function: Any = None, *args: Any, **options: Any) -> Any:
    """A decorator that speaks only to a compiler, with or without arguments."""
    return function if callable(function) else _annotation


jit = namespace(
    "jit",
    script=lambda obj, *args, **options: compile(obj),
    trace=lambda func, *args, **options: compile(func),
    export=_annotation,
    ignore=_annotation,
    unused=_annotation,
    annotate=lambda the_type, the_value: the_value,
    is_scripting=lambda: False,
    is_tracing=lambda: False,
    Final=typing.Final,
)
compiler = namespace("compiler", compile=compile, disable=_annotation, is_compiling=lambda: False)
