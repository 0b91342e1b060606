"""Checkpoints: `save` writes safetensors, and `load` reads those and PyTorch's zip files."""

from __future__ import annotations

import os
from contextlib import nullcontext
from io import UnsupportedOperation
from typing import Any, BinaryIO

from minifw.backends.cuda.runtime import OutOfMemoryError
from minifw.files import replacing
from minifw.serialization import pytorch_file, safetensors_file
from minifw.serialization.decoding import decode
from minifw.serialization.encoding import encode
from minifw.serialization.rebuilding import CheckpointError, Placer

__all__ = ["CheckpointError", "load", "save"]

_File = str | os.PathLike[str] | BinaryIO

# What a reader runs into when a file has the wrong kind of value in some place.
_DAMAGE = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)

_LOOKALIKES = {
    b"version https://git-lfs": "is a Git LFS pointer, not the file itself; run `git lfs pull`",
    b"<": "is an HTML or XML page, not a checkpoint; a download may have saved an error page",
    b"\x80\x02\x8a\x0al\xfc": "has the format of PyTorch before 1.6; save it again in PyTorch",
    b"\x1f\x8b": "is compressed with gzip; unpack it first",
    b"\x93NUMPY": "is a NumPy file; use numpy.load",
    b"\x89HDF": "is an HDF5 file, not a checkpoint",
    b"GGUF": "is a GGUF file, not a checkpoint",
    b"\x80": "is a bare pickle, not a checkpoint",
}


def save(
    obj: Any, f: _File, *, pickle_protocol: int = 2, _use_new_zipfile_serialization: bool = True
) -> None:
    """Store nested dicts, lists and tuples of tensors, NumPy arrays and plain values.

    Anything else is refused before a byte is written. A path keeps its old contents until the new
    ones are whole. The keyword options concern PyTorch's format, and have no effect.
    """
    is_path = _is_path("save", f, "write")
    entries, metadata = encode(obj)
    header = safetensors_file.header_for(entries, metadata)
    with replacing(f) if is_path else nullcontext(f) as file:  # type: ignore[arg-type]
        safetensors_file.write(file, header, entries)


def load(
    f: _File,
    map_location: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
) -> Any:
    """Read a file from `save`, a plain safetensors file, or a zip file from `torch.save`.

    `map_location` is a device for all tensors, a dict from saved devices to new ones, or a
    function of (tensor on the CPU, saved device). No code from the file is run, whatever
    `weights_only` says, and `mmap` is a hint. A file that cannot be read raises `CheckpointError`.
    """
    is_path, place = _is_path("load", f, "readinto"), Placer(map_location)
    with open(f, "rb") if is_path else nullcontext(f) as file:  # type: ignore[arg-type]
        name = getattr(file, "name", "the checkpoint")
        try:
            return _read(file, place)
        except CheckpointError as error:
            raise CheckpointError(f"load: {name} {error}") from None
        except _DAMAGE as error:
            if place.in_callback or isinstance(error, (OutOfMemoryError, UnsupportedOperation)):
                raise  # the file is not to blame
            raise CheckpointError(f"load: {name} is corrupt: {error!r:.200}") from error


def _is_path(op: str, f: Any, method: str) -> bool:
    is_path = isinstance(f, (str, os.PathLike))  # some path classes have a `write` too
    if not is_path and not hasattr(f, method):
        raise TypeError(f"{op}: f must be a path or a binary file, but is a {type(f).__name__}")
    return is_path


def _read(file: Any, place: Placer) -> Any:
    start = file.tell()
    beginning = file.read(256)
    size = file.seek(0, os.SEEK_END) - start
    file.seek(start)
    # A safetensors file starts with a length, whose first bytes may be anything.
    if beginning[4:9] == b"\0\0\0\0{":
        return decode(*safetensors_file.read(file, size), place)
    if beginning.startswith(b"PK\3\4"):
        return pytorch_file.read(file, size, place)
    if start and not beginning:
        raise CheckpointError("is positioned at its end; call seek(0) on the file first")
    if size < 9:
        raise CheckpointError(f"is truncated: it has {size} bytes" if size else "is empty")
    for mark, cause in _LOOKALIKES.items():
        if beginning.lstrip(b" \t\r\n\xef\xbb\xbf").startswith(mark):
            raise CheckpointError(cause)
    raise CheckpointError(f"is corrupt, or no checkpoint: it starts with {beginning[:24]!r}")
