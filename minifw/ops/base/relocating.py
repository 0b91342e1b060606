"""Moving a block of memory, with every tensor that lies in it.

Searching the heap for them at a move spares every view a record of its own.
"""

from __future__ import annotations

import gc
import weakref
from typing import Any

from minifw.autograd.graph import TensorBase
from minifw.backends import allocations, arrays
from minifw.backends.arrays import Array
from minifw.backends.stand_in import StandIn

# The tensors that the last search of the heap has found, by the id of their memory's owner.
_found: dict[int, list[weakref.ref[TensorBase]]] = {}


def _owner(tensor: Any) -> Any:
    """What keeps a tensor's block alive. A dead, sparse, lazy, empty or batched one has none."""
    try:
        array = TensorBase._array.__get__(tensor)
    except (AttributeError, TypeError):
        return None
    has_memory = getattr(array, "size", 0) and type(array) is not StandIn
    return allocations.owner(array) if has_memory else None


def _held(value: Any) -> Any:
    return lambda: value


def _search_heap() -> None:
    _found.clear()
    for item in gc.get_objects():
        if issubclass(type(item), TensorBase):
            _found.setdefault(id(_owner(item)), []).append(weakref.ref(item))


def relocate(tensor: TensorBase, block: Array) -> None:
    """Put a tensor that is not empty, and all its kin, on bytes that hold a copy of its block."""
    # CuPy's owner takes no weak reference, so on a GPU there is always a search.
    owner = (weakref.ref if arrays.is_host(block) else _held)(_owner(tensor))
    start = arrays.address(allocations.block_of(tensor._array))

    def move(mover: Any) -> None:
        if _owner(mover) is owner() is not None:  # it may have other memory since the search
            array = mover._array
            mover._array = allocations.placed(block, *allocations.placement(array, start))
            if arrays.is_host(array) and not array.flags.writeable:
                mover._array.flags.writeable = False

    move(tensor)
    # The old memory lives for as long as anything is left on it. One search serves many moves.
    for is_fresh in (False, True):
        if owner() is not None and is_fresh:
            _search_heap()
        for other in _found.pop(id(owner()), ()):
            move(other())
