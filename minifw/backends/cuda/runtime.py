"""Finding CuPy and its GPUs, and moving arrays to and from them. This loads without CuPy."""

from __future__ import annotations

import importlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from minifw.core import devices

_array_types: tuple[type, ...] = ()  # empty until CuPy is in use, so a CPU program pays nothing
_started: set[int] = set()  # the GPUs that are known to have a context
_is_forked = False  # from a process that had initialised CUDA


class Choices(NamedTuple):
    """Which kernels are in use. `backends.cuda.flags` sets them."""

    fused: bool
    cudnn: bool


choices = Choices(True, os.environ.get("MINIFW_CUDNN") == "1")


class Determinism(NamedTuple):
    """What `use_deterministic_algorithms` was last given."""

    required: bool
    warn_only: bool


determinism = Determinism(False, False)


class OutOfMemoryError(RuntimeError):
    """A GPU has no room for a tensor."""


@cache
def _count_devices() -> int:
    """The first call into CUDA, which initialises it for this process alone."""
    if os.name == "posix":
        os.register_at_fork(after_in_child=_note_fork)
    return importlib.import_module("cupy").cuda.runtime.getDeviceCount()


def _note_fork() -> None:
    global _is_forked
    _is_forked = True
    _started.clear()
    cupy.cache_clear()


@cache
def why_unavailable() -> str | None:
    """What is missing for CUDA and what to install, or None if there is a GPU to use."""
    try:
        importlib.import_module("cupy")
    except ImportError as error:
        state = "is not installed" if error.name == "cupy" else f"fails to import ({error})"
        return (
            f"CuPy {state}; install minifw's extra `cuda12` or `cuda13`, whichever matches your "
            "driver, or run `pip install 'cupy-cuda12x[ctk]'` or `pip install 'cupy-cuda13x[ctk]'`"
        )
    try:
        if _count_devices() > 0:
            return None
        cause = "no device is visible"
    except RuntimeError as error:
        cause = str(error)
    return f"CuPy is installed but finds no GPU ({cause}); it needs an NVIDIA GPU and its driver"


@cache
def cupy() -> Any:
    """The `cupy` module, once it is known to have a GPU."""
    global _array_types
    if reason := why_unavailable():
        raise RuntimeError(f"cannot use device 'cuda': {reason}")
    if _is_forked:
        raise RuntimeError(
            "cannot use device 'cuda' in a process that was forked after its parent had used CUDA "
            "or asked whether it is available; start it with the 'spawn' method, or keep its "
            "tensors on the CPU"
        )
    module = importlib.import_module("cupy")
    _array_types = (module.ndarray,)
    return module


@cache
def part(name: str) -> Any:
    """One of this package's other modules, which all import CuPy."""
    cupy()
    return importlib.import_module(f"{__package__}.{name}")


def kernel_for(name: str, first: Any) -> Callable[..., Any] | None:
    """The CUDA kernel of that name, if there is one and `first` is a CuPy array."""
    return part("table").kernels(*choices).get(name) if holds(first) else None


def is_in_use() -> bool:
    """Whether this process has called on CuPy."""
    return bool(_array_types) and not _is_forked


def is_usable() -> bool:
    """Whether there is a GPU, and this process may use it."""
    return not _is_forked and why_unavailable() is None


def holds(value: Any) -> bool:
    """Whether the value is a CuPy array."""
    return isinstance(value, _array_types)


def device_count() -> int:
    """The number of GPUs that can be used."""
    return 0 if why_unavailable() else _count_devices()


def device(index: int | None) -> devices.device:
    """The one `device` object for a GPU, or for the current one."""
    return _device(current_index() if index is None else index)


@cache
def _device(index: int) -> devices.device:
    cupy()
    if index >= (count := device_count()):
        raise RuntimeError(f"cannot use device 'cuda:{index}': the last GPU is 'cuda:{count - 1}'")
    return devices.device("cuda", index)


class _Thread(threading.local):
    # Choosing a GPU starts a context on it, which takes hundreds of MB, and a thread begins on
    # cuda:0. So after work on another GPU, that one stays CUDA's choice until cuda:0 has started.
    standing_in: int | None = None


_thread = _Thread()


def current_index() -> int:
    """The GPU that `"cuda"` stands for in this thread."""
    index = cupy().cuda.runtime.getDevice()
    return 0 if index == _thread.standing_in else index


def make_current(index: int) -> None:
    """Send this thread's work to that GPU."""
    cupy().cuda.runtime.setDevice(index)
    _started.add(index)
    _thread.standing_in = None


def started() -> set[int]:
    """The GPUs that minifw has used, and the current one if another library has."""
    if is_in_use() and cupy().cuda.driver.ctxGetCurrent():
        _started.add(cupy().cuda.runtime.getDevice())
    return _started


class Selection:
    """A block with a GPU as the current one. With None, it only undoes choices made within it."""

    def __init__(self, index: int | None) -> None:
        self._index = index
        self._outer: list[int] = []

    def __enter__(self) -> None:
        self._outer.append(outer := current_index())
        if outer not in _started:
            started()  # the last chance to see a context that another library has made
        if self._index is not None:
            make_current(self._index)

    def __exit__(self, *error: object) -> None:
        if (outer := self._outer.pop()) in _started:
            make_current(outer)
        else:
            _thread.standing_in = cupy().cuda.runtime.getDevice()


@contextmanager
def using(index: int | None) -> Iterator[Any]:
    """A `Selection` with minifw's allocator. It gives the `cupy` module."""
    xp = cupy()
    with Selection(index), xp.cuda.using_allocator(part("memory").allocate):
        yield xp


def keeping_current_device() -> AbstractContextManager[Any]:
    """A block for work on any devices. At its end, what `follow` did in it is undone."""
    return using(None) if is_in_use() else nullcontext()


def follow(value: Any) -> None:
    """If the value is a CuPy array, make its GPU the current one."""
    if holds(value):
        make_current(value.data.device_id)


def wait_for(*indices: int) -> None:
    """Wait until those GPUs have done all their work. One that has not started has none."""
    for index in started().intersection(indices):
        with using(index) as xp:
            xp.cuda.runtime.deviceSynchronize()


def borrow(other: Any) -> Any:
    """An array on the memory of an object that has a `__cuda_array_interface__`, on its own GPU."""
    xp = cupy()
    if holds(other):
        return other
    address = other.__cuda_array_interface__["data"][0]  # 0 if it is empty
    index = xp.cuda.runtime.pointerGetAttributes(address).device if address else current_index()
    with using(index):  # CuPy would copy it to the current GPU
        return xp.asarray(other)


def upload(array: Any, index: int) -> Any:
    """A contiguous copy on a GPU of an array from the host or from another GPU."""
    with using(index) as xp:
        if not holds(array):
            return xp.array(array, order="C")
        result = xp.empty(array.shape, array.dtype)
        with using(array.device.id):
            source = xp.asarray(array, order="C")
        result.data.copy_from_device(source.data, source.nbytes)
        return result


def download(array: Any) -> np.ndarray[Any, Any]:
    """A copy on the host. It waits for the GPU, so this is where the GPU's faults are raised."""
    with using(array.device.id):
        part("faults").raise_pending()
        return array.get()
