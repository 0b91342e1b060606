"""The GPU's kernels and runtime, on CuPy. Importing this package does not import CuPy."""

import importlib
from typing import Any

__all__ = [
    "enable_flash_sdp", "enable_math_sdp", "enable_mem_efficient_sdp", "is_built", "matmul",
    "sdp_kernel",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name in __all__:  # PyTorch's switches
        return getattr(importlib.import_module("minifw.compat.settings"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
