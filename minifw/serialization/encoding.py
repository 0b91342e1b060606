"""Taking an object apart into named arrays and a JSON description. See docs/checkpoints.md."""

from __future__ import annotations

import argparse
import enum
import json
import math
import os
import types
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, is_dataclass
from typing import Any

import numpy as np

from minifw import devices, dtypes
from minifw._tensor import Tensor
from minifw.backends import arrays
from minifw.backends.arrays import Array
from minifw.layout import axis_order, preserve_format
from minifw.nn.parameter import Parameter
from minifw.ops.sparse import SelectedRows
from minifw.random import Generator
from minifw.serialization.rebuilding import COLLECTIONS, MAPPINGS, MAX_DEPTH, reach
from minifw.serialization.safetensors_file import CODES, METADATA, STRUCTURE, VERSION

FORMAT = 1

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


def encode(obj: Any) -> tuple[dict[str, Array], dict[str, str]]:
    """The entries and the metadata of the safetensors file for `obj`."""
    found: dict[int, _Leaf] = {}
    root, leaves = _node(obj, (), found), found.values()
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
    metadata = {
        "format": "pt",  # Hugging Face's loaders ask whose layouts the weights have
        VERSION: str(FORMAT),
        STRUCTURE: json.dumps(structure, separators=(",", ":")),
    }
    return {name: arrays.to_host(array) for name, array in entries.items()}, metadata


def _node(value: Any, path: _Path, leaves: dict[int, _Leaf]) -> Any:
    """The description of a value: JSON's own scalars as they are, and else {kind: contents}."""
    kind = type(value)
    if value is None or kind in (bool, int) or (kind is float and math.isfinite(value)):
        return value
    if isinstance(value, str) and not isinstance(value, enum.Enum):
        return value
    if kind in (float, complex, devices.device):
        return {kind.__name__: str(value)}
    if kind is dtypes.dtype:
        return {"dtype": value._name}
    if kind is SelectedRows:
        return {"SelectedRows": _node([value.rows, value.values, value.height], path, leaves)}
    if kind not in (*COLLECTIONS.values(), *MAPPINGS.values()):
        return {"leaf": _leaf(value, path, leaves).number}
    if len(path) >= MAX_DEPTH:
        raise ValueError(
            f"save: {_spelled(path[:4])}... contains itself, or is nested over {MAX_DEPTH} deep"
        )
    if isinstance(value, dict):
        pairs = [[_node(part, (*path, pair[0]), leaves) for part in pair] for pair in value.items()]
        for key, item in value.items() if not path else ():
            if id(item) in leaves and isinstance(key, str) and key == _as_name(key):
                leaves[id(item)].keys.append(key)
        return {kind.__name__: pairs}
    return {kind.__name__: [_node(item, (*path, k), leaves) for k, item in enumerate(value)]}


def _leaf(value: Any, path: _Path, leaves: dict[int, _Leaf]) -> _Leaf:
    if id(value) in leaves:
        return leaves[id(value)]
    record: dict[str, Any]
    if isinstance(value, Tensor):
        array, kind = value._array, "Parameter" if isinstance(value, Parameter) else "Tensor"
        record = {"kind": kind, "device": str(value.device), "requires_grad": value.requires_grad}
    elif type(value) is bytes:
        array, record = np.frombuffer(value, np.uint8), {"kind": "bytes"}
    elif type(value) in (np.ndarray, np.memmap) or isinstance(value, np.generic):
        array = np.asarray(value)
        record = {"kind": "scalar" if isinstance(value, np.generic) else "ndarray"}
        if array.dtype.name not in CODES or not array.dtype.isnative:
            raise TypeError(
                f"save: cannot store {_spelled(path)}, whose NumPy dtype is {array.dtype}; save "
                "its .tolist(), or its .astype() of a plain numeric dtype, instead"
            )
    else:
        raise TypeError(
            f"save: cannot store {_spelled(path)}, of type {type(value).__name__}; save "
            f"{_advice(value)} instead"
        )
    return leaves.setdefault(id(value), _Leaf(value, array, len(leaves), path, record))


def _advice(value: Any) -> str:
    for applies, advice in (
        (hasattr(value, "state_dict") and not isinstance(value, type), "its .state_dict()"),
        (isinstance(value, Generator), "its .get_state()"),
        (isinstance(value, (argparse.Namespace, types.SimpleNamespace)), "vars() of it"),
        (is_dataclass(value), "dataclasses.asdict() of it"),
        (hasattr(value, "_asdict"), "its ._asdict()"),
        (isinstance(value, enum.Enum), "its .name"),
        (isinstance(value, os.PathLike), "str() of it"),
        (isinstance(value, Mapping), "dict() of it"),
        (callable(value), "its name"),
        (isinstance(value, Iterable), "list() of it"),
    ):
        if applies:
            return advice
    return "a dict of its tensors, numbers and strings"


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
            start, (below, above) = arrays.address(array), reach(array.shape, array.strides)
            place = str(arrays.device_of(array)), leaf.record["kind"] == "ndarray", array.dtype.name
            gappy = not arrays.has_format(array, preserve_format)
            spans.append((place, start + below, -(start + above), gappy, leaf.number, leaf))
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
