"""The gradient of indexing, kept small until it is needed whole."""

from __future__ import annotations

from typing import Any

from minifw.autograd.graph import Deferred, Node, Value, constant, is_tensor, tensors_in, unwrap
from minifw.autograd.modes import marked
from minifw.backends import arrays, kernels
from minifw.backends.cuda import runtime
from minifw.backends.dispatch import widen
from minifw.backends.stand_in import StandIn
from minifw.core import dtypes


class Scatter(Deferred):
    """Zeros of the indexed tensor's shape, with `values` added at `index`.

    Reading `x[t]` for T values of t leaves T of these, and they all go into one buffer.
    """

    __slots__ = ("index", "values")

    def __init__(self, index: tuple[Any, ...], values: Value) -> None:
        self.index, self.values = index, values

    @staticmethod
    def combine(node: Node, dense: Value | None, parts: list[Scatter]) -> Value:
        with marked("scatter_add", "backward"):
            return Scatter._add_up(node, dense, parts)

    @staticmethod
    def _add_up(node: Node, dense: Value | None, parts: list[Scatter]) -> Value:
        like = parts[0].values
        runtime.follow(unwrap(like))  # the last node to run may have been on another GPU
        dtype = arrays.FLOAT32 if arrays.is_half(unwrap(like)) else node.dtype
        if is_tensor(like):
            total = constant("zeros", like.device, lambda xp: xp.zeros(node.shape, dtype))
            for given in tensors_in([(part.index, part.values) for part in parts]):
                if type(given._array) is StandIn:
                    total = total._batched_like(given)
            total = total if total._view is None else total.clone()
            for part in parts:
                total._add_at(part.index, part.values)
            return (total if dense is None else total + dense).to(dtypes.of_array(node))
        total = arrays.namespace(like).zeros(node.shape, dtype)
        for part in parts:
            kernels.scatter_add(total, part.index, widen(part.values))
        if dense is not None:
            kernels.add_into(total, widen(dense))
        return total.astype(node.dtype, copy=False)
