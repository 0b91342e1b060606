"""Finding CuPy and its GPUs, and moving arrays to and from them."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

import numpy as np

from minifw import devices


@cache
def why_unavailable() -> str | None:
    """What is missing for CUDA and what to install, or None if there is a GPU to use."""
    try:
        module = importlib.import_module("cupy")
    except ImportError as error:
        state = "is not installed" if error.name == "cupy" else f"fails to import ({error})"
        return (
            f"CuPy {state}; install the build that matches your CUDA driver, with "
            "`pip install cupy-cuda13x` or `pip install cupy-cuda12x`"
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
    reason = why_unavailable()
    if reason is not None:
        raise RuntimeError(f"cannot use device 'cuda': {reason}")
    return importlib.import_module("cupy")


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
    """Make a GPU the current one, and give the `cupy` module."""
    with cupy().cuda.Device(index):
        yield cupy()


@contextmanager
def keeping_current_device() -> Iterator[None]:
    """Undo, at the end of the block, what `follow` did in it."""
    with using(device(None).index) if _device.cache_info().currsize > 1 else nullcontext():
        yield


def follow(value: Any) -> None:
    """Make the GPU of a CuPy array the current one. It matters once several are in use."""
    if _device.cache_info().currsize > 1 and isinstance(value, cupy().ndarray):
        value.device.use()


def upload(array: Any, index: int) -> Any:
    """A contiguous copy on a GPU of an array from the host or from another GPU."""
    with using(index) as xp:
        return xp.array(array, order="C")


def download(array: Any) -> np.ndarray[Any, Any]:
    """A copy on the host, which waits for the GPU."""
    return array.get()


def describe() -> str:
    """The GPUs and CuPy's version, or why there are none, for `minifw info`."""
    if reason := why_unavailable():
        return f"not available: {reason}"
    return f"{device_count()} GPU(s), through CuPy {cupy().__version__}"
