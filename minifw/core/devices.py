"""The names of the places where a tensor can live."""

from __future__ import annotations

import re
from typing import TypeAlias


class device:
    """Where a tensor's memory lives: `cpu`, `cuda` (the current GPU) or `cuda:N`."""

    __module__ = "minifw"  # for pickles
    __slots__ = ("index", "type")
    type: str
    index: int | None

    def __init__(self, type: DeviceLike, index: int | None = None) -> None:
        if not isinstance(type, (str, int, device)):
            raise TypeError(f"a device is a string such as 'cpu' or a GPU's index, not {type!r}")
        name = f"cuda:{type}" if isinstance(type, int) else str(type)
        if index is not None:
            name += f":{index}"
        match = re.fullmatch(r"(cpu|cuda)(?::(\d+))?", name)
        if match is None:
            raise RuntimeError(f"unknown device {name!r}: expected 'cpu', 'cuda' or 'cuda:N'")
        self.type = match[1]
        self.index = None if match[2] is None else int(match[2])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and (self.type, self.index) == (other.type, other.index)

    def __hash__(self) -> int:
        return hash((self.type, self.index))

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        index = "" if self.index is None else f", index={self.index}"
        return f"device(type={self.type!r}{index})"

    def __reduce__(self) -> tuple[object, ...]:
        return device, (str(self),)


DeviceLike: TypeAlias = device | str | int

CPU = device("cpu")
