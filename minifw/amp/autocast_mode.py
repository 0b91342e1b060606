"""The `autocast` block, and asking about it. The ops' side is `ops/base/autocast.py`."""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Callable
from typing import Any, Self

from minifw.autograd.grad_mode import thread
from minifw.backends.cuda import runtime
from minifw.core import dtypes
from minifw.ops.base.autocast import Casting

_OFF = Casting({"cpu": dtypes.bfloat16, "cuda": dtypes.float16}, frozenset(), None, None)


def is_autocast_available(device_type: str) -> bool:
    """Whether `autocast` knows that type of device."""
    return device_type in _OFF.halves


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether this thread is inside an enabled `autocast` for that type of device."""
    return device_type in (thread.casting or _OFF).enabled


def get_autocast_dtype(device_type: str) -> dtypes.dtype:
    """The half type that `autocast` uses, or would use, for that type of device."""
    if not is_autocast_available(device_type):
        raise RuntimeError(f"autocast: device_type is 'cpu' or 'cuda', not {device_type!r}")
    return (thread.casting or _OFF).halves[device_type]


def clear_autocast_cache() -> None:
    """Forget the converted copies of parameters, as is needed after a write through `.data`."""
    if cache := (thread.casting or _OFF).cache:
        cache.clear()


# The older spellings.
get_autocast_cpu_dtype = functools.partial(get_autocast_dtype, "cpu")
get_autocast_gpu_dtype = functools.partial(get_autocast_dtype, "cuda")
is_autocast_cpu_enabled = functools.partial(is_autocast_enabled, "cpu")


class autocast(contextlib.ContextDecorator):
    """A block or a decorator, within which each op on that type of device picks its precision.

    Products and convolutions run in `dtype`: by default float16 on a GPU and bfloat16 on the CPU.
    Losses and other delicate ops run in float32. Parameters and their gradients stay as they are.
    Wrap the forward pass and the loss; `backward` follows them by itself.
    """

    def __init__(
        self,
        device_type: str,
        dtype: dtypes.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        if not isinstance(device_type, str):
            raise ValueError(f"autocast: device_type is 'cpu' or 'cuda', not {device_type!r}")
        self.device = device_type.partition(":")[0]
        absent = self.device in ("mps", "xpu")
        default = dtypes.float16 if absent else get_autocast_dtype(self.device)
        self.fast_dtype = dtype or default
        allowed = [dtypes.float16, dtypes.bfloat16] + [dtypes.float32] * (self.device == "cuda")
        if enabled and (absent or (self.device == "cuda" and runtime.why_unavailable())):
            warnings.warn(f"autocast: {self.device} is not available, so it is off", stacklevel=2)
            enabled = False
        elif enabled and self.fast_dtype not in allowed:
            warnings.warn(f"autocast: {dtype} is no half type, so it is off", stacklevel=2)
            enabled = False
        self._enabled, self._cache_enabled = enabled, cache_enabled

    def __enter__(self) -> Self:
        outer, own = thread.casting or _OFF, {self.device}
        cache = {} if outer is _OFF or (self._cache_enabled and not outer.cache) else outer.cache
        thread.casting = Casting(
            outer.halves | {self.device: self.fast_dtype},
            outer.enabled | own if self._enabled else outer.enabled - own,
            None if self._cache_enabled is False else cache,
            thread.casting,
        )
        return self

    def __exit__(self, *exception: object) -> None:
        thread.casting = thread.casting.outer


def custom_fwd(
    fwd: Callable[..., Any] | None = None,
    *,
    device_type: str,
    cast_inputs: dtypes.dtype | None = None,
) -> Callable[..., Any]:
    """Decorates a Function's `forward`, so that `custom_bwd` knows how it ran.

    With `cast_inputs`, under `autocast` it gets its inputs in that dtype, and runs without it.
    """
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any) -> Any:
        enabled = is_autocast_enabled(device_type)
        if enabled and cast_inputs is not None:
            args, enabled = thread.casting.convert(args, cast_inputs), False
        ctx._autocast = autocast(device_type, enabled=enabled)
        with ctx._autocast:
            return fwd(ctx, *args)

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Callable[..., Any]:
    """Decorates a Function's `backward`, which then runs under the `autocast` of its `forward`."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *grads: Any) -> Any:
        with ctx._autocast:
            return bwd(ctx, *grads)

    return backward
