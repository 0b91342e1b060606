"""The version that a PyTorch program sees, by which it picks the code for a current PyTorch."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import Any

import minifw


def _release(version: Any) -> list[int]:
    """Major, minor and patch, of a string or a tuple."""
    text = ".".join(map(str, version)) if isinstance(version, tuple) else str(version)
    return [*map(int, re.findall(r"\d+", text.partition("+")[0])), 0, 0, 0][:3]


def _by_number(compare: Callable[[Any, Any], bool]) -> Any:
    return lambda self, other: compare(_release(self), _release(other))


class Version(str):
    """A string that is ordered by its numbers, so that 2.13 comes after 2.2."""

    __lt__, __le__ = _by_number(operator.lt), _by_number(operator.le)
    __gt__, __ge__ = _by_number(operator.gt), _by_number(operator.ge)


REPORTED = Version(f"2.13.0+minifw.{minifw.__version__}")
REPORTED_FOR_VISION = f"0.28.0+minifw.{minifw.__version__}"
