"""What stands for the array of one example, while `vmap` runs a function on all of them."""

from __future__ import annotations

from typing import Any

import numpy as np


def refuse(*args: Any, **kwargs: Any) -> Any:
    """Raise the error for any use of a stand-in's values."""
    raise RuntimeError(
        "this tensor stands for every example of a vmap, and has no values of its own; it cannot "
        "be used outside that vmap, so return it from the function rather than keep it"
    )


class StandIn(np.lib.mixins.NDArrayOperatorsMixin):
    """It lies where the first example does, but refuses arithmetic: so a bypass is an error."""

    def __init__(self, level: Any, whole: Any) -> None:
        self.level, self.whole = level, whole  # the tensor that has the examples along axis 0
        outer = real(whole._array)
        self.first = first = outer[0, ...]
        self.shape, self.strides, self.dtype = first.shape, first.strides, first.dtype
        self.ndim, self.size, self.itemsize = first.ndim, first.size, first.itemsize
        self.nbytes, self.flags = first.nbytes, first.flags

    def __len__(self) -> int:
        return len(self.first)

    def __repr__(self) -> str:
        return f"Batched({self.whole!r})"

    __array__ = __array_ufunc__ = __array_function__ = __bool__ = refuse


def real(array: Any) -> Any:
    """The array itself, or for a stand-in one that lies in the same place in the same way."""
    return array.first if type(array) is StandIn else array
