"""PyTorch's switches for convolution and recurrent layers on a GPU.

Those for TF32 hold whether or not cuDNN does the work. `enabled` can only turn cuDNN off; what
turns it on is `backends.cuda.flags(cudnn=True)`. `benchmark` is a hint, and has no effect.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from minifw.backends import precision
from minifw.backends.cuda import runtime
from minifw.backends.precision import conv, rnn

__all__ = [  # noqa: F822
    "allow_tf32", "benchmark", "conv", "deterministic", "enabled", "flags", "fp32_precision",
    "is_available", "rnn", "version",
]  # fmt: skip

enabled, benchmark, deterministic = True, False, False


def is_available() -> bool:
    """Whether cuDNN has been asked for, and there is a GPU for it."""
    return runtime.choices.cudnn and runtime.why_unavailable() is None


def version() -> int | None:
    """The version of the cuDNN library, such as 91300, if it is available."""
    return runtime.part("graphs").frontend.backend_version() if is_available() else None


@contextmanager
def flags(
    enabled: bool = False,
    benchmark: bool = False,
    benchmark_limit: int = 10,
    deterministic: bool = False,
    allow_tf32: bool = True,
    fp32_precision: str = "none",
) -> Iterator[None]:
    """Set all the switches for a block."""
    given = {"enabled": enabled, "benchmark": benchmark, "deterministic": deterministic}
    before = {name: globals()[name] for name in given}
    with precision.restored():
        precision.layers.fp32_precision = fp32_precision
        allows = allow_tf32 if fp32_precision == "none" else precision.layers.allow_tf32
        conv.allow_tf32 = rnn.allow_tf32 = allows
        globals().update(given)
        try:
            yield
        finally:
            globals().update(before)


class _WithProperties(ModuleType):
    @property
    def allow_tf32(self) -> bool:
        return conv.allow_tf32 and rnn.allow_tf32

    @allow_tf32.setter
    def allow_tf32(self, allow: bool) -> None:
        conv.allow_tf32 = rnn.allow_tf32 = allow

    fp32_precision = precision.layers.as_property()


sys.modules[__name__].__class__ = _WithProperties
