"""Format 1: an object as named arrays and a JSON description. See docs/checkpoints.md."""

from __future__ import annotations

import enum
import json
import math
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from minifw._tensor import Tensor
from minifw.autograd.modes import handed_out
from minifw.backends import allocations, arrays
from minifw.backends.arrays import Array
from minifw.core import devices, dtypes
from minifw.core.layout import axis_order, preserve_format
from minifw.nn.parameter import Parameter
from minifw.ops.array.sparse import SelectedRows
from minifw.serialization.rebuilding import COLLECTIONS, MAPPINGS, MAX_DEPTH
from minifw.serialization.safetensors_file import CODES, METADATA, STRUCTURE, VERSION

FORMAT = 1
_WAY_OUT = "a file whose name does not end in .safetensors can"

_Path = tuple[Any, ...]


@dataclass
class _Leaf:
    """A tensor, an array, a NumPy scalar or bytes."""

    value: Any  # held so that no other value gets its id
    array: Array
    number: int
    path: _Path  # the first one that leads to it
    record: dict[str, Any]
    keys: list[str] = field(default_factory=list)  # all that it has in the outermost dict


@dataclass
class _Found:
    """What is stored beside the tree of containers."""

    leaves: dict[int, _Leaf] = field(default_factory=dict)  # by the value's id
    versions: list[Any] = field(default_factory=list)  # each OrderedDict's `_metadata`, or None


def encode(obj: Any) -> tuple[dict[str, Array], dict[str, str]]:
    """The entries and the metadata of the safetensors file for `obj`."""
    found = _Found()
    root, leaves = _node(obj, (), found), found.leaves.values()
    _mark_views(leaves)
    # Other tools look for every key of a state_dict, so tied weights are stored under each.
    entries = {key: leaf.array for leaf in leaves for key in leaf.keys}
    for leaf in leaves:
        if "within" not in leaf.record:
            name = leaf.keys[0] if leaf.keys else _free_name(leaf, entries)
            entries[name], leaf.record["entry"] = leaf.array, name
            if not leaf.array.flags.c_contiguous:
                leaf.record["order"] = axis_order(leaf.array)
    structure = {"root": root, "leaves": [leaf.record for leaf in leaves]}
    if any(found.versions):
        structure["versions"] = found.versions
    metadata = {
        "format": "pt",  # Hugging Face's loaders ask whose layouts the weights have
        VERSION: str(FORMAT),
        STRUCTURE: json.dumps(structure, separators=(",", ":")),
    }
    return {name: arrays.to_host(array) for name, array in entries.items()}, metadata


def _node(value: Any, path: _Path, found: _Found) -> Any:
    """The description of a value: JSON's own scalars as they are, and else {kind: contents}."""
    kind, leaves = type(value), found.leaves
    if value is None or kind in (bool, int) or (kind is float and math.isfinite(value)):
        return value
    if isinstance(value, str) and not isinstance(value, enum.Enum):
        return value
    if kind in (float, complex, devices.device):
        return {kind.__name__: str(value)}
    if kind is dtypes.dtype:
        return {"dtype": value._name}
    if kind is SelectedRows:
        return {"SelectedRows": _node([value.rows, value.values, value.height], path, found)}
    if kind not in (*COLLECTIONS.values(), *MAPPINGS.values()):
        return {"leaf": _leaf(value, path, leaves).number}
    if len(path) >= MAX_DEPTH:
        raise ValueError(
            f"save: {_spelled(path[:4])}... contains itself, or is nested over {MAX_DEPTH} deep"
        )
    if isinstance(value, dict):
        pairs = [[_node(part, (*path, pair[0]), found) for part in pair] for pair in value.items()]
        for key, item in value.items() if not path else ():
            if id(item) in leaves and isinstance(key, str) and key == _as_name(key):
                leaves[id(item)].keys.append(key)
        if isinstance(value, OrderedDict):
            found.versions.append(getattr(value, "_metadata", None))
        return {kind.__name__: pairs}
    return {kind.__name__: [_node(item, (*path, k), found) for k, item in enumerate(value)]}


def _leaf(value: Any, path: _Path, leaves: dict[int, _Leaf]) -> _Leaf:
    if id(value) in leaves:
        return leaves[id(value)]
    record: dict[str, Any]
    if isinstance(value, Tensor):
        if value.is_sparse or value.dtype._name not in CODES:
            what = "sparse" if value.is_sparse else value.dtype._name
            raise TypeError(
                f"save: safetensors cannot hold {_spelled(path)}, which is {what}; {_WAY_OUT}"
            )
        array, kind = handed_out(value), "Parameter" if isinstance(value, Parameter) else "Tensor"
        record = {"kind": kind, "device": str(value.device), "requires_grad": value.requires_grad}
    elif type(value) is bytes:
        array, record = np.frombuffer(value, np.uint8), {"kind": "bytes"}
    elif type(value) in (np.ndarray, np.memmap) or isinstance(value, np.generic):
        array = np.asarray(value)
        record = {"kind": "scalar" if isinstance(value, np.generic) else "ndarray"}
        if array.dtype.name not in CODES or not array.dtype.isnative:
            raise TypeError(
                f"save: safetensors cannot hold {_spelled(path)}, whose NumPy dtype is "
                f"{array.dtype}; {_WAY_OUT}"
            )
    else:
        raise TypeError(
            f"save: safetensors cannot hold {_spelled(path)}, of type {type(value).__name__}; "
            f"{_WAY_OUT}"
        )
    return leaves.setdefault(id(value), _Leaf(value, array, len(leaves), path, record))


def _spelled(path: _Path) -> str:
    return "obj" + "".join(f"[{key!r}]" for key in path)


def _as_name(text: str) -> str:
    """The nearest text that safetensors takes as an entry's name."""
    return f"{text}#" if text == METADATA else text.encode(errors="replace").decode()


def _free_name(leaf: _Leaf, entries: dict[str, Array]) -> str:
    name = _as_name(".".join(map(str, leaf.path))) or "value"
    while name in entries:
        name += f"#{leaf.number}"
    return name


def _mark_views(leaves: Iterable[_Leaf]) -> None:
    """Describe each leaf that lies in the memory of a dense one as a view of that one."""
    spans = []
    for leaf in leaves:
        if (array := leaf.array).size and leaf.record["kind"] not in ("bytes", "scalar"):
            low, high = allocations.bounds(array)
            place = str(arrays.device_of(array)), leaf.record["kind"] == "ndarray", array.dtype.name
            gappy = not arrays.has_format(array, preserve_format)
            spans.append((place, low, -high, gappy, leaf.number, leaf))
    owner, owner_place, first, last = None, None, 0, 0
    for place, low, minus_high, gappy, _, leaf in sorted(spans):  # a base comes before its views
        array = leaf.array
        if place == owner_place and -minus_high <= last:
            in_bytes = (arrays.address(array) - first, *array.strides)
            if not any(step % array.itemsize for step in in_bytes):
                offset, *strides = (step // array.itemsize for step in in_bytes)
                leaf.record |= {"within": owner, "view": [offset, array.shape, strides]}
        elif not gappy:
            owner, owner_place, first, last = leaf.number, place, low, -minus_high
