"""The Kullback-Leibler divergence, for the pairs of distributions that have a formula.

Most are -p.entropy() less the mean under p of q.log_prob. So there is one formula for each q, which
asks p for the few means that it needs.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable
from operator import gt, lt
from typing import Any

import numpy as np

import minifw
from minifw import Tensor
from minifw.distributions.continuous import (
    Cauchy,
    ContinuousBernoulli,
    Exponential,
    Laplace,
    Normal,
    Uniform,
)
from minifw.distributions.counts import Binomial, Geometric, Poisson
from minifw.distributions.discrete import Bernoulli, Categorical, OneHotCategorical
from minifw.distributions.distribution import Distribution, ExponentialFamily
from minifw.distributions.gamma_family import Beta, Dirichlet, Gamma, log_beta
from minifw.distributions.independent import Independent
from minifw.distributions.multivariate import LowRankMultivariateNormal, MultivariateNormal
from minifw.distributions.transformed_distribution import TransformedDistribution
from minifw.distributions.transformed_families import Gumbel, HalfNormal, Pareto
from minifw.distributions.utils import _sum_rightmost, weighted_log
from minifw.nn import functional as F

__all__ = ["kl_divergence", "register_kl"]

_Formula = Callable[[Any, Any], Tensor]
_KL_REGISTRY: dict[tuple[type, type], _Formula] = {}


def _register(ps: Iterable[type], *qs: type) -> Callable[[_Formula], _Formula]:
    """A decorator for the formula of each of the first classes from each of the others."""

    def register(formula: _Formula) -> _Formula:
        _KL_REGISTRY.update(dict.fromkeys(itertools.product(ps, qs), formula))
        return formula

    return register


def register_kl(
    type_p: type[Distribution], type_q: type[Distribution]
) -> Callable[[_Formula], _Formula]:
    """A decorator that gives `kl_divergence` the formula for a pair of classes."""
    if not isinstance(type_p, type) or not isinstance(type_q, type):
        raise TypeError(f"register_kl: needs two classes, but got {type_p!r} and {type_q!r}")
    return _register([type_p], type_q)


def _no_formula(p: Distribution, q: Distribution) -> NotImplementedError:
    return NotImplementedError(
        f"kl_divergence: no formula for this {type(p).__name__} and {type(q).__name__}; see "
        "register_kl"
    )


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The expected value under p of p.log_prob - q.log_prob, for each distribution in the batch."""
    if p.event_shape != q.event_shape:
        raise ValueError(
            f"kl_divergence: the event shapes {list(p.event_shape)} and {list(q.event_shape)} "
            "differ"
        )
    for pair in itertools.product(type(p).__mro__, type(q).__mro__):
        if pair in _KL_REGISTRY:
            return _KL_REGISTRY[pair](p, q)
    raise _no_formula(p, q)


# Distributions that are made of others.


@register_kl(Independent, Independent)
def _independents(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise _no_formula(p, q)
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


@register_kl(HalfNormal, HalfNormal)
@register_kl(TransformedDistribution, TransformedDistribution)
def _transformed(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    if p.transforms != q.transforms:
        raise _no_formula(p, q)
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(ExponentialFamily, ExponentialFamily)
def _of_one_family(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    if type(p) is not type(q):
        raise _no_formula(p, q)
    return p._mean_log_prob(p) - p._mean_log_prob(q)


# Discrete distributions.


def _outcome(probability: Tensor, log_ratio: Tensor, impossible_in_q: Tensor) -> Tensor:
    """One outcome's term: nothing if p rules it out, and else infinite if q does."""
    ruled_out = probability == 0
    term = probability * log_ratio.masked_fill(ruled_out | impossible_in_q, 0)
    return term.masked_fill(impossible_in_q & ~ruled_out, math.inf)


@register_kl(Categorical, Categorical)
@register_kl(OneHotCategorical, OneHotCategorical)
def _choices(p: Categorical, q: Categorical) -> Tensor:
    return _outcome(p.probs, p.logits - q.logits, q.probs == 0).sum(-1)


@register_kl(Bernoulli, Bernoulli)
def _trials(p: Any, q: Any) -> Tensor:
    one = _outcome(p.probs, F.logsigmoid(p.logits) - F.logsigmoid(q.logits), q.probs == 0)
    return one + _outcome(
        1 - p.probs, F.logsigmoid(-p.logits) - F.logsigmoid(-q.logits), q.probs == 1
    )


@register_kl(Geometric, Geometric)
def _geometrics(p: Geometric, q: Geometric) -> Tensor:
    return _trials(p, q) / p.probs


@register_kl(Binomial, Binomial)
def _binomials(p: Binomial, q: Binomial) -> Tensor:
    if (p.total_count < q.total_count).any():
        raise _no_formula(p, q)
    return (p.total_count * _trials(p, q)).where(p.total_count == q.total_count, math.inf)


@register_kl(Poisson, Poisson)
def _poissons(p: Poisson, q: Poisson) -> Tensor:
    return weighted_log(p.rate, p.rate) - weighted_log(p.rate, q.rate) + q.rate - p.rate


@register_kl(Bernoulli, Poisson)
def _bernoulli_from_poisson(p: Bernoulli, q: Poisson) -> Tensor:
    return q.rate - weighted_log(p.probs, q.rate) - p.entropy()


# Means under p, by its class.


def _uniform_mean_log(low: Tensor, high: Tensor) -> Tensor:
    # Below zero the divergence is infinite anyway.
    low, high, width = low.clamp(min=0), high.clamp(min=0), high - low
    return (weighted_log(high, high) - weighted_log(low, low)) / width - 1


_MEAN_LOG: dict[type, Callable[[Any], Tensor]] = {
    Beta: lambda p: p._dirichlet._mean_log()[..., 0],
    Exponential: lambda p: -p.rate.log() - np.euler_gamma,
    Gamma: lambda p: p.concentration.digamma() - p.rate.log(),
    Pareto: lambda p: p.scale.log() + 1 / p.alpha,
    Uniform: lambda p: _uniform_mean_log(p.low, p.high),
}

# The logarithm of the mean of exp(-t x).
_LOG_LAPLACE: dict[type, Callable[[Any, Tensor], Tensor]] = {
    Exponential: lambda p, t: -(t / p.rate).log1p(),
    Gamma: lambda p, t: -p.concentration * (t / p.rate).log1p(),
    Gumbel: lambda p, t: (1 + t * p.scale).lgamma() - t * p.loc,
    Normal: lambda p, t: (t * p.scale) ** 2 / 2 - t * p.loc,
    Uniform: lambda p, t: (-(t * (p.low - p.high)).expm1() / t).log() - p.entropy() - t * p.low,
}


def _mean(table: dict[type, Any], p: Distribution, *args: Tensor) -> Tensor:
    return next(mean for kind, mean in table.items() if isinstance(p, kind))(p, *args)


def _from_mean_log_prob(p: Distribution, q: Distribution, mean_log_prob: Tensor) -> Tensor:
    """The divergence, given the mean of q's formula. It is infinite if p has values beyond q's."""
    result = -p.entropy() - mean_log_prob
    for bound, beyond, default in ("lower_bound", lt, -math.inf), ("upper_bound", gt, math.inf):
        is_beyond = beyond(getattr(p.support, bound, default), getattr(q.support, bound, default))
        result = result.masked_fill(minifw.as_tensor(is_beyond, device=result.device), math.inf)
    return result


# Continuous distributions.

_BOUNDED = (Beta, ContinuousBernoulli, Uniform)
_POSITIVE = (Exponential, Gamma, Pareto)
_UNBOUNDED = (Gumbel, Laplace, Normal)


@_register(_UNBOUNDED, *_BOUNDED, *_POSITIVE)
@_register(_POSITIVE, *_BOUNDED)
@_register([Beta, ContinuousBernoulli, Exponential, Gamma], Pareto)
@_register([Poisson], Bernoulli, Binomial)
def _infinite(p: Distribution, q: Distribution) -> Tensor:
    """p has values that q rules out."""
    return p.mean.new_full(minifw.broadcast_shapes(p.batch_shape, q.batch_shape), math.inf)


@register_kl(Normal, Normal)
def _normals(p: Normal, q: Normal) -> Tensor:
    ratio = (p.scale / q.scale) ** 2
    return (ratio + ((p.loc - q.loc) / q.scale) ** 2 - 1 - ratio.log()) / 2


@_register([*_BOUNDED, *_POSITIVE, Gumbel, Laplace], Normal)
def _from_normal(p: Distribution, q: Normal) -> Tensor:
    return (p.variance + (p.mean - q.loc) ** 2) / (2 * q.variance) + q.entropy() - 0.5 - p.entropy()


@register_kl(Laplace, Laplace)
def _laplaces(p: Laplace, q: Laplace) -> Tensor:
    gap = (p.loc - q.loc).abs()
    return (gap + p.scale * (-gap / p.scale).exp()) / q.scale + (q.scale / p.scale).log() - 1


@register_kl(Normal, Laplace)
def _normal_from_laplace(p: Normal, q: Laplace) -> Tensor:
    z = (p.loc - q.loc) / (p.scale * math.sqrt(2))
    distance = p.scale * math.sqrt(2) * (z * z.erf() + (-(z**2)).exp() / math.sqrt(math.pi))
    return distance / q.scale + (2 * q.scale).log() - p.entropy()


@register_kl(Cauchy, Cauchy)
def _cauchys(p: Cauchy, q: Cauchy) -> Tensor:
    return (((p.scale - q.scale) ** 2 + (p.loc - q.loc) ** 2) / (4 * p.scale * q.scale)).log1p()


@_register(_LOG_LAPLACE, Gumbel)
def _from_gumbel(p: Distribution, q: Gumbel) -> Tensor:
    mean_exp = (q.loc / q.scale + _mean(_LOG_LAPLACE, p, 1 / q.scale)).exp()
    return (p.mean - q.loc) / q.scale + mean_exp + q.scale.log() - p.entropy()


@_register([*_BOUNDED, *_POSITIVE], Exponential)
def _from_exponential(p: Distribution, q: Exponential) -> Tensor:
    return _from_mean_log_prob(p, q, q.rate.log() - q.rate * p.mean)


@_register(_MEAN_LOG, Gamma)
def _from_gamma(p: Distribution, q: Gamma) -> Tensor:
    a = q.concentration
    varying = (a - 1) * _mean(_MEAN_LOG, p) - q.rate * p.mean
    return _from_mean_log_prob(p, q, a * q.rate.log() - a.lgamma() + varying)


@_register([Pareto, Uniform], Pareto)
def _from_pareto(p: Distribution, q: Pareto) -> Tensor:
    constant = q.alpha.log() + q.alpha * q.scale.log()
    return _from_mean_log_prob(p, q, constant - (q.alpha + 1) * _mean(_MEAN_LOG, p))


@_register(_BOUNDED, Uniform)
def _from_uniform(p: Distribution, q: Uniform) -> Tensor:
    return _from_mean_log_prob(p, q, -q.entropy())


@_register(_BOUNDED, ContinuousBernoulli)
def _from_continuous_bernoulli(p: Distribution, q: ContinuousBernoulli) -> Tensor:
    return _from_mean_log_prob(p, q, q.logits * p.mean - q._log_integral())


@register_kl(Uniform, Beta)
def _uniform_from_beta(p: Uniform, q: Beta) -> Tensor:
    a, b = q.concentration1, q.concentration0
    ones, zeros = _uniform_mean_log(p.low, p.high), _uniform_mean_log(1 - p.high, 1 - p.low)
    return _from_mean_log_prob(p, q, (a - 1) * ones + (b - 1) * zeros - log_beta(a, b))


@register_kl(Beta, Beta)
def _betas(p: Beta, q: Beta) -> Tensor:
    return _dirichlets(p._dirichlet, q._dirichlet)


@register_kl(Dirichlet, Dirichlet)
def _dirichlets(p: Dirichlet, q: Dirichlet) -> Tensor:
    varying = ((p.concentration - q.concentration) * p._mean_log()).sum(-1)
    return varying + q._log_integral() - p._log_integral()


_GAUSSIANS = (MultivariateNormal, LowRankMultivariateNormal)


@_register(_GAUSSIANS, *_GAUSSIANS)
def _gaussians(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    spread = p._trace_under(q) + q._squared_distance(p.loc) - p.event_shape[0]
    return spread / 2 + q._half_log_det() - p._half_log_det()
