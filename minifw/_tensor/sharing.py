"""Tensors on memory that several processes see, and sending them through `multiprocessing`."""

from __future__ import annotations

import contextlib
import errno
import multiprocessing
import os
import sys
import weakref
from multiprocessing import heap, reduction, resource_sharer
from multiprocessing.context import get_spawning_popen
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd import locks, views
from minifw.autograd.graph import TensorBase, wrap
from minifw.autograd.modes import handed_out
from minifw.backends import allocations, arrays
from minifw.backends.arrays import Array
from minifw.ops.base.relocating import relocate

if TYPE_CHECKING:
    from minifw._tensor import Tensor

_MOST_INHERITED = 200  # descriptors; a fork server hands a new process no more than 256
_NO_DESCRIPTORS = "the process has few file descriptors left"

_segments: weakref.WeakValueDictionary[bytes, _Segment] = weakref.WeakValueDictionary()


def _is_short_of_descriptors() -> bool:
    """Whether the rest is to be left to the program. The soft limit is raised first."""
    import resource  # which Windows lacks

    os.close(lowest_free := os.open(os.devnull, os.O_RDONLY))
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if lowest_free > soft // 2:
        with contextlib.suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(2 * soft, hard), hard))
    return lowest_free > 0.8 * resource.getrlimit(resource.RLIMIT_NOFILE)[0]


class _Unshared(views.Tie):
    """Marks a copy of another process's tensor."""

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def check(self, op: str, source_requires_grad: bool) -> None:
        raise RuntimeError(
            f"{op}: the tensor is a copy of one in another process, which would not see this "
            f"write, as {self.reason}; clone it first"
        )


class _Segment:
    """A mapped file without a name, so that it goes with its last user, however that one ends."""

    def __init__(self, key: bytes, size: int, descriptor: int = -1) -> None:
        self.key, self.arena = key, heap.Arena(size, descriptor)
        if descriptor != -1:
            weakref.finalize(self, os.close, descriptor).atexit = False
        self.__array_interface__ = np.frombuffer(self.arena.buffer, np.uint8).__array_interface__
        self._counter = wrap(None)._counter  # for all the tensors that arrive on it
        _segments[key] = self

    def __reduce__(self) -> tuple[Any, ...]:
        inherited = len(getattr(get_spawning_popen(), "_fds", ())) < _MOST_INHERITED
        ticket = (reduction if inherited else resource_sharer).DupFd(self.arena.fd)
        return _open, (self.key, self.arena.size, ticket)


def _open(key: bytes, size: int, ticket: Any) -> Tensor | None:
    """A segment's bytes, unless its sender has ended and this process does not have it already."""
    try:
        descriptor = ticket.detach()
    except (ConnectionError, EOFError, FileNotFoundError):
        descriptor = None
    with locks.memory:
        segment = _segments.get(key)
        if descriptor is not None and segment is not None:
            os.close(descriptor)
        elif descriptor is not None:
            segment = _Segment(key, size, descriptor)
            if _is_short_of_descriptors():
                return wrap(np.array(segment), None, [0, None, _Unshared(_NO_DESCRIPTORS)])
    return None if segment is None else wrap(np.asarray(segment), None, segment._counter)


def _segment_of(array: Array) -> _Segment | None:
    owner = allocations.root(array).base if arrays.is_host(array) else None
    return owner if isinstance(owner, _Segment) else None


def is_shared(tensor: TensorBase) -> bool:
    """Whether the tensor is in shared memory."""
    return _segment_of(tensor._array) is not None


def share(tensor: TensorBase) -> None:
    """Move a tensor on the CPU into shared memory, along with its base and all their views."""
    with locks.memory:
        if not arrays.is_host(tensor._array) or not tensor._array.size or is_shared(tensor):
            return
        if sys.platform == "win32":
            raise OSError(errno.ENOSYS, "tensors cannot be shared on Windows")
        if _is_short_of_descriptors():
            raise OSError(errno.EMFILE, _NO_DESCRIPTORS)
        block = np.asarray(_Segment(os.urandom(16), allocations.block_of(tensor._array).size))
        block[:] = allocations.block_of(handed_out(tensor))
        relocate(tensor, block)


def reduce(tensor: Tensor) -> tuple[Any, ...]:
    """What `multiprocessing` sends for a tensor: its segment, or else a copy."""
    # A copy of what was not shared before is all that is left of it once its sender has ended.
    obstacle = "its sender has ended" if is_shared(tensor) else None
    try:
        share(tensor)
    except OSError as error:
        obstacle = f"no shared memory could be had ({error.strerror})"
    array, segment = handed_out(tensor), _segment_of(tensor._array)
    if tensor.is_cuda:
        obstacle = "memory on a GPU is not shared"
    elif segment is not None and _is_short_of_descriptors():
        obstacle, segment = _NO_DESCRIPTORS, None
    place = segment and allocations.placement(array, arrays.address(np.asarray(segment)))
    # A child often ends as soon as it has sent its results, and its segments go with it.
    copied = segment is None or multiprocessing.parent_process() is not None
    copy = tensor._as_plain_data() if copied else None
    arguments = type(tensor), segment, place, copy, obstacle, tensor.requires_grad
    return _receive, arguments, tensor.__getstate__()


def _receive(
    kind: type[Tensor],
    memory: Tensor | None,
    place: Any,
    copy: Any,
    obstacle: str | None,
    requires_grad: bool,
) -> Tensor:
    if memory is not None:
        tensor = kind._around(allocations.placed(memory._array, *place), requires_grad)
        tensor._counter = memory._counter
    elif copy is None:
        raise RuntimeError("a tensor was sent by a process that has ended, and is gone with it")
    else:
        tensor = kind._unpickle(*copy)
        tensor._counter += [_Unshared(obstacle)] if obstacle else []
    return tensor
