"""Automatic differentiation: the tape, its backward pass, and ops of your own."""

import importlib
from typing import Any

from minifw.autograd import function
from minifw.autograd.engine import backward, grad
from minifw.autograd.function import Function
from minifw.autograd.grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled

__all__ = [
    "Function", "GradcheckError", "Variable", "backward", "enable_grad", "function", "functional",
    "grad", "gradcheck", "gradcheck_report", "gradgradcheck", "inference_mode", "no_grad",
    "set_grad_enabled",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    # The public names that are not bound above stand on the whole library, and load on first use.
    if name == "functional":
        return importlib.import_module(f"{__name__}.{name}")
    if name in __all__:
        home = "minifw.legacy" if name == "Variable" else "minifw.testing"
        return getattr(importlib.import_module(home), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
