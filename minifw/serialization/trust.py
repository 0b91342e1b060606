"""The classes and functions that a program allows `load` to call."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

allowed: list[Any] = []


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """Let `load` rebuild objects of these classes, which runs their code on the file's data.

    An item is a class or a function, or a pair of one and its dotted name in the file.
    """
    items = list(safe_globals)
    by_name(items)
    allowed.extend(item for item in items if item not in allowed)


def get_safe_globals() -> list[Any]:
    """What `add_safe_globals` has been given."""
    return list(allowed)


def clear_safe_globals() -> None:
    """Forget what `add_safe_globals` has been given."""
    allowed.clear()


@contextmanager
def safe_globals(safe_globals: Iterable[Any]) -> Iterator[None]:
    """`add_safe_globals`, for a block."""
    added = [item for item in safe_globals if item not in allowed]
    add_safe_globals(added)
    try:
        yield
    finally:
        allowed[:] = [item for item in allowed if item not in added]


def by_name(items: Iterable[Any]) -> dict[str, Any]:
    """The classes and functions among such items, by their names in a file."""
    named = {}
    for item in items:
        if not isinstance(item, tuple) and not hasattr(item, "__qualname__"):
            raise TypeError(f"add_safe_globals: takes classes and functions, but got {item!r}")
        value, name = item if isinstance(item, tuple) else (item, None)
        named[name or f"{value.__module__}.{value.__qualname__}"] = value
    return named
