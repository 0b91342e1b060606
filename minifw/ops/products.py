"""Products of vectors and matrices."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from minifw.autograd.graph import Value
from minifw.autograd.op import Op
from minifw.backends import kernels
from minifw.backends.arrays import Array
from minifw.ops.arguments import array_of, check_numeric, check_same_dtype
from minifw.ops.shape import View
from minifw.ops.writing import deliver

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Mm(Op):
    """a @ b for matrices or batches of them. Either may be given transposed, to spare a node."""

    def forward(self, a: Array, b: Array, flip_a: bool, flip_b: bool) -> Array:
        return kernels.matmul(
            a.swapaxes(-1, -2) if flip_a else a, b.swapaxes(-1, -2) if flip_b else b
        )

    def backward_a(self, grad: Value, b: Value, flip_a: bool, flip_b: bool) -> Value:
        return Mm.on(b, grad, flip_b, True) if flip_a else Mm.on(grad, b, False, not flip_b)

    def backward_b(self, grad: Value, a: Value, flip_a: bool, flip_b: bool) -> Value:
        return Mm.on(grad, a, True, flip_a) if flip_b else Mm.on(a, grad, not flip_a, False)


def _as_rows(x: Tensor) -> Tensor:
    """All leading axes merged into one, so that a single large product does the work."""
    shape = x._array.shape
    return x if len(shape) == 2 else View.apply(x, (math.prod(shape[:-1]), shape[-1]))


def _product(op: str, a: Tensor, b: Tensor, out: Tensor | None) -> Tensor:
    left, right = array_of(op, a).shape, array_of(op, b).shape
    if a._array.dtype != b._array.dtype:
        check_same_dtype(op, input=a, other=b)
    if not left or not right or left[-1] != right[-2 if len(right) > 1 else 0]:
        raise RuntimeError(f"{op}: shapes {list(left)} and {list(right)} cannot be multiplied")
    check_numeric(op, a)
    columns = right[-1:] if len(right) > 1 else ()
    if len(right) <= 2:
        shape = left[:-1] + columns
        result = Mm.apply(_as_rows(a), b if columns else _as_rows(b), False, not columns)
    else:
        try:
            shape = np.broadcast_shapes(left[:-2], right[:-2]) + left[-2:-1] + columns
        except ValueError:
            raise RuntimeError(
                f"{op}: the batches of {list(left)} and {list(right)} do not broadcast"
            ) from None
        result = Mm.apply(a if len(left) > 1 else _as_rows(a), b, False, False)
    return deliver(op, result if result._array.shape == shape else View.apply(result, shape), out)


def _check_ranks(op: str, a: Tensor, b: Tensor, ranks: tuple[int, int]) -> None:
    if (array_of(op, a).ndim, array_of(op, b).ndim) != ranks:
        raise RuntimeError(
            f"{op}: needs a {ranks[0]}-D and a {ranks[1]}-D tensor, but got {list(a.shape)} and "
            f"{list(b.shape)}; matmul takes any"
        )


def matmul(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """input @ other. A vector counts as a row on the left or a column on the right."""
    return _product("matmul", input, other, out)


def mm(input: Tensor, mat2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The product of two matrices."""
    _check_ranks("mm", input, mat2, (2, 2))
    return _product("mm", input, mat2, out)


def bmm(input: Tensor, mat2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The products of two equally long batches of matrices."""
    _check_ranks("bmm", input, mat2, (3, 3))
    if len(input) != len(mat2):
        raise RuntimeError(f"bmm: the batches of {list(input.shape)} and {list(mat2.shape)} differ")
    return _product("bmm", input, mat2, out)


def mv(input: Tensor, vec: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The product of a matrix and a vector."""
    _check_ranks("mv", input, vec, (2, 1))
    return _product("mv", input, vec, out)


def dot(input: Tensor, tensor: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inner product of two vectors."""
    _check_ranks("dot", input, tensor, (1, 1))
    return _product("dot", input, tensor, out)


def outer(input: Tensor, vec2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The matrix of the products of each element of one vector with each of another."""
    _check_ranks("outer", input, vec2, (1, 1))
    return deliver("outer", input[:, None] * vec2, out)


class Addmm(Op):
    """x @ weight.T + bias, in one pass."""

    def forward(self, x: Array, weight: Array, bias: Array | None) -> Array:
        return kernels.matmul(x, weight.T, bias)

    def backward_x(self, grad: Value, weight: Value) -> Value:
        return Mm.on(grad, weight, False, False)

    def backward_weight(self, grad: Value, x: Value) -> Value:
        return Mm.on(grad, x, True, False)

    def backward_bias(self, grad: Value) -> Value:
        return grad  # the engine sums it over the rows


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input @ weight.T + bias, for an input [..., in] and a weight [out, in]."""
    x, w = array_of("linear", input), array_of("linear", weight)
    b = w if bias is None else array_of("linear", bias)
    if not x.dtype == w.dtype == b.dtype:
        check_same_dtype("linear", input=input, weight=weight, bias=bias)
    if not x.ndim or w.ndim not in (1, 2):
        raise RuntimeError(
            f"linear: input {list(x.shape)} and weight {list(w.shape)} cannot be multiplied"
        )
    if x.shape[-1] != w.shape[-1]:
        raise RuntimeError(
            f"linear: input {list(x.shape)} has {x.shape[-1]} features, but weight {list(w.shape)} "
            f"takes {w.shape[-1]}"
        )
    if w.ndim == 1 or x.dtype.kind == "b" or (bias is not None and b.shape != w.shape[:1]):
        product = matmul(input, weight.t())
        return product if bias is None else product + bias
    rows = Addmm.apply(_as_rows(input), weight, bias)
    return rows if x.ndim == 2 else View.apply(rows, x.shape[:-1] + w.shape[:1])
