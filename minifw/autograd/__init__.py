"""Automatic differentiation: the tape, its backward pass, and ops of your own."""

from minifw.autograd import function
from minifw.autograd.engine import backward, grad
from minifw.autograd.function import Function
from minifw.autograd.grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from minifw.core.lazy import loader as _loader

__all__ = [
    "Function", "GradcheckError", "Variable", "backward", "detect_anomaly", "enable_grad",
    "function", "functional", "grad", "gradcheck", "gradcheck_report", "gradgradcheck",
    "inference_mode", "no_grad", "profiler", "set_detect_anomaly", "set_grad_enabled",
]  # fmt: skip

__getattr__ = _loader(
    __name__,
    {
        "_tensor.legacy": "Variable",
        "inspection.anomaly": "detect_anomaly set_detect_anomaly",
        "testing": "GradcheckError gradcheck gradcheck_report gradgradcheck",
    },
)
