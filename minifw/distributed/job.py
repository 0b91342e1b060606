"""This process's part in an MPI job: waiting for the other ranks, and ending with them.

MPI starts when this module is imported, and can do so only once in a process.
"""

from __future__ import annotations

import atexit
import functools
import os
import signal
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from minifw.backends import native
from minifw.backends.native.cores import allowed_cores
from minifw.distributed import launch
from minifw.distributed.watchman import watchman

try:
    import mpi4py

    mpi4py.rc.finalize = False  # `_end_mpi` does it
    from mpi4py import MPI
except (ImportError, RuntimeError) as error:
    watchman.dismiss()
    raise RuntimeError(
        f"minifw.distributed needs mpi4py and MPI ({error}); install minifw's extra `mpi`"
    ) from error

everyone = MPI.COMM_WORLD
rank, size = everyone.Get_rank(), everyone.Get_size()
neighbours = everyone.Split_type(MPI.COMM_TYPE_SHARED)  # the ranks on this machine

# The collective steps, by the ranks that take part in them, each of which counts them alike.
steps_begun = Counter[frozenset[int]]()

_farewells = everyone.Dup()
# The ranks whose programs have ended, with their `steps_begun`, and when that became known here.
_departed: dict[int, tuple[Counter[frozenset[int]], float]] = {}
_PATIENCE = 0.05  # seconds, after which a waiting rank naps between its polls
_LATE = 1.0  # seconds by which a rank's last message may trail its farewell
_SLOW_LINK = 1e7  # bytes a second
_process = os.getpid()


def absent_from_step(members: Sequence[int]) -> list[int]:
    """Those of a group's ranks that have ended before its current step."""
    key = frozenset(members)
    return [k for k in members if k in _departed and _departed[k][0][key] < steps_begun[key]]


def all_gone(peers: Sequence[int], nbytes: int) -> list[int]:
    """The ranks, if all ended so long ago that no message of that size can still be on its way."""
    cutoff = time.monotonic() - _LATE - nbytes / _SLOW_LINK
    return list(peers) if all(k in _departed and _departed[k][1] < cutoff for k in peers) else []


_give_way = getattr(os, "sched_yield", lambda: time.sleep(0))


def wait(
    requests: list[Any], timeout: float, what: str, nbytes: int, absent: Callable[[], list[int]]
) -> None:
    """Wait for requests, unless a rank is `absent`. MPI's own wait would spin, maybe for ever."""
    start = time.monotonic()
    while not MPI.Request.Testall(requests):
        waited = time.monotonic() - start
        if waited < _PATIENCE:
            _give_way()
            continue
        if waited > nbytes / _SLOW_LINK:  # until then data may be moving, a little at each poll
            time.sleep(min(waited * 1e-4, 0.005))
        _read_farewells()
        if missing := absent():
            raise RuntimeError(f"{what}: rank {missing[0]} has ended without taking part")
        if waited > timeout:
            raise TimeoutError(f"{what}: the other ranks have not answered in {timeout:g} seconds")


def _read_farewells() -> None:
    while message := _farewells.improbe():
        other, steps = message.recv()
        _departed[other] = steps, time.monotonic()


def _take_leave(*_: Any) -> None:
    """Tell the others, so that none waits for this rank in vain; then wait until all have."""
    sent = [_farewells.isend((rank, steps_begun), other) for other in range(size)]
    while len(_departed) < size:
        time.sleep(0.002)
        _read_farewells()
    MPI.Request.waitall(sent)
    watchman.dismiss()


def _end_mpi() -> None:
    if os.getpid() == _process and not MPI.Is_finalized():
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the ranks that still work
        MPI.Finalize()


def _share_cores() -> None:
    """A core that several ranks may use counts in part for each."""
    own = allowed_cores()
    users = Counter(core for cores in neighbours.allgather(own) for core in cores)
    native.limit_default_threads(sum(1 / users[core] for core in own), neighbours.Get_size())


# MPI deletes this attribute as it begins to end, even if it is the program that ends it.
MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=_take_leave), None)
atexit.register(_end_mpi)
launch.stop_job = functools.partial(everyone.Abort, 1)
if size > 1:
    launch.end_job_on_exception(rank)
_share_cores()
watchman.report_start()
