"""A weighted mixture of distributions."""

from __future__ import annotations

from collections.abc import Sequence

import minifw
from minifw import Tensor
from minifw.distributions import constraints
from minifw.distributions.discrete import Categorical
from minifw.distributions.distribution import Distribution, validated


class MixtureSameFamily(Distribution):
    """Draws from one component, which a `Categorical` picks from the last axis of their batch."""

    arg_constraints, _batched = {}, ("mixture_distribution", "component_distribution")

    def __init__(
        self,
        mixture_distribution: Categorical,
        component_distribution: Distribution,
        validate_args: bool | None = None,
    ) -> None:
        mixture, components = mixture_distribution, component_distribution
        if not isinstance(mixture, Categorical) or not isinstance(components, Distribution):
            raise ValueError(
                "MixtureSameFamily: needs a Categorical and a Distribution, but got "
                f"{type(mixture).__name__} and {type(components).__name__}"
            )
        weights, shape = mixture.param_shape, components.batch_shape
        sizes = zip(reversed(weights), reversed(shape), strict=False)
        if weights[-1:] != shape[-1:] or any(1 != a != b != 1 for a, b in sizes):
            raise ValueError(
                f"MixtureSameFamily: the weights {list(weights)} and the components' batch "
                f"{list(shape)} must end in the same size, and broadcast"
            )
        full = minifw.broadcast_shapes(weights, shape)
        self.mixture_distribution = mixture if weights == full else mixture.expand(full[:-1])
        self.component_distribution = components if shape == full else components.expand(full)
        super().__init__(full[:-1], components.event_shape, validate_args)

    @constraints.dependent_property
    def support(self) -> constraints.Constraint:
        return constraints.MixtureSameFamilyConstraint(self.component_distribution.support)

    @property
    def _axis(self) -> int:
        """That of the components, in their values."""
        return -1 - len(self.event_shape)

    def _over_events(self, x: Tensor) -> Tensor:
        return x.reshape(x.shape + (1,) * len(self.event_shape))

    def _average(self, x: Tensor) -> Tensor:
        return (self._over_events(self.mixture_distribution.probs) * x).sum(self._axis)

    @property
    def mean(self) -> Tensor:
        return self._average(self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        offsets = self.component_distribution.mean - self.mean.unsqueeze(self._axis)
        return self._average(self.component_distribution.variance + offsets**2)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        choices = self._over_events(self.mixture_distribution.sample(sample_shape)[..., None])
        draws = self.component_distribution.sample(sample_shape)
        return draws.take_along_dim(choices, self._axis).squeeze(self._axis)

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        each = self.component_distribution.log_prob(value.unsqueeze(self._axis))
        return (each + self.mixture_distribution.logits.log_softmax(-1)).logsumexp(-1)

    def cdf(self, value: Tensor) -> Tensor:
        return self._average(self.component_distribution.cdf(value.unsqueeze(self._axis)))

    def __repr__(self) -> str:
        return (
            f"MixtureSameFamily(\n  {self.mixture_distribution},\n  {self.component_distribution})"
        )
