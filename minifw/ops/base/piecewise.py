"""Compositions whose intermediate results would be far larger than their operands."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from minifw.autograd.graph import wrap
from minifw.backends import arrays
from minifw.backends.arrays import Array, Shape
from minifw.backends.pieces import Key, cuts
from minifw.ops.base.fusion import Fused

# Up to this many intermediate elements, keeping them is better than making them twice.
_FEW = 1 << 21
# Beyond that, how many there may be at a time.
_ROOM_ON_HOST, _ROOM_ON_GPU = 1 << 18, 1 << 24


class Piecewise(Fused):
    """It runs `composed` on one piece of the result after another, and again for the gradients.

    The tensors come first among its arguments, and are not broadcast.
    """

    @staticmethod
    def measure(*args: Any) -> tuple[Shape, int]:
        """The result's shape, and the number of intermediate elements behind each of its own."""
        raise NotImplementedError

    @staticmethod
    def sources(key: Key) -> Sequence[Key]:
        """For each tensor, the key to the part that this piece of the result is made from."""
        raise NotImplementedError

    def _pieces(self, args: Sequence[Any]) -> Iterator[tuple[Key, list[Array], Sequence[Any]]]:
        """Each piece's key, with the parts of the tensors and then the other arguments."""
        shape, behind_each = self.measure(*args)
        room = _ROOM_ON_HOST if arrays.is_host(args[0]) else _ROOM_ON_GPU
        for key in cuts(shape, range(len(shape)), room // behind_each):
            parts = [x[source] for x, source in zip(args, self.sources(key), strict=False)]
            yield key, parts, args[len(parts) :]

    def forward(self, *args: Any) -> Any:
        shape, behind_each = self.measure(*args)
        if math.prod(shape) * behind_each <= _FEW:
            return NotImplemented
        result = arrays.namespace(args[0]).empty(shape, args[0].dtype)
        for key, parts, settings in self._pieces(args):
            result[key] = self.composed(*map(wrap, parts), *settings)._array
        return result, None

    def fused_backward(self, grad: Array, needs: Sequence[bool], *saved: Any) -> Any:
        memo, *args = saved
        totals = {k: np.zeros_like(args[k]) for k, needed in enumerate(needs) if needed}
        for key, parts, settings in self._pieces(args):
            shares = self.backward(grad[key], needs, memo, *parts, *settings)
            for k, total in totals.items():
                total[self.sources(key)[k]] += shares[k]
        return [totals.get(k) for k in range(len(needs))]
