"""The GPUs that CuPy can use."""

from minifw.backends.cuda import runtime
from minifw.backends.cuda.runtime import device_count

__all__ = ["device_count", "is_available"]


def is_available() -> bool:
    """Whether CuPy is installed and finds a GPU."""
    return runtime.why_unavailable() is None
