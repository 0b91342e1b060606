"""Distributions of the number of times that something happens."""

from __future__ import annotations

import math
from collections.abc import Sequence

import minifw
from minifw import Tensor
from minifw.distributions import constraints
from minifw.distributions.constraints import Constraint, dependent_property, nonnegative_integer
from minifw.distributions.discrete import Binary, Choice, Tally
from minifw.distributions.distribution import ExponentialFamily, validated
from minifw.distributions.utils import alias, broadcast_all, weighted, weighted_log
from minifw.nn import functional as F
from minifw.ops.variates import _standard_gamma


def _log_factorial(count: Tensor) -> Tensor:
    return (count + 1).lgamma()


class Poisson(ExponentialFamily):
    """The count k with the probability rate^k exp(-rate) / k!."""

    arg_constraints, support = {"rate": constraints.nonnegative}, nonnegative_integer
    mean = variance = alias("rate")

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, (), validate_args)

    @property
    def mode(self) -> Tensor:
        return self.rate.floor()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return minifw.poisson(self.rate.detach().expand(self._extended_shape(sample_shape)))

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        rate, value = broadcast_all(self.rate, value)
        return weighted_log(value, rate) - rate - _log_factorial(value)


class Geometric(Binary):
    """The number of failures before the first success."""

    support = nonnegative_integer

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(probs, logits, validate_args)
        if self._validate_args and probs is not None:
            self._require("parameter probs", self.probs, constraints.positive)

    @property
    def mean(self) -> Tensor:
        return 1 / self.probs - 1

    @property
    def mode(self) -> Tensor:
        return minifw.zeros_like(self.probs)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self._blank(self.probs, sample_shape).uniform_(minifw.finfo(self.probs.dtype).tiny)
        return (noise.log() / (-self.probs.detach()).log1p()).floor()

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        is_certain = (self.probs == 1) & (value == 0)
        return value * (-self.probs.where(~is_certain, 0)).log1p() + self.probs.log()

    def entropy(self) -> Tensor:
        trial = F.binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")
        return trial / self.probs


class _Trials(Binary):
    """A run of trials, which `total_count` brings to an end."""

    def __init__(
        self,
        total_count: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        count, given = broadcast_all(total_count, self._one_of(probs, logits))
        self.total_count = count.to(given.dtype)
        probs, logits = (None, given) if probs is None else (given, None)
        super().__init__(probs, logits, validate_args)

    def _log_prob_of_run(self, successes: Tensor, failures: Tensor) -> Tensor:
        logits = self.logits
        return weighted(successes, F.logsigmoid(logits)) + weighted(failures, F.logsigmoid(-logits))


class Binomial(Tally, _Trials):
    """The number of successes in `total_count` trials."""

    arg_constraints = {"total_count": nonnegative_integer} | Binary.arg_constraints
    has_enumerate_support = True

    def __init__(
        self,
        total_count: Tensor | int = 1,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(total_count, probs, logits, validate_args)

    @dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> Constraint:
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def mode(self) -> Tensor:
        return (self.mean + self.probs).floor().minimum(self.total_count)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        counts = self.total_count.expand(self._extended_shape(sample_shape))
        return minifw.binomial(counts, self.probs)

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        total, value = broadcast_all(self.total_count, value)
        orders = _log_factorial(total) - _log_factorial(value) - _log_factorial(total - value)
        return orders + self._log_prob_of_run(value, total - value)

    def entropy(self) -> Tensor:
        log_probs = self.log_prob(self.enumerate_support(False))
        return -weighted(log_probs.exp(), log_probs).sum(0)

    def _all_values(self) -> Tensor:
        if (total := self.total_count.max()) != self.total_count.min():
            raise NotImplementedError(
                "Binomial: to list the values, all total counts must be equal"
            )
        return minifw.arange(int(total) + 1, dtype=total.dtype, device=total.device)


class NegativeBinomial(_Trials):
    """The number of successes before `total_count` failures, which need not be a whole number."""

    arg_constraints = {
        "total_count": constraints.greater_than_eq(0),
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = nonnegative_integer

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.logits.exp()

    @property
    def mode(self) -> Tensor:
        return ((self.total_count - 1) * self.logits.exp()).floor().clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.mean / (-self.logits).sigmoid()

    @minifw.no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        waits = _standard_gamma(self.total_count.expand(self._extended_shape(sample_shape)))
        return minifw.poisson(waits * self.logits.exp())

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        total, value = broadcast_all(self.total_count, value)
        total = total.where(total + value != 0, 1)  # there is one order of no trials, too
        orders = (total + value).lgamma() - _log_factorial(value) - total.lgamma()
        return orders + self._log_prob_of_run(value, self.total_count)


class Multinomial(Tally, Choice):
    """How often each outcome comes up in `total_count` draws from `Categorical`.

    `log_prob` takes the total from each value, so it serves for any that is not larger.
    """

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError(
                f"Multinomial: total_count must be an int, not {total_count!r}"
            )
        self.total_count = total_count
        super().__init__(probs, logits, validate_args)

    @dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> Constraint:
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        choices = self._choices((self.total_count, *sample_shape)).movedim(0, -1)
        counts = self._blank(choices, sample_shape).zero_()
        return counts.scatter_add_(-1, choices, minifw.ones_like(choices)).to(self.probs)

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        orders = _log_factorial(value.sum(-1)) - _log_factorial(value).sum(-1)
        return orders + weighted(value, self.logits).sum(-1)

    def entropy(self) -> Tensor:
        each = Binomial(self.total_count, self.probs, validate_args=False)
        counts = each.enumerate_support(False)
        repeats = (each.log_prob(counts).exp() * _log_factorial(counts)).sum((0, -1))
        orders = math.lgamma(self.total_count + 1) - repeats
        return self.total_count * self._entropy_of_choice() - orders
