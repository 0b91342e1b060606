"""What the launchers say in environment variables, and `torchrun`'s names for it."""

from __future__ import annotations

import os

NAMES = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")

# Each launcher's own names for those, as far as it has them. The first that is complete counts,
# since an `mpiexec` may run within a step of Slurm's.
_MPIEXECS = (
    [f"OMPI_COMM_WORLD_{name}" for name in ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE")],
    ["PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"],  # MPICH and its kin
)
_OTHERS = (
    ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"],
    ["PMI_RANK", "PMI_SIZE"],
    ["PMIX_RANK"],
)


def _said_by(*launchers: list[str]) -> dict[str, str]:
    names = next((names for names in launchers if set(names) <= set(os.environ)), [])
    return dict(zip(NAMES, [os.environ[name] for name in names], strict=False))


def launched() -> dict[str, str]:
    """What the launcher says of this process, by `torchrun`'s names. Empty if there is none."""
    return _said_by(*_MPIEXECS, *_OTHERS)


def launched_size() -> int:
    """The number of processes that the launcher has started, or the least that it may be."""
    said = launched()
    return int(said.get("WORLD_SIZE", int(said.get("RANK", 0)) + 1))


def fill_in() -> None:
    """Set `torchrun`'s variables, without hiding a job that someone else has described in them."""
    said, claimed = launched(), os.environ.get("WORLD_SIZE", "")
    differs = any(os.environ.get(name, said.get(name)) != said.get(name) for name in NAMES[:2])
    is_larger = claimed.isdecimal() and int(claimed) > launched_size()
    if differs and not is_larger and _said_by(*_MPIEXECS):
        os.environ.update(said)  # they were inherited, and `mpiexec` knows its own job best
    for name, value in said.items():
        os.environ.setdefault(name, value)


def for_new_job() -> dict[str, str]:
    """This process's environment, without its place in a job."""
    prefixes = ("OMPI_COMM_WORLD_", "PMI_", "PMIX_RANK", "PMIX_NAMESPACE", "MPI_LOCAL")
    own = {name for name in os.environ if name in NAMES or name.startswith(prefixes)}
    return {name: value for name, value in os.environ.items() if name not in own}
