"""The tuned CPU kernels: a C++ extension that is built for several instruction sets.

The best build that the processor runs is chosen at import. `MINIFW_NATIVE=0` turns the kernels
off, and `MINIFW_NATIVE=baseline` (or `avx2`, `avx512`) picks a build.
"""

from __future__ import annotations

import functools
import importlib
import operator
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from minifw.backends.native import windows
from minifw.backends.native.bindings import kernels_of
from minifw.backends.native.cores import allowed_cores, default_threads
from minifw.core import slips

__all__ = ["flags", "instruction_set", "is_available", "is_enabled"]


def _build(name: str) -> Any:
    """One build of the extension, or None if it is not there or does not load."""
    try:
        return importlib.import_module(f"{__name__}._{name}")
    except ImportError as error:
        if error.name != f"{__name__}._{name}" or not isinstance(error, ModuleNotFoundError):
            warnings.warn(
                f"minifw's {name} kernels cannot be loaded, so slower ones run; installing minifw "
                f"again on this machine builds them anew. The cause: {error}",
                RuntimeWarning,
                stacklevel=2,
            )
        return None


def _builds() -> Iterator[tuple[str, Any]]:
    """Each build that loads and that this processor runs, the best first."""
    processor = _build("processor")
    for name in processor.instruction_sets.split() if processor else ():
        if extension := _build(name):
            yield name, extension


def _choose_build(setting: str) -> tuple[str | None, Any]:
    if setting in ("", "0", "1"):
        return next(_builds(), (None, None))
    builds = dict(_builds())
    if setting not in builds:
        raise ImportError(
            f"MINIFW_NATIVE={setting} is none of {', '.join(['0', '1', *builds])}; a build must "
            "suit this processor, and be installed, as all are with MINIFW_BUILDS=all"
        )
    return setting, builds[setting]


_setting = os.environ.get("MINIFW_NATIVE", "")
_instruction_set, _extension = _choose_build(_setting)
_all_kernels = kernels_of(_extension) if _extension else {}
_thread_count, _was_chosen = 1, False

# The kernels in use, which `dispatch.py` looks at on each call.
kernels: dict[str, Callable[..., Any]] = {} if _setting == "0" else _all_kernels


def is_available() -> bool:
    """Whether the extension is installed, and `MINIFW_NATIVE=0` has not turned it off."""
    return _extension is not None and _setting != "0"


def is_enabled() -> bool:
    """Whether the native kernels are in use at this moment."""
    return bool(kernels)


def instruction_set() -> str | None:
    """The build that was chosen: `"avx512"`, `"avx2"` or `"baseline"`; None if there is none."""
    return _instruction_set


@contextmanager
def flags(enabled: bool = True, winograd: bool = True) -> Iterator[None]:
    """Turn the native kernels off, or on if they are available, for a block and in all threads.

    `winograd=False` holds 3x3 convolutions to the products of their definition.
    """
    global kernels
    previous, kernels = kernels, _all_kernels if enabled and is_available() else {}
    allowed, windows.allows_winograd = windows.allows_winograd, bool(winograd)
    try:
        yield
    finally:
        kernels, windows.allows_winograd = previous, allowed


@functools.cache
def warn_if_missing() -> None:
    """For a heavy op that has to do without its kernel: say why, once."""
    if _extension is None and _setting != "0":
        slips.warn(
            "minifw's C++ kernels are missing, so convolutions and recurrent layers take some ten "
            "times as long. It was installed without a working compiler, or for another processor. "
            "Install a wheel, or install GCC or Clang and then minifw again (`pip install -v` "
            "shows why a build fails). MINIFW_NATIVE=0 silences this."
        )


def get_num_threads() -> int:
    """The number of threads that the native kernels use."""
    return _thread_count


def set_num_threads(count: int, /) -> None:
    """Set the number of threads that the native kernels use, matrix products included."""
    global _thread_count, _was_chosen
    if operator.index(count) < 1:
        raise RuntimeError(f"set_num_threads: expects a positive integer, but got {count}")
    if _extension is not None:
        _extension.set_thread_count(count)
    _thread_count, _was_chosen = count, True


def limit_default_threads(cores: float, processes: int) -> None:
    """Make do with that many cores, beside other processes, unless the program chose a number."""
    global _was_chosen
    if not _was_chosen:
        set_num_threads(default_threads(cores, processes))
        _was_chosen = False


def recall(*preparation: Any) -> Callable[..., Any]:
    """The function of `src/recall.h`, prepared. Without the extension, it never finds a call."""
    if not is_available():
        return lambda function, recipes, args, kwargs: NotImplemented
    _extension.prepare_recall(*preparation)
    return _extension.recall


def use_buffer_cache() -> None:
    """Have NumPy recycle large buffers, in the current context only."""
    if is_available():
        _extension.use_buffer_cache()


limit_default_threads(len(allowed_cores()), 1)
