"""Starting ranks through `mpiexec`, and giving each what `torchrun` would."""

from __future__ import annotations

import contextlib
import functools
import importlib
import io
import os
import shutil
import signal
import sys
import textwrap
import time
from collections.abc import Callable
from typing import Any

from minifw.backends import native

# What each launcher calls the rank and the number of ranks, in all and on this machine.
_NAMES = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
_LAUNCHERS = (
    [f"OMPI_COMM_WORLD_{name}" for name in ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE")],
    ["PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"],  # MPICH and its kin
    ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"],
)

# A rank that ends before it has started MPI goes unnoticed, and the others wait for ever. So the
# ranks that minifw starts are told by this variable to start MPI before their program.
_JOINS_AT_ONCE = "MINIFW_JOINS_AT_ONCE"

_process = os.getpid()
# Stops all ranks, in place of which `job.py` puts MPI's own way. A launcher does notice a signal.
stop_job: Callable[[], Any] = functools.partial(os.kill, _process, signal.SIGTERM)


def adopt_launcher() -> None:
    """If this process is a rank, set `torchrun`'s variables, and have an exception end the job."""
    names = next((names for names in _LAUNCHERS if set(names) <= set(os.environ)), [])
    os.environ.update(zip(_NAMES, [os.environ[name] for name in names], strict=False))
    if names and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, write_through=False)  # so lines stay whole
    if names and os.environ["WORLD_SIZE"] != "1":
        end_job_on_exception(int(os.environ["RANK"]))
    if os.environ.pop(_JOINS_AT_ONCE, None):
        importlib.import_module(f"{__package__}.job")


@functools.cache
def end_job_on_exception(rank: int) -> None:
    """An uncaught exception is then shown in one piece, with the rank, and stops all ranks."""
    show = sys.excepthook

    def hook(*exception: Any) -> None:
        try:
            with contextlib.redirect_stderr(io.StringIO()) as text:
                show(*exception)
            sys.stderr.write(textwrap.indent(text.getvalue(), f"[rank{rank}]: "))
            sys.stderr.flush()
            sys.stdout.flush()
            time.sleep(0.2)  # the launcher drops the output that it has not yet passed on
        finally:
            # All ranks get a Ctrl-C, and one may be saving a checkpoint before it ends.
            if os.getpid() == _process and exception[0] is not KeyboardInterrupt:
                stop_job()

    sys.excepthook = hook


def command(ranks: int, arguments: list[str]) -> tuple[list[str], dict[str, str]]:
    """The command line and the environment that run Python with those arguments on this machine."""
    # The `mpich` wheel's is beside Python, and is the one that goes with what mpi4py will load.
    mpiexec = shutil.which("mpiexec", path=os.path.dirname(sys.executable)) or shutil.which(
        "mpiexec"
    )
    if mpiexec is None:
        raise RuntimeError("found no mpiexec; install minifw's extra `mpi`")
    defaults = {
        "OMP_NUM_THREADS": str(max(1, native.get_num_threads() // ranks)),  # for NumPy's BLAS too
        "MASTER_ADDR": "localhost",  # MPI has no use for these two, but programs read them
        "MASTER_PORT": "29500",
        _JOINS_AT_ONCE: "1",
    }
    return [mpiexec, "-n", str(ranks), sys.executable, *arguments], defaults | dict(os.environ)
