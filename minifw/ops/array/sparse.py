"""Tensors that are zero outside a few rows, as the gradient of an embedding table is."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from minifw.autograd.graph import SparseValue, is_tensor, widen
from minifw.core import devices, dtypes
from minifw.core.layout import Size
from minifw.ops.array.creation import as_tensor
from minifw.ops.array.joining import cat
from minifw.ops.base.promotion import as_operand, is_operand
from minifw.ops.base.value_checks import in_range

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def summed_at(values: Tensor, index: tuple[Tensor, ...], *sizes: int) -> Tensor:
    """Zeros with those leading sizes, and each of the values added at its place in the index."""
    wide = widen(values)
    return wide.new_zeros(*sizes, *wide.shape[1:])._add_at(index, wide).to(values.dtype)


class SelectedRows(SparseValue):
    """Stands for a tensor [height, ...] whose row `rows[k]` is `values[k]`, and else zero.

    A row that is named several times is the sum of its values. Arithmetic gives what it would give
    on the dense tensor: as a SelectedRows where the other rows stay zero, and else as a Tensor.
    """

    __array_priority__ = 1000  # `ndarray * rows` is left to `__rmul__`
    is_sparse = True

    def __init__(self, rows: Sequence[int] | Tensor, values: Tensor, height: int) -> None:
        self.values, self.height = as_tensor(values), operator.index(height)
        given = rows if is_tensor(rows) else as_tensor(np.array(rows))
        whole = given.dtype._category is dtypes.Category.INTEGER or not given.numel()
        if given.ndim != 1 or not whole:
            raise TypeError(
                f"SelectedRows: rows must be a sequence of integers, but is {given.dtype._name} "
                f"{list(given.shape)}"
            )
        if self.values.shape[:1] != given.shape or self.height < 0:
            raise ValueError(
                f"SelectedRows: {len(given)} rows of height {height} do not go with values of "
                f"shape {list(self.values.shape)}"
            )
        complaint = f"SelectedRows: row {{}} is out of range for height {height}"
        own = given.to(dtypes.int64, copy=True)
        self.rows = in_range(own, 0, self.height, complaint).to(self.values.device)

    def _like(self, values: Tensor, rows: Tensor | None = None) -> SelectedRows:
        """One of the same height, from rows that are known to be in range."""
        result = object.__new__(SelectedRows)
        result.rows = self.rows if rows is None else rows
        result.values, result.height = values, self.height
        return result

    @property
    def shape(self) -> Size:
        """The shape of the dense tensor."""
        return Size((self.height, *self.values.shape[1:]))

    @property
    def dtype(self) -> dtypes.dtype:
        """The dtype of the values."""
        return self.values.dtype

    @property
    def device(self) -> devices.device:
        """Where the rows and the values live."""
        return self.values.device

    @property
    def requires_grad(self) -> bool:
        """Whether the values are on the tape."""
        return self.values.requires_grad

    def _summed(self, positions: Tensor, count: int) -> Tensor:
        """`count` rows of zeros, with each of the values added at its position."""
        return summed_at(self.values, (positions,), count)

    def to_dense(self) -> Tensor:
        """The whole tensor."""
        return self._summed(self.rows, self.height)

    def coalesce(self) -> SelectedRows:
        """The same tensor, with its rows in order and each named once."""
        rows, positions = self.rows.unique(return_inverse=True)
        return self._like(self._summed(positions, len(rows)), rows)

    def to(self, *args: Any, **kwargs: Any) -> SelectedRows:
        """The same on another device or in another dtype, as `Tensor.to` takes them."""
        values = self.values.to(*args, **kwargs)
        return self._like(values, self.rows.to(values.device))

    def clone(self) -> SelectedRows:
        """A copy."""
        return self._like(self.values.clone(), self.rows.clone())

    def detach(self) -> SelectedRows:
        """The same, with values that are not on the tape."""
        return self._like(self.values.detach())

    def zero_(self) -> Self:
        """Drop all the rows."""
        self.rows, self.values = self.rows[:0].clone(), self.values[:0].detach().clone()
        return self

    def _joined(self, op: str, other: SelectedRows) -> bool:
        """Whether two can be combined row by row."""
        if other.height != self.height:
            raise ValueError(f"{op}: SelectedRows have heights {self.height} and {other.height}")
        return other.values.ndim == self.values.ndim

    def __add__(self, other: Any) -> Any:
        if isinstance(other, SelectedRows):
            if self._joined("add", other) and (self.shape, self.dtype) == (
                other.shape,
                other.dtype,
            ):
                return self._like(cat([self.values, other.values]), cat([self.rows, other.rows]))
            other = other.to_dense()
        return self.to_dense() + other if is_operand(other) else NotImplemented

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, SelectedRows):
            return (
                self._times_rows(other) if self._joined("mul", other) else self * other.to_dense()
            )
        if not is_operand(other):
            return NotImplemented
        factor = as_operand("mul", other)
        dense = as_tensor(factor, None if is_tensor(factor) else dtypes.float64)
        by_row = dense.ndim == self.values.ndim and len(dense) != 1
        # The other rows stay zero, unless they meet an infinity or are broadcast.
        if (
            dense.ndim > self.values.ndim
            or (by_row and len(dense) != self.height)
            or not (dense.isfinite().all() if is_tensor(factor) else math.isfinite(factor))
        ):
            return self.to_dense() * factor
        # Repeats are added up in their own dtype, in which they may round, overflow or wrap.
        own = self if self.dtype.itemsize >= 4 and self.dtype.is_floating_point else self.coalesce()
        return own._like(own.values * (factor[own.rows] if by_row else factor))

    def _times_rows(self, other: SelectedRows) -> SelectedRows:
        rows, positions = cat([self.rows, other.rows]).unique(return_inverse=True)
        if len(rows) == len(self.rows) and self.rows.equal(other.rows):
            return self._like(self.values * other.values)
        mine, theirs = positions.split([len(self.rows), len(other.rows)])
        product = self._summed(mine, len(rows)) * other._summed(theirs, len(rows))
        shared = _named(mine, len(rows)) & _named(theirs, len(rows))
        # A row that only one has is zero, or NaN if that one is infinite there.
        kept = shared | product[..., None].isnan().flatten(1).any(1)
        return self._like(product[kept], rows[kept])

    def __neg__(self) -> SelectedRows:
        return self._like(-self.values)

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    __radd__ = __add__
    __rmul__ = __mul__

    def __repr__(self) -> str:
        return f"SelectedRows(rows={self.rows!r}, values={self.values!r}, height={self.height})"


def _named(positions: Tensor, count: int) -> Tensor:
    """For each of `count` positions, whether it is among those given."""
    mask = positions.new_zeros(count, dtype=dtypes.bool)
    mask[positions] = True
    return mask
