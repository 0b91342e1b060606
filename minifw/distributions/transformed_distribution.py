"""The distribution of a function of another's values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import minifw
from minifw import Tensor
from minifw.distributions import constraints
from minifw.distributions.distribution import Distribution, validated
from minifw.distributions.independent import Independent
from minifw.distributions.transforms import ComposeTransform, Transform
from minifw.distributions.utils import _sum_rightmost, alias


class TransformedDistribution(Distribution):
    """The distribution of the values of `base_distribution`, after the transforms in turn."""

    arg_constraints, _batched = {}, ("base_dist",)
    has_rsample = alias("base_dist.has_rsample")

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | Sequence[Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = list(transforms) if isinstance(transforms, Sequence) else [transforms]
        if not all(isinstance(part, Transform) for part in self.transforms):
            raise ValueError(
                f"{type(self).__name__}: needs a Transform or a list of them, but got {transforms}"
            )
        base, whole = base_distribution, ComposeTransform(self.transforms)
        given, taken = base.batch_shape + base.event_shape, whole.domain.event_dim
        if len(given) < taken:
            raise ValueError(
                f"{type(self).__name__}: the transforms need {taken} axes, but the base "
                f"distribution's values have the shape {list(given)}"
            )
        # The transforms' parameters may add to the batch, and their events may take axes from it.
        shape = whole.forward_shape(given)
        if (needed := whole.inverse_shape(shape)) != given:
            base = base.expand(needed[: len(needed) - len(base.event_shape)])
        if taken > len(base.event_shape):
            base = Independent(base, taken - len(base.event_shape))
        self.base_dist: Any = base
        kept = len(shape) - (len(base.event_shape) - taken + whole.codomain.event_dim)
        super().__init__(shape[:kept], shape[kept:], validate_args)

    @constraints.dependent_property(is_discrete=False)
    def support(self) -> constraints.Constraint:
        last = self.transforms[-1].codomain if self.transforms else self.base_dist.support
        return constraints._with_axes(last, len(self.event_shape) - last.event_dim)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        with minifw.no_grad():
            return ComposeTransform(self.transforms)(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.rsample(sample_shape))

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        total: Any = 0.0
        count = len(self.event_shape)
        for part in reversed(self.transforms):
            after, value = value, part.inv(value)
            others = count - part.codomain.event_dim
            total = total - _sum_rightmost(part.log_abs_det_jacobian(value, after), others)
            count = others + part.domain.event_dim
        return total + self.base_dist.log_prob(value)

    def _monotonize_cdf(self, value: Tensor) -> Tensor:
        """The complement of a probability, where the transforms reverse the order."""
        sign = math.prod(part.sign for part in self.transforms)
        return (1 - sign) / 2 + sign * value

    def cdf(self, value: Tensor) -> Tensor:
        return self._monotonize_cdf(
            self.base_dist.cdf(ComposeTransform(self.transforms).inv(value))
        )

    def icdf(self, value: Tensor) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.icdf(self._monotonize_cdf(value)))
