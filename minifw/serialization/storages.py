"""Which memory a PyTorch file stores for its tensors: what they overlap in, and little more."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from minifw._tensor import Tensor
from minifw.backends import allocations, arrays
from minifw.backends.arrays import Array
from minifw.core.dtypes import of_array
from minifw.core.layout import axis_order, dense_strides
from minifw.serialization.pytorch_names import STORAGE_TYPES

_CHUNK = 1 << 20  # elements


@dataclass(eq=False)
class Storage:
    """A run of elements in the file."""

    source: Array  # they are its elements, in row-major order
    tensors: list[Tensor] = field(default_factory=list)  # those that lie in it

    @property
    def count(self) -> int:
        """Its size as the file gives it: in bytes, for a dtype that has no type of storage."""
        return self.source.size if of_array(self.source) in STORAGE_TYPES else self.source.nbytes

    def chunks(self) -> Iterator[bytes]:
        """The bytes, a few megabytes at a time."""
        return _chunks(self.source)


class Place(NamedTuple):
    """Where a tensor's elements are, in units of elements."""

    storage: Storage
    offset: int
    strides: tuple[int, ...]


def _chunks(array: Array) -> Iterator[bytes]:
    if array.size <= _CHUNK:
        yield arrays.to_host(array).tobytes()
    elif len(array) == 1:
        yield from _chunks(array[0])
    else:
        rows = max(1, _CHUNK * len(array) // array.size)
        for start in range(0, len(array), rows):
            yield from _chunks(array[start : start + rows])


def apart(tensor: Tensor) -> Place:
    """A place for just the tensor's own elements, with the same order of axes."""
    array, order = tensor._array, axis_order(tensor._array)
    return Place(Storage(array.transpose(order), [tensor]), 0, dense_strides(array.shape, order))


def _overlapping(tensors: list[Tensor]) -> list[tuple[list[Tensor], int, int]]:
    """Groups of tensors, each with the addresses between which it lies."""
    spans = sorted(
        (str(tensor.device), tensor.dtype._name, *allocations.bounds(tensor._array), k)
        for k, tensor in enumerate(tensors)
    )
    groups: list[tuple[list[Tensor], int, int]] = []
    kind = None
    for device, dtype, low, high, k in spans:
        if (device, dtype) == kind and low < groups[-1][2]:
            members, start, end = groups.pop()
            members.append(tensors[k])
            groups.append((members, start, max(end, high)))
        else:
            groups.append(([tensors[k]], low, high))
        kind = device, dtype
    return groups


def places(tensors: list[Tensor]) -> dict[int, Place]:
    """The place of each tensor, by its id. A stride in it may be negative."""
    found = {id(tensor): apart(tensor) for tensor in tensors if not tensor.numel()}
    for members, low, high in _overlapping([tensor for tensor in tensors if tensor.numel()]):
        first = members[0]._array
        layouts = {(t.data_ptr(), t.shape, t.stride()) for t in members}
        if len(layouts) == 1 and (high - low > first.nbytes or min(first.strides, default=0) < 0):
            # What lies in the gaps of a lone view would bloat the file, and give data away.
            place = apart(members[0])
            place.storage.tensors[:] = members
            found |= {id(tensor): place for tensor in members}
            continue
        storage = Storage(allocations.span(first, low, high).view(first.dtype), members)
        for tensor in members:
            offset = (tensor.data_ptr() - low) // first.itemsize
            found[id(tensor)] = Place(storage, offset, tensor.stride())
    return found
