"""The error for a PyTorch name that minifw lacks."""

from __future__ import annotations

import contextlib
import difflib
import dis
import operator
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import minifw

# Where the most useful name is not the one that is spelled most alike.
_INSTEAD = {
    "torch.as_strided": "torch.Tensor.unfold",
    "torch.histc": "torch.bincount",
    "torch.histogram": "torch.bincount",
    "torch.jit.load": "torch.load",
    "torch.jit.save": "torch.save",
    "torch.nn.SyncBatchNorm": "torch.nn.BatchNorm2d",
    "torch.sparse_coo_tensor": "minifw.SelectedRows",
    "torch.Tensor.to_sparse": "minifw.SelectedRows",
    "torchvision.transforms.v2": "torchvision.transforms",
}


def explain(path: str, owner: Any, name: str) -> str:
    """That `path.name` is missing, and what is nearest to it in `owner`, which is at `path`."""
    offered = getattr(owner, "__all__", None) or [
        known
        for known in dir(owner)
        if known[0] != "_" and not isinstance(vars(owner).get(known), _MissingMethod)
    ]
    alike = [f"{path}.{known}" for known in difflib.get_close_matches(name, offered, 1, 0.7)]
    nearest = _INSTEAD.get(f"{path}.{name}") or (alike or [path])[0]
    return f"minifw does not have {path}.{name}; the nearest thing that it has is {nearest}"


def explain_in_module(path: str, module: ModuleType) -> None:
    """Have a module, which PyTorch programs know as `path`, explain the names that it lacks."""
    own = vars(module).get("__getattr__")

    def __getattr__(name: str) -> Any:
        if own:
            with contextlib.suppress(AttributeError):
                return own(name)
        if name.startswith("__"):
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        # `from ... import` would swap an AttributeError's message for one of its own.
        caller = sys._getframe(1)
        if caller.f_code.co_code[caller.f_lasti] == dis.opmap["IMPORT_FROM"]:
            raise ImportError(explain(path, module, name), name=path)
        raise AttributeError(explain(path, module, name), name=name, obj=_NO_SUGGESTIONS)

    vars(module)["__getattr__"] = __getattr__
    vars(module).setdefault("__path__", [])  # so that an import of a submodule gets an answer too


_NO_SUGGESTIONS = object()  # Python would add a "Did you mean" from the attributes of `obj`


class _MissingMethod:
    """A `__getattr__` on Tensor would slow every op, so each missing name gets one of these."""

    def __init__(self, path: str, owner: type, name: str) -> None:
        self.path, self.owner, self.name = path, owner, name

    def __get__(self, instance: Any, kind: type) -> Any:
        message = explain(self.path, self.owner, self.name)
        raise AttributeError(message, name=self.name, obj=_NO_SUGGESTIONS)


def explain_in_classes() -> None:
    """Have the main classes explain those of PyTorch's methods and attributes that they lack."""
    for paragraph in Path(__file__).with_name("missing_methods.txt").read_text().split("\n\n"):
        path, *names = paragraph.split()
        owner = operator.attrgetter(path)(minifw)
        for name in names:
            setattr(owner, name, _MissingMethod(f"torch.{path}", owner, name))
