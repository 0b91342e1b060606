"""Kernels: arrays in, arrays out. Nothing here knows of Tensor or the tape."""

import importlib
import sys
from types import ModuleType
from typing import Any

from minifw.backends import cuda, native, precision

__all__ = ["cuda", "cudnn", "fp32_precision", "mkldnn", "mps", "native"]


def __getattr__(name: str) -> Any:
    if name == "cudnn":
        return importlib.import_module(f"{__name__}.cudnn")
    if name in __all__:  # PyTorch's switches
        return getattr(importlib.import_module("minifw.compat.settings"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


class _WithProperties(ModuleType):
    fp32_precision = precision.everything.as_property()


sys.modules[__name__].__class__ = _WithProperties
