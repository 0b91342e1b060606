"""Processes that fail a job when a rank has left it, where the launcher would not.

MPICH's and Open MPI's let the ranks wait for ever for one that ends before it has started MPI. If
one ends later without a word, MPICH's kills the others and reports success. Nothing within the
ranks can notice, since `os._exit` runs no code and MPI's start holds the interpreter's lock.

This file runs as a script, on the standard library alone, so that it starts at once.
"""

import contextlib
import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NoReturn

COMMAND = [sys.executable, "-I", "-S", __file__]

_STARTED, _DISMISSED = b"s", b"d"  # what a rank tells its watchman
_LAST_WORDS = 0.2  # seconds; the launcher drops the output that it has not yet passed on
_GRACE = 3  # seconds, within which all ranks may end abruptly without failing the job

# The variable in which a launcher gives the number of ranks on this machine, and its own names.
_LAUNCHERS = {
    "OMPI_COMM_WORLD_LOCAL_SIZE": ("prterun", "prted", "orterun", "orted", "mpiexec", "mpirun"),
    "MPI_LOCALNRANKS": ("hydra_pmi_proxy",),
}


class Watchman:
    """A process beside this rank, which fails the job unless it is dismissed."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def post(self, timeout: float) -> None:
        """Start it, if that has not been done. MPI then has that many seconds to start."""
        if self._process is None:
            facts = timeout, os.getpid(), *_find_launcher()  # the rank may be gone before it looks
            command, kept = [*COMMAND, "watch", *map(str, facts)], _line_to_mpich()
            self._process = process = subprocess.Popen(
                command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, pass_fds=kept
            )
            # The pipe has to close when the rank ends, even if a child of the rank lives on.
            os.register_at_fork(after_in_child=process.stdin.close)  # type: ignore[union-attr]

    def report_start(self) -> None:
        """MPI has started."""
        if self._process and self._process.stdin:
            self._process.stdin.write(_STARTED)

    def dismiss(self) -> None:
        """The rank may end now."""
        if self._process:
            self._process.communicate(_DISMISSED)
            self._process = None


watchman = Watchman()


def _line_to_mpich() -> list[int]:
    """The socket on which MPICH's launcher takes this rank's commands, if it is the launcher."""
    return [int(os.environ["PMI_FD"])] if {"PMI_FD", "MPI_LOCALNRANKS"} <= set(os.environ) else []


def _tell_mpich(command: str) -> None:
    for line in _line_to_mpich():
        with contextlib.suppress(OSError):  # it hangs up once MPI has ended
            os.write(line, f"cmd={command}\n".encode())


def _fail_job(reason: str, status: int = 1, rank_process: int | None = None) -> NoReturn:
    os.write(2, f"minifw: {reason}\n".encode())
    time.sleep(_LAST_WORDS)
    _tell_mpich(f"abort exitcode={status}")
    if rank_process == os.getppid():  # which any other launcher notices
        os.kill(os.getppid(), signal.SIGKILL)
    sys.exit(status)


def _living_processes() -> dict[int, tuple[str, int]]:
    """Each one's name and parent."""
    found = {}
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            start, _, rest = (path / "stat").read_text(errors="replace").rpartition(") ")
            state, parent, *_ = rest.split()
            if state != "Z":
                found[int(path.name)] = start.partition("(")[2], int(parent)
    return found


def _find_launcher() -> tuple[int, int]:
    """The process that has started this machine's ranks and their number, or zeros if unknown."""
    variable = next(filter(os.environ.__contains__, _LAUNCHERS), None)
    processes, ancestor = _living_processes(), os.getppid()
    while variable and ancestor in processes:
        name, parent = processes[ancestor]
        if name in _LAUNCHERS[variable]:
            return ancestor, int(os.environ[variable])
        ancestor = parent
    return 0, 0


def _count_children(process: int) -> int:
    return sum(parent == process for _, parent in _living_processes().values())


def _watch(timeout: float, rank_process: int, launcher: int, expected: int) -> None:
    """Follow a rank, which holds the other end of standard input, from MPI's start to its end."""
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # they are meant for the rank
    deadline, present = time.monotonic() + timeout, None
    while not select.select([sys.stdin], [], [], 1)[0]:
        before, present = present, _count_children(launcher)
        if before == present < expected:  # a count that changes may be that of a slow launch
            reason = "a rank has ended without taking part, before init_process_group"
            _fail_job(reason, rank_process=rank_process)
        if time.monotonic() > deadline:
            reason = f"init_process_group: the other ranks have not answered in {timeout:g} seconds"
            _fail_job(reason, rank_process=rank_process)

    while news := os.read(0, 1):
        if news == _DISMISSED:
            return
    if _line_to_mpich():  # whose launcher knows nothing yet, as this process holds the socket open
        deadline = time.monotonic() + _GRACE
        while expected < int(os.environ["PMI_SIZE"]) or _count_children(launcher):
            if time.monotonic() > deadline:
                _fail_job(f"rank {os.environ['PMI_RANK']} has ended abruptly, before the others")
            time.sleep(0.1)
        _tell_mpich("finalize")  # or it would take the ranks' exit statuses for 0


def _supervise(command: list[str]) -> NoReturn:
    """Run a rank, and stop the others if it fails, whether or not it has started MPI."""
    rank = subprocess.Popen(command, close_fds=False)
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # they reach the rank as well
    code = rank.wait()
    status = code if code >= 0 else 128 - code
    # After a signal to all ranks, such as Ctrl-C, another may be saving a checkpoint.
    if status and _line_to_mpich() and not signal.sigpending() & {signal.SIGINT, signal.SIGTERM}:
        reason = f"rank {os.environ['PMI_RANK']} has ended without taking part any further"
        cause = f"exit status {code}" if code > 0 else signal.strsignal(-code)
        _fail_job(f"{reason} ({cause})", status)
    sys.exit(status)


if __name__ == "__main__":
    if sys.argv[1] == "watch":
        _watch(float(sys.argv[2]), *map(int, sys.argv[3:]))
    else:
        _supervise(sys.argv[2:])
