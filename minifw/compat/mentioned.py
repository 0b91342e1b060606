"""Names that may only be mentioned: in annotations, `isinstance` and lists of bases.

Libraries import them whether or not a program uses them. Calling one raises. `mentioned.txt` lists
them, and never has a name that libraries probe in order to fall back on another.
"""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

from minifw.core import missing
from minifw.core.pytorch_paths import in_pytorch


def _read() -> dict[str, list[str]]:
    """A paragraph has a module's path and its names. `A.b` is an attribute of `A`."""
    paragraphs = Path(__file__).with_suffix(".txt").read_text().split("\n\n")
    return {path.strip("."): names for path, *names in map(str.split, paragraphs)}


NAMES = _read()


class Mentioned(type):
    """A class of which nothing is an instance."""

    _full_name: str

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(missing.left_out(cls._full_name))

    def __getitem__(cls, parameters: Any) -> Any:
        return cls


@functools.cache
def stand_in(path: str, name: str) -> Mentioned:
    """What a module offers under a name from the list."""
    within = (other for other in NAMES[path] if other.rpartition(".")[0] == name)
    members: dict[str, Any] = {other.rpartition(".")[2]: stand_in(path, other) for other in within}
    members |= {"_full_name": f"{in_pytorch(path)}.{name}", "__module__": in_pytorch(path)}
    return Mentioned(name.rpartition(".")[2], (), members)
