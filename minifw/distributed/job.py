"""This process's part in an MPI job: waiting for the other ranks, and ending with them.

MPI starts when this module is imported, and can do so only once in a process.
"""

from __future__ import annotations

import atexit
import functools
import os
import time
from collections import Counter
from typing import Any

from minifw.backends import native
from minifw.backends.native.cores import allowed_cores
from minifw.distributed import launch

try:
    import mpi4py

    mpi4py.rc.finalize = False  # `_leave` does it
    from mpi4py import MPI
except (ImportError, RuntimeError) as error:
    raise RuntimeError(
        f"minifw.distributed needs mpi4py and MPI ({error}); install minifw's extra `mpi`"
    ) from error

everyone = MPI.COMM_WORLD
rank, size = everyone.Get_rank(), everyone.Get_size()
neighbours = everyone.Split_type(MPI.COMM_TYPE_SHARED)  # the ranks on this machine

steps_begun = 0  # the collective steps of all groups, which every rank counts alike

_farewells = everyone.Dup()
_departed: dict[int, int] = {}  # the ranks whose programs have ended, with their `steps_begun`
_PATIENCE = 0.05  # seconds, after which a waiting rank naps between its polls
_process = os.getpid()


def wait(request: Any, timeout: float, what: str) -> None:
    """Wait for a request of the current step. MPI's own wait would spin, and might never end."""
    start = time.monotonic()
    while not request.Test():
        waited = time.monotonic() - start
        if waited < _PATIENCE:
            os.sched_yield()
            continue
        time.sleep(min(waited * 1e-4, 0.005))
        _read_farewells()
        if missing := [other for other, steps in _departed.items() if steps < steps_begun]:
            raise RuntimeError(f"{what}: rank {missing[0]} has ended without taking part")
        if waited > timeout:
            raise TimeoutError(f"{what}: the other ranks have not answered in {timeout:g} seconds")


def _read_farewells() -> None:
    while message := _farewells.improbe():
        other, steps = message.recv()
        _departed[other] = steps


def _leave() -> None:
    """Tell the others, so that none waits for this rank in vain; then end MPI along with them."""
    if os.getpid() != _process or MPI.Is_finalized():
        return
    sent = [_farewells.isend((rank, steps_begun), other) for other in range(size)]
    while len(_departed) < size:
        time.sleep(0.002)
        _read_farewells()
    MPI.Request.waitall(sent)
    MPI.Finalize()


def _share_cores() -> None:
    """A core that several ranks may use counts in part for each."""
    own = allowed_cores()
    users = Counter(core for cores in neighbours.allgather(own) for core in cores)
    native.limit_default_threads(sum(1 / users[core] for core in own), neighbours.Get_size())


atexit.register(_leave)
launch.stop_job = functools.partial(everyone.Abort, 1)
if size > 1:
    launch.end_job_on_exception(rank)
_share_cores()
