"""Turning a list of samples into a batch of tensors."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, MutableMapping, MutableSequence, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from minifw._tensor import Tensor
from minifw.core import dtypes
from minifw.ops.array.creation import as_tensor, tensor
from minifw.ops.array.joining import stack

_Rules = dict[Any, Callable[..., Any]] | None


def _is_numeric_array(value: Any) -> bool:
    return isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind not in "OSU"


def _copy_of(container: Any) -> Any:
    """A copy that keeps a subclass's attributes, and can be filled without changing the sample."""
    clone = copy.copy(container)
    if not isinstance(clone, (dict, list)):  # its items are in an attribute, which is still shared
        state = getattr(clone, "__dict__", {})
        state |= {name: copy.copy(v) for name, v in state.items() if isinstance(v, (dict, list))}
    return clone


def _like(model: Any, fields: Any) -> Any:
    """`fields`, a dict or a list, in a container of the model's type. A tuple gives a list."""
    if isinstance(model, tuple):
        return type(model)(*fields) if hasattr(model, "_fields") else fields
    if type(model) is not type(fields):
        with suppress(TypeError):  # a type that cannot hold them, such as `range`
            if not isinstance(model, (MutableMapping, MutableSequence)):
                return type(model)(fields)
            clone = _copy_of(model)
            if isinstance(model, Mapping):
                clone.update(fields)
            else:
                for position, field in enumerate(fields):
                    clone[position] = field
            return clone
    return fields


def collate_tensor_fn(batch: Sequence[Any], *, collate_fn_map: _Rules = None) -> Any:
    """Stack tensors, or NumPy's numbers."""
    return stack([item if type(item) is Tensor else as_tensor(item) for item in batch])


def collate_numpy_array_fn(batch: Sequence[Any], *, collate_fn_map: _Rules = None) -> Any:
    """Make tensors of arrays, and batch those by the rule for tensors."""
    if not _is_numeric_array(batch[0]):
        raise TypeError(f"default_collate: no tensor can hold an array of {batch[0].dtype}")
    return collate([as_tensor(item) for item in batch], collate_fn_map=collate_fn_map)


def collate_float_fn(batch: Sequence[Any], *, collate_fn_map: _Rules = None) -> Any:
    """Make a float64 tensor of floats."""
    return tensor(batch, dtype=dtypes.float64)


def collate_int_fn(batch: Sequence[Any], *, collate_fn_map: _Rules = None) -> Any:
    """Make a tensor of integers or booleans."""
    return tensor(batch)


def collate_str_fn(batch: Sequence[Any], *, collate_fn_map: _Rules = None) -> Any:
    """Leave strings as they are."""
    return batch


_BUILT_IN_RULES: dict[Any, Callable[..., Any]] = {
    Tensor: collate_tensor_fn,
    np.ndarray: collate_numpy_array_fn,
    (np.bool_, np.number): collate_tensor_fn,
    float: collate_float_fn,
    int: collate_int_fn,
    str: collate_str_fn,
    bytes: collate_str_fn,
}
default_collate_fn_map = dict(_BUILT_IN_RULES)


def is_stock_collate(function: Callable[[Any], Any]) -> bool:
    """Whether this is `default_collate`, with no rule added or replaced."""
    return function is default_collate and default_collate_fn_map == _BUILT_IN_RULES


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack samples along a new first axis, field by field if they are dicts, tuples or lists.

    Numbers and NumPy arrays become tensors. Strings stay as they are. The rule for each type is
    in `minifw.utils.data.collate.default_collate_fn_map`, which may be changed.
    """
    return _collate(batch, default_collate_fn_map, "sample")


def collate(batch: Sequence[Any], *, collate_fn_map: _Rules = None) -> Any:
    """`default_collate` by other rules, each a type and its `function(batch, *, collate_fn_map)`.

    A field takes the rule for its exact type, or else the first one for a base of that.
    """
    return _collate(batch, collate_fn_map or {}, "sample")


def _collate(batch: Sequence[Any], rules: Any, field: str) -> Any:
    first = batch[0]
    inherited = (rules[kind] for kind in rules if isinstance(first, kind))
    if rule := rules.get(type(first)) or next(inherited, None):
        try:
            return rule(batch, collate_fn_map=rules)
        except (RuntimeError, TypeError) as error:
            error.add_note(f"while batching {field}; a collate_fn can pad or convert samples")
            raise
    if isinstance(first, Mapping):
        fields = {k: _collate([s[k] for s in batch], rules, f"{field}[{k!r}]") for k in first}
        return _like(first, fields)
    if isinstance(first, Sequence) and not isinstance(first, str):
        if len(lengths := set(map(len, batch))) > 1:
            raise RuntimeError(
                f"default_collate: each {field} should be of equal size, but their lengths are "
                f"{sorted(lengths)}; a collate_fn can pad them"
            )
        columns = enumerate(zip(*batch, strict=True))
        return _like(first, [_collate(column, rules, f"{field}[{k}]") for k, column in columns])
    raise TypeError(
        "default_collate: a batch must contain tensors, numpy arrays, numbers, strings, dicts or "
        f"lists, but {field} is {type(first)}; convert it in the dataset, or pass a collate_fn"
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
