"""Checks on a tensor's values. On a GPU they do not wait, and raise at the host's next read."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from minifw.autograd.op import Op
from minifw.backends import kernels
from minifw.backends.arrays import Array

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class InRange(Op):
    has_effect = True

    def forward(self, index: Array, low: int, size: int, complaint: str) -> Array:
        return kernels.checked_index(index, low, size, complaint)


def in_range(index: Tensor, low: int, size: int, complaint: str) -> Tensor:
    """The index, checked against [low, size). The error's text has `{}` for the bad value."""
    checked = InRange.apply(index, low, size, complaint)
    checked._counter = index._counter  # so that changing the index before backward is noticed
    return checked


class Check(Op):
    """Carries any function of arrays that is there to raise an error."""

    has_effect = takes_any_dtype = True

    def forward(self, check: Callable[..., Any], *values: Any) -> tuple[()]:
        check(*values)
        return ()

    @classmethod
    def outline(cls, *values: Any) -> Any:
        return ()


def require(condition: Tensor, complaint: str, error: type[Exception] = RuntimeError) -> None:
    """Raise an error unless every element is true."""
    Check.apply(kernels.require, condition, complaint, error)
