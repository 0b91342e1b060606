"""Distributions over real numbers, with densities in elementary functions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import minifw
from minifw import Tensor, special
from minifw.distributions import constraints
from minifw.distributions.constraints import Constraint, dependent_property, positive, real
from minifw.distributions.discrete import Binary
from minifw.distributions.distribution import Distribution, ExponentialFamily, validated
from minifw.distributions.multivariate import MultivariateNormal  # noqa: F401 (as pickles name it)
from minifw.distributions.utils import _LOG_2_PI, alias, broadcast_all, weighted
from minifw.ops.variates import von_mises


class _Bell(Distribution):
    """A distribution that is symmetric about its peak at `loc`, and is stretched by `scale`."""

    arg_constraints = {"loc": real, "scale": positive}
    support, has_rsample = real, True
    mean = mode = alias("loc")

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, (), validate_args)

    def _standardized(self, value: Tensor) -> Tensor:
        return (value - self.loc) / self.scale


class Normal(_Bell, ExponentialFamily):
    """The normal distribution with mean `loc` and standard deviation `scale`."""

    stddev = alias("scale")

    @property
    def variance(self) -> Tensor:
        return self.scale**2

    @minifw.no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        # Not by `self.rsample`: a subclass that squashes the results of both would squash twice.
        return Normal.rsample(self, sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.loc + self._blank(self.loc, sample_shape).normal_() * self.scale

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        return -(self._standardized(value) ** 2) / 2 - self.scale.log() - _LOG_2_PI / 2

    @validated
    def cdf(self, value: Tensor) -> Tensor:
        return (self._standardized(value) / -math.sqrt(2)).erfc() / 2

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * special.ndtri(value)

    def entropy(self) -> Tensor:
        return (1 + _LOG_2_PI) / 2 + self.scale.log()


class Laplace(_Bell):
    """The density exp(-|x - loc| / scale) / (2 scale)."""

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale**2

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        low = minifw.finfo(self.loc.dtype).eps - 1
        noise = self._blank(self.loc, sample_shape).uniform_(low, 1)
        return self.loc - self.scale * noise.sign() * (-noise.abs()).log1p()

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        return -self._standardized(value).abs() - (2 * self.scale).log()

    @validated
    def cdf(self, value: Tensor) -> Tensor:
        z = self._standardized(value)
        tail = z.where(z < 0, -z).exp() / 2  # unlike `abs`, this has a slope at zero
        return tail.where(z < 0, 1 - tail)

    def icdf(self, value: Tensor) -> Tensor:
        distance = -(2 * value.where(value < 0.5, 1 - value)).log()
        return self.loc + self.scale * distance.where(value >= 0.5, -distance)

    def entropy(self) -> Tensor:
        return 1 + (2 * self.scale).log()


class Cauchy(_Bell):
    """The density 1 / (π scale (1 + ((x - loc) / scale)²)), which has no mean."""

    @property
    def mean(self) -> Tensor:
        return minifw.full_like(self.loc, math.nan)

    @property
    def variance(self) -> Tensor:
        return minifw.full_like(self.loc, math.inf)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.loc + self._blank(self.loc, sample_shape).cauchy_() * self.scale

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        return -(self._standardized(value) ** 2).log1p() - (math.pi * self.scale).log()

    @validated
    def cdf(self, value: Tensor) -> Tensor:
        return self._standardized(value).atan() / math.pi + 0.5

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * (math.pi * (value - 0.5)).tan()

    def entropy(self) -> Tensor:
        return (4 * math.pi * self.scale).log()


class Uniform(Distribution):
    """The uniform distribution on [low, high)."""

    has_rsample = True

    def __init__(
        self, low: Tensor | float, high: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.low, self.high = broadcast_all(low, high)
        super().__init__(self.low.shape, (), validate_args)

    @property
    def arg_constraints(self) -> dict[str, Any]:
        return {"low": constraints.less_than(self.high), "high": constraints.greater_than(self.low)}

    @dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Constraint:
        return constraints.interval(self.low, self.high)

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def mode(self) -> Tensor:
        return self.high * math.nan  # no value is more likely than another

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low) ** 2 / 12

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(self._blank(self.low, sample_shape).uniform_())

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        return ((self.low <= value) & (value < self.high)).to(self.low.dtype).log() - self.entropy()

    @validated
    def cdf(self, value: Tensor) -> Tensor:
        return ((value - self.low) / (self.high - self.low)).clamp(0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        return self.low + value * (self.high - self.low)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()


class Exponential(ExponentialFamily):
    """The density rate * exp(-rate * x), for x from zero on."""

    arg_constraints = {"rate": positive}
    support, has_rsample = constraints.nonnegative, True

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return 1 / self.rate

    stddev = mean

    @property
    def mode(self) -> Tensor:
        return minifw.zeros_like(self.rate)

    @property
    def variance(self) -> Tensor:
        return self.mean**2

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._blank(self.rate, sample_shape).exponential_() / self.rate

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        return self.rate.log() - self.rate * value

    @validated
    def cdf(self, value: Tensor) -> Tensor:
        return -(-self.rate * value).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return -(-value).log1p() / self.rate

    def entropy(self) -> Tensor:
        return 1 - self.rate.log()


class GeneralizedPareto(Distribution):
    """Exceeds loc + scale * z with the probability (1 + concentration * z)^(-1 / concentration).

    That is exp(-z) for a concentration of zero. For a negative one, the values have an end.
    """

    arg_constraints = {"loc": real, "scale": positive, "concentration": real}
    has_rsample = True
    mode = alias("loc")

    def __init__(
        self,
        loc: Tensor | float,
        scale: Tensor | float,
        concentration: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self.loc, self.scale, self.concentration = broadcast_all(loc, scale, concentration)
        super().__init__(self.loc.shape, (), validate_args)

    @dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Constraint:
        end = (self.loc - self.scale / self.concentration).where(self.concentration < 0, math.inf)
        return constraints.interval(self.loc, end)

    @property
    def mean(self) -> Tensor:
        return self.loc + self.scale / (1 - self.concentration).where(
            self.concentration < 1, math.nan
        )

    @property
    def variance(self) -> Tensor:
        c = self.concentration
        return (self.scale / (1 - c)) ** 2 / (1 - 2 * c).where(c < 0.5, math.nan)

    def _bent(self, function: Callable[[Tensor], Tensor], curvature: int, x: Tensor) -> Tensor:
        """function(concentration * x) / concentration, which tends to x as that goes to zero."""
        is_flat = self.concentration.abs() < minifw.finfo(self.loc.dtype).eps ** 0.5
        near, far = self.concentration.where(is_flat, 0), self.concentration.where(~is_flat, 1)
        series = x * (1 + curvature * weighted(near, x) / 2)
        return series.where(is_flat, function(far * x.where(~is_flat, 0)) / far)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(self._blank(self.loc, sample_shape).uniform_())

    @validated
    def log_survival_function(self, value: Tensor) -> Tensor:
        """log(1 - cdf)."""
        return -self._bent(minifw.log1p, -1, (value - self.loc) / self.scale)

    def log_prob(self, value: Tensor) -> Tensor:
        return (
            weighted(1 + self.concentration, self.log_survival_function(value)) - self.scale.log()
        )

    def cdf(self, value: Tensor) -> Tensor:
        return -self.log_survival_function(value).expm1()

    def log_cdf(self, value: Tensor) -> Tensor:
        """log(cdf)."""
        return self.cdf(value).log()

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * self._bent(minifw.expm1, 1, -(-value).log1p())

    def entropy(self) -> Tensor:
        return self.scale.log() + self.concentration + 1


class VonMises(Distribution):
    """Angles, with a density in proportion to exp(concentration * cos(x - loc))."""

    arg_constraints = {"loc": real, "concentration": positive}
    support = real
    mean = mode = alias("loc")

    def __init__(
        self, loc: Tensor | float, concentration: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.concentration = broadcast_all(loc, concentration)
        super().__init__(self.loc.shape, (), validate_args)

    @property
    def variance(self) -> Tensor:
        """The circular variance: the mean of 1 - cos(x - loc)."""
        return 1 - special.i1e(self.concentration) / special.i0e(self.concentration)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        offsets = von_mises(self.concentration.expand(self._extended_shape(sample_shape)))
        return ((offsets + self.loc.detach() + math.pi) % math.tau - math.pi).to(self.loc.dtype)

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        drop = 2 * self.concentration * ((value - self.loc) / 2).sin() ** 2
        return -drop - special.i0e(self.concentration).log() - _LOG_2_PI


class ContinuousBernoulli(Binary, ExponentialFamily):
    """A density on [0, 1] in proportion to probs^x (1 - probs)^(1 - x).

    Its formulas are 0 / 0 at probs = 0.5, so within `lims` their series stand in.
    """

    support, has_rsample = constraints.unit_interval, True

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        lims: tuple[float, float] = (0.499, 0.501),
        validate_args: bool | None = None,
    ) -> None:
        self._lims = lims
        super().__init__(probs, logits, validate_args)

    def _of_logits(
        self, formula: Callable[[Tensor], Tensor], series: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """In float64, since the formulas' terms still cancel well outside `lims`."""
        logits, (low, high) = self.logits.double(), self._lims
        is_near = (low < self.probs) & (self.probs <= high)
        return series(logits).where(is_near, formula(logits.where(~is_near, 1))).to(self._param)

    @property
    def mean(self) -> Tensor:
        return self._of_logits(
            lambda t: (1 + 1 / (t / 2).tanh()) / 2 - 1 / t, lambda t: 1 / 2 + t / 12 - t**3 / 720
        )

    @property
    def variance(self) -> Tensor:
        return self._of_logits(
            lambda t: t**-2 - ((t / 2).tanh() ** -2 - 1) / 4, lambda t: 1 / 12 - t**2 / 240
        )

    def _log_integral(self) -> Tensor:
        """The logarithm of the integral of exp(logits * x)."""
        return self._of_logits(
            lambda t: t.relu() + (-(-t.abs()).expm1() / t.abs()).log(),
            lambda t: t / 2 + t**2 / 24 - t**4 / 2880,
        )

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(self._blank(self._param, sample_shape).uniform_())

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        return self.logits * value - self._log_integral()

    @validated
    def cdf(self, value: Tensor) -> Tensor:
        x = value.double().clamp(0, 1)
        return self._of_logits(
            lambda t: (t.relu() * (x - 1)).exp() * (-t.abs() * x).expm1() / (-t.abs()).expm1(),
            lambda t: x + t * x * (x - 1) * (1 / 2 + t * (2 * x - 1) / 12),
        )

    def icdf(self, value: Tensor) -> Tensor:
        u = value.double()
        return self._of_logits(
            lambda t: ((-u).log1p().logaddexp(u.log() + t) / t).clamp(0, 1),
            lambda t: u + t * u * (1 - u) * (1 / 2 + t * (1 - 2 * u) / 6),
        )

    def entropy(self) -> Tensor:
        return self._log_integral() - self.logits * self.mean
