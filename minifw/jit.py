"""Stand-ins for TorchScript, which leave the code to run as it is."""

from __future__ import annotations

from typing import Any, Final

from minifw import compiler

__all__ = [
    "Final", "annotate", "export", "ignore", "is_scripting", "is_tracing", "script",
    "script_if_tracing", "trace", "unused",
]  # fmt: skip

export = ignore = script_if_tracing = unused = compiler.disable
is_scripting = is_tracing = compiler.is_compiling


def script(obj: Any, *args: Any, **options: Any) -> Any:
    """The function or module itself."""
    return compiler.compile(obj)


def trace(func: Any, *args: Any, **options: Any) -> Any:
    """The function or module itself."""
    return compiler.compile(func)


def annotate(the_type: Any, the_value: Any) -> Any:
    """The value itself."""
    return the_value
