"""Pointing out what is allowed, but seldom meant."""

import sys
import warnings
from typing import Any

count = 0  # of the warnings so far


def warn(message: str) -> None:
    """Give a warning at the program's own line, however deep within minifw the slip is found."""
    global count
    count += 1
    frame: Any = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("minifw."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
