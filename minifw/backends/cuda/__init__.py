"""The GPU's kernels and runtime, on CuPy. Importing this package does not import CuPy."""

from collections.abc import Iterator
from contextlib import contextmanager

from minifw.backends.cuda import runtime
from minifw.backends.precision import matmul
from minifw.core.lazy import loader as _loader

__all__ = [
    "enable_flash_sdp", "enable_math_sdp", "enable_mem_efficient_sdp", "flags", "is_built",
    "matmul", "sdp_kernel",
]  # fmt: skip


@contextmanager
def flags(fused: bool = True, cudnn: bool | None = None) -> Iterator[None]:
    """Choose the GPU's kernels for a block, in all threads.

    Without `fused`, the reference kernels run. `cudnn` gives convolution and attention to cuDNN
    where it serves them; None leaves that as it is, which is off unless `MINIFW_CUDNN=1`.
    """
    previous = runtime.choices
    runtime.choices = runtime.Choices(fused, previous.cudnn if cudnn is None else cudnn)
    try:
        yield
    finally:
        runtime.choices = previous


__getattr__ = _loader(
    __name__,
    {
        "compat.settings": "enable_flash_sdp enable_math_sdp enable_mem_efficient_sdp is_built "
        "sdp_kernel"
    },
)
