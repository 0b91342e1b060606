"""Continuous stand-ins for discrete distributions, whose samples have gradients.

They are the Concrete, or Gumbel-softmax, distributions. A lower `temperature` brings them closer.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from minifw import Tensor
from minifw.distributions import constraints
from minifw.distributions.discrete import Binary, Choice
from minifw.distributions.distribution import Distribution, validated
from minifw.distributions.transformed_distribution import TransformedDistribution
from minifw.distributions.transforms import ExpTransform, SigmoidTransform, Transform
from minifw.distributions.utils import alias, broadcast_all, clamp_probs
from minifw.nn import functional as F


class _Tempered(Distribution):
    """Puts a temperature before the parameters of the next base."""

    logits: Any

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Any = None,
        logits: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = temperature
        super().__init__(probs, logits, validate_args)

    def _noise(self, sample_shape: Sequence[int]) -> Tensor:
        return clamp_probs(self._blank(self.logits, sample_shape).uniform_())

    def _log_temperature(self) -> Tensor:
        return broadcast_all(self.temperature, self.logits.new_zeros(()))[0].log()


class LogitRelaxedBernoulli(_Tempered, Binary):
    """The logit of a value of `RelaxedBernoulli`."""

    support = constraints.real

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return (self.logits + self._noise(sample_shape).logit()) / self.temperature

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        gap = self.logits - value * self.temperature
        return self._log_temperature() + F.logsigmoid(gap) + F.logsigmoid(-gap)


class ExpRelaxedCategorical(_Tempered, Choice):
    """The logarithm of a value of `RelaxedOneHotCategorical`."""

    support, has_rsample = constraints.real_vector, True

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        scores = self.logits - (-self._noise(sample_shape).log()).log()
        return (scores / self.temperature).log_softmax(-1)

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        constant = math.lgamma(self._num_events) + (self._num_events - 1) * self._log_temperature()
        return (self.logits - value * self.temperature).log_softmax(-1).sum(-1) + constant


class _Relaxed(TransformedDistribution):
    _base: ClassVar[type[_Tempered]]
    _transform: ClassVar[type[Transform]]
    has_rsample, temperature = True, alias("base_dist.temperature")
    probs, logits = alias("base_dist.probs"), alias("base_dist.logits")

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = self._base(temperature, probs, logits, validate_args)
        super().__init__(base, self._transform(), validate_args)


class RelaxedBernoulli(_Relaxed):
    """Numbers in (0, 1), which exceed one half with the probability `probs`."""

    arg_constraints, support = Binary.arg_constraints, constraints.unit_interval
    _base, _transform = LogitRelaxedBernoulli, SigmoidTransform


class RelaxedOneHotCategorical(_Relaxed):
    """Vectors of probabilities, whose element k is the largest with probability `probs[..., k]`."""

    arg_constraints, support = Choice.arg_constraints, constraints.simplex
    _base, _transform = ExpRelaxedCategorical, ExpTransform
