"""Distributions over real numbers and vectors."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

import minifw
from minifw import Tensor, linalg
from minifw.distributions.distribution import Distribution, broadcast_all

_LOG_2_PI = math.log(2 * math.pi)


class Normal(Distribution):
    """The normal distribution with mean `loc` and standard deviation `scale`."""

    has_rsample = True
    _parameters = ("loc", "scale")

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, (), validate_args)
        self._require(
            lambda: ~self.loc.isnan() & (self.scale > 0), "a loc without NaN, and a positive scale"
        )

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale**2

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return (
            self.loc + self.loc.new_empty(self._extended_shape(sample_shape)).normal_() * self.scale
        )

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value, lambda: ~value.isnan(), "without NaN")
        return -((value - self.loc) ** 2) / (2 * self.variance) - self.scale.log() - _LOG_2_PI / 2

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a value that is not above the given one."""
        return (1 + ((value - self.loc) / (self.scale * math.sqrt(2))).erf()) / 2

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        return self.loc + self.scale * math.sqrt(2) * (2 * value - 1).erfinv()

    def entropy(self) -> Tensor:
        return (1 + _LOG_2_PI) / 2 + self.scale.log()


class Uniform(Distribution):
    """The uniform distribution on [low, high)."""

    has_rsample = True
    _parameters = ("low", "high")

    def __init__(
        self, low: Tensor | float, high: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.low, self.high = broadcast_all(low, high)
        super().__init__(self.low.shape, (), validate_args)
        self._require(lambda: self.low < self.high, "low below high")

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def mode(self) -> Tensor:
        return self.high * math.nan  # no value is more likely than another

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low) ** 2 / 12

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(self.low.new_empty(self._extended_shape(sample_shape)).uniform_())

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(
            value, lambda: (self.low <= value) & (value <= self.high), "in [low, high]"
        )
        return ((self.low <= value) & (value < self.high)).to(self.low.dtype).log() - self.entropy()

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a value that is not above the given one."""
        return ((value - self.low) / (self.high - self.low)).clamp(0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        return self.low + value * (self.high - self.low)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()


class MultivariateNormal(Distribution):
    """The normal distribution over vectors, with mean `loc`.

    Give one of the covariance, its inverse, and its lower Cholesky factor `scale_tril`.
    """

    has_rsample = True
    _parameters = ("loc", "scale_tril")

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = [m for m in (covariance_matrix, precision_matrix, scale_tril) if m is not None]
        if (
            len(given) != 1
            or not loc.ndim
            or given[0].shape[-2:] != loc.shape[-1:] + loc.shape[-1:]
        ):
            raise ValueError(
                "MultivariateNormal: needs a loc [..., n], and exactly one of covariance_matrix, "
                "precision_matrix and scale_tril, [..., n, n]"
            )
        (matrix,) = given
        super().__init__(
            np.broadcast_shapes(loc.shape[:-1], matrix.shape[:-2]), loc.shape[-1:], validate_args
        )
        self._require(lambda: ~loc.isnan(), "a loc without NaN")
        if scale_tril is None:
            self._require(lambda: matrix.isclose(matrix.mT, atol=1e-6), "a symmetric matrix")
            try:
                factor = linalg.cholesky(matrix if precision_matrix is None else linalg.inv(matrix))
            except linalg.LinAlgError:
                raise ValueError("MultivariateNormal: needs a positive-definite matrix") from None
        else:
            factor = matrix
            self._require(
                lambda: (matrix.triu(1) == 0).all() & (matrix.diagonal(0, -2, -1) > 0).all(),
                "a lower triangular scale_tril with a positive diagonal",
            )
        self.loc = loc.expand(self._extended_shape())
        self.scale_tril = factor.expand(self._extended_shape() + self.event_shape)

    @property
    def covariance_matrix(self) -> Tensor:
        """The covariance of each pair of elements."""
        return self.scale_tril @ self.scale_tril.mT

    @property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        inverse = self._whitened(minifw.eye(self.event_shape[0]).to(self.loc))
        return inverse.mT @ inverse

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    @property
    def variance(self) -> Tensor:
        return (self.scale_tril**2).sum(-1)

    def _whitened(self, columns: Tensor) -> Tensor:
        return linalg.solve_triangular(self.scale_tril, columns, upper=False)

    def _squared_distance(self, value: Tensor) -> Tensor:
        return (self._whitened((value - self.loc)[..., None]) ** 2).sum((-2, -1))

    def _half_log_det(self) -> Tensor:
        return self.scale_tril.diagonal(0, -2, -1).log().sum(-1)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.loc.new_empty(self._extended_shape(sample_shape)).normal_()
        return self.loc + (self.scale_tril @ noise[..., None])[..., 0]

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_value(value, lambda: ~value.isnan(), "without NaN")
        return (
            -(self.event_shape[0] * _LOG_2_PI + self._squared_distance(value)) / 2
            - self._half_log_det()
        )

    def entropy(self) -> Tensor:
        return self.event_shape[0] * (1 + _LOG_2_PI) / 2 + self._half_log_det()
