"""Turning a list of samples into a batch of tensors."""

from __future__ import annotations

import copy
from collections.abc import Mapping, MutableMapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from minifw import dtypes
from minifw._tensor import Tensor
from minifw.ops.creation import as_tensor, tensor
from minifw.ops.joining import stack


def _is_numeric_array(value: Any) -> bool:
    return isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind not in "OSU"


def _like(model: Any, fields: Any) -> Any:
    """`fields`, a dict or a list, in a container of the model's type. A tuple gives a list."""
    if isinstance(model, tuple):
        return type(model)(*fields) if hasattr(model, "_fields") else fields
    if isinstance(model, MutableMapping):
        clone = copy.copy(model)  # a subclass may have attributes, or a constructor of its own
        clone.update(fields)
        return clone
    with suppress(TypeError):
        return type(model)(fields)
    return fields


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack samples along a new first axis, field by field if they are dicts, tuples or lists.

    Numbers and NumPy arrays become tensors. Strings stay as they are.
    """
    return _collate(batch, "sample")


def _collate(batch: Sequence[Any], field: str) -> Any:
    first = batch[0]
    if isinstance(first, Tensor) or _is_numeric_array(first):
        try:
            return stack([item if type(item) is Tensor else as_tensor(item) for item in batch])
        except RuntimeError as error:
            error.add_note(f"while batching {field}; a collate_fn can pad samples of unequal size")
            raise
    if isinstance(first, (int, float)):
        return tensor(batch, dtype=dtypes.float64 if isinstance(first, float) else None)
    if isinstance(first, (str, bytes)):
        return batch
    if isinstance(first, Mapping):
        fields = {key: _collate([s[key] for s in batch], f"{field}[{key!r}]") for key in first}
        return _like(first, fields)
    if isinstance(first, Sequence):
        if len(lengths := set(map(len, batch))) > 1:
            raise RuntimeError(
                f"default_collate: each {field} should be of equal size, but their lengths are "
                f"{sorted(lengths)}; a collate_fn can pad them"
            )
        columns = enumerate(zip(*batch, strict=True))
        return _like(first, [_collate(column, f"{field}[{k}]") for k, column in columns])
    kind = f"an array of {first.dtype}" if isinstance(first, np.ndarray) else type(first)
    raise TypeError(
        "default_collate: a batch must contain tensors, numpy arrays, numbers, strings, dicts or "
        f"lists, but {field} is {kind}; convert it in the dataset, or pass a collate_fn"
    )


def default_convert(data: Any) -> Any:
    """One sample, with its NumPy arrays as tensors. A loader without batches applies this."""
    if _is_numeric_array(data):
        return as_tensor(data)
    if isinstance(data, Mapping):
        return _like(data, {key: default_convert(value) for key, value in data.items()})
    if isinstance(data, Sequence) and not isinstance(data, (str, bytes)):
        return _like(data, [default_convert(item) for item in data])
    return data
