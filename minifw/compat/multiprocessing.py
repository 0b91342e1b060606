"""`torch.multiprocessing`: Python's own. A tensor that is sent to another process is copied."""

from __future__ import annotations

import multiprocessing
import os
import pickle
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable
from multiprocessing.spawn import get_preparation_data, prepare
from typing import Any

from minifw.distributed import launch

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

    They always start afresh and end with this process, so `daemon` and `start_method` are hints.
    """
    if not join:
        raise ValueError("spawn: join=False is not supported")
    setup = get_preparation_data("rank")  # which has the new process import the main module
    with tempfile.NamedTemporaryFile() as file:
        for part in (setup | {"authkey": bytes(setup["authkey"])}, (fn, args)):
            pickle.dump(part, file)
        file.flush()
        os.lockf(file.fileno(), os.F_LOCK, -file.tell())  # held for as long as this process lives
        code = f"from {__name__} import _be_rank; _be_rank({file.name!r})"
        command, environment = launch.command(nprocs, ["-c", code])
        if status := subprocess.run(command, env=environment, check=False).returncode:
            raise RuntimeError(f"spawn: a process failed, and the job ended with status {status}")


def _be_rank(path: str) -> None:
    process: Any = multiprocessing.current_process()
    with open(path, "rb") as file:
        process._inheriting = True  # a main module without its guard then fails, rather than recurs
        prepare(pickle.load(file))
        del process._inheriting
        function, args = pickle.load(file)
    threading.Thread(target=_end_with_parent, args=[path], daemon=True).start()
    function(int(os.environ["RANK"]), *args)


def _end_with_parent(path: str) -> None:
    os.lockf(os.open(path, os.O_WRONLY), os.F_LOCK, 0)
    os.kill(os.getpid(), signal.SIGTERM)  # whereupon the launcher stops the other ranks
