"""Distributions over a few outcomes. Each takes either `probs` or `logits`, and gives both."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar

import minifw
from minifw import Tensor
from minifw.distributions import constraints
from minifw.distributions.constraints import Constraint
from minifw.distributions.distribution import Distribution, ExponentialFamily, validated
from minifw.distributions.utils import (
    alias,
    broadcast_all,
    lazy_property,
    logits_to_probs,
    probs_to_logits,
)
from minifw.nn import functional as F


class _ProbsOrLogits(Distribution):
    _is_binary: ClassVar[bool]
    _batched = ("_param",)
    param_shape = alias("_param.shape")

    def _one_of(
        self, probs: Tensor | float | None, logits: Tensor | float | None
    ) -> Tensor | float:
        if len(given := [x for x in (probs, logits) if x is not None]) != 1:
            raise ValueError(
                f"{type(self).__name__}: either probs or logits must be specified, but not both"
            )
        return given[0]

    @lazy_property
    def _param(self) -> Tensor:
        """The one that was given, which was stored first."""
        return next(x for name, x in vars(self).items() if name in ("probs", "logits"))

    @lazy_property
    def probs(self) -> Tensor:
        """The probability of a success, or of each outcome."""
        return logits_to_probs(self.logits, self._is_binary)

    @lazy_property
    def logits(self) -> Tensor:
        """The log-odds of a success, or the logarithm of each outcome's probability."""
        return probs_to_logits(self.probs, self._is_binary)


class Binary(_ProbsOrLogits):
    """The base of what is built on a trial that succeeds or fails."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    _is_binary = True

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        (given,) = broadcast_all(self._one_of(probs, logits))
        vars(self)["logits" if probs is None else "probs"] = given
        super().__init__(given.shape, (), validate_args)


class Choice(_ProbsOrLogits):
    """The base of what is built on a choice among the outcomes along the last axis."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    _is_binary = False
    _has_vector_values: ClassVar[bool] = True

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        (given,) = broadcast_all(self._one_of(probs, logits))
        if not given.ndim:
            raise ValueError(
                f"{type(self).__name__}: the parameters must be at least one-dimensional"
            )
        if probs is None:
            self.logits = given.log_softmax(-1)
        else:
            self.probs = given / given.sum(-1, keepdim=True)
        event_shape = given.shape[-1:] if self._has_vector_values else ()
        super().__init__(given.shape[:-1], event_shape, validate_args)

    @lazy_property
    def _num_events(self) -> int:
        return self.param_shape[-1]

    def _choices(self, sample_shape: Sequence[int]) -> Tensor:
        rows = self.probs.detach().reshape(-1, self._num_events)
        draws = minifw.multinomial(rows, math.prod(sample_shape), True)
        return draws.T.reshape((*sample_shape, *self.batch_shape))

    def _log_prob_of(self, choices: Tensor) -> Tensor:
        choices, logits = minifw.broadcast_tensors(choices[..., None], self.logits)
        return logits.gather(-1, choices[..., :1])[..., 0]

    def _entropy_of_choice(self) -> Tensor:
        """The expected value of -log_prob, for one choice."""
        # An impossible outcome adds nothing, not 0 * -inf.
        return -(self.logits.clamp(min=minifw.finfo(self.logits.dtype).min) * self.probs).sum(-1)


class Tally(_ProbsOrLogits):
    """The base of what counts how often an outcome comes up in a fixed number of trials."""

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)


class Bernoulli(Tally, Binary, ExponentialFamily):
    """1 with probability `probs`, which is sigmoid(logits), and else 0."""

    support, has_enumerate_support = constraints.boolean, True
    mean = alias("probs")

    @property
    def mode(self) -> Tensor:
        return (self.probs > 0.5).to(self.probs).masked_fill(self.probs == 0.5, math.nan)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return minifw.bernoulli(self.probs.detach().expand(self._extended_shape(sample_shape)))

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        logits, value = broadcast_all(self.logits, value)
        return -F.binary_cross_entropy_with_logits(logits, value, reduction="none")

    def entropy(self) -> Tensor:
        return F.binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")

    def _all_values(self) -> Tensor:
        return minifw.arange(2, dtype=self._param.dtype, device=self._param.device)


class Categorical(Choice):
    """The integer k with probability `probs[..., k]`. The parameters need not be normalised."""

    has_enumerate_support, _has_vector_values = True, False

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> Constraint:
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def mean(self) -> Tensor:
        return self.probs.new_full(self.batch_shape, math.nan)  # the outcomes are only labels

    variance = mean

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._choices(sample_shape)

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_prob_of(value.long())

    entropy = Choice._entropy_of_choice

    def _all_values(self) -> Tensor:
        return minifw.arange(self._num_events, device=self._param.device)


class OneHotCategorical(Tally, Choice):
    """`Categorical`, with each outcome as a one-hot vector."""

    support, has_enumerate_support = constraints.one_hot, True
    mean = alias("probs")

    @property
    def mode(self) -> Tensor:
        return F.one_hot(self.probs.argmax(-1), self._num_events).to(self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return F.one_hot(self._choices(sample_shape), self._num_events).to(self.probs)

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_prob_of(value.argmax(-1))

    entropy = Choice._entropy_of_choice

    def _all_values(self) -> Tensor:
        return minifw.eye(self._num_events, dtype=self._param.dtype, device=self._param.device)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """`OneHotCategorical`, whose `rsample` hands its gradient on to `probs`."""

    has_rsample = True

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())
