"""The matrix product."""

from __future__ import annotations

from minifw.backends import native
from minifw.backends.arrays import Array, is_host
from minifw.backends.dispatch import float32_kernel

_HEAVY = 1 << 18  # multiplications; convolutions come here too


@float32_kernel
def matmul(a: Array, b: Array, bias: Array | None = None) -> Array:
    """a @ b over the last two axes, broadcast over the others, plus a bias for each column."""
    product = a @ b
    if is_host(a) and product.size * a.shape[-1] > _HEAVY:
        native.warn_if_missing()
    if bias is not None:
        product += bias
    return product
