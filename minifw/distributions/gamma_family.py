"""The gamma distribution, and those whose values are made of gamma variates."""

from __future__ import annotations

import math
from collections.abc import Sequence

import minifw
from minifw import Tensor, special
from minifw.distributions import constraints
from minifw.distributions.constraints import positive, real
from minifw.distributions.distribution import Distribution, ExponentialFamily, validated
from minifw.distributions.transformed_distribution import TransformedDistribution
from minifw.distributions.transforms import PowerTransform
from minifw.distributions.utils import alias, broadcast_all, weighted_log
from minifw.nn import functional as F
from minifw.ops.variates import _sample_dirichlet, _standard_gamma


def log_beta(a: Tensor, b: Tensor) -> Tensor:
    """The logarithm of the beta function."""
    return a.lgamma() + b.lgamma() - (a + b).lgamma()


class Gamma(ExponentialFamily):
    """A density in proportion to x^(concentration - 1) exp(-rate * x), for x from zero on."""

    arg_constraints = {"concentration": positive, "rate": positive}
    support, has_rsample = constraints.nonnegative, True

    def __init__(
        self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.concentration, self.rate = broadcast_all(concentration, rate)
        super().__init__(self.rate.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        return (self.concentration - 1).clamp(min=0) / self.rate

    @property
    def variance(self) -> Tensor:
        return self.concentration / self.rate**2

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        draws = _standard_gamma(self.concentration.expand(self._extended_shape(sample_shape)))
        return (draws / self.rate).clamp(min=minifw.finfo(draws.dtype).tiny)

    def log_prob(self, value: Tensor | float) -> Tensor:
        value = minifw.as_tensor(value, dtype=self.rate.dtype, device=self.rate.device)
        if self._validate_args:
            self._validate_sample(value)
        a = self.concentration
        return a * self.rate.log() - a.lgamma() + weighted_log(a - 1, value) - self.rate * value

    @validated
    def cdf(self, value: Tensor) -> Tensor:
        return special.gammainc(self.concentration, self.rate * value)

    def entropy(self) -> Tensor:
        a = self.concentration
        return a - self.rate.log() + a.lgamma() + (1 - a) * a.digamma()


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal numbers."""

    arg_constraints, _batched = {"df": positive}, ("concentration", "rate")

    def __init__(self, df: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(df / 2, 0.5, validate_args)

    @property
    def df(self) -> Tensor:
        """The degrees of freedom."""
        return self.concentration * 2


class InverseGamma(TransformedDistribution):
    """The reciprocal of a value of `Gamma(concentration, rate)`."""

    arg_constraints, support = Gamma.arg_constraints, positive
    concentration, rate = alias("base_dist.concentration"), alias("base_dist.rate")

    def __init__(
        self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None
    ) -> None:
        base = Gamma(concentration, rate, validate_args)
        super().__init__(base, PowerTransform(base.rate.new_full((), -1)), validate_args)

    @property
    def mean(self) -> Tensor:
        is_finite = self.concentration > 1
        return (self.rate / (self.concentration - 1).where(is_finite, 1)).where(is_finite, math.inf)

    @property
    def mode(self) -> Tensor:
        return self.rate / (self.concentration + 1)

    @property
    def variance(self) -> Tensor:
        a = self.concentration.where(self.concentration > 2, 3)  # or the gradient would be NaN
        return ((self.rate / (a - 1)) ** 2 / (a - 2)).where(self.concentration > 2, math.inf)

    def entropy(self) -> Tensor:
        a = self.concentration
        return a + self.rate.log() + a.lgamma() - (1 + a) * a.digamma()


class Dirichlet(ExponentialFamily):
    """Vectors of probabilities, with a density in proportion to prod(x^(concentration - 1))."""

    arg_constraints = {"concentration": constraints.independent(positive, 1)}
    support, has_rsample = constraints.simplex, True

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if not concentration.ndim:
            raise ValueError("Dirichlet: the concentration must be at least one-dimensional")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(-1, True)

    @property
    def mode(self) -> Tensor:
        excess = (self.concentration - 1).clamp(min=0)
        in_corners = (self.concentration < 1).all(-1, True)  # then it is the first of those
        weights = excess + in_corners * F.one_hot(excess.argmax(-1), self.event_shape[0])
        return weights / weights.sum(-1, True)

    @property
    def variance(self) -> Tensor:
        total = self.concentration.sum(-1, True)
        return self.mean * (total - self.concentration) / (total * (total + 1))

    def _mean_log(self) -> Tensor:
        return self.concentration.digamma() - self.concentration.sum(-1, True).digamma()

    def _log_integral(self) -> Tensor:
        return self.concentration.lgamma().sum(-1) - self.concentration.sum(-1).lgamma()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return _sample_dirichlet(self.concentration.expand(self._extended_shape(sample_shape)))

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        return weighted_log(self.concentration - 1, value).sum(-1) - self._log_integral()

    def entropy(self) -> Tensor:
        return self._log_integral() - ((self.concentration - 1) * self._mean_log()).sum(-1)


class Beta(ExponentialFamily):
    """A density on [0, 1] in proportion to x^(concentration1 - 1) (1 - x)^(concentration0 - 1)."""

    arg_constraints = {"concentration1": positive, "concentration0": positive}
    support, has_rsample, _batched = constraints.unit_interval, True, ("_dirichlet",)

    def __init__(
        self,
        concentration1: Tensor | float,
        concentration0: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        pairs = minifw.stack(broadcast_all(concentration1, concentration0), -1)
        self._dirichlet = Dirichlet(pairs, validate_args=False)
        super().__init__(pairs.shape[:-1], (), validate_args)

    @property
    def concentration1(self) -> Tensor:
        """The weight that draws the values toward 1."""
        return self._dirichlet.concentration[..., 0]

    @property
    def concentration0(self) -> Tensor:
        """The weight that draws the values toward 0."""
        return self._dirichlet.concentration[..., 1]

    @property
    def mean(self) -> Tensor:
        return self._dirichlet.mean[..., 0]

    @property
    def mode(self) -> Tensor:
        return self._dirichlet.mode[..., 0]

    @property
    def variance(self) -> Tensor:
        return self._dirichlet.variance[..., 0]

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._dirichlet.rsample(sample_shape)[..., 0].clone()

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        return self._dirichlet.log_prob(minifw.stack([value, 1 - value], -1))

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()


def _mean_square(df: Tensor, shape: Sequence[int]) -> Tensor:
    """Draws of the mean square of `df` standard normal numbers."""
    return _standard_gamma((df / 2).expand(shape)) / (df / 2)


class StudentT(Distribution):
    """Student's t distribution with `df` degrees of freedom, stretched and moved."""

    arg_constraints = {"df": positive, "loc": real, "scale": positive}
    support, has_rsample = real, True
    mode = alias("loc")

    def __init__(
        self,
        df: Tensor | float,
        loc: Tensor | float = 0.0,
        scale: Tensor | float = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        self.df, self.loc, self.scale = broadcast_all(df, loc, scale)
        super().__init__(self.df.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc.where(self.df > 1, math.nan)

    @property
    def variance(self) -> Tensor:
        finite = self.scale**2 * self.df / (self.df - 2).where(self.df > 2, 1)
        return finite.where(self.df > 2, math.inf).where(self.df > 1, math.nan)

    def _log_integral(self) -> Tensor:
        df = self.df.double()  # the two large terms cancel
        standard = (math.pi * df).log() / 2 + (df / 2).lgamma() - ((df + 1) / 2).lgamma()
        return self.scale.log() + standard.to(self.scale.dtype)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self._blank(self.df, sample_shape).normal_()
        return self.loc + self.scale * noise * _mean_square(self.df, noise.shape).rsqrt()

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        z = (value - self.loc) / self.scale
        return -(self.df + 1) / 2 * (z**2 / self.df).log1p() - self._log_integral()

    def entropy(self) -> Tensor:
        half = (self.df + 1) / 2
        return self._log_integral() + half * (half.digamma() - (self.df / 2).digamma())


class FisherSnedecor(Distribution):
    """The F distribution: the ratio of the mean squares of `df1` and of `df2` normal numbers."""

    arg_constraints = {"df1": positive, "df2": positive}
    support, has_rsample = positive, True

    def __init__(
        self, df1: Tensor | float, df2: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.df1, self.df2 = broadcast_all(df1, df2)
        super().__init__(self.df1.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.df2 / (self.df2 - 2).where(self.df2 > 2, math.nan)

    @property
    def mode(self) -> Tensor:
        return ((1 - 2 / self.df1) * self.df2 / (self.df2 + 2)).where(self.df1 > 2, math.nan)

    @property
    def variance(self) -> Tensor:
        excess = (self.df2 - 4).where(self.df2 > 4, math.nan)
        return 2 * self.mean**2 * (self.df1 + self.df2 - 2) / (self.df1 * excess)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, limits = self._extended_shape(sample_shape), minifw.finfo(self.df1.dtype)
        ratio = _mean_square(self.df1, shape) / _mean_square(self.df2, shape)
        return ratio.clamp(limits.tiny, limits.max)

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        a, b = self.df1 / 2, self.df2 / 2
        odds = value * a / b
        return a * odds.log() - (a + b) * odds.log1p() - value.log() - log_beta(a, b)
