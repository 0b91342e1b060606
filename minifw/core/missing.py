"""The error for a PyTorch name that minifw lacks."""

from __future__ import annotations

import opcode
import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar

_Class = TypeVar("_Class", bound=type)

_GET_VISION = (
    "install the real torchvision, which runs on minifw: pip install --no-deps torchvision"
)
_EAGER = "run the model as it is"

# What to do instead, for the names that start so. The first that fits counts.
_ADVICE = {
    "torchvision.": _GET_VISION,
    "torch.jit.load torch.jit.save": "store the state_dict with torch.save and torch.load",
    "torch.fx": "for the values within a model, use forward hooks",
    "torch.jit torch.Script torch.export torch._dynamo torch._inductor": _EAGER,
    "torch.onnx": "save the state_dict, and export it where PyTorch is installed",
    "torch.ao torch.quant torch.nn.quant torch.qint torch.quint": "use bfloat16 to save memory",
    "torch.sparse_ torch.Tensor.to_sparse_": "use the COO layout: to_sparse, sparse_coo_tensor",
    "torch.nested": "pad the tensors, with nn.utils.rnn.pad_sequence",
    "torch.nn.attention.flex": "use scaled_dot_product_attention with a mask",
    "torch.distributed.": "use DistributedDataParallel and the collective calls",
    "torch.utils.cpp_extension": "write the op as an autograd.Function",
}


def _listed() -> dict[str, list[str]]:
    """The names that PyTorch has: all that a class lacks, and those that look like one of ours."""
    with open(os.path.join(os.path.dirname(__file__), "missing_names.txt")) as file:
        return {owner: names for owner, *names in map(str.split, file.read().split("\n\n"))}


_LISTED = _listed()


def _advice(full_name: str) -> str | None:
    fitting = (text for starts, text in _ADVICE.items() if full_name.startswith((*starts.split(),)))
    return next(fitting, None)


def left_out(full_name: str) -> str:
    """That minifw lacks one of PyTorch's names, and what to do."""
    advice = _advice(full_name) or 'see "What is missing" in its manual, or run this on PyTorch'
    return f"minifw leaves out {full_name}; {advice}"


def misspelt(name: str, owner: Any) -> str | None:
    """The one of the owner's names that differs from this by a slip of the hand, if any."""
    offered = getattr(owner, "__all__", None) or [
        known
        for known in dir(owner)
        if known[0] != "_" and not isinstance(vars(owner).get(known), _MissingMethod)
    ]
    alike = [known for known in offered if _shortened(known) & _shortened(name)]
    alike.sort(key=lambda known: (sorted(known.lower()) != sorted(name.lower()), known[-1] == "_"))
    return alike[0] if alike and name[0] != "_" and len(name) > 2 else None


def _shortened(name: str) -> set[str]:
    """It, and it with one letter gone. Two names that are one slip apart have one in common."""
    return {(name[:k] + name[k + 1 :]).lower() for k in range(len(name) + 1)}


def explain(path: str, owner: Any, name: str) -> str:
    """Why `path.name` is missing from `owner`, which is at `path`."""
    may_be_slip = name not in _LISTED["lookalikes"] and not path.endswith(f".{name}")
    if may_be_slip and (meant := misspelt(name, owner)):
        return f"{path} has no {name!r}; did you mean {meant!r}?"
    return left_out(f"{path}.{name}")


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

    def __init__(self, path: str, name: str) -> None:
        self.path, self.name = path, name

    def __get__(self, instance: Any, kind: type) -> Any:
        message = left_out(f"{self.path}.{self.name}")
        raise AttributeError(message, name=self.name, obj=_NO_SUGGESTIONS)


def explains_missing(path: str) -> Callable[[_Class], _Class]:
    """A class decorator: its class explains those of PyTorch's methods that it lacks."""

    def decorate(cls: Any) -> Any:
        for name in _LISTED[path]:
            setattr(cls, name, _MissingMethod(f"torch.{path}", name))
        listed = cls.__dir__
        cls.__dir__ = lambda self: [
            n for n in listed(self) if n not in _LISTED[path] or hasattr(self, n)
        ]
        return cls

    return decorate
