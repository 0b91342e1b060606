"""Checkpoints: `save` writes PyTorch's format or safetensors, and `load` reads both."""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable
from contextlib import nullcontext
from io import UnsupportedOperation
from typing import Any, BinaryIO

from minifw.backends.cuda.runtime import OutOfMemoryError
from minifw.core.files import WholeWriter, replacing
from minifw.serialization import pytorch_stream, pytorch_zip, safetensors_file
from minifw.serialization.decoding import decode
from minifw.serialization.encoding import encode
from minifw.serialization.pytorch_pickler import pickled
from minifw.serialization.pytorch_unpickler import Options
from minifw.serialization.rebuilding import CheckpointError, Placer
from minifw.serialization.trust import (
    add_safe_globals,
    clear_safe_globals,
    get_safe_globals,
    safe_globals,
)

__all__ = [
    "CheckpointError", "add_safe_globals", "clear_safe_globals", "get_safe_globals", "load",
    "safe_globals", "save",
]  # fmt: skip

_File = str | os.PathLike[str] | BinaryIO

# What a reader runs into when a file has the wrong kind of value in some place.
_DAMAGE = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)

_LOOKALIKES = {
    b"version https://git-lfs": "is a Git LFS pointer, not the file itself; run `git lfs pull`",
    b"<": "is an HTML or XML page, not a checkpoint; a download may have saved an error page",
    b"\x1f\x8b": "is compressed with gzip; unpack it first",
    b"\x93NUMPY": "is a NumPy file; use numpy.load",
    b"\x89HDF": "is an HDF5 file, not a checkpoint",
    b"GGUF": "is a GGUF file, not a checkpoint",
    b"\x80": "is a bare pickle, not a checkpoint",
}


def save(
    obj: Any,
    f: _File,
    pickle_module: Any = pickle,
    pickle_protocol: int = 2,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Store anything that can be pickled, in a file that `torch.load` opens too.

    A name that ends in `.safetensors` gets that format, which holds tensors, NumPy arrays, plain
    values and containers. What cannot be stored is refused before a byte is written, and a path
    keeps its old contents until the new ones are whole.
    """
    is_path = _is_path("save", f, "write")
    name = os.fspath(f) if is_path else getattr(f, "name", "")  # type: ignore[arg-type]
    if str(name).lower().endswith(".safetensors"):
        write = _as_safetensors(obj)
    else:
        write = _as_pytorch(obj, pickle_module, pickle_protocol, _use_new_zipfile_serialization)
    with replacing(f) if is_path else nullcontext(f) as file:  # type: ignore[arg-type]
        write(WholeWriter(file))


def _as_safetensors(obj: Any) -> Callable[[WholeWriter], None]:
    entries, metadata = encode(obj)
    header = safetensors_file.header_for(entries, metadata)
    return lambda file: safetensors_file.write(file, header, entries)


def _as_pytorch(
    obj: Any, module: Any, protocol: int, is_zip: bool
) -> Callable[[WholeWriter], None]:
    if protocol in (0, 1):
        raise ValueError(f"save: pickle_protocol must be 2 or more, but is {protocol}")
    parts, storages = pickled(obj, module, protocol, is_zip)
    versions = [(tensor, tensor._version) for storage in storages for tensor in storage.tensors]

    def write(file: WholeWriter) -> None:
        (pytorch_zip if is_zip else pytorch_stream).write(file, parts, storages)
        if any(tensor._version != version for tensor, version in versions):
            raise RuntimeError("save: another thread changed a tensor meanwhile; save a copy of it")

    return write


def load(
    f: _File,
    map_location: Any = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    **pickle_load_args: Any,
) -> Any:
    """Read a file from `save` or `torch.save`, or any safetensors file.

    `map_location` is a device for all tensors, a dict from saved devices to new ones, or a
    function of (tensor on the CPU, saved device). No code from the file is run, unless
    `weights_only=False` or a `pickle_module` asks for it to be unpickled. `encoding` is for
    Python 2's strings, and `mmap` is a hint. A file that cannot be read raises `CheckpointError`.
    """
    if weights_only and pickle_module is not None:
        raise RuntimeError("load: a pickle_module runs code, which weights_only=True rules out")
    runs_code = pickle_module is not None or not (weights_only or weights_only is None)
    if not runs_code and (others := pickle_load_args.keys() - {"encoding"}):
        raise TypeError(f"load: {', '.join(others)} is for an unpickler, with weights_only=False")
    is_path, place = _is_path("load", f, "readinto"), Placer(map_location)
    options = Options(runs_code, pickle_module, pickle_load_args)
    with open(f, "rb") if is_path else nullcontext(f) as file:  # type: ignore[arg-type]
        name = getattr(file, "name", "the checkpoint")
        try:
            return _read(file, place, options)
        except CheckpointError as error:
            raise CheckpointError(f"load: {name} {error}") from None
        except _DAMAGE as error:
            elsewhere = place.in_callback or options.in_foreign_code
            if isinstance(error, UnicodeDecodeError) and not place.in_callback:
                advice = "; if Python 2 wrote it, pass encoding='latin1'"
                raise CheckpointError(f"load: {name} has invalid text{advice}") from error
            if elsewhere or isinstance(error, (OutOfMemoryError, UnsupportedOperation)):
                raise  # the file is not to blame
            raise CheckpointError(f"load: {name} is corrupt: {error!r:.200}") from error


def _is_path(op: str, f: Any, method: str) -> bool:
    is_path = isinstance(f, (str, os.PathLike))  # some path classes have a `write` too
    if not is_path and not hasattr(f, method):
        raise TypeError(f"{op}: f must be a path or a binary file, but is a {type(f).__name__}")
    return is_path


def _read(file: Any, place: Placer, options: Options) -> Any:
    start = file.tell()
    beginning = file.read(512)
    size = file.seek(0, os.SEEK_END) - start
    file.seek(start)
    # A safetensors file starts with a length, whose first bytes may be anything.
    if beginning[4:9] == b"\0\0\0\0{":
        return decode(*safetensors_file.read(file, size), place)
    if beginning.startswith(b"PK\3\4"):
        return pytorch_zip.read(file, size, place, options)
    if beginning.startswith(b"\x80") and pytorch_stream.MARK in beginning[:32]:
        return pytorch_stream.read(file, size, place, options)
    if beginning[257:262] == b"ustar":
        raise CheckpointError("is a tar file: unpack it, or if PyTorch 0.1 wrote it, save it anew")
    if start and not beginning:
        raise CheckpointError("is positioned at its end; call seek(0) on the file first")
    if size < 9:
        raise CheckpointError(f"is truncated: it has {size} bytes" if size else "is empty")
    for mark, cause in _LOOKALIKES.items():
        if beginning.lstrip(b" \t\r\n\xef\xbb\xbf").startswith(mark):
            raise CheckpointError(cause)
    raise CheckpointError(f"is corrupt, or no checkpoint: it starts with {beginning[:24]!r}")
