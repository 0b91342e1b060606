"""Matrices of the powers of a vector."""

from __future__ import annotations

from typing import TYPE_CHECKING

from minifw.core.dtypes import ANY, COMPLEX, NUMBERS
from minifw.ops.array.indexing import steps
from minifw.ops.base.arguments import array_of, check_numeric
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def _powers(x: Tensor, count: int) -> Tensor:
    """The first `count` powers along a new last axis. Integers become int64."""
    factors = x[..., None].expand(*x.shape, count)
    return factors.masked_fill(steps(x, count) == 0, 1).cumprod(-1)


@op(ANY)
def vander(x: Tensor, N: int | None = None, increasing: bool = False) -> Tensor:
    """A column for each power of a vector, from N - 1 down to 0. By default it is square."""
    if array_of("vander", x).ndim != 1 or (N is not None and N < 0):
        raise RuntimeError(f"vander: needs a vector and N >= 0, but got {list(x.shape)} and N={N}")
    powers = _powers(x, len(x) if N is None else N)
    return powers if increasing else powers.flip(-1)


@op(NUMBERS + COMPLEX, home="linalg", name="vander")
def linalg_vander(x: Tensor, *, N: int | None = None) -> Tensor:
    """For each vector in the last axis, a column for each of its powers from 0 up to N - 1."""
    check_numeric("linalg.vander", x)
    vectors = x if x.ndim else x[None]
    count = vectors.shape[-1] if N is None else N
    if count < 2:
        raise RuntimeError(f"linalg.vander: N must be at least 2, but is {count}")
    return _powers(vectors, count)
