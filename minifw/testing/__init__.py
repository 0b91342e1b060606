"""Tools for testing ops: comparing tensors, checking gradients, and whole test cases."""

import importlib
from typing import TYPE_CHECKING, Any

from minifw.testing.checks import gradcheck, gradcheck_report, gradgradcheck
from minifw.testing.comparison import assert_close
from minifw.testing.inputs import distinct_values, non_contiguous
from minifw.testing.report import GradcheckError, GradcheckReport, InputReport
from minifw.testing.support import supported_dtypes, supported_ops

if TYPE_CHECKING:
    from minifw.testing.op_test import OpTest

__all__ = [
    "GradcheckError", "GradcheckReport", "InputReport", "OpTest", "assert_close",
    "distinct_values", "gradcheck", "gradcheck_report", "gradgradcheck", "non_contiguous",
    "supported_dtypes", "supported_ops",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name == "OpTest":  # the only part that needs pytest
        return importlib.import_module(f"{__name__}.op_test").OpTest
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
