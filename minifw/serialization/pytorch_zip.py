"""Format 2, which is PyTorch's: a zip of one pickle, and of the memory that it refers to."""

from __future__ import annotations

import io
import struct
import zipfile
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from minifw._tensor import Tensor
from minifw.core import dtypes
from minifw.core.files import WholeWriter
from minifw.serialization import pytorch_unpickler
from minifw.serialization.pytorch_unpickler import Options
from minifw.serialization.rebuilding import CheckpointError, Placer, fill
from minifw.serialization.storages import Storage

FORMAT, _FORMAT_MEMBER = 2, "minifw.format"
_ALIGNMENT = 64  # of each member's bytes, for readers that map the file
_HEADER, _PADDING_HEADER, _ZIP64_FIELD = 30, 4, 20  # their sizes


def write(file: WholeWriter, pickled: list[bytes], storages: list[Storage]) -> None:
    """Write the whole file in one pass. Each member's checksum follows it."""

    def add(name: str, size: int, chunks: Iterable[bytes]) -> None:
        member = zipfile.ZipInfo(f"archive/{name}")
        is_large = size > zipfile.ZIP64_LIMIT
        header = _HEADER + len(member.filename) + _PADDING_HEADER + _ZIP64_FIELD * is_large
        padding = -(file.tell() + header) % _ALIGNMENT
        member.extra = struct.pack(f"<2sH{padding}x", b"FB", padding)
        with archive.open(member, "w", force_zip64=is_large) as stream:
            for chunk in chunks:
                stream.write(chunk)
        member.extra = b""  # the index needs no padding

    with zipfile.ZipFile(file, "w") as archive:  # type: ignore[call-overload]
        add("data.pkl", len(whole := b"".join(pickled)), [whole])
        for name, text in (("byteorder", "little"), ("version", "3\n"), (_FORMAT_MEMBER, FORMAT)):
            add(name, 0, [str(text).encode()])
        for key, storage in enumerate(storages):
            add(f"data/{key}", storage.source.nbytes, storage.chunks())


def read(file: Any, size: int, place: Placer, options: Options) -> Any:
    """The object in the `size` bytes of a zip file."""
    start = file.tell()
    try:
        with zipfile.ZipFile(file) as archive:
            if min((info.header_offset for info in archive.infolist()), default=start) != start:
                raise CheckpointError(
                    "has several zips one after another; give each checkpoint a file of its own"
                )
            return _read_archive(archive, _members(archive, size), place, options)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
        if isinstance(error, OSError) and options.in_foreign_code:
            raise
        if str(error) == "File is not a zip file":
            raise CheckpointError(
                "is truncated: the index at the end of its zip is missing"
            ) from None
        raise CheckpointError(f"is corrupt: {error}") from None


def _members(archive: zipfile.ZipFile, size: int) -> dict[str, zipfile.ZipInfo]:
    """By their paths from the folder of data.pkl, wherever zipping them again has put that."""
    by_path = {"/" + info.filename.replace("\\", "/"): info for info in archive.infolist()}
    folders = [path.removesuffix("data.pkl") for path in by_path if path.endswith("/data.pkl")]
    if len(folders) != 1:
        raise CheckpointError(
            f"is a zip file with {len(folders)} files named data.pkl, where a checkpoint has one; "
            f"if the checkpoint is within it ({', '.join(archive.namelist()[:3])}), unzip it first"
        )
    members = {path.removeprefix(folders[0]): info for path, info in by_path.items()}
    if "constants.pkl" in members:
        raise CheckpointError("is a TorchScript program; save the model's state_dict instead")
    if sum(info.compress_size for info in members.values()) > size:
        raise CheckpointError("is corrupt: its members are larger than it is")
    if not any(info.CRC for info in members.values()):  # it was saved without checksums
        for info in members.values():
            del info.CRC
    return members


def _read_archive(
    archive: zipfile.ZipFile, members: dict[str, zipfile.ZipInfo], place: Placer, options: Options
) -> Any:
    if "byteorder" in members and archive.read(members["byteorder"]) != b"little":
        raise CheckpointError("was saved on a big-endian machine")
    if _FORMAT_MEMBER in members and (found := int(archive.read(members[_FORMAT_MEMBER]))) > FORMAT:
        raise CheckpointError(
            f"has format {found}, but this minifw reads up to {FORMAT}; upgrade it"
        )
    storages: dict[tuple[str, dtypes.dtype], Tensor] = {}

    def fetch(dtype: dtypes.dtype, key: str, saved_on: str, count: int) -> Tensor:
        if (member := members.get("data/" + key)) is None:
            raise CheckpointError(f"is corrupt: storage {key!r} is missing")
        is_packed = member.compress_type != zipfile.ZIP_STORED
        held = member.file_size if is_packed else member.compress_size
        if count * dtype.itemsize != held:
            raise CheckpointError(
                f"is corrupt: storage {key!r} has {held} bytes, not what the file says"
            )
        if (key, dtype) not in storages:
            with archive.open(member) as stream:
                storages[key, dtype] = place(fill(np.empty(count, dtype._numpy), stream), saved_on)
        return storages[key, dtype]

    return pytorch_unpickler.read(io.BytesIO(archive.read(members["data.pkl"])), fetch, options)
