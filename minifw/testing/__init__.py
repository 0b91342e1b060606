"""Tools for testing ops: comparing tensors, checking gradients, and whole test cases."""

from typing import TYPE_CHECKING

from minifw.core.lazy import loader as _loader
from minifw.testing.comparison import assert_close
from minifw.testing.gradients.checks import gradcheck, gradcheck_report, gradgradcheck
from minifw.testing.gradients.report import GradcheckError, GradcheckReport, InputReport
from minifw.testing.inputs import distinct_values, non_contiguous
from minifw.testing.support import supported_dtypes, supported_ops

if TYPE_CHECKING:
    from minifw.testing.op_test import OpTest

__all__ = [
    "GradcheckError", "GradcheckReport", "InputReport", "OpTest", "assert_close",
    "distinct_values", "gradcheck", "gradcheck_report", "gradgradcheck", "non_contiguous",
    "supported_dtypes", "supported_ops",
]  # fmt: skip

__getattr__ = _loader(__name__, {"testing.op_test": "OpTest"})  # only it needs pytest
