"""The GPUs: choosing one, waiting for it, seeding it, and its memory.

Where a function takes a `device`, None stands for the current GPU.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from minifw import random
from minifw._tensor import legacy
from minifw.backends import arrays
from minifw.backends.cuda import runtime
from minifw.backends.cuda.runtime import OutOfMemoryError, device_count
from minifw.core import devices
from minifw.core.lazy import loader as _loader

if TYPE_CHECKING:
    from minifw._tensor import Tensor

__all__ = [
    "BFloat16Tensor",
    "BoolTensor",
    "ByteTensor",
    "CharTensor",
    "DoubleTensor",
    "Event",
    "FloatTensor",
    "HalfTensor",
    "IntTensor",
    "LongTensor",
    "OutOfMemoryError",
    "ShortTensor",
    "amp",
    "current_device",
    "device",
    "device_count",
    "empty_cache",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "get_rng_state",
    "get_rng_state_all",
    "is_available",
    "is_bf16_supported",
    "is_current_stream_capturing",
    "is_initialized",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "mem_get_info",
    "memory_allocated",
    "memory_reserved",
    "reset_peak_memory_stats",
    "set_device",
    "set_rng_state",
    "set_rng_state_all",
    "synchronize",
]  # fmt: skip

globals().update(legacy.CUDA_TYPES)

_Which = devices.DeviceLike | None

__getattr__ = _loader(__name__)


def _index(device: _Which) -> int:
    resolved = arrays.resolve_device("cuda" if device is None else device)
    if resolved.index is None:
        raise ValueError(f"expected a cuda device, but got {resolved}")
    return resolved.index


def _gpu(device: _Which) -> devices.device:
    return runtime.device(_index(device))


def _on(device: _Which) -> AbstractContextManager[Any]:
    return runtime.using(_index(device))


def _has_started(device: _Which) -> bool:
    """A GPU that has not holds no memory, and asking its pool would start it."""
    return runtime.is_usable() and _index(device) in runtime.started()


def is_available() -> bool:
    """Whether CuPy is installed and finds a GPU."""
    return runtime.why_unavailable() is None


def current_device() -> int:
    """The index of the GPU that `"cuda"` stands for in this thread."""
    return runtime.current_index()


def set_device(device: devices.DeviceLike) -> None:
    """Choose the GPU that `"cuda"` stands for in this thread."""
    runtime.make_current(_index(device))


def device(device: _Which) -> AbstractContextManager[Any]:
    """`set_device`, for the length of a `with` block."""
    return runtime.Selection(_index(device))


def get_device_name(device: _Which = None) -> str:
    """The GPU's product name."""
    return get_device_properties(device).name


def get_device_capability(device: _Which = None) -> tuple[int, int]:
    """The GPU's compute capability, as (major, minor)."""
    # CuPy's `Device.compute_capability` would start a context.
    properties = get_device_properties(device)
    return properties.major, properties.minor


def get_device_properties(device: _Which = None) -> SimpleNamespace:
    """The GPU's `name`, `major`, `minor`, `total_memory` and `multi_processor_count`."""
    facts = runtime.cupy().cuda.runtime.getDeviceProperties(_index(device))
    return SimpleNamespace(
        name=facts["name"].decode(),
        major=facts["major"],
        minor=facts["minor"],
        total_memory=facts["totalGlobalMem"],
        multi_processor_count=facts["multiProcessorCount"],
    )


def is_initialized() -> bool:
    """Whether this process has used a GPU."""
    return bool(runtime.started())


def is_current_stream_capturing() -> bool:
    """False: minifw captures no CUDA graphs."""
    return False


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether the current GPU multiplies matrices of bfloat16."""
    return is_available() and get_device_capability() >= (8, 0)


def synchronize(device: _Which = None) -> None:
    """Wait until the GPU has done all its work, and raise any fault that a GPU has found."""
    runtime.wait_for(_index(device))
    runtime.part("faults").raise_pending()


class Event:
    """A mark in a GPU's queue of work. Two that `enable_timing` give the time between them."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False) -> None:
        self._options = {"disable_timing": not enable_timing, "block": blocking}
        self._event: Any = None
        self.device: devices.device | None = None  # that of the first `record`

    def record(self) -> None:
        """Put the mark behind the work that the current GPU has been given so far."""
        if self.device not in (None, _gpu(None)):
            raise RuntimeError(f"Event.record: it belongs to {self.device}, not to {_gpu(None)}")
        with _on(None) as xp:
            if self._event is None:
                self._event, self.device = xp.cuda.Event(**self._options), _gpu(None)
            self._event.record()

    def query(self) -> bool:
        """Whether the work before the mark is done."""
        if self._event is None:
            return True
        with _on(self.device):
            return self._event.done

    def synchronize(self) -> None:
        """Wait until the work before the mark is done."""
        if self._event is not None:
            with _on(self.device):
                self._event.synchronize()

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this mark to a later one."""
        for event in (self, end_event):
            if event._options["disable_timing"] or event._event is None:
                raise ValueError(
                    "elapsed_time: both events need enable_timing=True, and a record()"
                )
            if not event.query():
                raise RuntimeError("elapsed_time: the GPU is not there yet; call synchronize()")
        with _on(self.device) as xp:
            return xp.cuda.get_elapsed_time(self._event, end_event._event)


def manual_seed(seed: int) -> None:
    """Seed the current GPU's default generator. Without a GPU, this does nothing."""
    if runtime.is_usable():
        random.default_for(_gpu(None)).manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    """Seed the default generator of every GPU."""
    random.seed_gpus(int(seed))


def get_rng_state(device: _Which = None) -> Tensor:
    """The state of the GPU's default generator."""
    return random.default_for(_gpu(device)).get_state()


def set_rng_state(new_state: Tensor, device: _Which = None) -> None:
    """Restore the state of the GPU's default generator."""
    random.default_for(_gpu(device)).set_state(new_state)


def get_rng_state_all() -> list[Tensor]:
    """The state of each GPU's default generator."""
    return [get_rng_state(index) for index in range(device_count())]


def set_rng_state_all(new_states: Iterable[Tensor]) -> None:
    """Restore what `get_rng_state_all` gave."""
    for index, state in enumerate(new_states):
        set_rng_state(state, index)


def _pool_figure(name: str, device: _Which) -> int:
    if not _has_started(device):
        return 0
    with _on(device):
        return getattr(runtime.part("memory").pool, name)()


def memory_allocated(device: _Which = None) -> int:
    """The bytes that tensors, and any other CuPy arrays, hold on the GPU."""
    return _pool_figure("used_bytes", device)


def memory_reserved(device: _Which = None) -> int:
    """The bytes taken from the GPU: those in use, and those that are kept for reuse."""
    return _pool_figure("total_bytes", device)


def max_memory_allocated(device: _Which = None) -> int:
    """The peak of `memory_allocated`, since the start or `reset_peak_memory_stats`."""
    peak = runtime.part("memory").peaks[_index(device)] if _has_started(device) else 0
    return max(peak, memory_allocated(device))


def reset_peak_memory_stats(device: _Which = None) -> None:
    """Start `max_memory_allocated` again from what is in use now."""
    if _index(device) in runtime.started():
        with _on(device):
            runtime.part("memory").reset_peak()


def mem_get_info(device: _Which = None) -> tuple[int, int]:
    """The GPU's free and total bytes, counting what other processes use."""
    with _on(device) as xp:
        return xp.cuda.runtime.memGetInfo()


def empty_cache() -> None:
    """Give the memory that is kept for reuse back to the GPUs."""
    for index in sorted(runtime.started()):
        _pool_figure("free_all_blocks", index)
