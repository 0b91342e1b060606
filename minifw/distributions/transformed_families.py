"""The distributions that are a normal, Cauchy, uniform or exponential one, transformed."""

from __future__ import annotations

import math

import numpy as np

import minifw
from minifw import Tensor, special
from minifw.distributions import constraints
from minifw.distributions.constraints import Constraint, positive
from minifw.distributions.continuous import Cauchy, Exponential, Normal, Uniform
from minifw.distributions.distribution import validated
from minifw.distributions.gamma_family import Beta, log_beta
from minifw.distributions.transformed_distribution import TransformedDistribution
from minifw.distributions.transforms import (
    AbsTransform,
    AffineTransform,
    ExpTransform,
    PowerTransform,
    StickBreakingTransform,
)
from minifw.distributions.utils import alias, broadcast_all, weighted_log


class LogNormal(TransformedDistribution):
    """The exponential of a value of `Normal(loc, scale)`."""

    arg_constraints, support = Normal.arg_constraints, positive
    loc, scale = alias("base_dist.loc"), alias("base_dist.scale")

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        super().__init__(Normal(loc, scale, validate_args), ExpTransform(), validate_args)

    @property
    def mean(self) -> Tensor:
        return (self.loc + self.scale**2 / 2).exp()

    @property
    def mode(self) -> Tensor:
        return (self.loc - self.scale**2).exp()

    @property
    def variance(self) -> Tensor:
        return (self.scale**2).expm1() * self.mean**2

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + self.loc


class LogisticNormal(TransformedDistribution):
    """Vectors of n + 1 probabilities: the `StickBreakingTransform` of n normal numbers."""

    arg_constraints, support = Normal.arg_constraints, constraints.simplex
    loc, scale = alias("base_dist.base_dist.loc"), alias("base_dist.base_dist.scale")

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        base = Normal(loc, scale, validate_args)
        super().__init__(
            base.expand(base.batch_shape or [1]), StickBreakingTransform(), validate_args
        )


class _Folded(TransformedDistribution):
    """The absolute value of a distribution that is symmetric about zero."""

    arg_constraints, support = {"scale": positive}, constraints.nonnegative
    scale, mode = alias("base_dist.scale"), alias("base_dist.loc")
    _unfolded: type[Normal | Cauchy]

    def __init__(self, scale: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(self._unfolded(0, scale, False), AbsTransform(), validate_args)

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        value, _ = broadcast_all(value, self.scale)
        return (self.base_dist.log_prob(value) + math.log(2)).where(value >= 0, -math.inf)

    @validated
    def cdf(self, value: Tensor) -> Tensor:
        return 2 * self.base_dist.cdf(value) - 1

    def icdf(self, value: Tensor) -> Tensor:
        return self.base_dist.icdf((value + 1) / 2)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() - math.log(2)


class HalfNormal(_Folded):
    """The absolute value of `Normal(0, scale)`."""

    _unfolded = Normal

    @property
    def mean(self) -> Tensor:
        return self.scale * math.sqrt(2 / math.pi)

    @property
    def variance(self) -> Tensor:
        return self.scale**2 * (1 - 2 / math.pi)


class HalfCauchy(_Folded):
    """The absolute value of `Cauchy(0, scale)`."""

    _unfolded = Cauchy
    mean = variance = alias("base_dist.variance")  # both are infinite


def _open_unit_interval(like: Tensor) -> Uniform:
    limits = minifw.finfo(like.dtype)
    return Uniform(minifw.full_like(like, limits.tiny), 1 - limits.eps, validate_args=False)


class Gumbel(TransformedDistribution):
    """The distribution of maxima, whose `cdf` is exp(-exp(-(x - loc) / scale))."""

    arg_constraints, support = Normal.arg_constraints, constraints.real
    mode = alias("loc")

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        log = ExpTransform().inv
        steps = [log, AffineTransform(0, -1), log, AffineTransform(self.loc, -self.scale)]
        super().__init__(_open_unit_interval(self.loc), steps, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc + self.scale * np.euler_gamma

    @property
    def variance(self) -> Tensor:
        return (math.pi * self.scale) ** 2 / 6

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        below = (self.loc - value) / self.scale
        return below - below.exp() - self.scale.log()

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + np.euler_gamma)


class Kumaraswamy(TransformedDistribution):
    """Like `Beta`, but with the simple `cdf` 1 - (1 - x^concentration1)^concentration0."""

    arg_constraints, support = Beta.arg_constraints, constraints.unit_interval

    def __init__(
        self,
        concentration1: Tensor | float,
        concentration0: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self.concentration1, self.concentration0 = a, b = broadcast_all(
            concentration1, concentration0
        )
        steps = [PowerTransform(1 / b), AffineTransform(1, -1), PowerTransform(1 / a)]
        super().__init__(Uniform(minifw.zeros_like(a), 1, False), steps, validate_args)

    def _moment(self, order: int) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return b * log_beta(1 + order / a, b).exp()

    @property
    def mean(self) -> Tensor:
        return self._moment(1)

    @property
    def mode(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return (((a - 1) / (a * b - 1)) ** (1 / a)).where((a >= 1) & (b >= 1), math.nan)

    @property
    def variance(self) -> Tensor:
        return self._moment(2) - self.mean**2

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return (a * b).log() + weighted_log(a - 1, value) + special.xlog1py(b - 1, -(value**a))

    def entropy(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return 1 - 1 / b + (1 - 1 / a) * ((b + 1).digamma() + np.euler_gamma) - (a * b).log()


class Weibull(TransformedDistribution):
    """Exceeds x with the probability exp(-(x / scale)^concentration)."""

    arg_constraints, support = {"scale": positive, "concentration": positive}, positive

    def __init__(
        self,
        scale: Tensor | float,
        concentration: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self.scale, self.concentration = broadcast_all(scale, concentration)
        steps = [PowerTransform(1 / self.concentration), AffineTransform(0, self.scale)]
        super().__init__(Exponential(minifw.ones_like(self.scale), False), steps, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.scale * (1 + 1 / self.concentration).lgamma().exp()

    @property
    def mode(self) -> Tensor:
        return self.scale * (1 - 1 / self.concentration).clamp(min=0) ** (1 / self.concentration)

    @property
    def variance(self) -> Tensor:
        return self.scale**2 * (1 + 2 / self.concentration).lgamma().exp() - self.mean**2

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        k, z = self.concentration, value / self.scale
        return (k / self.scale).log() + weighted_log(k - 1, z) - z**k

    def entropy(self) -> Tensor:
        k = self.concentration
        return np.euler_gamma * (1 - 1 / k) + (self.scale / k).log() + 1


class Pareto(TransformedDistribution):
    """Exceeds an x from `scale` on with the probability (scale / x)^alpha."""

    arg_constraints = {"alpha": positive, "scale": positive}
    mode = alias("scale")

    def __init__(
        self, scale: Tensor | float, alpha: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.scale, self.alpha = broadcast_all(scale, alpha)
        steps = [ExpTransform(), AffineTransform(0, self.scale)]
        super().__init__(Exponential(self.alpha, False), steps, validate_args)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Constraint:
        return constraints.greater_than_eq(self.scale)

    @property
    def mean(self) -> Tensor:
        return self.scale * self.alpha / (self.alpha - 1).clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.mean**2 / (self.alpha * (self.alpha - 2).clamp(min=0))

    def entropy(self) -> Tensor:
        return (self.scale / self.alpha).log() + 1 + 1 / self.alpha
