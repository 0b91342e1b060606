"""The Kullback-Leibler divergence, for the pairs of distributions that have a formula."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any

from minifw import Tensor
from minifw.distributions.continuous import MultivariateNormal, Normal, Uniform
from minifw.distributions.discrete import Bernoulli, Categorical
from minifw.distributions.distribution import Distribution
from minifw.distributions.independent import Independent, sum_last
from minifw.nn import functional as F

_Formula = Callable[[Any, Any], Tensor]
_formulas: dict[tuple[type, type], _Formula] = {}


def register_kl(
    type_p: type[Distribution], type_q: type[Distribution]
) -> Callable[[_Formula], _Formula]:
    """A decorator that gives `kl_divergence` the formula for a pair of classes."""

    def register(formula: _Formula) -> _Formula:
        _formulas[type_p, type_q] = formula
        return formula

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The expected value under p of p.log_prob - q.log_prob, for each distribution in the batch."""
    if p.event_shape != q.event_shape:
        raise ValueError(
            f"kl_divergence: the event shapes {list(p.event_shape)} and {list(q.event_shape)} "
            "differ"
        )
    for pair in itertools.product(type(p).__mro__, type(q).__mro__):
        if pair in _formulas:
            return _formulas[pair](p, q)
    raise NotImplementedError(
        f"kl_divergence: no formula for {type(p).__name__} and {type(q).__name__}; see register_kl"
    )


@register_kl(Normal, Normal)
def _normals(p: Normal, q: Normal) -> Tensor:
    ratio = (p.scale / q.scale) ** 2
    return (ratio + ((p.loc - q.loc) / q.scale) ** 2 - 1 - ratio.log()) / 2


@register_kl(MultivariateNormal, MultivariateNormal)
def _multivariate_normals(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    spread = (q._whitened(p.scale_tril) ** 2).sum((-2, -1))
    volumes = q._half_log_det() - p._half_log_det()
    return volumes + (spread + q._squared_distance(p.loc) - p.event_shape[0]) / 2


@register_kl(Uniform, Uniform)
def _uniforms(p: Uniform, q: Uniform) -> Tensor:
    return (q.entropy() - p.entropy()).masked_fill((q.low > p.low) | (q.high < p.high), math.inf)


@register_kl(Uniform, Normal)
def _uniform_from_normal(p: Uniform, q: Normal) -> Tensor:
    return p.variance / (2 * q.variance) - q.log_prob(p.mean) - p.entropy()


def _outcome(probability: Tensor, log_ratio: Tensor, impossible_in_q: Tensor) -> Tensor:
    """One outcome's term: nothing if p rules it out, and else infinite if q does."""
    ruled_out = probability == 0
    term = probability * log_ratio.masked_fill(ruled_out | impossible_in_q, 0)
    return term.masked_fill(impossible_in_q & ~ruled_out, math.inf)


@register_kl(Categorical, Categorical)
def _categoricals(p: Categorical, q: Categorical) -> Tensor:
    return _outcome(p.probs, p.logits - q.logits, q.probs == 0).sum(-1)


@register_kl(Bernoulli, Bernoulli)
def _bernoullis(p: Bernoulli, q: Bernoulli) -> Tensor:
    one = _outcome(p.probs, F.logsigmoid(p.logits) - F.logsigmoid(q.logits), q.probs == 0)
    return one + _outcome(
        1 - p.probs, F.logsigmoid(-p.logits) - F.logsigmoid(-q.logits), q.probs == 1
    )


@register_kl(Independent, Independent)
def _independents(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("kl_divergence: the two must reinterpret the same number of axes")
    return sum_last(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)
