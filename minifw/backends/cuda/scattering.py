"""Writes that CuPy's own would get wrong.

CuPy reads a source while it overwrites it, wraps a bad position round, and lets writes to one
element race. Here a source is read first, a write with a bad position does nothing at all, and
under `use_deterministic_algorithms` one thread makes all the writes to an element, in order.
"""

from __future__ import annotations

from typing import Any

import cupy
import numpy as np

from minifw.backends import arrays
from minifw.backends.arrays import Array
from minifw.backends.cuda import runtime

__all__ = ["assign", "assign_at", "scatter_add"]

# The indexed axes are taken as one axis of rows. This brings one more of them into it.
_find_rows = cupy.ElementwiseKernel(
    "T position, int64 size, int64 outer",
    "int64 row, raw bool spoilt",
    """
    if (position < -size || position >= size) spoilt[0] = true;
    row = outer * size + (position < 0 ? position + size : position);
    """,
    "minifw_find_rows",
)


def _writer(name: str, code: str, *parameters: str) -> Any:
    """A kernel with a thread for each of the values, which are `width` for each of `rows`."""
    inputs = ", ".join(["raw T values, raw int64 rows, int64 width, raw bool spoilt", *parameters])
    body = f"const long long item = i / width, column = i % width; if (!spoilt[0]) {{ {code} }}"
    preamble = "#include <cupy/atomics.cuh>"
    return cupy.ElementwiseKernel(inputs, "raw T table", body, f"minifw_{name}", preamble=preamble)


_assign_rows = _writer("assign_rows", "table[rows[item] * width + column] = values[i];")
_add_rows = _writer("add_rows", "atomicAdd(&table[rows[item] * width + column], values[i]);")
# `order` sorts the rows. The thread at the start of a run of equal ones takes the whole run.
_EACH_OF_RUN = """
const long long row = rows[order[item]];
if (item == 0 || rows[order[item - 1]] != row) {{
  for (long long k = item; k < order.size() && rows[order[k]] == row; ++k) {{
    table[row * width + column] {} values[order[k] * width + column];
  }}
}}
"""
_assign_in_order = _writer("assign_in_order", _EACH_OF_RUN.format("="), "raw int64 order")
_add_in_order = _writer("add_in_order", _EACH_OF_RUN.format("+="), "raw int64 order")


def _apart_from(target: Array, values: Any) -> Any:
    return values.copy() if runtime.holds(values) and arrays.overlap(values, target) else values


def _write(racing: Any, in_order: Any, target: Array, index: tuple[Any, ...], values: Any) -> None:
    axes = [axis for axis, item in enumerate(index) if not isinstance(item, slice)]
    table = cupy.moveaxis(target, axes, range(len(axes)))
    named, rest = np.broadcast_shapes(*(index[k].shape for k in axes)), table.shape[len(axes) :]
    # The positions' axes stand in place of the indexed ones, or first if those are not adjacent.
    start = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    values = cupy.asarray(_apart_from(target, values), target.dtype)
    values = cupy.broadcast_to(values, (*rest[:start], *named, *rest[start:]))
    if not values.size:
        return
    values = cupy.moveaxis(values, range(start, start + len(named)), range(len(named)))
    rows, spoilt = cupy.empty(named, np.int64), cupy.zeros(1, bool)
    for axis in axes:
        _find_rows(index[axis], target.shape[axis], 0 if axis == axes[0] else rows, rows, spoilt)
    operands = values.reduced_view(), rows.ravel(), values.size // rows.size, spoilt
    if runtime.determinism.required:
        in_order(*operands, rows.ravel().argsort(), table.reduced_view(), size=values.size)
    else:
        racing(*operands, table.reduced_view(), size=values.size)


def assign(target: Array, value: Any) -> None:
    # `x[0] += 1` ends by assigning x[0] to itself, which CuPy skips.
    is_target = runtime.holds(value) and value.data.ptr == target.data.ptr
    is_target = is_target and (value.shape, value.strides) == (target.shape, target.strides)
    target[...] = value if is_target else _apart_from(target, value)


def assign_at(target: Array, index: tuple[Any, ...], values: Any) -> None:
    _write(_assign_rows, _assign_in_order, target, index, values)


def scatter_add(target: Array, index: tuple[Any, ...], values: Any) -> Any:
    """The reference widens or splits the types that have no atomics, and comes back here."""
    if target.itemsize < 4 or arrays.is_complex(target) or not any(map(runtime.holds, index)):
        return NotImplemented
    return _write(_add_rows, _add_in_order, target, index, values)
