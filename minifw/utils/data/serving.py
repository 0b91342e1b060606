"""The life of one of a loader's workers, in its own process.

Its main thread makes batches. Other threads read the requests, write the answers and watch the
loader's process, so that neither side waits on a full pipe, and a request to stop is seen at once.
"""

from __future__ import annotations

import io
import multiprocessing
import os
import pickle
import queue
import random
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from minifw._tensor import Tensor
from minifw.backends.native import set_num_threads
from minifw.random import manual_seed
from minifw.utils.data.fetching import Fetcher

GRACE_SECONDS = 5  # for a worker that is told to stop to finish its sample
UNWINDING_SECONDS = 1  # after that, for its `finally` and `with` blocks
STOP = b""  # any other request is the pickle of (whether it is the first of an epoch, key)
_INTERRUPTION = getattr(signal, "SIGUSR2", signal.SIGABRT)  # Windows has few signals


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
            is_error = not isinstance(error, StopIteration)  # which would end the loop quietly
            if is_error and self.message in str(type(error)(_Verbatim(self.message))):
                self.kind = type(error)

    def exception(self) -> Exception:
        """One of the same type if possible, whose message has the worker's traceback."""
        return self.kind(_Verbatim(self.message))


class Exhausted:
    """The answer of a worker whose stream has ended."""


class _BatchPickler(pickle.Pickler):
    """Sends tensors by value. `Connection.send` would move them into shared memory."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Tensor) and value.grad_fn is not None:
            raise RuntimeError(
                "DataLoader: a batch is computed from a tensor that requires grad, but gradients "
                "cannot flow back into a worker; detach it, or use num_workers=0"
            )
        return NotImplemented


def _pickled(answer: Any) -> bytes:
    _BatchPickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(answer)
    return file.getvalue()


class _Line:
    """The worker's end of its pipe, and the word that it has to stop."""

    def __init__(self, pipe: Connection) -> None:
        self.requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._pipe, self._stopping, self._overdue = pipe, False, False
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the loader's to handle
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(_INTERRUPTION, self._give_up)
        for job in (self._read, self._write, self._watch_loader):
            threading.Thread(target=job, daemon=True).start()

    def until_stopped(self, items: Iterable[Any]) -> Iterator[Any]:
        """The items, but the process leaves as soon as one is finished after the word to stop."""
        for item in items:
            if self._stopping:
                sys.exit()
            yield item

    def _read(self) -> None:
        with suppress(EOFError, OSError):  # the loader has gone
            for request in iter(self._pipe.recv_bytes, STOP):
                self.requests.put(request)
        self._stop()

    def _write(self) -> None:
        with suppress(OSError):
            while True:
                self._pipe.send_bytes(self.answers.get())

    def _watch_loader(self) -> None:
        # Workers that were forked later hold the pipe open by which `is_alive` tells.
        loader: Any = multiprocessing.parent_process()
        parent = os.getppid()
        while loader.is_alive() and os.getppid() == parent:
            loader.join(0.5)
        self._stop()

    def _stop(self) -> None:
        self._stopping = True
        self.requests.put(STOP)  # which wakes an idle worker
        time.sleep(GRACE_SECONDS)
        self._overdue = True
        if hasattr(signal, "pthread_kill"):  # which also ends a wait in a system call
            signal.pthread_kill(threading.main_thread().ident or 0, _INTERRUPTION)
        else:
            signal.raise_signal(_INTERRUPTION)
        time.sleep(UNWINDING_SECONDS)
        os._exit(1)

    def _give_up(self, *_: object) -> None:
        if self._overdue:
            sys.exit(
                f"DataLoader worker (pid {os.getpid()}) was interrupted, as it was still busy "
                f"{GRACE_SECONDS} seconds after its loop had ended"
            )


def _seed(info: WorkerInfo) -> None:
    manual_seed(info.seed)
    random.seed(info.seed)
    high, low = divmod(info.seed - info.id, 1 << 32)
    np.random.seed(np.random.SeedSequence([info.id, low, high]).generate_state(4))


def serve(
    pipe: Connection, info: WorkerInfo, fetch: Fetcher, prepare: Callable[[int], None] | None
) -> None:
    """Answer each request in turn with a batch, a `Failure` or `Exhausted`, until told to stop."""
    global _this_worker
    _this_worker, line = info, _Line(pipe)
    fetch.watch = line.until_stopped
    set_num_threads(1)
    _seed(info)
    failure, begun = None, False
    try:
        if prepare:
            prepare(info.id)
    except Exception as error:
        failure = Failure(error, info.id)
    try:
        for request in line.until_stopped(iter(line.requests.get, STOP)):
            try:
                is_first, key = pickle.loads(request)
                if not failure and (is_first or not begun):
                    begun = False
                    fetch.begin_epoch()
                    begun = True
                line.answers.put(_pickled(failure or fetch(key)))
            except StopIteration:
                line.answers.put(_pickled(Exhausted))
            except Exception as error:
                line.answers.put(_pickled(Failure(error, info.id)))
    finally:
        fetch.end_epoch()
