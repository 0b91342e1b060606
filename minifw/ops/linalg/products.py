"""Products of vectors and matrices."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd.graph import SparseValue, Value, is_tensor, widen
from minifw.autograd.op import Op
from minifw.backends import kernels
from minifw.backends.arrays import Array, Shape, is_half
from minifw.core import dtypes
from minifw.core.dtypes import ANY, COMPLEX, FLOATS, NUMBERS
from minifw.core.slips import warn
from minifw.ops.array.joining import stack
from minifw.ops.array.reshaping import View
from minifw.ops.base.arguments import (
    array_of,
    axis_of,
    check_numeric,
    check_same_dtype,
    check_tensors,
    common_shape,
    inexact_of,
    number_of,
    scalar_of,
    stretches_to,
)
from minifw.ops.base.autocast import HALF, HALF_ON_GPU, WIDEST_ON_GPU
from minifw.ops.base.casting import cast
from minifw.ops.math.unary import Zeros
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Mm(Op):
    """a @ b for matrices or batches of them. Either may be given transposed, to spare a node."""

    holomorphic = True

    def forward(self, a: Array, b: Array, flip_a: bool, flip_b: bool) -> Array:
        return kernels.matmul(
            a.swapaxes(-1, -2) if flip_a else a, b.swapaxes(-1, -2) if flip_b else b
        )

    def backward_a(self, grad: Value, b: Value, flip_a: bool, flip_b: bool) -> Value:
        return Mm.on(b, grad, flip_b, True) if flip_a else Mm.on(grad, b, False, not flip_b)

    def backward_b(self, grad: Value, a: Value, flip_a: bool, flip_b: bool) -> Value:
        return Mm.on(grad, a, True, flip_a) if flip_b else Mm.on(a, grad, not flip_a, False)


def as_rows(x: Value) -> Value:
    """All leading axes merged into one, so that a single large product does the work."""
    if x.ndim == 2:
        return x
    shape = math.prod(x.shape[:-1]), x.shape[-1]
    is_plain = type(x) is np.ndarray and x.flags.c_contiguous
    return x.reshape(shape) if is_plain else View.on(x, shape)


class SharedMm(Mm):
    """One large matrix times a batch. Its gradient is one product, and not a sum of many."""

    def backward_a(self, grad: Value, b: Value, flip_a: bool, flip_b: bool) -> Value:
        return Mm.on(as_rows(grad.mT), as_rows(b.mT), True, False)


class Addmm(Op):
    """x @ weight.T + bias, in one pass, for x with any leading axes."""

    holomorphic, shown_order = True, ("bias", "x", "weight")

    def forward(self, x: Array, weight: Array, bias: Array | None) -> Array:
        rows = kernels.matmul(as_rows(x), weight.T, bias)
        return rows if x.ndim == 2 else rows.reshape(*x.shape[:-1], len(weight))

    def backward_x(self, grad: Value, weight: Value, x_shape: Shape) -> Value:
        rows = Mm.on(as_rows(grad), weight, False, False)
        return rows if grad.ndim == 2 else View.on(rows, x_shape)

    def backward_weight(self, grad: Value, x: Value) -> Value:
        return Mm.on(as_rows(grad), as_rows(x), True, False)

    def backward_bias(self, grad: Value) -> Value:
        return grad  # the engine sums it over the rows


def _product(op: str, a: Tensor, b: Tensor) -> Tensor:
    if isinstance(a, SparseValue) or isinstance(b, SparseValue):
        sparse: Any = a if a.is_sparse else b.t()
        return sparse._times(b) if a.is_sparse else sparse._times(a.t()).t()
    left, right = array_of(op, a).shape, array_of(op, b).shape
    if a._array.dtype != b._array.dtype:
        check_same_dtype(op, input=a, other=b)
    if not left or not right or left[-1] != right[-2 if len(right) > 1 else 0]:
        raise RuntimeError(f"{op}: shapes {list(left)} and {list(right)} cannot be multiplied")
    check_numeric(op, a)
    columns = right[-1:] if len(right) > 1 else ()
    if len(right) <= 2:
        shape = left[:-1] + columns
        result = Mm.apply(as_rows(a), b if columns else as_rows(b), False, not columns)
    else:
        try:
            shape = np.broadcast_shapes(left[:-2], right[:-2]) + left[-2:-1] + columns
        except ValueError:
            raise RuntimeError(
                f"{op}: the batches of {list(left)} and {list(right)} do not broadcast"
            ) from None
        is_shared = len(left) == 2 and math.prod(left) > sum(left) * right[-1]
        product = SharedMm if is_shared else Mm
        result = product.apply(a if len(left) > 1 else as_rows(a), b, False, False)
    return result if result._array.shape == shape else View.apply(result, shape)


def _product_as(op: str, a: Tensor, b: Tensor, dtype: dtypes.dtype | None) -> Tensor:
    if dtype is None or dtype is a.dtype:
        return _product(op, a, b)
    check_same_dtype(op, input=a, mat2=b)
    if dtype is not dtypes.float32 or a.dtype not in (dtypes.float16, dtypes.bfloat16):
        raise RuntimeError(
            f"{op}: out_dtype is the inputs' dtype, or float32 for half types, but got {dtype} "
            f"for {a.dtype}"
        )
    return _product(op, widen(a), widen(b))


def _check_ranks(op: str, a: Tensor, b: Tensor, ranks: tuple[int, int]) -> None:
    if tuple([(x if is_tensor(x) else array_of(op, x)).ndim for x in (a, b)]) != ranks:
        raise RuntimeError(
            f"{op}: needs a {ranks[0]}-D and a {ranks[1]}-D tensor, but got {list(a.shape)} and "
            f"{list(b.shape)}; matmul takes any"
        )


@op(NUMBERS + COMPLEX, aliases="linalg.matmul", method=True, out=True, autocast=HALF)
def matmul(input: Tensor, other: Tensor) -> Tensor:
    """input @ other. A vector counts as a row on the left or a column on the right."""
    return _product("matmul", input, other)


@op(NUMBERS + COMPLEX, aliases="minifw.spmm minifw.dsmm", method=True, out=True, autocast=HALF)
def mm(input: Tensor, mat2: Tensor, out_dtype: dtypes.dtype | None = None) -> Tensor:
    """The product of two matrices. With `out_dtype=float32`, that of half types is not rounded."""
    _check_ranks("mm", input, mat2, (2, 2))
    return _product_as("mm", input, mat2, out_dtype)


def _check_batches(op: str, a: Tensor, b: Tensor) -> None:
    _check_ranks(op, a, b, (3, 3))
    if len(a) != len(b):
        raise RuntimeError(f"{op}: the batches of {list(a.shape)} and {list(b.shape)} differ")


@op(NUMBERS + COMPLEX, method=True, out=True, autocast=HALF)
def bmm(input: Tensor, mat2: Tensor, out_dtype: dtypes.dtype | None = None) -> Tensor:
    """The products of two equally long batches of matrices. `out_dtype` is as for `mm`."""
    _check_batches("bmm", input, mat2)
    return _product_as("bmm", input, mat2, out_dtype)


@op(NUMBERS + COMPLEX, method=True, out=True, autocast=HALF_ON_GPU)
def mv(input: Tensor, vec: Tensor) -> Tensor:
    """The product of a matrix and a vector."""
    _check_ranks("mv", input, vec, (2, 1))
    return _product("mv", input, vec)


@op(NUMBERS + COMPLEX, method=True, out=True, autocast=WIDEST_ON_GPU)
def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """The inner product of two vectors."""
    _check_ranks("dot", input, tensor, (1, 1))
    return _product("dot", input, tensor)


@op(NUMBERS + COMPLEX, method=True, out=True, autocast=WIDEST_ON_GPU)
def vdot(input: Tensor, other: Tensor) -> Tensor:
    """`dot`, with the conjugate of the first vector."""
    _check_ranks("vdot", input, other, (1, 1))
    return _product("vdot", input.conj(), other)


@op(ANY, aliases="ger", method=True, out=True)
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """The matrix of the products of each element of one vector with each of another."""
    _check_ranks("outer", input, vec2, (1, 1))
    return input[:, None] * vec2


def _add_product(op: str, input: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    check_same_dtype(op, input=input, first=a, second=b)
    # A product in half precision may overflow before it is scaled. Unscaled, a GPU keeps its speed.
    if not a.is_cuda or alpha != 1:
        a, b = widen(a), widen(b)
    product = _product(op, a, b)
    if not stretches_to(input.shape, product.shape):
        raise RuntimeError(
            f"{op}: input {list(input.shape)} does not broadcast to the product's shape "
            f"{list(product.shape)}"
        )
    read = scalar_of if product.is_complex() else number_of
    beta, alpha = read(op, "beta", beta), read(op, "alpha", alpha)
    if not product.dtype._is_inexact:
        beta, alpha = int(beta), int(alpha)
    start = widen(input if beta else Zeros.apply(input))
    total = (start if beta == 1 else start * beta).add(product, alpha=alpha)
    return cast(total, input.dtype)


def _is_half_layer(bias: Tensor, x: Tensor, weight: Tensor) -> bool:
    """Whether this is a linear layer on the CPU, whose weight the kernel need not widen whole."""
    return (
        all(is_tensor(t) and not t.is_sparse and t.dtype is x.dtype for t in (x, bias, weight))
        and is_half(x._array)
        and x.is_cpu
        and (x.shape[1], *bias.shape) == weight.shape
    )


@op(NUMBERS + COMPLEX, method=True, in_place=True, out=True, autocast=HALF)
def addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    """beta * input + alpha * mm(mat1, mat2). If beta is 0, not even a NaN in the input counts."""
    _check_ranks("addmm", mat1, mat2, (2, 2))
    if _is_half_layer(input, mat1, mat2) and (beta, alpha) == (1, 1):
        return Addmm.apply(mat1, mat2.t(), input)
    return _add_product("addmm", input, mat1, mat2, beta, alpha)


@op(NUMBERS + COMPLEX, method=True, in_place=True, out=True, autocast=HALF_ON_GPU)
def addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """Like `addmm`, for the product of a matrix and a vector."""
    _check_ranks("addmv", mat, vec, (2, 1))
    return _add_product("addmv", input, mat, vec, beta, alpha)


@op(NUMBERS + COMPLEX, method=True, in_place=True, out=True, autocast=HALF)
def baddbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    """Like `addmm`, for two equally long batches of matrices."""
    _check_batches("baddbmm", batch1, batch2)
    return _add_product("baddbmm", input, batch1, batch2, beta, alpha)


@op(ANY, method=True, out=True)
def kron(input: Tensor, other: Tensor) -> Tensor:
    """The Kronecker product: a block `other`, scaled, in the place of each element of `input`."""
    check_tensors("kron", input, other)
    ndim = max(input.ndim, other.ndim)
    left, right = ((1,) * (ndim - x.ndim) + x._array.shape for x in (input, other))
    scales = View.apply(input, tuple(n for size in left for n in (size, 1)))
    block = View.apply(other, tuple(n for size in right for n in (1, size)))
    shape = tuple(m * n for m, n in zip(left, right, strict=True))
    return View.apply(scales * block, shape)


def _common_shape(op: str, a: Tensor, b: Tensor) -> Shape:
    check_same_dtype(op, input=a, other=b)
    check_numeric(op, a)
    return common_shape(op, a.shape, b.shape)


@op(FLOATS + COMPLEX, home="linalg", out=True, autocast=HALF)
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    """The inner products of the vectors along `dim`, after broadcasting. `x` is conjugated."""
    axis = axis_of("linalg.vecdot", dim, len(_common_shape("linalg.vecdot", x, y)))
    inexact_of("linalg.vecdot", x)
    return cast((widen(x).conj() * y).sum(axis), x.dtype)


@op(home="linalg", name="cross", out=True, autocast=WIDEST_ON_GPU)
def linalg_cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """The cross products of the 3-vectors along `dim`. The other axes broadcast."""
    ndim = len(_common_shape("cross", input, other))
    axis = axis_of("cross", dim, ndim)
    if not input.ndim == other.ndim > 0 or not input.shape[axis] == other.shape[axis] == 3:
        raise RuntimeError(
            f"cross: needs the same number of dimensions, and size 3 along dim {dim}, but got "
            f"{list(input.shape)} and {list(other.shape)}"
        )
    a, b = widen(input).unbind(axis), widen(other).unbind(axis)
    parts = [a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return cast(stack(parts, axis), input.dtype)


@op(NUMBERS + COMPLEX, method=True, out=True, autocast=WIDEST_ON_GPU)
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """`linalg.cross`, except that `dim` defaults to the first axis of size 3."""
    shape = array_of("cross", input).shape
    if dim is None:
        dim = shape.index(3) if 3 in shape else -1
        warn("cross: without dim it takes the first axis of size 3, which may be the batch's")
    return linalg_cross(input, other, dim=dim)
