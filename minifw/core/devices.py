"""The names of the places where a tensor can live, and the place for new ones."""

from __future__ import annotations

import re
import threading
from typing import Self, TypeAlias

# Programs name these, to compare with, although no tensor can be there.
_FOREIGN = "hpu|ipu|maia|mps|mtia|xla|xpu"


class device:
    """Where a tensor's memory lives: `cpu`, `cuda` (the current GPU), `cuda:N`, or `meta` for none.

    As a `with` block, it is the default device of the creation functions.
    """

    __module__ = "minifw"  # for pickles
    __slots__ = ("index", "type")
    type: str
    index: int | None

    def __init__(
        self,
        type: DeviceLike | None = None,
        index: int | None = None,
        *,
        device: DeviceLike | None = None,
    ) -> None:
        type = device if type is None else type
        if not isinstance(type, (str, int, _Device)):
            raise TypeError(f"a device is a string such as 'cpu' or a GPU's index, not {type!r}")
        name = f"cuda:{type}" if isinstance(type, int) else str(type)
        if index is not None:
            name += f":{index}"
        match = re.fullmatch(rf"(cpu|cuda|meta|{_FOREIGN})(?::(\d+))?", name)
        if match is None:
            raise RuntimeError(f"unknown device {name!r}: expected 'cpu', 'cuda[:N]' or 'meta'")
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

    def __enter__(self) -> Self:
        _defaults.stack += (self,)
        return self

    def __exit__(self, *exception: object) -> None:
        _defaults.stack = _defaults.stack[:-1]


_Device = device
DeviceLike: TypeAlias = device | str | int

CPU, META = device("cpu"), device("meta")


class _Defaults(threading.local):
    stack: tuple[device | None, ...] = (None,)  # what was set, and then the open blocks


_defaults = _Defaults()


def set_default_device(device: DeviceLike | None) -> None:
    """Choose where this thread's creation functions put a tensor. None undoes the choice."""
    _defaults.stack = (None if device is None else _Device(device), *_defaults.stack[1:])


def or_default(requested: DeviceLike | None) -> DeviceLike | None:
    """A `device=` argument, or failing that the default, if one has been chosen."""
    return _defaults.stack[-1] if requested is None else requested
