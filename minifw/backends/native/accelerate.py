"""On macOS, large products go to NumPy: its Accelerate has matrix units that our tile lacks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from minifw.backends.arrays import Array
from minifw.backends.formulas import FORMULAS

# Smaller products are bound by memory or by the call, and gain nothing.
_LEAST_SIDE, _LEAST_PRODUCTS = 32, 1 << 20


def is_at_hand() -> bool:
    """Whether NumPy's BLAS is Accelerate."""
    config: Any = np.show_config(mode="dicts")
    return config.get("Build Dependencies", {}).get("blas", {}).get("name") == "accelerate"


def _suits_blas(x: Array) -> bool:
    """NumPy multiplies any other matrix by a plain loop."""
    (rows, columns), (down, across) = x.shape[-2:], (step // x.itemsize for step in x.strides[-2:])
    return x.dtype.char in "fd" and (
        (across == 1 and down >= columns) or (down == 1 and across >= rows)
    )


def _product(a: Array, b: Array, bias: Array | None) -> Array | None:
    if type(a) is not np.ndarray or type(b) is not np.ndarray or min(a.ndim, b.ndim) < 2:
        return None
    rows, (depth, columns) = a.shape[-2], b.shape[-2:]
    is_large = (
        min(rows, depth, columns) >= _LEAST_SIDE and rows * depth * columns >= _LEAST_PRODUCTS
    )
    if not (is_large and a.dtype == b.dtype and _suits_blas(a) and _suits_blas(b)):
        return None
    product = np.matmul(a, b, order="C")
    return product if bias is None else np.add(product, bias, out=product)


def products(extension: Any) -> dict[str, Callable[..., Any]]:
    """The kernel that takes the place of the extension's."""

    def matmul(a: Array, b: Array, bias: Array | None = None, formula: int = -1) -> Array:
        if (product := _product(a, b, bias)) is None:
            return extension.matmul(a, b, bias, formula)
        if formula < 0:
            return product
        return getattr(extension, list(FORMULAS)[formula])(product, product)

    return {"matmul": matmul}
