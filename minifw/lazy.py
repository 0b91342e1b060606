"""Public names that load on first use, so that a program pays only for what it touches."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any


def loader(package: str, submodules: str = "", homes: Mapping[str, str] = {}) -> Callable[..., Any]:
    """A package's `__getattr__`, for those of its submodules, and for names from other modules.

    `homes` gives the names for each such module of minifw ("" is the top), separated by spaces.
    """
    home_of = {name: f".{home}" for home, names in homes.items() for name in names.split()}

    def load(name: str) -> Any:
        if name in home_of:
            return getattr(importlib.import_module(home_of[name], "minifw"), name)
        if name in submodules.split():
            return importlib.import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return load
