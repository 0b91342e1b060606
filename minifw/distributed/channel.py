"""Operations among ranks on dense arrays: by MPI, or for a GPU's by NCCL if that is there."""

from __future__ import annotations

import functools
import itertools
import weakref
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from minifw.backends import arrays
from minifw.backends.arrays import Array
from minifw.backends.cuda import runtime
from minifw.backends.dispatch import quietly, widen
from minifw.distributed import job
from minifw.distributed.job import MPI

# Each takes an array to send, one to receive into, and then a reduction, a root, or both.
_MPI_CALLS = {
    "all_gather": MPI.Intracomm.Iallgather,
    "all_reduce": MPI.Intracomm.Iallreduce,
    "reduce": MPI.Intracomm.Ireduce,
    "reduce_scatter": MPI.Intracomm.Ireduce_scatter_block,
}
_FOR_BOOLEANS = {"SUM": "LOR", "MAX": "LOR", "BOR": "LOR", "BXOR": "LXOR"}  # the others are LAND

_LARGEST_MESSAGE = 1 << 30  # bytes; Open MPI counts in 32 bits

# MPI writes into a request's arrays until it is done, even if an error has ended the wait for it.
_in_flight: dict[int, Any] = {}


class Channel:
    """A line among some ranks, on which each has to start the same collectives in the same order.

    Making one is collective too. `start` gives a function that waits, and returns the result. A
    root or a peer is a position among `members`, which are the job's ranks that `parent` joins.
    """

    def __init__(
        self, timeout: float, may_use_nccl: bool, members: Sequence[int], parent: Any = job.everyone
    ) -> None:
        self.timeout, self.may_use_nccl = timeout, may_use_nccl
        self.members, self.rank, self.size = members, parent.rank, parent.size
        job.steps_begun[frozenset(members)] += 1
        self._comm, request = parent.Idup()
        self._finisher("joining the other ranks", [request])()
        self._nccl = functools.cache(functools.partial(_connect_gpus, weakref.proxy(self)))
        weakref.finalize(self, self._comm.free).atexit = False

    def twin(self) -> Channel:
        """Another line among the same ranks."""
        return Channel(self.timeout, self.may_use_nccl, self.members, self._comm)

    def among(self, members: Sequence[int], timeout: float, may_use_nccl: bool) -> Channel | None:
        """A line among some of the ranks, or None on the others. All have to call this."""
        self.announce(f"new_group of {list(members)}")()  # after that, MPI cannot wait in vain
        place = (0, members.index(job.rank)) if job.rank in members else (MPI.UNDEFINED, 0)
        part = self._comm.Split(*place)
        channel = Channel(timeout, may_use_nccl, members, part) if part else None
        part.free()
        return channel

    def _finisher(
        self, what: str, requests: list[Any], *held: Array, peers: Sequence[int] | None = None
    ) -> Callable[..., None]:
        _in_flight[id(requests)] = requests, held
        nbytes = sum(array.nbytes for array in held)

        def absent() -> list[int]:
            return (
                job.absent_from_step(self.members) if peers is None else job.all_gone(peers, nbytes)
            )

        def finish(timeout: float | None = None) -> None:
            job.wait(requests, timeout or self.timeout, what, nbytes, absent)
            del _in_flight[id(requests)]

        return finish

    def start(
        self, kind: str, values: Array, op: str | None = None, root: int | None = None
    ) -> Callable[[], Array]:
        """Begin a collective on a flat array, which is left as it is. The result is flat too."""
        if op == "SUM" and arrays.is_complex(values):  # NCCL knows only their parts
            summed = self.start(kind, arrays.copy(values).view(values.real.dtype), op, root)
            return lambda: summed().view(values.dtype)
        count = {"all_gather": values.size * self.size, "reduce_scatter": values.size // self.size}
        length, device = count.get(kind, values.size), arrays.device_of(values)
        by_nccl = device.index is not None and self.may_use_nccl and self._nccl(device.index)
        if by_nccl and (finish := by_nccl.start(kind, values, length, op, root)):
            return finish

        sent = np.ascontiguousarray(arrays.to_host(values))
        if op is None:  # as bytes, since MPI has no half types
            sent, length = sent.view(np.uint8), length * sent.itemsize
        else:
            sent, op = widen(sent), _FOR_BOOLEANS.get(op, "LAND") if sent.dtype == np.bool_ else op
        # A recycled buffer: the page faults of a new one take longer than the call itself.
        received = sent.copy() if kind == "broadcast" else quietly(np.empty, length, sent.dtype)
        requests, *buffers = zip(*self._send(kind, sent, received, op, root), strict=True)
        wait = self._finisher(kind, list(requests), *itertools.chain(*buffers))

        def result() -> Array:
            wait()
            own = received if op else received.view(values.dtype)
            return arrays.to_device(quietly(np.asarray, own, values.dtype), device)

        return result

    def _send(
        self, kind: str, sent: Array, received: Array, op: str | None, root: int | None
    ) -> Iterator[tuple[Any, Array, Array]]:
        """Start a collective, in pieces if it is large. Gives each request with its two arrays."""
        too_large = max(sent.nbytes, received.nbytes) > _LARGEST_MESSAGE
        settings = [getattr(MPI, op)] if op else []
        settings += [] if root is None else [root]
        if too_large and kind == "all_gather":
            rows = received.reshape(self.size, -1)
            rows[self.rank] = sent
            for rank, row in enumerate(rows):
                yield from self._send("broadcast", row, row, None, rank)
        elif too_large:
            if kind == "reduce":  # Open MPI's own is very slow at such sizes
                kind, root = "all_reduce", None
            rows = sent.reshape(self.size if kind == "reduce_scatter" else 1, -1)
            step = _LARGEST_MESSAGE // (len(rows) * sent.itemsize)
            for piece in (slice(start, start + step) for start in range(0, received.size, step)):
                yield from self._send(kind, rows[:, piece].ravel(), received[piece], op, root)
        elif kind == "broadcast":
            yield self._comm.Ibcast(received, *settings), sent, received
        else:
            yield _MPI_CALLS[kind](self._comm, sent, received, *settings), sent, received

    def gather_bytes(self, own: bytes) -> list[bytes]:
        """What each rank passes, of any length."""
        lengths = self.start("all_gather", np.array([len(own)]))().tolist()
        parts = [np.empty(length, np.uint8) for length in lengths]
        parts[self.rank] = np.frombuffer(own, np.uint8)
        results = [self.start("broadcast", part, root=rank) for rank, part in enumerate(parts)]
        return [result().tobytes() for result in results]

    def announce(self, step: str) -> Callable[[], None]:
        """Begin a collective step. The function that this gives raises unless all began the same.

        MPI would mix up the data of calls that do not match, or wait for ever.
        """
        job.steps_begun[frozenset(self.members)] += 1
        digest = zlib.crc32(step.encode())
        extremes = np.array([digest, -digest])
        request = self._comm.Iallreduce(MPI.IN_PLACE, extremes, MPI.MAX)
        wait = self._finisher(step, [request], extremes)

        def check() -> None:
            wait()
            if extremes.sum():
                steps = [text.decode() for text in self.gather_bytes(step.encode())]
                other = next(rank for rank, text in enumerate(steps) if text != steps[0])
                raise RuntimeError(
                    f"the ranks are out of step: rank {self.members[0]} is at {steps[0]}, but rank "
                    f"{self.members[other]} at {steps[other]}; all have to make the same "
                    "collective calls in the same order"
                )

        return check


def make_progress() -> None:
    """Let MPI work on what has been started, which it does only within its own calls."""
    for requests, _ in list(_in_flight.values()):
        MPI.Request.Testall(requests)


def _connect_gpus(channel: Channel, index: int) -> Any:
    return runtime.part("nccl").connect(index, channel.rank, channel.gather_bytes)
