"""Automatic differentiation: the tape, its backward pass, and ops of your own."""

import importlib
from typing import Any

from minifw.autograd import function
from minifw.autograd.engine import backward, grad
from minifw.autograd.function import Function
from minifw.autograd.grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled

__all__ = [
    "Function", "GradcheckError", "Variable", "backward", "detect_anomaly", "enable_grad",
    "function", "functional", "grad", "gradcheck", "gradcheck_report", "gradgradcheck",
    "inference_mode", "no_grad", "set_detect_anomaly", "set_grad_enabled",
]  # fmt: skip

# The public names that are not bound above load on first use.
_HOMES = {
    **dict.fromkeys(
        ("GradcheckError", "gradcheck", "gradcheck_report", "gradgradcheck"), "testing"
    ),
    **dict.fromkeys(("detect_anomaly", "set_detect_anomaly"), "inspection.anomaly"),
    "Variable": "legacy",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"minifw.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
