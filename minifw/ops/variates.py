"""Random numbers from the further distributions: Cauchy, geometric, Poisson, gamma and others.

The fills draw PyTorch's numbers. The rest are rejection samplers, which propose for all elements at
once, where PyTorch finishes one before it starts the next. So their numbers differ for a seed.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd.graph import Value
from minifw.autograd.op import Op
from minifw.backends import arrays
from minifw.backends.arrays import FLOAT64, Array
from minifw.core import dtypes
from minifw.ops.array.broadcasting import broadcast_tensors
from minifw.ops.array.joining import cat
from minifw.ops.base.arguments import floating, number_of
from minifw.ops.base.elementwise import choose
from minifw.ops.base.value_checks import require
from minifw.ops.math.special import Digamma
from minifw.ops.math.unary import Exp, Expm1, Sqrt, Zeros
from minifw.ops.random import fill_with
from minifw.ops.registry import op
from minifw.random import Generator, stream_for

if TYPE_CHECKING:
    from minifw._tensor import Tensor

_PART = {"cpu": 1 << 14, "cuda": 1 << 22}  # elements at a time, so that the temporaries stay small
_NEGLIGIBLE = 1e-12  # a probability
_FEW = 10  # counts with a lower mean are drawn by inversion,
_MOST_OF_FEW = 45  # and are below this


def _positive(op: str, name: str, value: float) -> float:
    if not (value := number_of(op, name, value)) > 0:
        raise RuntimeError(f"{op}: expects {name} > 0, but got {value}")
    return value


@op(home="Tensor")
def cauchy_(
    input: Tensor, median: float = 0, sigma: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fill with numbers from a Cauchy distribution. Half are within `sigma` of `median`."""
    median, sigma = number_of("cauchy_", "median", median), _positive("cauchy_", "sigma", sigma)

    def draw(stream: Any, count: int) -> Array:
        return median + sigma * np.tan(math.pi * (stream.uniform(count, FLOAT64) - 0.5))

    return fill_with("cauchy_", floating("cauchy_", input), generator, draw)


@op(home="Tensor")
def geometric_(input: Tensor, p: float, *, generator: Generator | None = None) -> Tensor:
    """Fill with the number of trials up to and including the first success, of probability `p`."""
    if not 0 < (p := number_of("geometric_", "p", p)) < 1:
        raise RuntimeError(f"geometric_: expects p to be in (0, 1), but got {p}")

    def draw(stream: Any, count: int) -> Array:
        return np.ceil(np.log(stream.uniform(count, FLOAT64)) / math.log1p(-p))

    return fill_with("geometric_", input, generator, draw)


@op(home="Tensor")
def log_normal_(
    input: Tensor, mean: float = 1, std: float = 2, *, generator: Generator | None = None
) -> Tensor:
    """Fill with numbers whose logarithms are normal, with that mean and standard deviation."""
    mean, std = number_of("log_normal_", "mean", mean), _positive("log_normal_", "std", std)

    def draw(stream: Any, count: int) -> Array:
        return np.exp(stream.normal(count, FLOAT64, False) * std + mean)

    return fill_with("log_normal_", floating("log_normal_", input), generator, draw)


class Variates(Op):
    """`sampler(stream, *parameters)`: a draw for each element of float64 vectors."""

    has_effect = draws = True

    def forward(self, sampler: Callable[..., Array], stream: Any, *parameters: Array) -> Array:
        return sampler(stream, *parameters)


def _draws(
    op: str, draw: Callable[..., Tensor], generator: Generator | None, *parameters: Tensor
) -> Tensor:
    """`draw(stream, *parts)` for all the parts of the parameters, in float64 and in their shape."""
    first, *_ = parameters = broadcast_tensors(*(floating(op, each) for each in parameters))
    stream = stream_for(op, first.device, generator)
    parts = (
        each.reshape(-1).double().split(_PART["cuda" if first.is_cuda else "cpu"])
        for each in parameters
    )
    return cat([draw(stream, *part) for part in zip(*parts, strict=True)]).reshape(first.shape)


def _until_accepted(
    propose: Callable[..., tuple[Array, Array]], worst_rate: float, stream: Any, *parameters: Array
) -> Array:
    """The first accepted proposal for each element. At most `worst_rate` of them are rejected."""
    values, accepted = propose(stream, *parameters)
    for _ in range(int(math.log(_NEGLIGIBLE, worst_rate))):
        if not arrays.is_host(values):  # asking a GPU which ones are left would wait for it
            fresh, fit = propose(stream, *parameters)
            values, accepted = np.where(accepted, values, fresh), accepted | fit
        elif (left := np.flatnonzero(~accepted)).size:
            values[left], accepted[left] = propose(stream, *(each[left] for each in parameters))
    return values


def _by_inversion(stream: Any, chance_of_none: Array, start: Array, step: Array | float) -> Array:
    """Small counts, for which P(k + 1) / P(k) is (start - k * step) / (k + 1)."""
    marks = stream.uniform(start.size, FLOAT64)
    counts, chance = np.zeros_like(marks), chance_of_none
    for k in range(_MOST_OF_FEW):
        marks -= chance
        beyond = marks > 0
        if arrays.is_host(beyond) and not beyond.any():
            break
        counts += beyond
        chance = chance * (start - k * step) / (k + 1)
    return counts


def _counts(stream: Any, few: Any, propose: Any, mean: Array, *others: Array) -> Array:
    """Each element from the sampler that suits its mean: `few`, or else rejection."""
    many, is_few = partial(_until_accepted, propose, 0.3), mean < _FEW
    if not arrays.is_host(mean):
        return np.where(is_few, few(stream, mean, *others), many(stream, mean, *others))
    counts = np.empty_like(mean)
    for sampler, chosen in (few, np.flatnonzero(is_few)), (many, np.flatnonzero(~is_few)):
        if chosen.size:
            counts[chosen] = sampler(stream, *(each[chosen] for each in (mean, *others)))
    return counts


def _under_hat(stream: Any, centre: Array, a: Array, b: Array) -> tuple[Array, Array]:
    """Counts from the hat of Hörmann's transformed rejection, and the log of a height under it."""
    across, up = stream.uniform(2 * centre.size, FLOAT64).reshape(2, -1)
    margin = np.minimum(across, 1 - across)
    counts = np.floor((2 * a / margin + b) * (across - 0.5) + centre)
    return counts, np.log(up / (a / (margin * margin) + b))


def _log_poisson(k: Array, mean: Array) -> Array:
    """log P(k), by Stirling's series in a form in which no large terms cancel."""
    x = k + 1
    series = (1 / 12 - (1 / 360 - 1 / (1260 * x * x)) / (x * x)) / x
    return (x - mean) - k * np.log1p((x - mean) / mean) - np.log(2 * math.pi * x) / 2 - series


def _few_poisson(stream: Any, mean: Array) -> Array:
    return _by_inversion(stream, np.exp(-mean), mean, 0)


def _propose_poisson(stream: Any, mean: Array) -> tuple[Array, Array]:
    b = 0.931 + 2.53 * np.sqrt(mean)
    k, height = _under_hat(stream, mean + 0.43, 0.02483 * b - 0.059, b)
    return k, (k >= 0) & (height + np.log(1.1239 + 1.1328 / (b - 3.4)) <= _log_poisson(k, mean))


@op()
def poisson(input: Tensor, generator: Generator | None = None) -> Tensor:
    """Counts from Poisson distributions with the input's rates. The gradient is zero."""
    require(floating("poisson", input) >= 0, "poisson: expects all rates to be >= 0")

    def sampler(stream: Any, mean: Array) -> Array:
        return np.where(
            mean < math.inf, _counts(stream, _few_poisson, _propose_poisson, mean), mean
        )

    counts = _draws("poisson", partial(Variates.apply, sampler), generator, input.detach())
    return counts.to(input.dtype) + Zeros.apply(input)


def _few_binomial(stream: Any, mean: Array, n: Array, p: Array) -> Array:
    return _by_inversion(stream, np.exp(n * np.log1p(-p)), mean / (1 - p), p / (1 - p))


def _propose_binomial(stream: Any, mean: Array, n: Array, p: Array) -> tuple[Array, Array]:
    def log_weight(k: Array) -> Array:  # as if successes and failures were two Poisson counts
        return _log_poisson(k, mean) + _log_poisson(n - k, n - mean)

    spread = np.sqrt(mean * (1 - p))
    b = 1.15 + 2.53 * spread
    k, height = _under_hat(stream, mean + 0.5, 0.0248 * b + 0.01 * p - 0.0873, b)
    height += np.log((2.83 + 5.1 / b) * spread) + log_weight(np.floor(mean + p))
    return k, (k >= 0) & (k <= n) & (height <= log_weight(k))


def _binomial(stream: Any, n: Array, p: Array) -> Array:
    """It counts the rarer outcome."""
    n, rarer = np.maximum(n, 0), np.maximum(np.minimum(p, 1 - p), 0)
    k = np.minimum(_counts(stream, _few_binomial, _propose_binomial, n * rarer, n, rarer), n)
    return np.where(p > 0.5, n - k, k)


@op()
def binomial(count: Tensor, prob: Tensor, generator: Generator | None = None) -> Tensor:
    """The number of successes in `count` trials, each of probability `prob`. It has no gradient."""
    if floating("binomial", count).dtype != floating("binomial", prob).dtype:
        raise RuntimeError(f"binomial: count is {count.dtype}, so prob cannot be {prob.dtype}")
    draw = partial(Variates.apply, _binomial)
    return _draws("binomial", draw, generator, count.detach(), prob.detach()).to(count.dtype)


def _propose_log_gamma(stream: Any, shape: Array) -> tuple[Array, Array]:
    """Marsaglia and Tsang's method, for shapes of 1 or more."""
    d, normal = shape - 1 / 3, stream.normal(shape.size, FLOAT64, True)
    log_cube = 3 * np.log1p(normal / np.sqrt(9 * d))
    bound = normal * normal / 2 + d * (log_cube - np.expm1(log_cube))
    return np.log(d) + log_cube, np.log(stream.uniform(shape.size, FLOAT64)) < bound


class LogGammaVariates(Op):
    """The logarithms of gamma variates, which for a small shape would themselves underflow.

    The gradient is that of the quantile which was drawn: -(dCDF / dshape) / density.
    """

    has_effect = draws = True

    def forward(self, stream: Any, shape: Array) -> Array:
        # A draw for the shape a is one for a + 1, times a uniform number to the power of 1 / a.
        is_small = shape < 1
        logs = _until_accepted(_propose_log_gamma, 0.05, stream, shape + is_small)
        return logs + np.log1p(-stream.uniform(shape.size, FLOAT64)) / shape * is_small

    def backward_shape(self, grad: Value, shape: Value, output: Value) -> Value:
        is_low, digamma = output < math.log(2), Digamma.on(shape)
        low = _slope_by_series(shape, digamma, choose(is_low, output, 0))
        high = _slope_by_quadrature(shape, digamma, choose(is_low, 1, output))
        return grad * choose(is_low, low, high)


def _slope_by_series(shape: Value, digamma: Value, log_x: Value) -> Value:
    """The sum of x^n (digamma(shape + n + 1) - log x) / (shape (shape + 1) ... (shape + n))."""
    x, term = Exp.on(log_x), 1 / shape
    gap = digamma + term - log_x
    total = term * gap
    for n in range(1, 16):
        step = 1 / (shape + n)
        term, gap = term * x * step, gap + step
        total = total + term * gap
    return total


def _slope_by_quadrature(shape: Value, digamma: Value, log_x: Value) -> Value:
    """The integral of (log x + s - digamma) exp(shape s - x expm1(s)) from s = 0 outwards.

    Both ways give the same. It goes the one in which the integrand keeps its sign and dies away.
    """
    x, gap, depth = Exp.on(log_x), log_x - digamma, 20
    # Where the exponent is -depth: from its parabola, and then by Newton's method.
    root = Sqrt.on((shape - x) * (shape - x) + 2 * depth * x)
    end = 2 * depth / (x - shape + choose(gap > 0, root, -root))
    for _ in range(3):
        rise = x * Expm1.on(end)
        end = end - (shape * end - rise + depth) / (shape - x - rise)
    total = 0
    for node, weight in _GAUSS_LEGENDRE:
        s = end * ((1 + node) / 2)
        total = total + (gap + s) * Exp.on(shape * s - x * Expm1.on(s)) * weight
    return total * end / 2


_GAUSS_LEGENDRE = np.transpose(np.polynomial.legendre.leggauss(16)).tolist()


@op()
def _standard_gamma(input: Tensor, generator: Generator | None = None) -> Tensor:
    """Gamma variates of rate 1 and the input's shapes, differentiable in those. None is zero."""
    logs = _draws("_standard_gamma", LogGammaVariates.apply, generator, input)
    return logs.exp().to(input.dtype).clamp(min=dtypes.finfo(input.dtype).tiny)


@op(dtypes.FLOATS)
def _sample_dirichlet(input: Tensor, generator: Generator | None = None) -> Tensor:
    """Dirichlet variates along the last axis, differentiable in the concentrations.

    No element is 0 or 1.
    """
    logs = _draws("_sample_dirichlet", LogGammaVariates.apply, generator, input)
    weights, limits = (logs - logs.detach().amax(-1, True)).exp(), dtypes.finfo(input.dtype)
    shares = weights / weights.sum(-1, True)
    return shares.to(input.dtype).clamp(limits.tiny, 1 - limits.eps / 2)


def _propose_angle(stream: Any, concentration: Array) -> tuple[Array, Array]:
    """Best and Fisher's method, which draws from a wrapped Cauchy distribution."""
    across, up = stream.uniform(2 * concentration.size, FLOAT64).reshape(2, -1)
    r, z = (0.5 + np.hypot(0.5, concentration)) / concentration, np.cos(2 * math.pi * across)
    cosine = np.clip((1 + r * z) / (r + z), -1, 1)
    c = concentration * (r - cosine)
    return np.copysign(np.arccos(cosine), across - 0.5), np.log(c / up) + 1 >= c


def von_mises(concentration: Tensor) -> Tensor:
    """Angles about zero from von Mises distributions, in float64."""
    draw = partial(Variates.apply, partial(_until_accepted, _propose_angle, 0.35))
    return _draws("VonMises", draw, None, concentration.detach())
