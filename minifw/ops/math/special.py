"""Special functions: the error and gamma functions, and the logarithms of statistics."""

from __future__ import annotations

import functools
import math
import operator
from typing import TYPE_CHECKING

import numpy as np

from minifw.autograd.graph import Value
from minifw.backends import kernels
from minifw.backends.arrays import Array
from minifw.core.dtypes import ANY, COMPLEX, FLOATS, NUMBERS, REAL
from minifw.ops.base.arguments import (
    Operand,
    check_not_negative,
    check_numeric,
    check_same_dtype,
    number_of,
)
from minifw.ops.base.autocast import FULL_ON_GPU
from minifw.ops.base.elementwise import Elementwise, binary, choose, unary
from minifw.ops.math.unary import Analytic, Exp, Holomorphic, Log, Zeros, as_arrays
from minifw.ops.registry import elementwise_op, op

if TYPE_CHECKING:
    from minifw._tensor import Tensor

_ERF_SLOPE = 2 / math.sqrt(math.pi)
_LOG_PI = math.log(math.pi)

# Declares a function of each element that only `special` has.
special_op = functools.partial(op, REAL, home="special", out=True, elementwise=True)


@elementwise_op(REAL, aliases="special.erf")
class Erf(Analytic, forward=kernels.erf):
    """The error function of each element."""

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * Exp.on(-x * x) * _ERF_SLOPE


@elementwise_op(REAL, aliases="special.erfc")
class Erfc(Analytic, forward=kernels.erfc):
    """1 - erf(x), accurate for large x."""

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * Exp.on(-x * x) * -_ERF_SLOPE


@special_op()
class Erfcx(Analytic):
    """exp(x²)·erfc(x), also where the first would overflow."""

    def forward(self, x: Array) -> Array:
        return kernels.erfcx_derivative(x, 0)

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * ErfcxDerivative.on(x, 1)


class ErfcxDerivative(Analytic):
    def forward(self, x: Array, order: int) -> Array:
        return kernels.erfcx_derivative(x, order)

    def backward(self, grad: Value, x: Value, order: int) -> Value:
        return grad * ErfcxDerivative.on(x, order + 1)


@elementwise_op(REAL, aliases="special.erfinv", autocast=FULL_ON_GPU)
class Erfinv(Analytic, forward=kernels.erfinv):
    """The inverse of the error function, on [-1, 1]."""

    def backward(self, grad: Value, output: Value) -> Value:
        return grad * Exp.on(output * output) / _ERF_SLOPE


@elementwise_op(REAL, aliases="special.gammaln")
class Lgamma(Analytic, forward=kernels.lgamma):
    """The logarithm of the absolute value of the gamma function."""

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * Digamma.on(x)


class Polygamma(Analytic):
    def forward(self, x: Array, order: int) -> Array:
        return kernels.polygamma(x, order)

    def backward(self, grad: Value, x: Value, order: int) -> Value:
        return grad * Polygamma.on(x, order + 1)


@elementwise_op(REAL, aliases="special.digamma special.psi")
class Digamma(Analytic):
    """The derivative of `lgamma`."""

    def forward(self, x: Array) -> Array:
        return kernels.polygamma(x, 0)

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * Polygamma.on(x, 1)


@elementwise_op(REAL, aliases="special.polygamma", method=False, in_place=False)
def polygamma(n: int, input: Tensor) -> Tensor:
    """The n-th derivative of `digamma`."""
    check_not_negative("polygamma", "the order n", operator.index(n))
    return unary(Polygamma, input, int(n)) if n else unary(Digamma, input)


@op(home="Tensor", name="polygamma", in_place=True)
def polygamma_method(input: Tensor, n: int) -> Tensor:
    """The n-th derivative of `digamma`."""
    return polygamma(n, input)


class Mvlgamma(Analytic):
    def forward(self, x: Array, p: int) -> Array:
        return sum(kernels.lgamma(x - k / 2) for k in range(p)) + p * (p - 1) / 4 * _LOG_PI

    def backward(self, grad: Value, x: Value, p: int) -> Value:
        return grad * sum(Digamma.on(x - k / 2) for k in range(p))


@elementwise_op(NUMBERS, aliases="special.multigammaln")
def mvlgamma(input: Tensor, p: int) -> Tensor:
    """The logarithm of the gamma function of dimension p, for elements above (p - 1) / 2."""
    check_numeric("mvlgamma", input)
    if operator.index(p) < 1:
        raise RuntimeError(f"mvlgamma: the dimension p must be at least 1, but is {p}")
    return unary(Mvlgamma, input, int(p))


class Zeta(Analytic):
    def forward(self, x: Array, q: Array) -> Array:
        return kernels.zeta(*as_arrays(x, q))

    def backward_x(self, grad: Value) -> Value:
        raise NotImplementedError("zeta: has no derivative for its first argument; detach that")

    def backward_q(self, grad: Value, x: Value, q: Value) -> Value:
        return grad * -x * Zeta.on(x + 1, q)


@special_op()
def zeta(input: Operand, other: Operand) -> Tensor:
    """Hurwitz's zeta function: the sum of (other + k) ** -input over k = 0, 1, 2, ..."""
    return binary(Zeta, input, other)


@elementwise_op(ANY, aliases="special.sinc")
class Sinc(Holomorphic):
    """sin(πx) / (πx), which is 1 at 0."""

    def forward(self, x: Array) -> Array:
        return kernels.sinc_derivative(x, 0)

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * SincDerivative.on(x, 1)


class SincDerivative(Holomorphic):
    def forward(self, x: Array, order: int) -> Array:
        return kernels.sinc_derivative(x, order)

    def backward(self, grad: Value, x: Value, order: int) -> Value:
        return grad * SincDerivative.on(x, order + 1)


class Heaviside(Elementwise):
    def forward(self, x: Array, y: Array) -> Array:
        return np.where(x == 0, y, (x > 0).astype(y.dtype))

    def backward_x(self, grad: Value) -> Value:
        return Zeros.on(grad)

    def backward_y(self, grad: Value, x: Value) -> Value:
        return choose(x == 0, grad, 0)


@elementwise_op(REAL)
def heaviside(input: Tensor, values: Tensor) -> Tensor:
    """The step function: 1 above zero, 0 below, and `values` at zero."""
    check_same_dtype("heaviside", input=input, values=values)
    return binary(Heaviside, input, values)


class Logit(Analytic):
    def forward(self, x: Array, low: float, high: float) -> Array:
        x = np.where(x < low, low, np.minimum(x, high))
        return np.log(x / (1 - x))

    def backward(self, grad: Value, x: Value, low: float, high: float) -> Value:
        if low < 0:  # nothing was clamped
            return grad / choose((x < 0) | (x > 1), math.nan, x * (1 - x))
        clamped = (x < low) | (x > high)
        return choose(clamped, 0, grad / choose(clamped, 1, x * (1 - x)))


@elementwise_op(REAL, aliases="special.logit")
def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """log(x / (1 - x)), after clamping x to [eps, 1 - eps] if eps is given."""
    given = -1 if eps is None else number_of("logit", "eps", eps)
    low = -math.inf if given < 0 else given  # as in PyTorch, a negative one clamps nothing
    return unary(Logit, input, low, 1 - low)


class Xlogy(Analytic):
    def forward(self, x: Array, y: Array) -> Array:
        x, y = as_arrays(x, y)
        return np.where((x == 0) & (y == y), 0, x * np.log(y))

    def backward_x(self, grad: Value, x: Value, y: Value) -> Value:
        return choose((x == 0) & (y <= 0), 0, Xlogy.on(grad, y))

    def backward_y(self, grad: Value, x: Value, y: Value) -> Value:
        return grad * x / y


@elementwise_op(REAL, aliases="special.xlogy")
def xlogy(input: Operand, other: Operand) -> Tensor:
    """input * log(other), or 0 where input is 0 and other is not NaN."""
    return binary(Xlogy, input, other)


class Xlog1py(Analytic):
    def forward(self, x: Array, y: Array) -> Array:
        x, y = as_arrays(x, y)
        return np.where((x == 0) & (y == y), 0, x * np.log1p(y))

    def backward_x(self, grad: Value, x: Value, y: Value) -> Value:
        return choose((x == 0) & (y <= -1), 0, Xlog1py.on(grad, y))

    def backward_y(self, grad: Value, x: Value, y: Value) -> Value:
        # Where x is 0 the result is 0 for every y, so that is no place for 0 / 0.
        return grad * x / choose((x == 0) & (y == -1), 1, 1 + y)


@special_op()
def xlog1py(input: Operand, other: Operand) -> Tensor:
    """input * log1p(other), or 0 where input is 0 and other is not NaN."""
    return binary(Xlog1py, input, other)


@special_op()
class Entr(Analytic):
    """-x·log(x), a term of an entropy. It is 0 at 0, and -inf below."""

    def forward(self, x: Array) -> Array:
        return np.where(x < 0, -math.inf, np.where(x == 0, 0, -x * np.log(x)))

    def backward(self, grad: Value, x: Value) -> Value:
        return grad * (-1 - Log.on(x))


@elementwise_op(FLOATS + COMPLEX, in_place=False)
class Logaddexp(Elementwise):
    """log(exp(input) + exp(other)), with no overflow in the exponentials."""

    holomorphic = True

    def forward(self, x: Array, y: Array) -> Array:
        return kernels.logaddexp(x, y)

    def backward_x(self, grad: Value, x: Value, y: Value) -> Value:
        return grad * _softmax_share(x, y)

    def backward_y(self, grad: Value, x: Value, y: Value) -> Value:
        return grad * _softmax_share(y, x)


def _softmax_share(x: Value, y: Value) -> Value:
    """exp(x) / (exp(x) + exp(y)), with no overflow in it or in its derivatives."""
    leads = x.real > y.real
    ratio = Exp.on(choose(leads, y - x, x - y))
    return choose(leads, 1, ratio) / (1 + ratio)


@elementwise_op(FLOATS, in_place=False)
class Logaddexp2(Elementwise, forward=np.logaddexp2):
    """log2(2 ** input + 2 ** other), with no overflow in the powers."""

    def backward_x(self, grad: Value, x: Value, y: Value) -> Value:
        return grad * _softmax_share((x - y) * math.log(2), 0)

    def backward_y(self, grad: Value, x: Value, y: Value) -> Value:
        return grad * _softmax_share((y - x) * math.log(2), 0)
