"""What the readers of all formats share: their limits, and making tensors of checked memory."""

from __future__ import annotations

from collections import Counter, OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from minifw._tensor import Tensor
from minifw.autograd.graph import wrap
from minifw.backends import arrays
from minifw.backends.allocations import reach
from minifw.backends.arrays import Array
from minifw.core.layout import Size

_CHUNK = 1 << 22
MAX_DEPTH = 100  # of containers within containers

COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset, Size)}
MAPPINGS = {kind.__name__: kind for kind in (dict, OrderedDict, Counter)}


class CheckpointError(RuntimeError):
    """A file is damaged, is no checkpoint, or holds something that is not safe to rebuild."""


def check_depth(depth: int) -> None:
    """Refuse a container that lies this deep in a file, if that is too deep."""
    if depth > MAX_DEPTH:
        raise CheckpointError(f"has containers nested more than {MAX_DEPTH} deep")


def fill(array: Array, file: Any) -> Array:
    """A new, dense array, with the file's next bytes in it."""
    data, done = array.reshape(-1).view(np.uint8), 0
    while done < data.size:  # a zip's member is read through a buffer of the size asked for
        if not (count := file.readinto(data[done : done + _CHUNK])):
            raise CheckpointError("is truncated: it ends within a tensor")
        done += count
    return array


def view_of(memory: Tensor, offset: int, shape: Sequence[int], strides: Sequence[int]) -> Tensor:
    """A view of a flat tensor, in units of elements, once it is known to lie within it."""
    if any(type(n) is not int for n in (offset, *shape, *strides)) or min(shape, default=0) < 0:
        raise CheckpointError("is corrupt: a tensor's sizes and strides are not all valid integers")
    flat, (below, above) = memory._array, reach(shape, strides)
    if 0 in shape:
        return wrap(flat[:0].reshape(shape))
    if offset + below < 0 or offset + above >= flat.size:
        raise CheckpointError(
            f"is corrupt: a tensor of shape {list(shape)}, strides {list(strides)} and offset "
            f"{offset} does not lie within its {flat.size} elements"
        )
    view = arrays.restride(flat[offset:], shape, [stride * flat.itemsize for stride in strides])
    return wrap(view, None, memory._counter)


class Placer:
    """Puts what was saved from some device where `map_location` wants it."""

    def __init__(self, map_location: Any) -> None:
        self._function = map_location if callable(map_location) else None
        self._renamed, self._everywhere = {}, None
        self.in_callback = False  # it stays set if the caller's function fails
        if isinstance(map_location, Mapping):
            self._renamed = {str(old): new for old, new in map_location.items()}
        elif map_location is not None and not self._function:
            self._everywhere = arrays.resolve_device(map_location)

    def __call__(self, memory: Array, saved_on: str) -> Tensor:
        if self._function:
            self.in_callback = True
            if not isinstance(placed := self._function(wrap(memory), saved_on), Tensor | None):
                raise TypeError(f"load: map_location must return a tensor or None, not {placed!r}")
            self.in_callback = False
            if placed is not None:
                return placed
        wanted = self._everywhere or self._renamed.get(saved_on, saved_on)
        try:
            device = arrays.resolve_device(wanted)
        except RuntimeError as error:
            raise CheckpointError(
                f"has tensors for {wanted}, which is not here; pass map_location='cpu' ({error})"
            ) from None
        return wrap(arrays.to_device(memory, device))
