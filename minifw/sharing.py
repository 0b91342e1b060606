"""Tensors on memory that several processes see, and sending them through `multiprocessing`."""

from __future__ import annotations

import contextlib
import gc
import multiprocessing
import os
import resource
import sys
import threading
import weakref
from multiprocessing import heap, reduction, resource_sharer
from multiprocessing.context import get_spawning_popen
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd.graph import TensorBase, wrap
from minifw.backends import allocations, arrays
from minifw.backends.arrays import Array

if TYPE_CHECKING:
    from minifw._tensor import Tensor

_MOST_INHERITED = 200  # descriptors; a fork server hands a new process no more than 256

_segments: weakref.WeakValueDictionary[bytes, _Segment] = weakref.WeakValueDictionary()
_lock = threading.RLock()  # each queue sends from a thread of its own
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release)
os.register_at_fork(after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


class _Segment:
    """A mapped file without a name, so that it goes with its last user, however that one ends."""

    def __init__(self, key: bytes, size: int, descriptor: int = -1) -> None:
        self.key, self.arena = key, heap.Arena(size, descriptor)
        if descriptor != -1:
            weakref.finalize(self, os.close, descriptor).atexit = False
        self.__array_interface__ = np.frombuffer(self.arena.buffer, np.uint8).__array_interface__
        self.counter = wrap(None)._counter  # for all the tensors that arrive on it
        _segments[key] = self
        # Each segment holds descriptors, and a process starts with room for as few as 256.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if self.arena.fd > soft // 2:
            with contextlib.suppress(ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (min(2 * soft, hard), hard))

    def __reduce__(self) -> tuple[Any, ...]:
        inherited = len(getattr(get_spawning_popen(), "_fds", ())) < _MOST_INHERITED
        ticket = (reduction if inherited else resource_sharer).DupFd(self.arena.fd)
        return _open, (self.key, self.arena.size, ticket)


def _open(key: bytes, size: int, ticket: Any) -> _Segment | None:
    """The segment, unless its sender has ended and this process does not have it already."""
    try:
        descriptor = ticket.detach()
    except (ConnectionError, EOFError, FileNotFoundError):
        return _segments.get(key)
    with _lock:
        if (known := _segments.get(key)) is None:
            return _Segment(key, size, descriptor)
    os.close(descriptor)
    return known


def _segment_of(array: Array) -> _Segment | None:
    owner = allocations.root(array).base if arrays.is_host(array) else None
    return owner if isinstance(owner, _Segment) else None


def is_shared(tensor: TensorBase) -> bool:
    """Whether the tensor is in shared memory."""
    return _segment_of(tensor._array) is not None


def _most_holders(tensor: TensorBase) -> int:
    return max(map(sys.getrefcount, allocations.lineage(tensor._array)))


def _on_same_memory(tensor: TensorBase) -> list[TensorBase]:
    """The tensor, its base and all their views. Finding them here spares each view a record."""
    if _most_holders(tensor) == _most_holders(wrap(np.empty(0))):
        return [tensor]
    root = allocations.root(tensor._array)
    others = [t for t in gc.get_objects() if issubclass(type(t), TensorBase) and t is not tensor]
    on_host = [t for t in others if type(getattr(t, "_array", None)) is np.ndarray]
    return [tensor, *(t for t in on_host if allocations.root(t._array) is root)]


def share(tensor: TensorBase) -> None:
    """Move a tensor on the CPU into shared memory, along with the tensors that overlap it."""
    with _lock:
        if not arrays.is_host(tensor._array) or not tensor._array.size or is_shared(tensor):
            return
        movers, old = _on_same_memory(tensor), allocations.block_of(tensor._array)
        new = np.asarray(_Segment(os.urandom(16), old.size))
        new[:] = old
        for mover in movers:
            if (array := mover._array).size:
                mover._array = allocations.placed(new, *allocations.placement(array, old))
                mover._array.setflags(write=None if array.flags.writeable else False)


def reduce(tensor: Tensor) -> tuple[Any, ...]:
    """What `multiprocessing` sends for a tensor: its segment, or else a copy."""
    was_shared, obstacle = is_shared(tensor), None
    try:
        share(tensor)
    except OSError as error:
        obstacle = f"no shared memory could be had ({error.strerror})"
    array, segment = tensor._array, _segment_of(tensor._array)
    place = segment and allocations.placement(array, np.asarray(segment))
    if tensor.is_cuda:
        obstacle = "memory on a GPU is not shared"
    elif was_shared:
        obstacle = "its sender has ended"
    # A child often ends as soon as it has sent its results, and its segments go with it.
    copied = segment is None or multiprocessing.parent_process() is not None
    copy = tensor._as_plain_data() if copied else None
    arguments = type(tensor), segment, place, copy, obstacle, tensor.requires_grad
    return _receive, arguments, tensor.__getstate__()


def _receive(
    kind: type[Tensor],
    segment: _Segment | None,
    place: Any,
    copy: Any,
    obstacle: str | None,
    requires_grad: bool,
) -> Tensor:
    if segment is not None:
        tensor = kind._around(allocations.placed(np.asarray(segment), *place), requires_grad)
        tensor._counter = segment.counter
    elif copy is None:
        raise RuntimeError("a tensor was sent by a process that has ended, and is gone with it")
    else:
        tensor = kind._unpickle(*copy)
        tensor._counter += [obstacle] if obstacle else []
    return tensor
