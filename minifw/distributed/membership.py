"""Joining the group of all ranks, and asking about it."""

from __future__ import annotations

import datetime
import importlib
import importlib.util
import os
import sys
import urllib.parse
from typing import TYPE_CHECKING, Any

from minifw.backends import arrays
from minifw.backends.cuda import runtime
from minifw.core import devices
from minifw.distributed import environment

if TYPE_CHECKING:
    from minifw.distributed.channel import Channel


class ProcessGroup:
    """All the ranks. There are no smaller groups."""

    bound_device_id: devices.device | None = None  # the `device_id` of `init_process_group`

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
    launcher has told the ranks how to meet, so the address in `init_method` is not needed.
    `world_size` and `rank`, given here, in that URL or in the environment, have to be MPI's.
    Joining, or a collective call, fails after `timeout` (30 minutes). `barrier` waits for the GPU
    `device_id`.
    """
    if group.WORLD is not None:
        raise ValueError("init_process_group: it has been called already")
    backend = (backend or "mpi").lower()
    may_use_nccl = _backend_for_gpus(backend) != "gloo"
    timeout = datetime.timedelta(minutes=30) if timeout is None else timeout
    if not isinstance(timeout, datetime.timedelta):
        raise TypeError(f"init_process_group: timeout must be a timedelta, not {timeout!r}")
    given = {"WORLD_SIZE": world_size, "RANK": rank}
    claims = _claims_in(init_method) | {name: value for name, value in given.items() if value >= 0}
    device = arrays.resolve_device(device_id)

    if environment.launched_size() > 1 and f"{__package__}.job" not in sys.modules:
        from minifw.distributed.watchman import watchman  # which would slow the import of `nn`

        watchman.post(timeout.total_seconds())
    job: Any = importlib.import_module(f"{__package__}.job")
    _check_place(claims, job.rank, job.size)
    local = {"LOCAL_RANK": job.neighbours.rank, "LOCAL_WORLD_SIZE": job.neighbours.size}
    for name, value in {"RANK": job.rank, "WORLD_SIZE": job.size, **local}.items():
        os.environ.setdefault(name, str(value))
    job.steps_begun += 1
    channels = importlib.import_module(f"{__package__}.channel")
    channel = channels.Channel(timeout.total_seconds(), may_use_nccl)
    group.WORLD = ProcessGroup(backend, channel, job.rank, job.size)
    group.WORLD.bound_device_id = None if device.index is None else device


def _backend_for_gpus(backend: str) -> str | None:
    """From one name, or from a list such as `"cpu:gloo,cuda:nccl"`."""
    by_device = dict(part.rpartition(":")[::2] for part in backend.split(","))
    if not set(by_device.values()) <= {"gloo", "mpi", "nccl"}:
        raise ValueError(f"init_process_group: backend is 'gloo', 'nccl' or 'mpi', not {backend!r}")
    return by_device.get("cuda", by_device.get(""))


def _claims_in(init_method: str | None) -> dict[str, int]:
    """The rank and the size that a URL such as `tcp://host:port?rank=0&world_size=2` asks for."""
    url = urllib.parse.urlparse(init_method or "env://")
    if url.scheme not in ("env", "file", "tcp"):
        raise ValueError(
            f"init_process_group: init_method begins with env://, file:// or tcp://, but got "
            f"{init_method!r}"
        )
    query = urllib.parse.parse_qsl(url.query)
    return {name.upper(): int(value) for name, value in query if name in ("rank", "world_size")}


def _check_place(claims: dict[str, int], rank: int, size: int) -> None:
    """Raise if the processes would train apart, or if one is not the rank it takes itself for."""
    advice = (
        "start the ranks with `minifw run --nproc`, with the mpiexec of the MPI library that "
        "mpi4py loads, or with an `srun --mpi=...` that suits that library"
    )
    for name, actual in (("WORLD_SIZE", size), ("RANK", rank)):
        expected = claims[name] if name in claims else int(os.environ.get(name, actual))
        if expected != actual:
            raise RuntimeError(
                f"init_process_group: {name.lower()} should be {expected}, but MPI says {actual}; "
                f"{advice}"
            )
    if "WORLD_SIZE" not in claims and size < environment.launched_size():
        raise RuntimeError(
            f"init_process_group: the launcher has started {environment.launched_size()} "
            f"processes, but MPI says {size}; {advice}. If they are to train apart, pass "
            f"world_size={size} and rank={rank}"
        )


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
