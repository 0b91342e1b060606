"""The safetensors container: a header's length, the JSON header, and the arrays' bytes.

Arrays go straight between their own memory and the file. The `safetensors` package, to which the
tests hold this code, takes three times a checkpoint's size in memory to serialise it.
"""

from __future__ import annotations

import json
import math
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from minifw.backends.arrays import Array
from minifw.core import dtypes
from minifw.serialization.rebuilding import CheckpointError, fill

CODES = {
    "float64": "F64", "float32": "F32", "float16": "F16", "bfloat16": "BF16", "complex64": "C64",
    "int64": "I64", "int32": "I32", "int16": "I16", "int8": "I8", "bool": "BOOL",
    "uint64": "U64", "uint32": "U32", "uint16": "U16", "uint8": "U8",
    "float8_e4m3fn": "F8_E4M3", "float8_e5m2": "F8_E5M2", "float8_e8m0fnu": "F8_E8M0",
    "float8_e4m3fnuz": "F8_E4M3FNUZ", "float8_e5m2fnuz": "F8_E5M2FNUZ",
}  # fmt: skip
_NAMES = {code: name for name, code in CODES.items()}

METADATA = "__metadata__"
VERSION, STRUCTURE, CHECKSUM = "minifw.format", "minifw.structure", "minifw.crc32"
_MAX_HEADER = 100_000_000  # the format's own limit
_CHUNK = 1 << 20


class Header(NamedTuple):
    """A header's text, and the checksum in it."""

    text: bytes
    checksum: str


def _in_file_order(entries: dict[str, Array]) -> list[tuple[str, Array]]:
    """The widest elements go first, so that every array is aligned."""
    return sorted(entries.items(), key=lambda entry: (-entry[1].itemsize, entry[0]))


def _bytes_of(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def _chunks(entries: dict[str, Array]) -> Iterator[Array]:
    for _, array in _in_file_order(entries):
        data = _bytes_of(array)
        yield from (data[start : start + _CHUNK] for start in range(0, data.size, _CHUNK))


def _crc(chunks: Iterable[Any]) -> str:
    total = 0
    for chunk in chunks:
        total = zlib.crc32(chunk, total)
    return f"{total:08x}"


def checksum(entries: dict[str, Array], metadata: dict[str, str]) -> str:
    """One CRC for what the header says, then one for the arrays' bytes."""
    layout = [(name, array.dtype.name, array.shape) for name, array in _in_file_order(entries)]
    described = json.dumps([layout, metadata.get(VERSION), metadata.get(STRUCTURE)])
    return _crc([described.encode()]) + _crc(_chunks(entries))


def header_for(entries: dict[str, Array], metadata: dict[str, str]) -> Header:
    """The header of a file with these arrays and this metadata, to which it adds a checksum."""
    crc, end = checksum(entries, metadata), 0
    fields: dict[str, Any] = {METADATA: metadata | {CHECKSUM: crc}}
    for name, array in _in_file_order(entries):
        span = [end, end := end + array.nbytes]
        fields[name] = {
            "dtype": CODES[array.dtype.name],
            "shape": array.shape,
            "data_offsets": span,
        }
    text = json.dumps(fields, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > _MAX_HEADER:
        raise ValueError(
            f"save: the plain values take {len(text):,} bytes, but safetensors has room for "
            f"{_MAX_HEADER:,}; store long lists of numbers as tensors"
        )
    return Header(text, crc)


def write(file: Any, header: Header, entries: dict[str, Array]) -> None:
    """Write the whole file."""

    def written(chunk: Array) -> bytes:
        file.write(data := chunk.tobytes())
        return data

    file.write(len(header.text).to_bytes(8, "little") + header.text)
    # Raising now keeps the old file. Otherwise `load` would be the first to notice.
    if not header.checksum.endswith(_crc(map(written, _chunks(entries)))):
        raise RuntimeError("save: another thread changed a tensor meanwhile; save a copy of it")


def read(file: Any, size: int) -> tuple[dict[str, Array], dict[str, str]]:
    """The arrays and the metadata, in the `size` bytes that follow."""
    length = int.from_bytes(file.read(8), "little")
    if length > min(size - 8, _MAX_HEADER):
        raise CheckpointError(
            f"is truncated or corrupt: it has {size:,} bytes, and claims a header of {length:,}"
        )
    try:
        fields = json.loads(file.read(length))
    except ValueError as error:
        raise CheckpointError(f"is corrupt: its header is not JSON: {error}") from None
    metadata = fields.pop(METADATA, None) or {}
    in_order, end = sorted(fields, key=lambda name: fields[name]["data_offsets"]), 0
    for name in in_order:
        end = _end_of(name, fields[name], end)
    if (expected := 8 + length + end) != size:
        cause = "is truncated" if size < expected else "is corrupt"
        raise CheckpointError(f"{cause}: it has {size:,} bytes, but should have {expected:,}")

    entries = {name: np.empty(f["shape"], _dtype_of(name, f)) for name, f in fields.items()}
    for name in in_order:
        fill(entries[name], file)
    return entries, metadata


def _dtype_of(name: str, field: dict[str, Any]) -> np.dtype[Any]:
    if (dtype := _NAMES.get(field["dtype"])) is None:
        raise CheckpointError(f"holds {name!r} in {field['dtype']}, a dtype that minifw lacks")
    return dtypes.BY_NAME[dtype]._numpy


def _end_of(name: str, field: dict[str, Any], start: int) -> int:
    """Where an array ends, if it begins at `start`, as it should."""
    shape, span = field["shape"], field["data_offsets"]
    if len(shape) <= 64 and all(type(size) is int and size >= 0 for size in shape):
        end = start + math.prod(shape) * _dtype_of(name, field).itemsize
        if span == [start, end]:
            return end
    raise CheckpointError(
        f"is corrupt: {name!r} has shape {shape} and bytes {span}, which do not fit after {start}"
    )
