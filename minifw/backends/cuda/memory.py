"""GPU memory: CuPy's default pool, with a record of its peak and a clear error when it is full."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import cupy

from minifw.backends.cuda.runtime import OutOfMemoryError

pool = cupy.get_default_memory_pool()

# For each GPU: the most bytes that have been in use, and a bound on those in use now.
peaks: defaultdict[int, int] = defaultdict(int)
_bounds: defaultdict[int, int] = defaultdict(int)


def allocate(size: int) -> Any:
    """Memory on the current GPU."""
    try:
        pointer = pool.malloc(size)
    except cupy.cuda.memory.OutOfMemoryError:
        raise OutOfMemoryError(_describe_shortage(size)) from None
    index = pointer.device_id
    _bounds[index] += pointer.mem.size
    if _bounds[index] > peaks[index]:  # the pool is slow to ask, so ask only when it may matter
        _bounds[index] = pool.used_bytes()
        peaks[index] = max(peaks[index], _bounds[index])
    return pointer


def reset_peak() -> None:
    """Start the current GPU's peak again from what is in use."""
    index = cupy.cuda.runtime.getDevice()
    peaks[index] = _bounds[index] = pool.used_bytes()


def format_size(size: int) -> str:
    """A number of bytes, for people."""
    return f"{size / 2**30:.2f} GiB" if size >= 2**30 else f"{size / 2**20:.2f} MiB"


def _describe_shortage(size: int) -> str:
    free, total = cupy.cuda.runtime.memGetInfo()
    limit = f", under CuPy's limit of {format_size(pool.get_limit())}" if pool.get_limit() else ""
    return (
        f"CUDA out of memory: tried to allocate {format_size(size)} on "
        f"cuda:{cupy.cuda.runtime.getDevice()}, which has {format_size(free)} free of "
        f"{format_size(total)}. Tensors hold {format_size(pool.used_bytes())} and the pool "
        f"{format_size(pool.total_bytes())} in all{limit}. Use a smaller batch, evaluate under "
        "no_grad(), or detach() the results that you keep"
    )
