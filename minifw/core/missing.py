"""The error for a PyTorch name that minifw lacks."""

from __future__ import annotations

import importlib
import opcode
import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar

_Class = TypeVar("_Class", bound=type)

# Where the most useful name is not the one that is spelled most alike.
_INSTEAD = {
    "torch.jit.load": "torch.load",
    "torch.jit.save": "torch.save",
    "torch.sparse_csr_tensor": "torch.sparse_coo_tensor",
    "torch.Tensor.to_sparse_csr": "torch.Tensor.to_sparse",
    "torchvision.transforms.v2": "torchvision.transforms",
}


def explain(path: str, owner: Any, name: str) -> str:
    """That `path.name` is missing, and what is nearest to it in `owner`, which is at `path`."""
    offered = getattr(owner, "__all__", None) or [
        known
        for known in dir(owner)
        if known[0] != "_" and not isinstance(vars(owner).get(known), _MissingMethod)
    ]
    alike = importlib.import_module("difflib").get_close_matches(name, offered, 1, 0.7)
    nearest = _INSTEAD.get(f"{path}.{name}") or ".".join([path, *alike])
    return f"minifw does not have {path}.{name}; the nearest thing that it has is {nearest}"


def error(path: str, module: Any, name: str) -> Exception:
    """What the `__getattr__` of a module, which PyTorch programs know as `path`, has to raise."""
    caller = sys._getframe(2)
    is_probe = caller.f_globals.get("__name__", "").startswith(("importlib", "minifw."))
    if is_probe or name.startswith("__"):  # nobody would read the explanation, which takes a while
        return AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
    # `from ... import` would swap an AttributeError's message for one of its own.
    if caller.f_code.co_code[caller.f_lasti] == opcode.opmap["IMPORT_FROM"]:
        return ImportError(explain(path, module, name), name=path)
    return AttributeError(explain(path, module, name), name=name, obj=_NO_SUGGESTIONS)


_NO_SUGGESTIONS = object()  # Python would add a "Did you mean" from the attributes of `obj`


class _MissingMethod:
    """A `__getattr__` on Tensor would slow every op, so each missing name gets one of these."""

    def __init__(self, path: str, owner: type, name: str) -> None:
        self.path, self.owner, self.name = path, owner, name

    def __get__(self, instance: Any, kind: type) -> Any:
        message = explain(self.path, self.owner, self.name)
        raise AttributeError(message, name=self.name, obj=_NO_SUGGESTIONS)


def explains_missing(path: str) -> Callable[[_Class], _Class]:
    """A class decorator: its class explains those of PyTorch's methods that it lacks."""
    with open(os.path.join(os.path.dirname(__file__), "missing_methods.txt")) as file:
        lacking = {owner: names for owner, *names in map(str.split, file.read().split("\n\n"))}

    def decorate(cls: Any) -> Any:
        for name in lacking[path]:
            setattr(cls, name, _MissingMethod(f"torch.{path}", cls, name))
        listed = cls.__dir__
        cls.__dir__ = lambda self: [
            n for n in listed(self) if n not in lacking[path] or hasattr(self, n)
        ]
        return cls

    return decorate
