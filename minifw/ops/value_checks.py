"""Checks on a tensor's values. On a GPU they do not wait, and raise at the host's next read."""

from __future__ import annotations

from typing import TYPE_CHECKING

from minifw.autograd.op import Op
from minifw.backends import kernels
from minifw.backends.arrays import Array

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class InRange(Op):
    def forward(self, index: Array, low: int, size: int, complaint: str) -> Array:
        return kernels.checked_index(index, low, size, complaint)


def in_range(index: Tensor, low: int, size: int, complaint: str) -> Tensor:
    """The index, checked against [low, size). The error's text has `{}` for the bad value."""
    checked = InRange.apply(index, low, size, complaint)
    checked._counter = index._counter  # so that changing the index before backward is noticed
    return checked


class Require(Op):
    def forward(self, condition: Array, complaint: str) -> Array:
        kernels.require(condition, complaint)
        return condition


def require(condition: Tensor, complaint: str) -> None:
    """Raise a RuntimeError unless every element is true."""
    Require.apply(condition, complaint)
