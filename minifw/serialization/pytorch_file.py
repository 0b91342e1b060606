"""Reading what `torch.save` writes: a zip of one pickle, and of the memory that it refers to."""

from __future__ import annotations

import zipfile
import zlib
from typing import Any

import numpy as np

from minifw import devices, dtypes
from minifw._tensor import Tensor
from minifw.layout import Size
from minifw.nn.parameter import Parameter
from minifw.serialization.pickles import unpickle
from minifw.serialization.rebuilding import CheckpointError, Placer, view_of

_STORAGES = {
    "Double": dtypes.float64, "Float": dtypes.float32, "Half": dtypes.float16,
    "BFloat16": dtypes.bfloat16, "Long": dtypes.int64, "Int": dtypes.int32, "Short": dtypes.int16,
    "Char": dtypes.int8, "Byte": dtypes.uint8, "Bool": dtypes.bool,
}  # fmt: skip


class _Storage:
    """Flat memory. A tensor will not do here, as the file could give one any strides."""

    def __init__(self, memory: Tensor) -> None:
        self.memory = memory


def _tensor(
    storage: _Storage,
    offset: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    requires_grad: bool = False,
    hooks: Any = None,
    lazy_operations: Any = None,
) -> Tensor:
    if lazy_operations:
        raise CheckpointError("holds a lazily negated tensor; save its .resolve_neg() instead")
    return view_of(storage.memory, offset, _tuple(shape), _tuple(strides)).requires_grad_(
        requires_grad is True
    )


def _tuple(sizes: Any) -> Any:
    if not isinstance(sizes, tuple):
        raise CheckpointError(f"is corrupt: it has a {type(sizes).__name__} in place of sizes")
    return sizes


def _parameter(data: Tensor, requires_grad: bool, *hooks_and_attributes: Any) -> Tensor:
    return Parameter(data, requires_grad is True)


_ALLOWED = {
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_parameter": _parameter,
    "torch._utils._rebuild_parameter_with_state": _parameter,
    # A tensor that has attributes, which are dropped.
    "torch._tensor._rebuild_from_type_v2": lambda make, kind, parts, state: make(*_tuple(parts)),
    "torch.Tensor": "torch.Tensor",
    "torch.Size": lambda sizes: Size(_tuple(sizes)),
    "torch.device": devices.device,
    "torch.torch_version.TorchVersion": str.__str__,
    **{f"torch.{name}": dtype for name, dtype in dtypes.BY_NAME.items()},
    **{f"torch.{name}Storage": dtype for name, dtype in _STORAGES.items()},
}


def read(file: Any, size: int, place: Placer) -> Any:
    """The object in the `size` bytes of a zip file."""
    try:
        with zipfile.ZipFile(file) as archive:
            return _read_archive(archive, size, place)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
        if str(error) == "File is not a zip file":
            raise CheckpointError(
                "is truncated: the index at the end of its zip is missing"
            ) from None
        raise CheckpointError(f"is corrupt: {error}") from None


def _read_archive(archive: zipfile.ZipFile, size: int, place: Placer) -> Any:
    members = {info.filename.partition("/")[2]: info for info in archive.infolist()}
    if "constants.pkl" in members:
        raise CheckpointError("is a TorchScript program; save the model's state_dict instead")
    if "data.pkl" not in members:
        raise CheckpointError("is a zip file without the data.pkl that torch.save puts in it")
    packed = any(info.compress_type != zipfile.ZIP_STORED for info in members.values())
    if packed or sum(max(info.file_size, info.compress_size) for info in members.values()) > size:
        raise CheckpointError("is corrupt, or was compressed: its members are larger than it is")
    if "byteorder" in members and archive.read(members["byteorder"]) != b"little":
        raise CheckpointError("was saved on a big-endian machine")
    storages: dict[str, _Storage] = {}

    def load_storage(reference: Any) -> _Storage:
        _, dtype, key, saved_on, count = _tuple(reference)
        if (member := members.get("data/" + key)) is None:
            raise CheckpointError(f"is corrupt: storage {key!r} is missing")
        if type(count) is not int or count * dtype.itemsize != member.file_size:
            raise CheckpointError(
                f"is corrupt: storage {key!r} has {member.file_size} bytes, not what the file says"
            )
        if not count:  # PyTorch lets storages of different dtypes share a key if they are empty
            return _Storage(place(np.empty(0, dtype._numpy), saved_on))
        if key not in storages:
            memory = np.frombuffer(archive.read(member), dtype._numpy).copy()
            storages[key] = _Storage(place(memory, saved_on))
        return storages[key]

    return unpickle(archive.read(members["data.pkl"]), _ALLOWED, load_storage)
