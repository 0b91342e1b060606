"""Starting ranks through `mpiexec`, and giving each what `torchrun` would."""

from __future__ import annotations

import contextlib
import functools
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
from minifw.distributed import environment

_process = os.getpid()
# Stops all ranks, in place of which `job.py` puts MPI's own way. A launcher does notice a signal.
stop_job: Callable[[], Any] = functools.partial(os.kill, _process, signal.SIGTERM)


def adopt_launcher() -> None:
    """If this process is a rank, set `torchrun`'s variables, and have an exception end the job."""
    environment.fill_in()
    if environment.launched() and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, write_through=False)  # so lines stay whole
    if environment.launched_size() > 1:
        end_job_on_exception(int(environment.launched()["RANK"]))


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
    from minifw.distributed import watchman  # which would slow the import of `nn`

    if sys.platform == "win32":
        raise RuntimeError("ranks cannot be started on Windows; use WSL")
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
        "HYDRA_RMK": "user",  # or MPICH would spread the ranks over the machines of a Slurm job
        "HYDRA_LAUNCHER": "fork",
    }
    supervisor = [*watchman.COMMAND, "supervise"] if ranks > 1 else []
    line = [mpiexec, "-n", str(ranks), *supervisor, sys.executable, *arguments]
    return line, defaults | environment.for_new_job()
