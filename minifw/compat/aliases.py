"""Making `torch` and `torchvision` modules that offer minifw's names."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

import minifw
from minifw.compat import mentioned, version
from minifw.compat.internals import INTERNALS
from minifw.core import missing, naming
from minifw.core.pytorch_paths import HOMES, Alias, contents, home_of, in_pytorch

STAND_INS = Path(__file__).with_name("stand_ins")

_PATHS = {
    in_pytorch(path): path
    for whole in (*HOMES, *INTERNALS, *mentioned.NAMES)
    for path in (whole.rsplit(".", cut)[0] for cut in range(whole.count(".") + 1))
}
_VERSIONS = {"": version.REPORTED, "vision": version.REPORTED_FOR_VISION}


class _Module(Alias):
    """One of PyTorch's modules. It has minifw's names, and those that only libraries use."""

    __slots__ = ()

    def _home(self) -> Any:
        return home_of(self._path) if self._path in HOMES else _holder(self._path)

    def _find(self, name: str) -> Any:
        path = self._path
        value = contents(path, name, sys) if path in HOMES else getattr(self._home(), name, sys)
        if value is not sys:
            return value
        if name in INTERNALS.get(path, ()):
            found = INTERNALS[path][name]
            return _at(found) if isinstance(found, str) else found
        if name in mentioned.NAMES.get(path, ()):
            return mentioned.stand_in(path, name)
        child = f"{self.__name__}.{name}"
        return importlib.import_module(child) if child in _PATHS else sys

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing a module must not hide the function of its name, such as `weight_norm`.
        if not (isinstance(value, Alias) and self._path in HOMES and contents(self._path, name)):
            super().__setattr__(name, value)


@functools.cache
def _holder(path: str) -> ModuleType:
    """Takes what a program assigns to a module that has no home in minifw."""
    return ModuleType(in_pytorch(path))


def _at(place: str) -> Any:
    module, _, name = place.partition(":")
    found = importlib.import_module(module)
    return getattr(found, name) if name else found


class _Finder:
    """Finds and loads the modules of `torch`, and of `torchvision` unless that is installed."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        parent, _, child = name.rpartition(".")
        is_import = sys._getframe(2).f_code.co_name == "_find_and_load_unlocked"  # else a probe
        if name == "torchvision":
            is_ours = is_import and PathFinder.find_spec(name) is None
        else:
            is_ours = name == "torch" or isinstance(sys.modules.get(parent), _Module)
        if is_ours and name in _PATHS:
            return self.spec_of(name)
        if is_ours and is_import:
            raise ModuleNotFoundError(
                missing.explain(parent, sys.modules[parent], child), name=name
            )
        return None

    def spec_of(self, name: str) -> ModuleSpec:
        return ModuleSpec(name, self, origin=minifw.__file__, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        path = _PATHS[spec.name]
        module = _Module(spec.name, path, __file__=minifw.__file__)
        module._fetched.update(__spec__=spec, __path__=[str(STAND_INS)])
        if path in _VERSIONS:
            module._fetched["__version__"] = _VERSIONS[path]
        return module

    def exec_module(self, module: _Module) -> None:
        module._home()  # which raises if it needs an extra that is not installed


class _InstallingPath(str):
    """A spawned process gets its parent's `sys.path` pickled, and with this entry the aliases."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _installed_at, (str(self),)


def _installed_at(folder: str) -> str:
    install()
    return _InstallingPath(folder)


def _hide_vision_from_probes() -> None:
    """Libraries ask `find_spec` before they use parts of torchvision that `minifw.vision` lacks."""

    @functools.wraps(find_spec := importlib.util.find_spec)
    def unless_vision(name: str, package: str | None = None) -> ModuleSpec | None:
        is_ours = name == "torchvision" and isinstance(sys.modules.get(name), _Module)
        return None if is_ours else find_spec(name, package)

    importlib.util.find_spec = unless_vision


def install() -> None:
    """From now on, `torch` offers minifw's names, and so does `torchvision` unless it is installed.

    This holds for the process, and for those that `multiprocessing` starts from it.
    """
    if any(isinstance(finder, _Finder) for finder in sys.meta_path):
        return
    if hasattr(sys.modules.get("torch"), "Tensor"):
        raise RuntimeError(
            "install: PyTorch has been imported already; call this first, in a new process"
        )
    home_of("distributed")  # a rank finds its variables set, whatever it imports
    naming.package = "torch"
    sys.meta_path.insert(0, finder := _Finder())
    sys.path.insert(1, _InstallingPath(STAND_INS))  # `importlib.metadata` finds a version there
    # It is not imported, as this may be running within the import of a `torch` that it replaces.
    sys.modules["torch"] = finder.create_module(finder.spec_of("torch"))
    _hide_vision_from_probes()
