"""What tells one call of a function from another: its arguments, and minifw's settings."""

from __future__ import annotations

from typing import Any

import numpy as np

from minifw._tensor import Tensor
from minifw.autograd import views
from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import AccumulateGrad
from minifw.backends import native
from minifw.backends.cuda import runtime
from minifw.compiler.guards import NUMBERS
from minifw.compiler.state import ATOMS
from minifw.core import devices, dtypes

_MOST_CONTAINERS = 200  # so also the greatest depth


def settings() -> list[Any]:
    """Besides their arguments, the ops that are chosen depend on these."""
    casting = thread.casting and (*thread.casting.halves.items(), thread.casting.enabled)
    modes = thread.grad_enabled, thread.inference, casting, devices._defaults.stack[-1]
    gpu = runtime.is_in_use() and (runtime.current_index(), runtime.choices)
    return [*modes, dtypes._default, id(native.kernels), gpu]


def outline(tensor: Any) -> tuple[Any, ...] | None:
    """All that Python can tell of a tensor without reading it; None if it is not a plain one."""
    if tensor.is_sparse or tensor.__dict__ or len(tensor._counter) > 2:
        return None
    array, node = tensor._array, tensor._node if tensor._view is None else _node_of_view(tensor)
    place = array.flags.writeable if type(array) is np.ndarray else tensor.device
    kind = node and (type(node) is AccumulateGrad)
    cut_off = tensor._view and tensor._view.cut_off
    is_inference = tensor._counter[0] < 0
    return type(tensor), array.shape, array.strides, array.dtype, place, kind, cut_off, is_inference


def _node_of_view(tensor: Any) -> Any:
    try:
        return views.history(tensor)
    except RuntimeError:  # the function raises that again, if it uses the tensor
        return 0


class Call:
    """Calls with one `key` differ only in the values of their `tensors`, and in state."""

    __slots__ = ("containers", "key", "objects", "tensors")

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.tensors: list[Any] = []
        self.objects: list[Any] = []  # each counts by its identity
        self.containers: dict[int, Any] = {}  # the lists and dicts, by id
        self.key = (
            *settings(),
            *map(self._outline, args),
            (kwargs and self._outline(kwargs)) or (),
        )

    def _outline(self, x: Any) -> Any:
        kind: Any = type(x)
        if issubclass(kind, Tensor):
            self.tensors.append(x)
            return outline(x)
        if kind in NUMBERS or issubclass(kind, ATOMS):
            # `repr` tells 0.0 from -0.0, and finds NaN equal to itself.
            return kind, x if kind is int else repr(x)
        if issubclass(kind, tuple) and not getattr(x, "__dict__", 0):
            return kind, *map(self._outline, x)
        if id(x) in self.containers:  # it is given twice, or holds itself
            return "again", list(self.containers).index(id(x))
        if (kind is dict or kind is list) and len(self.containers) < _MOST_CONTAINERS:
            self.containers[id(x)] = x
            return kind, *map(self._outline, x.items() if kind is dict else x)
        if kind is slice:
            return kind, *map(self._outline, (x.start, x.stop, x.step))
        self.objects.append(x)
        return id(x)
