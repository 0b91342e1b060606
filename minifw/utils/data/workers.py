"""The processes that make a loader's batches.

Each worker has a pipe of its own and answers its requests in order. The loader asks the workers in
turn and reads their answers in the same turn, so batches keep their order, and a worker that dies
holds no lock that another needs.
"""

from __future__ import annotations

import multiprocessing
import os
import pickle
import queue
import random
import signal
import threading
import traceback
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.backends.native import set_num_threads
from minifw.random import manual_seed
from minifw.utils.data.fetching import Fetcher

if TYPE_CHECKING:
    from minifw.utils.data.dataloader import DataLoader

_GRACE_SECONDS = 5  # for an idle worker to flush its output and leave


@dataclass(frozen=True)
class WorkerInfo:
    """A worker's number among `num_workers`, its seed, and its own copy of the dataset."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


_this_worker: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """In a loader's worker, its `id`, `num_workers`, `seed` and `dataset`. Elsewhere None."""
    return _this_worker


class _Verbatim(str):
    __repr__ = str.__str__  # KeyError shows its message's repr, which would be one long line


class Failure:
    """An exception in a worker, as it travels to the loader."""

    def __init__(self, error: Exception, worker: int) -> None:
        original = "".join(traceback.format_exception(error))
        self.message = f"{type(error).__name__} in DataLoader worker {worker}:\n{original}"
        self.kind: type[Exception] = RuntimeError
        with suppress(Exception):  # the class may be local, or want other arguments
            pickle.dumps(type(error))
            if self.message in str(type(error)(_Verbatim(self.message))):
                self.kind = type(error)

    def exception(self) -> Exception:
        """One of the same type if possible, whose message has the worker's traceback."""
        return self.kind(_Verbatim(self.message))


class _Exhausted:
    """The answer of a worker whose stream has ended."""


def _leave_with_parent() -> None:
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    os._exit(1)


def _send_all(answers: queue.SimpleQueue[bytes], pipe: Connection) -> None:
    with suppress(OSError):  # the loader has gone
        while True:
            pipe.send_bytes(answers.get())


def _serve(
    pipe: Connection, info: WorkerInfo, fetch: Fetcher, prepare: Callable[[int], None] | None
) -> None:
    """A worker's life. A request is (whether it is the first of an epoch, key), or None to stop."""
    global _this_worker
    _this_worker = info
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the loader's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_leave_with_parent, daemon=True).start()
    threading.Thread(target=_send_all, args=(answers, pipe), daemon=True).start()
    set_num_threads(1)
    manual_seed(info.seed)
    random.seed(info.seed)
    high, low = divmod(info.seed - info.id, 1 << 32)
    np.random.seed(np.random.SeedSequence([info.id, low, high]).generate_state(4))
    begun = False
    with suppress(EOFError, ConnectionError):
        for is_first, key in iter(pipe.recv, None):
            try:
                if is_first or not begun:
                    if prepare:
                        prepare(info.id)
                    prepare, begun = None, False
                    fetch.begin_epoch()
                    begun = True
                answers.put(pickle.dumps(fetch(key), pickle.HIGHEST_PROTOCOL))
            except StopIteration:
                answers.put(pickle.dumps(_Exhausted))
            except Exception as error:
                answers.put(pickle.dumps(Failure(error, info.id)))


@dataclass(eq=False)
class _Worker:
    """The loader's end of a worker."""

    process: Any
    pipe: Connection
    in_epoch: bool = False

    def send(self, request: Any) -> None:
        with suppress(ConnectionError):  # its death is reported when its answer is due
            self.pipe.send(request)

    def death(self) -> RuntimeError:
        self.process.join(_GRACE_SECONDS)
        code = self.process.exitcode or 0
        how = f"with status {code}; see its output above"
        if code < 0:
            how = f"killed by signal {-code} ({signal.strsignal(-code)})"
            how += ", perhaps for lack of memory" * (-code == signal.SIGKILL)
        return RuntimeError(
            f"DataLoader worker (pid {self.process.pid}) exited unexpectedly, {how}"
        )


def _stop(workers: list[_Worker], awaited: deque[_Worker], owner: int) -> None:
    if os.getpid() != owner:  # a forked process has a copy of the loader, but not its workers
        return
    for worker in workers:
        if worker in awaited:
            worker.process.kill()
        worker.send(None)
    for worker in workers:
        worker.process.join(_GRACE_SECONDS)
        worker.process.kill()
        worker.process.join()
        worker.pipe.close()


class Workers:
    """Running workers, as an iterator over an epoch's batches and failures."""

    def __init__(self, loader: DataLoader[Any], fetch: Fetcher, seed: int) -> None:
        self._timeout, self._persistent = loader.timeout, loader.persistent_workers
        self._ahead = (loader.prefetch_factor or 2) * loader.num_workers
        self._workers: list[_Worker] = []
        self._awaited: deque[_Worker] = deque()  # who owes each answer, the oldest first
        self._stop = weakref.finalize(self, _stop, self._workers, self._awaited, os.getpid())
        context: Any = loader.multiprocessing_context or multiprocessing
        if isinstance(context, str):
            context = multiprocessing.get_context(context)
        try:
            for id in range(loader.num_workers):
                ours, theirs = context.Pipe()
                info = WorkerInfo(id, loader.num_workers, seed + id, fetch.dataset)
                arguments = (theirs, info, fetch, loader.worker_init_fn)
                process = context.Process(target=_serve, args=arguments, daemon=True)
                with theirs:  # once only the worker has its end, its death closes the pipe
                    process.start()
                self._workers.append(_Worker(process, ours))
        except BaseException:
            self._stop()
            raise

    @property
    def stopped(self) -> bool:
        """Whether the processes are gone."""
        return not self._stop.alive

    def begin_epoch(self, keys: Iterator[Any]) -> None:
        """Drop what is left of the last epoch, and ask for the first batches of a new one."""
        while self._awaited:
            self._receive()
        for worker in self._workers:
            worker.in_epoch = False
        self._keys, self._turn = keys, deque(self._workers)
        for _ in range(self._ahead):
            self._ask()

    def _ask(self) -> None:
        for key in self._keys if self._turn else ():
            worker = self._turn[0]
            self._turn.rotate(-1)
            worker.send((not worker.in_epoch, key))
            worker.in_epoch = True
            self._awaited.append(worker)
            return

    def _receive(self) -> tuple[_Worker, Any]:
        """The oldest answer. Anything that interrupts the wait ends all the workers."""
        due = self._awaited[0]
        deaths = {worker.process.sentinel: worker for worker in self._workers}
        try:
            ready = wait([due.pipe, *deaths], self._timeout or None)
            if not ready:
                raise RuntimeError(f"DataLoader timed out after {self._timeout} seconds")
            if due.pipe not in ready:
                raise deaths[ready[0]].death()
            try:
                answer = due.pipe.recv_bytes()
            except (EOFError, OSError):
                raise due.death() from None
        except BaseException:
            self._stop()
            raise
        return self._awaited.popleft(), pickle.loads(answer)

    def __iter__(self) -> Workers:
        return self

    def __next__(self) -> Any:
        while self._awaited:
            if self.stopped:
                raise RuntimeError("this epoch's DataLoader workers have stopped; start a new loop")
            worker, answer = self._receive()
            if answer is _Exhausted and worker in self._turn:
                self._turn.remove(worker)
            self._ask()
            if answer is not _Exhausted:
                return answer
        if not self._persistent:
            self._stop()
        raise StopIteration
