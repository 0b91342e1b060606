"""IDX, the file format of MNIST and its relatives."""

import gzip
import math
import struct
import zlib
from pathlib import Path

import numpy as np

from minifw.backends.arrays import Array


def read_idx(path: Path, ndim: int) -> Array:
    """An IDX file of bytes: 0, 0, 8, the number of axes, their big-endian sizes, the elements."""
    try:
        data = path.read_bytes()
        # A browser may unpack a download and keep its name.
        if path.suffix.lower() == ".gz" and not data.startswith(b"\0\0"):
            data = gzip.decompress(data)
    except EOFError:
        raise RuntimeError(f"{path}: is truncated: its gzip stream ends early") from None
    except (OSError, zlib.error) as error:
        raise RuntimeError(f"{path}: cannot be read: {error}") from None
    header = struct.Struct(f">4s{ndim}I")
    if not bytes([0, 0, 8, ndim]).startswith(data[:4]):
        raise RuntimeError(
            f"{path}: is not an IDX file of {ndim}-D bytes: it starts with {data[:4]!r}"
        )
    if len(data) < header.size:
        raise RuntimeError(f"{path}: is truncated: its {len(data)} bytes do not hold a header")
    _, *shape = header.unpack_from(data)
    found, expected = len(data) - header.size, math.prod(shape)
    if found != expected:
        state = "is truncated" if found < expected else "is too long"
        raise RuntimeError(f"{path}: {state}: {shape} takes {expected} bytes, but it has {found}")
    return np.frombuffer(data, np.uint8, offset=header.size).reshape(shape)
