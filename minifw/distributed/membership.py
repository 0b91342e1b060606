"""Joining the group of all ranks, and asking about it."""

from __future__ import annotations

import datetime
import importlib
import importlib.util
import os
from typing import TYPE_CHECKING, Any

from minifw import devices
from minifw.backends.cuda import runtime

if TYPE_CHECKING:
    from minifw.distributed.channel import Channel


class ProcessGroup:
    """All the ranks. There are no smaller groups."""

    def __init__(self, backend: str, channel: Channel, rank: int, size: int) -> None:
        self._backend, self._channel, self._rank, self._size = backend, channel, rank, size

    def rank(self) -> int:
        """This process's number, from 0."""
        return self._rank

    def size(self) -> int:
        """The number of ranks."""
        return self._size

    def _leave(self) -> None:
        group.WORLD = None


class group:
    """`group.WORLD` is the group of all ranks, or None before `init_process_group`."""

    WORLD: ProcessGroup | None = None


def world(caller: str, given: Any = None) -> ProcessGroup:
    """The group that a `group=` argument stands for."""
    if group.WORLD is None:
        raise ValueError(f"{caller}: there is no process group yet; call init_process_group first")
    if given not in (None, group.WORLD):
        raise ValueError(f"{caller}: the only group is that of all ranks, but got {given!r}")
    return group.WORLD


def is_available() -> bool:
    """Whether mpi4py is installed."""
    return importlib.util.find_spec("mpi4py") is not None


def is_nccl_available() -> bool:
    """Whether there is a GPU, and CuPy finds NCCL."""
    return runtime.why_unavailable() is None and runtime.part("nccl").nccl.available


def get_default_backend_for_device(device: devices.DeviceLike) -> str:
    """The name that PyTorch programs pass to `init_process_group` for that device."""
    return "nccl" if str(device).startswith("cuda") else "gloo"


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: datetime.timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    *,
    device_id: devices.DeviceLike | None = None,
) -> None:
    """Join the ranks that were started together. A process started alone is a group of one.

    MPI does the work whichever the backend; all but `"gloo"` let NCCL carry a GPU's tensors. The
    launcher has told the ranks how to meet, so `init_method` has no effect. `world_size` and `rank`
    are only checked. A collective call that waits longer than `timeout` (30 minutes) raises.
    """
    if group.WORLD is not None:
        raise ValueError("init_process_group: it has been called already")
    backend = (backend or "mpi").lower()
    if any(part.rpartition(":")[2] not in ("gloo", "mpi", "nccl") for part in backend.split(",")):
        raise ValueError(f"init_process_group: backend is 'gloo', 'nccl' or 'mpi', not {backend!r}")
    job: Any = importlib.import_module(f"{__package__}.job")
    for name, given, actual in (("WORLD_SIZE", world_size, job.size), ("RANK", rank, job.rank)):
        expected = int(os.environ.get(name, actual)) if given < 0 else given
        if expected != actual:  # each process would train by itself
            raise RuntimeError(
                f"init_process_group: {name.lower()} should be {expected}, but MPI says {actual}; "
                "start the ranks with `minifw run --nproc`, or with the mpiexec of the MPI library "
                "that mpi4py loads"
            )
    local = {"LOCAL_RANK": job.neighbours.rank, "LOCAL_WORLD_SIZE": job.neighbours.size}
    for name, value in {"RANK": job.rank, "WORLD_SIZE": job.size, **local}.items():
        os.environ.setdefault(name, str(value))
    seconds = (timeout or datetime.timedelta(minutes=30)).total_seconds()
    job.steps_begun += 1
    channel = importlib.import_module(f"{__package__}.channel").Channel(seconds, backend != "gloo")
    group.WORLD = ProcessGroup(backend, channel, job.rank, job.size)


def destroy_process_group(group: ProcessGroup | None = None) -> None:
    """Leave the group, without waiting for the other ranks. It can be joined again."""
    world("destroy_process_group", group)._leave()


def is_initialized() -> bool:
    """Whether this process is in the group."""
    return group.WORLD is not None


def get_rank(group: ProcessGroup | None = None) -> int:
    """This process's number among the ranks, from 0."""
    return world("get_rank", group).rank()


def get_world_size(group: ProcessGroup | None = None) -> int:
    """The number of ranks."""
    return world("get_world_size", group).size()


def get_backend(group: ProcessGroup | None = None) -> str:
    """The name that `init_process_group` was given, or `"mpi"`."""
    return world("get_backend", group)._backend
