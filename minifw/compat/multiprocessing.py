"""`torch.multiprocessing`: Python's own. A tensor that is sent to another process is copied."""

from __future__ import annotations

import multiprocessing
import os
import pickle
import subprocess
import tempfile
from collections.abc import Callable
from multiprocessing.spawn import get_preparation_data, prepare
from typing import Any

from minifw.distributed import launch

globals().update({name: getattr(multiprocessing, name) for name in multiprocessing.__all__})


def set_sharing_strategy(new_strategy: str) -> None:
    """A hint at how to send tensors, which has no effect."""


def spawn(
    fn: Callable[..., Any], args: tuple[Any, ...] = (), nprocs: int = 1, join: bool = True
) -> None:
    """Call `fn(rank, *args)` in that many new processes, which are the ranks of an MPI job."""
    if not join:
        raise ValueError("spawn: join=False is not supported")
    setup = get_preparation_data("rank")  # which has the new process import the main module
    with tempfile.NamedTemporaryFile() as file:
        for part in (setup | {"authkey": bytes(setup["authkey"])}, (fn, args)):
            pickle.dump(part, file)
        file.flush()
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
    function(int(os.environ["RANK"]), *args)
