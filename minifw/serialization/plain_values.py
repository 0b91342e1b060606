"""What a pickle may hold without being trusted: the values of the standard library and NumPy.

A file picks the arguments of each constructor, so one that would allocate or iterate at the file's
word is guarded.
"""

from __future__ import annotations

import array
import collections
import datetime
import decimal
import fractions
import pathlib
import re
import uuid
from argparse import Namespace
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np

from minifw.core import dtypes
from minifw.serialization.rebuilding import CheckpointError

_MOST_KEY_PARTS = 500


def key(value: Any) -> Any:
    """Hashing recurses without a limit, and visits a tuple that is shared once for each use."""
    parts = [value]
    for part in parts:
        parts += part if isinstance(part, tuple) else ()
        if len(parts) > _MOST_KEY_PARTS:
            raise CheckpointError(f"has a key of more than {_MOST_KEY_PARTS} parts")
    return value


def listed(items: Any) -> Iterable[Any]:
    """Only a container that the file spelled out is iterated: a tensor's size costs it nothing."""
    if not isinstance(items, (list, tuple, dict)):
        raise CheckpointError(f"is corrupt: it builds a container from a {type(items).__name__}")
    return items.items() if isinstance(items, dict) else items


def _mapping(kind: type) -> Callable[..., Any]:
    return lambda pairs=(): kind({key(name): value for name, value in listed(pairs)})


def _as_bytes(data: Any = b"", encoding: Any = None) -> bytes:
    """Protocol 2 spells bytes as text, and Python 2 did not tell the two apart."""
    return bytes(data) if isinstance(data, (bytes, bytearray)) else str.encode(data, "latin-1")


def _fraction(*parts: Any) -> fractions.Fraction:
    """As text, a power of ten would take any time that the file likes."""
    return fractions.Fraction(*map(int, parts[0].split("/") if len(parts) == 1 else parts))


def _path(kind: type[pathlib.PurePath], pure: type[pathlib.PurePath]) -> Callable[..., Any]:
    """Another system's path can only be a pure one here."""
    return kind if isinstance(pathlib.Path(), kind) else pure


class Unbuilt:
    """NumPy pickles an array or a dtype as an empty one, which the BUILD opcode then fills."""

    value: Any = None

    def __init__(self, fill: Callable[..., Any]) -> None:
        self.fill = fill


def _dtype(code: Any, *flags: Any) -> Unbuilt:
    def fill(version: int, order: str, subarray: Any, names: Any, fields: Any, *rest: Any) -> Any:
        if code is _BFLOAT16:
            return dtypes.bfloat16._numpy
        if names or subarray or not re.fullmatch(r"[biufcSUMmO]\d+", code):
            raise CheckpointError(f"holds NumPy records, or values of dtype {code!r}; {TRUST}")
        if code[0] in "Mm" and (unit := rest[-1][1])[0] != b"generic":
            return np.dtype(f"{order}{code}[{unit[1]:d}{unit[0].decode()}]")
        return np.dtype("O" if code[0] == "O" else order + code)

    return Unbuilt(fill)


def _from_buffer(data: Any, dtype: Any, shape: Any, order: Any = "C") -> Any:
    if not dtype.hasobject:
        values = np.frombuffer(_as_bytes(data), dtype).reshape(shape, order=order)
        return values.astype(dtype.newbyteorder("="))
    return np.fromiter(listed(data), object).reshape(shape).copy(order)


def _array(*placeholders: Any) -> Unbuilt:
    return Unbuilt(
        lambda _, shape, dtype, turned, data: _from_buffer(data, dtype, shape, "CF"[turned])
    )


TRUST = "if you trust the file, load it with weights_only=False"
_BFLOAT16 = object()

# The classes that may be named, each with what a call of it runs, or None if it is not called.
CLASSES: dict[Any, Callable[..., Any] | None] = {
    **dict.fromkeys((bool, int, float, str, list, tuple, dict, np.ndarray)),
    **{
        kind: kind
        for kind in (
            complex, range, slice, datetime.date, datetime.datetime, datetime.time,
            datetime.timedelta, datetime.timezone, pathlib.PurePosixPath, pathlib.PureWindowsPath,
        )
    },
    Namespace: lambda: Namespace(),
    SimpleNamespace: lambda: SimpleNamespace(),
    uuid.UUID: lambda: object.__new__(uuid.UUID),
    bytes: _as_bytes,
    bytearray: lambda *text: bytearray(_as_bytes(*text)),
    set: lambda items=(): set(map(key, listed(items))),
    frozenset: lambda items=(): frozenset(map(key, listed(items))),
    array.array: lambda code, items=(): array.array(code, listed(items)),
    collections.Counter: _mapping(collections.Counter),
    collections.OrderedDict: _mapping(collections.OrderedDict),
    collections.defaultdict: lambda factory=None: collections.defaultdict(factory),
    collections.deque: lambda items=(), most=None: collections.deque(listed(items), most),
    decimal.Decimal: lambda text: decimal.Decimal(str.__str__(text)),
    fractions.Fraction: _fraction,
    pathlib.PosixPath: _path(pathlib.PosixPath, pathlib.PurePosixPath),
    pathlib.WindowsPath: _path(pathlib.WindowsPath, pathlib.PureWindowsPath),
    np.dtype: _dtype,
}  # fmt: skip

# The classes whose instances may be given attributes.
WITH_STATE = (Namespace, SimpleNamespace, collections.OrderedDict, uuid.UUID)

# The functions that pickles call, by their names there.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "_codecs.encode": _as_bytes,
    "array._array_reconstructor": array._array_reconstructor,  # type: ignore[attr-defined]
    "numpy._core.multiarray._reconstruct": _array,
    "numpy._core.multiarray.scalar": lambda dtype, data: _from_buffer(data, dtype, ())[()],
    "numpy._core.numeric._frombuffer": _from_buffer,
}

# All else that may be named: also the types that settings hold, as in `dtype=np.float32`.
VALUES: dict[str, Any] = {
    **{f"{kind.__module__.split('.')[0]}.{kind.__name__}": kind for kind in CLASSES},
    **{f"numpy.{kind.__name__}": kind for kind in np.sctypeDict.values()},
    "builtins.Ellipsis": ...,
    "ml_dtypes.bfloat16": _BFLOAT16,
}
