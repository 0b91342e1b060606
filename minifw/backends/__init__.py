"""Kernels: arrays in, arrays out. Nothing here knows of Tensor or the tape."""

import importlib
from typing import Any

from minifw.backends import cuda, native

__all__ = ["cuda", "cudnn", "mkldnn", "mps", "native"]


def __getattr__(name: str) -> Any:
    if name in __all__:  # PyTorch's switches
        return getattr(importlib.import_module("minifw.compat.settings"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
