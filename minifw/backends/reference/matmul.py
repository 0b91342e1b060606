"""The matrix product."""

from __future__ import annotations

from minifw.backends.arrays import Array
from minifw.backends.dispatch import float32_kernel


@float32_kernel
def matmul(a: Array, b: Array, bias: Array | None = None) -> Array:
    """a @ b over the last two axes, broadcast over the others, plus a bias for each column."""
    product = a @ b
    if bias is not None:
        product += bias
    return product
