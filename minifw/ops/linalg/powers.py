"""Products of many matrices: chains, powers and the exponential."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from minifw.autograd.graph import Value, widen
from minifw.backends import arrays
from minifw.backends.arrays import Array
from minifw.core.dtypes import COMPLEX, FLOATS, NUMBERS
from minifw.ops.array.joining import Cat
from minifw.ops.base.arguments import array_of, check_numeric, inexact_of
from minifw.ops.base.autocast import HALF_ON_GPU
from minifw.ops.base.casting import cast
from minifw.ops.linalg.matrices import Solver, eye_like, matrices_of, product
from minifw.ops.linalg.solving import inv
from minifw.ops.math.unary import Zeros
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


@op(NUMBERS + COMPLEX, home="linalg", out=True, autocast=HALF_ON_GPU)
def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    """The product of matrices, in the cheapest order. The first and the last may be vectors."""
    shapes = [list(array_of("linalg.multi_dot", x).shape) for x in tensors]
    ranks = [len(shape) for shape in shapes]
    if len(ranks) < 2 or {ranks[0], ranks[-1]} - {1, 2} or set(ranks[1:-1]) - {2}:
        raise RuntimeError(
            "linalg.multi_dot: needs two or more matrices, of which those at the ends may be "
            f"vectors, but got {shapes}"
        )
    sizes = [math.prod(shapes[0][:-1]), *(x[0] for x in shapes[1:]), math.prod(shapes[-1][1:])]

    @functools.cache
    def cheapest(i: int, j: int) -> tuple[int, int]:
        """The cost of the product of tensors[i:j], and where to cut it in two."""
        cuts = (
            (cheapest(i, k)[0] + cheapest(k, j)[0] + sizes[i] * sizes[k] * sizes[j], k)
            for k in range(i + 1, j)
        )
        return min(cuts, default=(0, i))

    def multiplied(i: int, j: int) -> Tensor:
        cut = cheapest(i, j)[1]
        return tensors[i] if cut == i else multiplied(i, cut) @ multiplied(cut, j)

    return multiplied(0, len(tensors))


@op(out=True, autocast=HALF_ON_GPU)
def chain_matmul(*matrices: Tensor) -> Tensor:
    """`linalg.multi_dot`, of one or more matrices and no vectors."""
    shapes = [list(array_of("chain_matmul", x).shape) for x in matrices]
    if {len(shape) for shape in shapes} != {2}:
        raise RuntimeError(f"chain_matmul: needs one or more matrices, but got {shapes}")
    return multi_dot(matrices) if len(matrices) > 1 else matrices[0].clone()


@op(NUMBERS + COMPLEX, aliases="linalg.matrix_power", method=True, out=True)
def matrix_power(input: Tensor, n: int) -> Tensor:
    """The product of `n` copies of a square matrix, or for a negative `n` of its inverse."""
    matrices_of("matrix_power", input, any_dtype=True)
    check_numeric("matrix_power", input)
    if operator.index(n) in (0, 1):
        return input.clone() if n else Zeros.apply(input) + eye_like(input)
    result = base = inv(input) if n < 0 else input
    for bit in f"{abs(operator.index(n)):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result


def _taylor_series(x: Array) -> Array:
    """The exponential of matrices of norm up to 1, by Horner's rule in x ** 4."""
    terms = 20 if x.real.itemsize == 8 else 12
    powers = [arrays.namespace(x).eye(x.shape[-1], dtype=x.dtype), x]
    for _ in range(3):
        powers.append(product(powers[-1], x))
    groups = (
        sum(powers[k] * (1 / math.factorial(start + k)) for k in (3, 2, 1, 0))
        for start in reversed(range(0, terms, 4))
    )
    return functools.reduce(lambda total, group: product(total, powers[4]) + group, groups)


class MatrixExp(Solver):
    """exp(a / 2**k), squared k times. The norm of the first `size` rows and columns decides k.

    So in the block matrices of the derivatives, a large gradient costs no time and no digits.
    """

    holomorphic = True

    def forward(self, a: Array, size: int) -> Array:
        if not a.size:
            return a.copy()
        norms = abs(a[..., :size, :size]).sum(-2, keepdims=True).max(-1, keepdims=True)
        halvings = np.ceil(np.log2(np.where(np.isfinite(norms) & (norms > 1), norms, 1)))
        result = _taylor_series(a * np.exp2(-halvings))
        for done in range(int(arrays.to_host(halvings.max()))):
            result = np.where(done < halvings, product(result, result), result)
        return result

    def backward(self, grad: Value, a: Value, size: int) -> Value:
        # The exponential of [[x, e], [0, x]] has the slope of exp(x) along e in the place of e.
        n = a.shape[-1]
        halves = (0, n, 2 * n)
        rows = (Cat.on(a.ndim - 1, halves, *row) for row in [(a.mT, grad), (Zeros.on(a), a.mT)])
        return MatrixExp.on(Cat.on(a.ndim - 2, halves, *rows), size)[..., :n, n:]


@op(FLOATS + COMPLEX, aliases="linalg.matrix_exp", method=True)
def matrix_exp(input: Tensor) -> Tensor:
    """The sum of input ** k / k! in matrix powers. The host waits for a GPU to find the norm."""
    size = matrices_of("matrix_exp", input, any_dtype=True)[-1]
    inexact_of("matrix_exp", input)
    return cast(MatrixExp.apply(widen(input), size), input.dtype)
