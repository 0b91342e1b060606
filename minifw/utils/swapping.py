"""Exchanging two tensors' contents, for whatever refers to them."""

import weakref

from minifw._tensor import Tensor

_FIELDS = "__class__", "__dict__", "_array", "_counter", "_grad", "_leaf_node", "_node", "_view"


def swap_tensors(t1: Tensor, t2: Tensor) -> None:
    """Give each tensor the other's memory, history, gradient, attributes and class."""
    for field in _FIELDS:
        first, second = getattr(t1, field, None), getattr(t2, field, None)
        setattr(t1, field, second)
        setattr(t2, field, first)
    for tensor in t1, t2:
        if tensor._leaf_node is not None:
            tensor._leaf_node.tensor = weakref.ref(tensor)
