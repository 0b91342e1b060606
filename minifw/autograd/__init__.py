"""Automatic differentiation: the tape, its backward pass, and ops of your own."""

from typing import Any

from minifw.autograd import function
from minifw.autograd.engine import backward, grad
from minifw.autograd.function import Function
from minifw.autograd.grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled

_CHECKERS = ("GradcheckError", "gradcheck", "gradcheck_report", "gradgradcheck")

__all__ = [
    "Function", "GradcheckError", "backward", "enable_grad", "function", "grad", "gradcheck",
    "gradcheck_report", "gradgradcheck", "inference_mode", "no_grad", "set_grad_enabled",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    # The checkers stand on the whole library, so they live in `testing` and load on first use.
    if name in _CHECKERS:
        import importlib

        return getattr(importlib.import_module("minifw.testing"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
