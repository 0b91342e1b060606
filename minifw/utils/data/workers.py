"""The processes that make a loader's batches, as the loader sees them.

Each worker has a pipe of its own and answers its requests in order. The loader asks the workers in
turn and reads their answers in the same turn, so batches keep their order, and a worker that dies
holds no lock that another needs.
"""

from __future__ import annotations

import multiprocessing
import pickle
import signal
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.util import Finalize
from typing import TYPE_CHECKING, Any

from minifw.utils.data import serving
from minifw.utils.data.fetching import Fetcher
from minifw.utils.data.serving import get_worker_info  # noqa: F401  (0.1.0 pickled it from here)

if TYPE_CHECKING:
    from minifw.utils.data.dataloader import DataLoader

# At exit, `multiprocessing` runs its finalizers from the highest down, and then kills its daemons.
# Its own queues, pools and managers, which a dataset may be using, have 15 or less.
_EXIT_PRIORITY = 20


@dataclass(eq=False)
class _Worker:
    """The loader's end of a worker."""

    process: Any
    pipe: Connection
    in_epoch: bool = False

    def send(self, request: bytes) -> None:
        with suppress(ConnectionError):  # its death is reported when its answer is due
            self.pipe.send_bytes(request)

    def death(self) -> RuntimeError:
        self.process.join(serving.GRACE_SECONDS)
        code = self.process.exitcode or 0
        how = f"with status {code}; see its output above"
        if code < 0:
            how = f"killed by signal {-code} ({signal.strsignal(-code)})"
            how += ", perhaps for lack of memory" * (-code == getattr(signal, "SIGKILL", 0))
        return RuntimeError(
            f"DataLoader worker (pid {self.process.pid}) exited unexpectedly, {how}"
        )


def _stop(workers: list[_Worker]) -> None:
    """Let each worker finish its sample, since a kill could leave a file or a lock in any state."""
    deadline = time.monotonic() + serving.GRACE_SECONDS + serving.UNWINDING_SECONDS
    try:
        for worker in workers:
            worker.send(serving.STOP)
        for worker in workers:
            worker.process.join(max(deadline - time.monotonic(), 0))
    finally:  # a second Ctrl-C gets here at once
        for worker in workers:
            worker.process.kill()
            worker.process.join()
            worker.pipe.close()


class Workers(Iterator[Any]):
    """Running workers, as an iterator over an epoch's batches and failures."""

    def __init__(self, loader: DataLoader[Any], fetch: Fetcher, seed: int) -> None:
        self._persistent = loader.persistent_workers
        self._workers: list[_Worker] = []
        self._awaited: deque[_Worker] = deque()  # who owes each answer, the oldest first
        self._stop = Finalize(self, _stop, (self._workers,), exitpriority=_EXIT_PRIORITY)
        context: Any = loader.multiprocessing_context or multiprocessing
        try:
            for id in range(loader.num_workers):
                ours, theirs = context.Pipe()
                info = serving.WorkerInfo(id, loader.num_workers, seed + id, fetch.dataset)
                arguments = (theirs, info, fetch, loader.worker_init_fn)
                process = context.Process(target=serving.serve, args=arguments, daemon=True)
                with theirs:  # once only the worker has its end, its death closes the pipe
                    process.start()
                self._workers.append(_Worker(process, ours))
        except BaseException as error:
            if isinstance(error, (AttributeError, TypeError, pickle.PicklingError)):
                error.add_note(
                    "a DataLoader worker that is not forked gets the dataset, collate_fn and "
                    "worker_init_fn by pickle; define them at the top level of a module"
                )
            self._stop()
            raise

    @property
    def stopped(self) -> bool:
        """Whether the processes are gone."""
        return not self._stop.still_active()

    def begin_epoch(self, loader: DataLoader[Any], keys: Iterator[Any]) -> None:
        """Drop what is left of the last epoch, and ask for the first batches of a new one."""
        self._timeout, self._in_order = loader.timeout, loader.in_order
        # Those batches are made all the same, or the workers' random numbers would hang on timing.
        while self._awaited:
            self._receive()
        for worker in self._workers:
            worker.in_epoch = False
        self._keys, self._turn = keys, deque(self._workers)
        for _ in range((loader.prefetch_factor or 2) * len(self._workers)):
            self._ask()

    def _ask(self) -> None:
        for key in self._keys if self._turn else ():
            worker = self._turn[0] if self._in_order else min(self._turn, key=self._awaited.count)
            self._turn.rotate(-1)
            worker.send(pickle.dumps((not worker.in_epoch, key)))  # by value, as the answers are
            worker.in_epoch = True
            self._awaited.append(worker)
            return

    def _receive(self) -> tuple[_Worker, Any]:
        """The next answer. Anything that interrupts the wait ends all the workers."""
        due = [self._awaited[0]] if self._in_order else self._awaited
        pipes = {worker.pipe: worker for worker in due}
        deaths = {worker.process.sentinel: worker for worker in self._workers}
        try:
            ready = wait([*pipes, *deaths], self._timeout or None)
            if not ready:
                raise RuntimeError(f"DataLoader timed out after {self._timeout} seconds")
            sender = next((worker for pipe, worker in pipes.items() if pipe in ready), None)
            if sender is None:
                raise deaths[ready[0]].death()
            try:
                answer = sender.pipe.recv_bytes()
            except (EOFError, OSError):
                raise sender.death() from None
        except BaseException:
            self._stop()
            raise
        self._awaited.remove(sender)
        return sender, pickle.loads(answer)

    def __next__(self) -> Any:
        while self._awaited:
            if self.stopped:
                raise RuntimeError("this epoch's DataLoader workers have stopped; start a new loop")
            worker, answer = self._receive()
            if answer is serving.Exhausted and worker in self._turn:
                self._turn.remove(worker)
            self._ask()
            if answer is not serving.Exhausted:
                return answer
        if not self._persistent:
            self._stop()
        raise StopIteration
