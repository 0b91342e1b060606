"""Distributions over a few outcomes. Each takes either `probs` or `logits`, and gives both."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import minifw
from minifw import Tensor
from minifw.distributions.distribution import Distribution, broadcast_all
from minifw.nn import functional as F


def _the_one_given(
    name: str, probs: Tensor | float | None, logits: Tensor | float | None
) -> Tensor:
    given = [parameter for parameter in (probs, logits) if parameter is not None]
    if len(given) != 1:
        raise ValueError(f"{name}: either probs or logits must be specified, but not both")
    return broadcast_all(*given)[0]


def _off_the_ends(probs: Tensor) -> Tensor:
    """Probabilities whose logarithms, and those of their complements, are finite."""
    gap = minifw.finfo(probs.dtype).eps
    return probs.clamp(gap, 1 - gap)


class Bernoulli(Distribution):
    """1 with probability `probs`, which is sigmoid(logits), and else 0."""

    _parameters = ("probs", "logits")

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = _the_one_given("Bernoulli", probs, logits)
        super().__init__(given.shape, (), validate_args)
        vars(self)["logits" if probs is None else "probs"] = given
        self._require(
            lambda: ~given.isnan() if probs is None else (given >= 0) & (given <= 1),
            "probs in [0, 1], or logits without NaN",
        )

    @cached_property
    def probs(self) -> Tensor:
        """The probability of a 1."""
        with minifw.enable_grad():  # it is kept, even if it is first needed for a sample
            return self.logits.sigmoid()

    @cached_property
    def logits(self) -> Tensor:
        """The logarithm of the odds of a 1."""
        with minifw.enable_grad():
            return _off_the_ends(self.probs).logit()

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return (self.probs > 0.5).to(self.probs).masked_fill(self.probs == 0.5, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return minifw.bernoulli(self.probs.detach().expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value, lambda: (value == 0) | (value == 1), "that are 0 or 1")
        logits, value = broadcast_all(self.logits, value)
        return -F.binary_cross_entropy_with_logits(logits, value, reduction="none")

    def entropy(self) -> Tensor:
        return F.binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")


class Categorical(Distribution):
    """The integer k with probability `probs[..., k]`. The parameters need not be normalised."""

    _parameters = ("probs", "logits")

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = _the_one_given(type(self).__name__, probs, logits)
        if not given.ndim:
            raise ValueError(
                f"{type(self).__name__}: the parameters must be at least one-dimensional"
            )
        super().__init__(given.shape[:-1], (), validate_args)
        self._count = given.shape[-1]
        if probs is None:
            self.logits = given.log_softmax(-1)
            self._require(
                lambda: ~self.logits.isnan(), "logits without NaN or inf, and not all -inf"
            )
        else:
            self.probs = given / given.sum(-1, keepdim=True)
            self._require(lambda: self.probs >= 0, "probs that are not negative, and not all zero")

    @cached_property
    def probs(self) -> Tensor:
        """The probability of each outcome."""
        with minifw.enable_grad():  # it is kept, even if it is first needed for a sample
            return self.logits.softmax(-1)

    @cached_property
    def logits(self) -> Tensor:
        """The logarithms of `probs`."""
        with minifw.enable_grad():
            return _off_the_ends(self.probs).log()

    @property
    def mean(self) -> Tensor:
        return self.probs.new_full(self.batch_shape, math.nan)  # the outcomes are only labels

    variance = mean

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        draws = minifw.multinomial(
            self.probs.detach().reshape(-1, self._count), math.prod(sample_shape), True
        )
        return draws.T.reshape((*sample_shape, *self.batch_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(
            value,
            lambda: (value >= 0) & (value < self._count) & (value == value.long()),
            f"that are whole numbers below {self._count}",
        )
        return self._log_prob_of(value.long())

    def _log_prob_of(self, outcomes: Tensor) -> Tensor:
        outcomes, logits = minifw.broadcast_tensors(outcomes[..., None], self.logits)
        return logits.gather(-1, outcomes[..., :1])[..., 0]

    def entropy(self) -> Tensor:
        # An impossible outcome adds nothing, not 0 * -inf.
        return -(self.logits.clamp(min=minifw.finfo(self.logits.dtype).min) * self.probs).sum(-1)


class OneHotCategorical(Categorical):
    """`Categorical`, with each outcome as a one-hot vector."""

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(probs, logits, validate_args)
        self._event_shape = minifw.Size([self._count])

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return F.one_hot(super().mode, self._count).to(self.probs)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return F.one_hot(super().sample(sample_shape), self._count).to(self.probs)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(
            value,
            lambda: ((value == 0) | (value == 1)).all(-1) & (value.sum(-1) == 1),
            "that are one-hot",
        )
        return self._log_prob_of(value.argmax(-1))
