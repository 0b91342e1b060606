"""PyTorch's format from before 1.6: five pickles, and then each storage's count and elements."""

from __future__ import annotations

import io
import pickle
import pickletools
import re
from typing import Any

import numpy as np

from minifw._tensor import Tensor
from minifw.core import dtypes
from minifw.core.files import WholeWriter
from minifw.serialization import pytorch_names, pytorch_unpickler
from minifw.serialization.pytorch_unpickler import Options
from minifw.serialization.rebuilding import CheckpointError, Placer, fill
from minifw.serialization.safe_unpickler import unpickle
from minifw.serialization.storages import Storage

_MAGIC, _VERSION = 0x1950A86A20F9469CFC6C, 1001
MARK = _MAGIC.to_bytes(10, "little")  # within the first bytes of such a file

_ITEM_SIZES = {name: dtype.itemsize for dtype, name in pytorch_names.STORAGE_TYPES.items()}
_ITEM_SIZES["UntypedStorage"] = 1


def write(file: WholeWriter, pickled: list[bytes], storages: list[Storage]) -> None:
    """Write the whole file. It has no checksum."""
    sizes = {"short": 2, "int": 4, "long": 4}
    system = {"protocol_version": _VERSION, "little_endian": True, "type_sizes": sizes}
    for value in (_MAGIC, _VERSION, system):
        file.write(pickle.dumps(value, 2))
    file.write(b"".join(pickled))
    file.write(pickle.dumps([str(key) for key in range(len(storages))], 2))
    for storage in storages:
        file.write(storage.count.to_bytes(8, "little"))
        for chunk in storage.chunks():
            file.write(chunk)


def _item_sizes(pickled: bytes) -> dict[str, int]:
    """That of each storage, by its key. Only the pickle has it, in the name of a class."""
    sizes: dict[str, int] = {}
    pushed: list[Any] = []  # what each opcode has put on the stack, where that is plain to see
    memo: dict[int, Any] = {}
    argument: Any
    for opcode, argument, _ in pickletools.genops(pickled):
        if opcode.name in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            memo[len(memo) if argument is None else argument] = pushed[-1]
        elif opcode.name == "STACK_GLOBAL":
            pushed[-2:] = [" ".join(pushed[-2:])]
        elif opcode.name != "FRAME":
            pushed.append(memo[argument] if opcode.name.endswith("GET") else argument)
            match pushed[-3:]:
                case "storage", str(kind), str(key) if re.fullmatch(r"torch\S* \w+Storage", kind):
                    if (name := kind.partition(" ")[2]) not in _ITEM_SIZES:
                        raise CheckpointError(f"holds {name}, of a dtype that minifw lacks")
                    sizes[key] = _ITEM_SIZES[name]
    return sizes


def read(file: Any, size: int, place: Placer, options: Options) -> Any:
    """The object that starts at the file's position. The file is left just after it."""
    end = file.tell() + size
    try:
        _, version, _ = (unpickle(file) for _ in range(3))
        start = file.tell()
        length = max(at or 0 for _, _, at in pickletools.genops(file)) + 1 - start
        file.seek(start)
        pickled, keys = file.read(length), unpickle(file)
    except ValueError as error:
        raise CheckpointError(f"is truncated or corrupt: {error}") from None
    if version != _VERSION:
        raise CheckpointError(f"has version {version} of PyTorch's older format, not {_VERSION}")
    # The storages come last, but unpickling may need their values, so they are located first.
    sizes, spans = _item_sizes(pickled), {}
    for key in keys:
        length = int.from_bytes(file.read(8), "little") * sizes[key]
        spans[key] = file.tell(), length
        if file.tell() + length > end:
            raise CheckpointError(f"is truncated: it ends within storage {key!r}")
        file.seek(length, io.SEEK_CUR)
    after, storages = file.tell(), dict[tuple[str, dtypes.dtype], Tensor]()

    def fetch(dtype: dtypes.dtype, key: str, saved_on: str, count: int) -> Tensor:
        if count * dtype.itemsize != spans[key][1]:
            raise CheckpointError(f"is truncated or corrupt: storage {key!r} has another size")
        if (key, dtype) not in storages:
            file.seek(spans[key][0])
            storages[key, dtype] = place(fill(np.empty(count, dtype._numpy), file), saved_on)
        return storages[key, dtype]

    result = pytorch_unpickler.read(io.BytesIO(pickled), fetch, options)
    file.seek(after)
    return result
