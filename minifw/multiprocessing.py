"""Python's own `multiprocessing`, and `spawn`, which starts an MPI job."""

from __future__ import annotations

import multiprocessing
import os
import pickle
import signal
import subprocess
import tempfile
import threading
import warnings
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from multiprocessing.spawn import get_preparation_data, prepare
from pathlib import Path
from typing import Any

from minifw.distributed import launch
from minifw.distributed.environment import launched, launched_size

globals().update({name: getattr(multiprocessing, name) for name in multiprocessing.__all__})


def set_sharing_strategy(new_strategy: str) -> None:
    """A hint at how to send tensors, which has no effect."""


def spawn(
    fn: Callable[..., Any],
    args: tuple[Any, ...] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> None:
    """Call `fn(rank, *args)` in that many new processes, which are the ranks of an MPI job.

    They end with this process. As in PyTorch, they start afresh even if `start_method` asks for a
    fork, which is warned of.
    """
    if not join:
        raise ValueError("spawn: join=False is not supported")
    if nprocs < 1:
        raise ValueError(f"spawn: nprocs must be at least 1, not {nprocs}")
    if multiprocessing.get_context(start_method).get_start_method() != "spawn":
        warnings.warn(f"spawn: ranks start afresh, not by {start_method}", FutureWarning, 2)
    setup = get_preparation_data("rank")  # which has the new process import the main module
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "setup"), "wb") as file:
        pickle.dump((setup | {"authkey": bytes(setup["authkey"])}, daemon), file)
        file.flush()
        code = f"from {__name__} import _be_rank; _be_rank({folder!r})"
        command, environment = launch.command(nprocs, ["-c", code])
        os.lockf(file.fileno(), os.F_LOCK, -file.tell())  # held for as long as this process lives
        for rank in range(nprocs):  # a pickle that hands over shared memory loads only once
            Path(folder, str(rank)).write_bytes(ForkingPickler.dumps((fn, args)))
        if int(os.environ.get("WORLD_SIZE") or 0) > max(nprocs, launched_size()):
            # The program means them to be part of a larger job, which `init_process_group` refuses.
            environment["WORLD_SIZE"] = os.environ["WORLD_SIZE"]
        if status := subprocess.run(command, env=environment, check=False).returncode:
            raise RuntimeError(f"spawn: a process failed, and the job ended with status {status}")


start_processes = spawn


def _be_rank(folder: str) -> None:
    rank, path = launched()["RANK"], Path(folder, "setup")
    process: Any = multiprocessing.current_process()
    setup, process.daemon = pickle.loads(path.read_bytes())
    threading.Thread(target=_end_with_parent, args=[path], daemon=True).start()
    process._inheriting = True  # a main module without its guard then fails, rather than recurs
    prepare(setup)
    del process._inheriting
    function, args = pickle.loads(Path(folder, rank).read_bytes())
    function(int(rank), *args)


def _end_with_parent(path: Path) -> None:
    os.lockf(os.open(path, os.O_WRONLY), os.F_LOCK, 0)
    os.kill(os.getpid(), signal.SIGTERM)  # whereupon the launcher stops the other ranks
