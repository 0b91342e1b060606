"""Putting an object together again from a safetensors file's arrays and metadata."""

from __future__ import annotations

import functools
import json
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import numpy as np

from minifw._tensor import Tensor
from minifw.autograd.graph import wrap
from minifw.backends import arrays
from minifw.backends.arrays import Array
from minifw.core import devices, dtypes
from minifw.nn.parameter import Parameter
from minifw.ops.array.sparse import SelectedRows
from minifw.serialization.encoding import FORMAT
from minifw.serialization.rebuilding import (
    COLLECTIONS,
    MAPPINGS,
    CheckpointError,
    Placer,
    check_depth,
    view_of,
)
from minifw.serialization.safetensors_file import CHECKSUM, STRUCTURE, VERSION, checksum

_FROM_TEXT = {
    "float": float, "complex": complex, "device": devices.device,
    "dtype": dtypes.BY_NAME.__getitem__,
}  # fmt: skip


def decode(entries: dict[str, Array], metadata: dict[str, str], place: Placer) -> Any:
    """What `encode` was given; or, for another tool's file, a dict of its tensors."""
    if metadata.keys().isdisjoint((VERSION, STRUCTURE, CHECKSUM)):
        return {name: place(array, "cpu") for name, array in entries.items()}
    if int(metadata[VERSION]) > FORMAT:
        raise CheckpointError(
            f"has format {metadata[VERSION]}, but this minifw reads up to {FORMAT}; upgrade it"
        )
    if metadata[CHECKSUM] != checksum(entries, metadata):
        raise CheckpointError("is corrupt: its contents do not match the checksum saved with them")
    structure = json.loads(metadata[STRUCTURE])
    leaves = _leaves(structure["leaves"], entries, place)
    return _value(structure["root"], leaves, iter(structure.get("versions", ())), 1)


def _leaves(records: list[dict[str, Any]], entries: dict[str, Array], place: Placer) -> list[Any]:
    @functools.cache
    def owner(number: int) -> tuple[Tensor, Tensor]:
        """A leaf that has an entry: in its own shape, and as flat memory."""
        record = records[number]
        array = entries.pop(record["entry"])  # each is used once, so a file cannot multiply it
        order = record.get("order", range(array.ndim))
        dense = np.asarray(array.transpose(order), order="C")
        memory = wrap(dense.reshape(-1))
        if "device" in record:
            memory = place(memory._array, record["device"])
        shaped = arrays.restore_axes(memory._array.reshape(dense.shape), order)
        return wrap(shaped, None, memory._counter), memory

    def leaf(number: int, record: dict[str, Any]) -> Any:
        if "within" in record:
            tensor = view_of(owner(record["within"])[1], *record["view"])
        else:
            tensor = owner(number)[0]
        match record["kind"], "within" in record:
            case "Tensor", _:
                return tensor.requires_grad_(record["requires_grad"])
            case "Parameter", _:
                return Parameter(tensor, record["requires_grad"])
            case "ndarray", _:
                return tensor._array
            case "scalar", False:
                return tensor._array[()]
            case "bytes", False:
                return tensor._array.tobytes()
        raise CheckpointError(f"is corrupt: it has a leaf of kind {record['kind']!r}")

    return [leaf(number, record) for number, record in enumerate(records)]


def _value(node: Any, leaves: list[Any], versions: Iterator[Any], depth: int) -> Any:
    if not isinstance(node, (dict, list)):
        return node
    ((kind, contents),) = node.items()  # type: ignore[union-attr]
    if kind == "leaf":
        return leaves[contents]
    if kind in _FROM_TEXT:
        return _FROM_TEXT[kind](contents)  # type: ignore[operator]
    if kind == "SelectedRows":
        return SelectedRows(*_value(contents, leaves, versions, depth))
    check_depth(depth)
    inner = functools.partial(_value, leaves=leaves, versions=versions, depth=depth + 1)
    if kind in MAPPINGS:
        mapping = MAPPINGS[kind]({inner(key): inner(item) for key, item in contents})
        if kind == "OrderedDict" and (metadata := next(versions, None)):
            vars(mapping)["_metadata"] = OrderedDict(metadata)
        return mapping
    return COLLECTIONS[kind](map(inner, contents))
