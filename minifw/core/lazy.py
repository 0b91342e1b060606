"""Names and modules that load on first use, so that a program pays only for what it touches."""

import importlib
import sys
from collections.abc import Callable, Mapping
from typing import Any

from minifw.core import missing
from minifw.core.pytorch_paths import HOMES, Lazy, in_pytorch


def loader(package: str, homes: Mapping[str, str] = {}, ops: Any = None) -> Callable[..., Any]:
    """A module's `__getattr__`, for the modules within it, and for names from other modules.

    `homes` gives the names for each such module of minifw, separated by spaces, and `ops` is a
    namespace of ops. Any other name is a module if `__all__` or the table of paths has it.
    """
    home_of = {name: f".{home}" for home, names in homes.items() for name in names.split()}
    path = package.partition(".")[2]
    names = vars(sys.modules[package])
    if ops:
        sys.modules[package].__class__ = Lazy

    def load(name: str) -> Any:
        if name in home_of:
            names[name] = getattr(importlib.import_module(home_of[name], "minifw"), name)
        elif ops and name in ops.family_of:
            names[name] = ops.find(name)
        elif f"{path}.{name}".lstrip(".") in HOMES or name in names.get("__all__", ()):
            names[name] = importlib.import_module(f"{package}.{name}")
        else:
            raise missing.error(in_pytorch(path), sys.modules[package], name)
        return names[name]

    return load


def when_imported(name: str, callback: Callable[[Any], None]) -> None:
    """Pass a module to `callback` as soon as it is there, without importing it for that."""
    if name in sys.modules:
        callback(importlib.import_module(name))
    else:
        sys.meta_path.insert(0, _ImportWatcher(name, callback))


class _ImportWatcher:
    def __init__(self, name: str, callback: Callable[[Any], None]) -> None:
        self.name, self.callback = name, callback

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != self.name:
            return None
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in others)))
        self.spec, self.loader, spec.loader = spec, spec.loader, self
        return spec

    def create_module(self, spec: Any) -> Any:
        return self.loader.create_module(spec)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = self.spec.loader = self.loader
        self.loader.exec_module(module)
        self.callback(module)
