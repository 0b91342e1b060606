"""What PyTorch programs ask and set as a matter of habit. Most of it changes no result."""

from __future__ import annotations

import contextlib
import functools
import importlib
from types import ModuleType, SimpleNamespace
from typing import Any

from minifw import cuda as gpus
from minifw.backends.cuda import runtime
from minifw.backends.precision import matmul
from minifw.core import devices


def namespace(name: str, **contents: Any) -> ModuleType:
    """A module that is too small for a file of its own."""
    module = ModuleType(f"minifw.{name}")
    vars(module).update(contents)
    return module


def _absent(name: str, **contents: Any) -> ModuleType:
    """A kind of device, or a library, that minifw never uses."""
    return namespace(name, is_available=lambda: False, is_built=lambda: False, **contents)


def hint(*args: Any, **options: Any) -> contextlib.nullcontext[None]:
    """A switch with no effect, for a call or for a `with` block."""
    return contextlib.nullcontext()


def set_num_interop_threads(num: int) -> None:
    """A hint, which has no effect: ops run one after another."""


def get_num_interop_threads() -> int:
    """1: ops run one after another."""
    return 1


def set_flush_denormal(mode: bool) -> bool:
    """False, which says that denormal numbers are kept."""
    return False


def _current_accelerator(check_available: bool = False) -> devices.device | None:
    return devices.device("cuda") if gpus.is_available() else None


def get_device_module(device: devices.DeviceLike | None = None) -> Any:
    """`minifw.cuda` or `minifw.cpu`: by default, the first that is available."""
    chosen = devices.device((_current_accelerator() or "cpu") if device is None else device)
    if chosen.type not in ("cpu", "cuda", "mps", "xpu"):
        raise RuntimeError(f"get_device_module: there is no module for {chosen}")
    return importlib.import_module(f"minifw.{chosen.type}")


@functools.cache
def _version_fact(name: str) -> str | None:
    if name not in ("cuda", "hip"):
        raise AttributeError(f"module 'minifw.version' has no attribute {name!r}")
    if name == "hip" or not gpus.is_available():
        return None
    major, rest = divmod(importlib.import_module("cupy").cuda.runtime.runtimeGetVersion(), 1000)
    return f"{major}.{rest // 10}"


accelerator = namespace(
    "accelerator",
    is_available=gpus.is_available,
    device_count=gpus.device_count,
    current_accelerator=_current_accelerator,
    current_device_index=gpus.current_device,
    set_device_index=gpus.set_device,
    device_index=gpus.device,
    synchronize=lambda device=None: gpus.synchronize(device) if gpus.is_available() else None,
    empty_cache=gpus.empty_cache,
)
version = namespace("version", __getattr__=_version_fact)
_IDLE: dict[str, Any] = dict.fromkeys(("empty_cache", "manual_seed", "manual_seed_all"), hint)
_IDLE |= {"device_count": lambda: 0, "is_current_stream_capturing": lambda: False}
mps, xpu = (_absent(name, **_IDLE) for name in ("mps", "xpu"))
mkldnn = _absent("backends.mkldnn", enabled=False)

# These are offered in `backends.cuda`.
is_built = gpus.is_available
sdp_kernel = enable_flash_sdp = enable_math_sdp = enable_mem_efficient_sdp = hint

_chosen = SimpleNamespace(precision="high")


def set_float32_matmul_precision(precision: str) -> None:
    """Allow a GPU to multiply float32 matrices in TF32, by anything but `"highest"`."""
    if precision not in ("highest", "high", "medium"):
        raise ValueError(f"the precision is 'highest', 'high' or 'medium', not {precision!r}")
    matmul.allow_tf32 = precision != "highest"
    _chosen.precision = precision if matmul.allow_tf32 else "high"


def get_float32_matmul_precision() -> str:
    """`"highest"`, unless TF32 is allowed."""
    return _chosen.precision if matmul.allow_tf32 else "highest"


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Make a GPU's results the same from run to run, at some cost. The CPU's always are.

    Every op has such a form, so none raises, and `warn_only` has nothing to turn into a warning.
    """
    if not isinstance(mode, bool) or not isinstance(warn_only, bool):
        raise TypeError(
            f"use_deterministic_algorithms: takes bools, but got {mode!r} and {warn_only!r}"
        )
    runtime.determinism = runtime.Determinism(mode, warn_only)


def are_deterministic_algorithms_enabled() -> bool:
    """The `mode` that `use_deterministic_algorithms` was last given."""
    return runtime.determinism.required


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    """The `warn_only` that `use_deterministic_algorithms` was last given."""
    return runtime.determinism.warn_only


def set_deterministic_debug_mode(debug_mode: int | str) -> None:
    """`use_deterministic_algorithms`, by a level: 0 or "default", 1 or "warn", 2 or "error"."""
    level = {"default": 0, "warn": 1, "error": 2}.get(str(debug_mode), debug_mode)
    if level not in (0, 1, 2):
        raise RuntimeError(f"set_deterministic_debug_mode: {debug_mode!r} is not a valid level")
    use_deterministic_algorithms(level != 0, warn_only=level == 1)


def get_deterministic_debug_mode() -> int:
    """The level that `set_deterministic_debug_mode` takes."""
    return runtime.determinism.required * (2 - runtime.determinism.warn_only)
