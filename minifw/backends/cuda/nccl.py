"""Collective operations from GPU to GPU, through CuPy's wrapper of NCCL."""

from __future__ import annotations

import socket
import warnings
from collections.abc import Callable
from typing import Any

import cupy

from minifw.backends.arrays import FLOAT32, Array, is_float, is_half
from minifw.backends.cuda import runtime

with warnings.catch_warnings(action="ignore"):  # CuPy warns if the library is not there
    from cupy.cuda import nccl

_METHODS = {
    "all_gather": "allGather",
    "all_reduce": "allReduce",
    "broadcast": "broadcast",
    "reduce": "reduce",
    "reduce_scatter": "reduceScatter",
}
_REDUCED_TYPES = ("float32", "float64", "int8", "int32", "int64", "uint8")


def connect(index: int, rank: int, gather: Callable[[bytes], list[bytes]]) -> Line | None:
    """A line from that GPU to the other ranks', if all have NCCL and each has a GPU of its own."""
    place = f"{socket.gethostname()} {cupy.cuda.Device(index).pci_bus_id}" if nccl.available else ""
    places = gather(place.encode())
    if not all(places) or len(set(places)) < len(places):
        return None
    with runtime.using(index):
        key = gather(b"" if rank else nccl.get_unique_id())[0]
        return Line(nccl.NcclCommunicator(len(places), key, rank), index)


class Line:
    """A communicator, with a stream of its own so that a backward pass can go on beside it."""

    def __init__(self, communicator: Any, index: int) -> None:
        self._communicator, self._index = communicator, index
        self._stream = cupy.cuda.Stream(non_blocking=True)

    def start(
        self, kind: str, values: Array, length: int, op: str | None, root: int | None
    ) -> Callable[[], Array] | None:
        """As `Channel.start`, for a result of that length; or None for what NCCL cannot reduce."""
        # In a half type, NCCL would round and might overflow at each rank that it passes.
        dtype = FLOAT32 if op and is_half(values) else values.dtype
        if op is None:
            settings = [values.nbytes, nccl.NCCL_UINT8]
        elif op in ("MAX", "MIN") and is_float(values):  # NCCL's pass over a NaN
            return None
        elif dtype.name in _REDUCED_TYPES and hasattr(nccl, f"NCCL_{op}"):
            names = dtype.name.upper(), op
            settings = [length, *(getattr(nccl, f"NCCL_{name}") for name in names)]
        else:
            return None
        settings += [] if root is None else [root]
        with runtime.using(self._index):
            buffers = cupy.ascontiguousarray(values, dtype), cupy.empty(length, dtype)
            self._stream.wait_event(cupy.cuda.get_current_stream().record())
            call = getattr(self._communicator, _METHODS[kind])
            call(*(buffer.data.ptr for buffer in buffers), *settings, self._stream.ptr)
            done = self._stream.record()

        def result() -> Array:  # until then it keeps both buffers from going back to the pool
            with runtime.using(self._index):
                cupy.cuda.get_current_stream().wait_event(done)
                return buffers[1].astype(values.dtype, copy=False)

        return result
