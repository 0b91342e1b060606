"""Finding CuPy and its GPUs, and moving arrays to and from them. This loads without CuPy."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from minifw import devices

_in_use = False  # until it is, nothing here may cost a CPU program any time


class Choices(NamedTuple):
    """Which kernels are in use. `backends.cuda.flags` sets them."""

    fused: bool
    cudnn: bool


choices = Choices(True, os.environ.get("MINIFW_CUDNN") == "1")


class OutOfMemoryError(RuntimeError):
    """A GPU has no room for a tensor."""


@cache
def why_unavailable() -> str | None:
    """What is missing for CUDA and what to install, or None if there is a GPU to use."""
    try:
        module = importlib.import_module("cupy")
    except ImportError as error:
        state = "is not installed" if error.name == "cupy" else f"fails to import ({error})"
        return (
            f"CuPy {state}; install minifw's extra `cuda12` or `cuda13`, whichever matches your "
            "driver, or run `pip install cupy-cuda12x` or `pip install cupy-cuda13x`"
        )
    try:
        if module.cuda.runtime.getDeviceCount() > 0:
            return None
        cause = "no device is visible"
    except RuntimeError as error:
        cause = str(error)
    return f"CuPy is installed but finds no GPU ({cause}); it needs an NVIDIA GPU and its driver"


@cache
def cupy() -> Any:
    """The `cupy` module, once it is known to have a GPU."""
    global _in_use
    if reason := why_unavailable():
        raise RuntimeError(f"cannot use device 'cuda': {reason}")
    _in_use = True
    return importlib.import_module("cupy")


@cache
def part(name: str) -> Any:
    """One of this package's other modules, which all import CuPy."""
    cupy()
    return importlib.import_module(f"{__package__}.{name}")


def kernel_for(name: str, first: Any) -> Callable[..., Any] | None:
    """The CUDA kernel of that name, if there is one and `first` is a CuPy array."""
    return part("table").kernels(*choices).get(name) if holds(first) else None


def is_in_use() -> bool:
    """Whether the program has used a GPU."""
    return _in_use


def holds(value: Any) -> bool:
    """Whether the value is a CuPy array."""
    return _in_use and isinstance(value, cupy().ndarray)


def device_count() -> int:
    """The number of GPUs that can be used."""
    return 0 if why_unavailable() else cupy().cuda.runtime.getDeviceCount()


def device(index: int | None) -> devices.device:
    """The one `device` object for a GPU, or for the current one."""
    return _device(cupy().cuda.runtime.getDevice() if index is None else index)


@cache
def _device(index: int) -> devices.device:
    count = cupy().cuda.runtime.getDeviceCount()
    if index >= count:
        raise RuntimeError(f"cannot use device 'cuda:{index}': the last GPU is 'cuda:{count - 1}'")
    return devices.device("cuda", index)


@contextmanager
def using(index: int | None) -> Iterator[Any]:
    """Work on a GPU (None for the current one) with minifw's allocator. Gives the `cupy` module."""
    xp = cupy()
    with xp.cuda.Device(index), xp.cuda.using_allocator(part("memory").allocate):
        yield xp


def keeping_current_device() -> AbstractContextManager[Any]:
    """A block for work on any devices. At its end, what `follow` did in it is undone."""
    return using(None) if _in_use else nullcontext()


def follow(value: Any) -> None:
    """If the value is a CuPy array, make its GPU the current one."""
    if holds(value):
        cupy().cuda.runtime.setDevice(value.device.id)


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
