"""Joining the group of all ranks, making smaller ones, and asking about them."""

from __future__ import annotations

import datetime
import functools
import importlib
import importlib.util
import itertools
import os
import sys
import urllib.parse
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from minifw.backends import arrays
from minifw.backends.cuda import runtime
from minifw.core import devices
from minifw.core.slips import warn
from minifw.distributed import environment

if TYPE_CHECKING:
    from minifw.distributed.channel import Channel

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class ProcessGroup:
    """Ranks that make collective calls together: all of them, or those of a `new_group`."""

    def __init__(
        self, backend: str, channel: Channel, device: devices.device, group_desc: str | None = None
    ) -> None:
        self._backend, self._channel, self.group_desc = backend, channel, group_desc
        self.bound_device_id = None if device.index is None else device  # `barrier` waits for it
        self._world: ProcessGroup | None = group.WORLD  # it serves as long as that one does
        self._serial_numbers = itertools.count(1)  # to name what its ranks make together

    def __deepcopy__(self, memo: dict[Any, Any]) -> ProcessGroup:
        """A copy of a model talks to the same ranks."""
        return self

    def rank(self) -> int:
        """This process's number within the group, from 0."""
        return self._channel.rank

    def size(self) -> int:
        """The number of ranks."""
        return self._channel.size

    def _place_of(
        self, caller: str, rank: int | None, place: int | None = None, default: int | None = None
    ) -> int:
        """The number within the group of a rank that is given by that, or by its own."""
        rank = default if rank is None and place is None else rank
        if (rank is None) == (place is None):
            raise ValueError(
                f"{caller}: name the rank once, by its number in the job or in the group"
            )
        known, given = (
            (self._channel.members, rank) if place is None else (range(self.size()), place)
        )
        if given not in known:
            raise ValueError(f"{caller}: {given!r} is not among the ranks {list(known)}")
        return known.index(given)

    def _leave(self) -> None:
        self._world = None
        if self is group.WORLD:
            group.WORLD = None


class group:
    """`group.WORLD` is the group of all ranks, or None before `init_process_group`."""

    WORLD: ProcessGroup | None = None
    NON_GROUP_MEMBER: Any = -100  # what `new_group` gives the ranks that are not in it


GroupMember = group


class _NotAMember(ValueError):
    pass


def for_members(call: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result | None]:
    """Make a call do nothing but warn on a rank that is not in its group."""

    @functools.wraps(call)
    def guarded(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result | None:
        try:
            return call(*args, **kwargs)
        except _NotAMember as error:
            warn(f"{error}, so the call does nothing")
            return None

    return guarded


def world(caller: str, given: Any = None) -> ProcessGroup:
    """The group that a `group=` argument stands for."""
    if group.WORLD is None:
        raise ValueError(f"{caller}: there is no process group yet; call init_process_group first")
    if given in (None, group.WORLD):
        return group.WORLD
    if given == group.NON_GROUP_MEMBER:
        raise _NotAMember(f"{caller}: rank {group.WORLD.rank()} does not belong to the given group")
    if getattr(given, "_world", None) is not group.WORLD:
        raise ValueError(
            f"{caller}: needs a group from new_group that has not been destroyed, but got {given!r}"
        )
    return given


def is_available() -> bool:
    """Whether mpi4py is installed."""
    return importlib.util.find_spec("mpi4py") is not None


def is_nccl_available() -> bool:
    """Whether there is a GPU, and CuPy finds NCCL."""
    return runtime.why_unavailable() is None and runtime.part("nccl").nccl.available


class Backend:
    """The names that `init_process_group` takes."""

    GLOO, MPI, NCCL = "gloo", "mpi", "nccl"
    default_device_backend_map = {"cpu": GLOO, "cuda": NCCL}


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
    seconds = _seconds("init_process_group", timeout, 30 * 60)
    given = {"WORLD_SIZE": world_size, "RANK": rank}
    claims = _claims_in(init_method) | {name: value for name, value in given.items() if value >= 0}
    device = arrays.resolve_device(device_id)

    if environment.launched_size() > 1 and f"{__package__}.job" not in sys.modules:
        from minifw.distributed.watchman import watchman  # which would slow the import of `nn`

        watchman.post(seconds)
    job: Any = importlib.import_module(f"{__package__}.job")
    _check_place(claims, job.rank, job.size)
    local = {"LOCAL_RANK": job.neighbours.rank, "LOCAL_WORLD_SIZE": job.neighbours.size}
    for name, value in {"RANK": job.rank, "WORLD_SIZE": job.size, **local}.items():
        os.environ.setdefault(name, str(value))
    channels = importlib.import_module(f"{__package__}.channel")
    channel = channels.Channel(seconds, may_use_nccl, range(job.size))
    group.WORLD = ProcessGroup(backend, channel, device)


def new_group(
    ranks: Iterable[int] | None = None,
    timeout: datetime.timedelta | None = None,
    backend: str | None = None,
    pg_options: Any = None,
    use_local_synchronization: bool = False,
    group_desc: str | None = None,
    device_id: devices.DeviceLike | None = None,
    sort_ranks: bool = True,
) -> Any:
    """A group of some ranks, for any call's `group=`. All ranks of the job have to call this.

    Those that are not in it get `GroupMember.NON_GROUP_MEMBER`. Settings that are left out are
    those of `init_process_group`.
    """
    everyone = world("new_group")
    if pg_options is not None or use_local_synchronization:
        raise NotImplementedError("new_group: has no pg_options or use_local_synchronization")
    given = range(everyone.size()) if ranks is None else ranks
    members = [everyone._place_of("new_group", rank) for rank in given]
    if len(set(members)) < len(members):
        raise ValueError(f"new_group: needs distinct ranks, but got {members}")
    backend = (backend or everyone._backend).lower()
    device = arrays.resolve_device(everyone.bound_device_id if device_id is None else device_id)
    settings = (
        _seconds("new_group", timeout, everyone._channel.timeout),
        _backend_for_gpus(backend) != "gloo",
    )
    channel = everyone._channel.among(sorted(members) if sort_ranks else members, *settings)
    if channel is None:
        return group.NON_GROUP_MEMBER
    return ProcessGroup(backend, channel, device, group_desc)


def _seconds(caller: str, timeout: datetime.timedelta | None, default: float) -> float:
    if not isinstance(timeout, datetime.timedelta | None):
        raise TypeError(f"{caller}: timeout must be a timedelta, not {timeout!r}")
    return default if timeout is None else timeout.total_seconds()


def _backend_for_gpus(backend: str) -> str | None:
    """From one name, or from a list such as `"cpu:gloo,cuda:nccl"`."""
    by_device = dict(part.rpartition(":")[::2] for part in backend.split(","))
    if not set(by_device.values()) <= {"gloo", "mpi", "nccl"}:
        raise ValueError(f"a process group's backend is 'gloo', 'nccl' or 'mpi', not {backend!r}")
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
    """Leave a group, or all, without waiting for the other ranks. The job can be joined again."""
    if group != GroupMember.NON_GROUP_MEMBER:
        world("destroy_process_group", group)._leave()


def is_initialized() -> bool:
    """Whether this process is in the group."""
    return group.WORLD is not None


def get_rank(group: ProcessGroup | None = None) -> int:
    """This process's number among the group's ranks, from 0; or -1 if it is not one of them."""
    return -1 if group == GroupMember.NON_GROUP_MEMBER else world("get_rank", group).rank()


def get_world_size(group: ProcessGroup | None = None) -> int:
    """The number of the group's ranks; or -1 if this process is not one of them."""
    return -1 if group == GroupMember.NON_GROUP_MEMBER else world("get_world_size", group).size()


def get_process_group_ranks(group: ProcessGroup | None) -> list[int]:
    """The numbers that the group's ranks have in the job."""
    return list(world("get_process_group_ranks", group)._channel.members)


def get_group_rank(group: ProcessGroup, global_rank: int) -> int:
    """The number that a rank of the job has in the group."""
    return world("get_group_rank", group)._place_of("get_group_rank", global_rank)


def get_global_rank(group: ProcessGroup, group_rank: int) -> int:
    """The number that a rank of the group has in the job."""
    ranks = world("get_global_rank", group)
    return ranks._channel.members[ranks._place_of("get_global_rank", None, group_rank)]


def get_backend(group: ProcessGroup | None = None) -> str:
    """The name that `init_process_group` was given, or `"mpi"`."""
    return world("get_backend", group)._backend
