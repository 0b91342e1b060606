"""Checks that run on the GPU, without making the host wait for their outcome.

A failed check leaves a record on the device, which the next read by the host finds and raises.
"""

from __future__ import annotations

from functools import cache

import cupy
import numpy as np

from minifw.backends.arrays import Array
from minifw.backends.cuda import runtime

_complaints: dict[tuple[type[Exception], str], int] = {}  # each with its number, from 1 on
_unread: set[int] = set()  # the GPUs that have run a check since their record was read

# A record is [the number of a complaint, or 0 for none; the offending value]. The first one stays.
REPORT = """
__device__ void report(const long long* record, long long complaint, long long value) {
  unsigned long long* fields = (unsigned long long*)record;
  if (atomicCAS(fields, 0ull, (unsigned long long)complaint) == 0) fields[1] = value;
}
"""

_check_index = cupy.ElementwiseKernel(
    "T index, int64 low, int64 size, raw int64 record, int64 complaint",
    "T safe",
    """
    bool fits = low <= index && index < size;
    safe = fits ? index : size;
    if (!fits) report(&record[0], complaint, index);
    """,
    "minifw_check_index",
    preamble=REPORT,
)

_require = cupy.ElementwiseKernel(
    "bool holds, int64 complaint",
    "raw int64 record",
    "if (!holds) report(&record[0], complaint, 0);",
    "minifw_require",
    preamble=REPORT,
)


@cache
def _record(index: int) -> Array:
    return cupy.zeros(2, np.int64)


def prepare(error: type[Exception], complaint: str) -> tuple[Array, int]:
    """The record and the complaint's number, for a kernel that is about to check something."""
    index = cupy.cuda.runtime.getDevice()
    _unread.add(index)
    return _record(index), _complaints.setdefault((error, complaint), len(_complaints) + 1)


def checked_index(index: Array, low: int, size: int, complaint: str) -> Array:
    """The index, with `size` for any bad element: a read wraps that round, and a write refuses."""
    if not size:  # a read would have nothing to wrap round to
        return NotImplemented
    return _check_index(index, low, size, *prepare(IndexError, complaint))


def require(condition: Array, complaint: str, error: type[Exception] = RuntimeError) -> None:
    record, number = prepare(error, complaint)
    _require(condition, number, record)


def raise_pending() -> None:
    """Raise a GPU's first fault since the last call. What is being read may come from any GPU."""
    for index in sorted(_unread):
        _unread.discard(index)
        with runtime.using(index):
            number, value = _record(index).tolist()
            if not number:
                continue
            _record(index).fill(0)
        error, complaint = list(_complaints)[number - 1]
        raise error(
            f"{complaint.format(value)}. This happened earlier, on cuda:{index}, and results "
            "computed since are not to be trusted; run on the CPU to get the line"
        )
