"""The CPU's counterpart of `minifw.cuda`, for programs that serve either."""

from typing import Any

from minifw.cpu import amp

__all__ = ["amp", "device_count", "is_available", "synchronize"]


def is_available() -> bool:
    """True."""
    return True


def device_count() -> int:
    """1: all the cores are one device."""
    return 1


def synchronize(device: Any = None) -> None:
    """Nothing, as an op on the CPU has done its work when it returns."""
