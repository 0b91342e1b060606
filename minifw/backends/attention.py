"""What the faster attention kernels share: the form of their operands and of their result."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from minifw.backends import arrays
from minifw.backends.arrays import FLOAT32, Array
from minifw.core.layout import axis_order


def is_grouped(q: Array, k: Array) -> bool:
    """Whether each of several heads of the keys serves several of the query's."""
    return bool(q.ndim == k.ndim == 4 and 1 < k.shape[1] < q.shape[1])


def fitted(q: Array, k: Array, v: Array, mask: Array | None) -> tuple[Array, ...]:
    """The operands with one batch shape, and the mask as float32 terms to add to the scores."""
    if not (q.shape[:-2] == k.shape[:-2] == v.shape[:-2] or is_grouped(q, k)):
        batch = np.broadcast_shapes(q.shape[:-2], k.shape[:-2], v.shape[:-2])
        q, k, v = (np.broadcast_to(x, batch + x.shape[-2:]) for x in (q, k, v))
    if mask is None:
        return q, k, v, None
    terms = mask[..., *(slice(None if stride else 1) for stride in mask.strides)]
    if mask.dtype == np.bool_:
        terms = np.where(terms, np.float32(0), np.float32(-math.inf))
    return q, k, v, np.broadcast_to(terms.astype(FLOAT32, copy=False), (*q.shape[:-1], k.shape[-2]))


def rows_like(x: Array, dtype: Any = None) -> Array:
    """An array of that shape with contiguous rows, and its other axes in the same order."""
    order = [axis for axis in axis_order(x) if axis != x.ndim - 1]
    return arrays.empty(x, x.shape, (*order, x.ndim - 1), dtype)


def empty_result(q: Array, k: Array, v: Array, dtype: Any = None) -> Array:
    """An array for the result. It lies in memory as the query does just where PyTorch's would."""
    grouped = is_grouped(q, k)
    if (
        q.ndim == 4
        and (grouped or q.shape[:2] == k.shape[:2] == v.shape[:2])
        and all((x.shape[3:], x.strides[-1]) == (q.shape[3:], x.itemsize) for x in (q, k, v))
    ):
        return rows_like(q, dtype)
    batch = q.shape[:2] if grouped else np.broadcast_shapes(*(x.shape[:-2] for x in (q, k, v)))
    return arrays.namespace(q).empty((*batch, q.shape[-2], v.shape[-1]), dtype or q.dtype)
