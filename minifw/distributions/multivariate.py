"""Normal distributions over vectors, and distributions over their covariances and correlations."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import minifw
from minifw import Size, Tensor, linalg
from minifw.distributions import constraints
from minifw.distributions.constraints import positive, positive_definite, real_vector
from minifw.distributions.distribution import Distribution, ExponentialFamily, validated
from minifw.distributions.utils import _LOG_2_PI, alias, broadcast_all, lazy_property
from minifw.ops.variates import _standard_gamma

_FORMS = {
    "covariance_matrix": positive_definite,
    "precision_matrix": positive_definite,
    "scale_tril": constraints.lower_cholesky,
}


def _log_diagonal(matrix: Tensor) -> Tensor:
    return matrix.diagonal(0, -2, -1).log()


def _eye(matrix: Tensor) -> Tensor:
    return minifw.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)


def _solved(lower: Tensor, columns: Tensor) -> Tensor:
    return linalg.solve_triangular(lower, columns, upper=False)


def _factor_of_inverse(matrix: Tensor) -> Tensor:
    """With the axes reversed, the Cholesky factor is an upper one, whose inverse is wanted."""
    return _solved(linalg.cholesky(matrix.flip(-2, -1)).flip(-2, -1).mT, _eye(matrix))


class _WithCovariance(Distribution):
    """Has a covariance in three forms. It computes with a factor that the batch may share."""

    _batched = tuple(_FORMS)

    def _given_form(self, *matrices: Tensor | None) -> tuple[str, Tensor]:
        given = [(name, m) for name, m in zip(_FORMS, matrices, strict=True) if m is not None]
        if len(given) != 1 or given[0][1].ndim < 2 or len(set(given[0][1].shape[-2:])) != 1:
            raise ValueError(
                f"{type(self).__name__}: needs exactly one of covariance_matrix, precision_matrix "
                "and scale_tril, of the shape [..., n, n]"
            )
        return given[0]

    def _factorize(self, name: str, matrix: Tensor) -> None:
        """Keep a form. That it can be factorised shows cheaply that it is positive-definite."""
        is_factor = name == "scale_tril"
        if self._validate_args:
            shape = constraints.lower_cholesky if is_factor else constraints.symmetric
            self._require(f"parameter {name}", matrix, shape)
        factor_of = _factor_of_inverse if name == "precision_matrix" else linalg.cholesky
        try:
            self._unbroadcasted_scale_tril = matrix if is_factor else factor_of(matrix)
        except linalg.LinAlgError:
            raise ValueError(f"{type(self).__name__}: {name} must be positive-definite") from None
        setattr(self, name, self._for_the_batch(matrix))

    def _for_the_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand(self.batch_shape + matrix.shape[-2:])

    @lazy_property
    def _unbroadcasted_scale_tril(self) -> Tensor:
        return vars(self)["scale_tril"]  # all that the pickles of earlier versions have

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of the covariance."""
        return self._for_the_batch(self._unbroadcasted_scale_tril)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariance of each pair of elements."""
        return self._for_the_batch((factor := self._unbroadcasted_scale_tril) @ factor.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        inverse = _solved(self._unbroadcasted_scale_tril, _eye(self._unbroadcasted_scale_tril))
        return self._for_the_batch(inverse.mT @ inverse)

    def _half_log_det(self) -> Tensor:
        return _log_diagonal(self._unbroadcasted_scale_tril).sum(-1)

    def _squared_lengths(self, columns: Tensor) -> Tensor:
        """c @ precision_matrix @ c, for each column c."""
        return (_solved(self._unbroadcasted_scale_tril, columns) ** 2).sum(-2)


class _Gaussian(_WithCovariance):
    loc: Tensor
    support, has_rsample = real_vector, True
    mean = mode = alias("loc")

    def _mixed_noise(self, factor: Tensor, sample_shape: Sequence[int]) -> Tensor:
        rows = self.loc.new_empty(*sample_shape, *self.batch_shape, 1, factor.shape[-1]).normal_()
        return (rows @ factor.mT).squeeze(-2)

    def _squared_distance(self, value: Tensor) -> Tensor:
        """All the values that share a matrix become its columns, so that it is solved only once."""
        offsets, own = value - self.loc, self._unbroadcasted_batch_ndim()
        shared = offsets.shape[: offsets.ndim - own - 1]
        columns = offsets.reshape(math.prod(shared), *offsets.shape[len(shared) :]).movedim(0, -1)
        return self._squared_lengths(columns).movedim(-1, 0).reshape(offsets.shape[:-1])

    def _unbroadcasted_batch_ndim(self) -> int:
        return self._unbroadcasted_scale_tril.ndim - 2

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        spread = self.event_shape[0] * _LOG_2_PI + self._squared_distance(value)
        return -spread / 2 - self._half_log_det()

    def entropy(self) -> Tensor:
        entropy = self.event_shape[0] * (1 + _LOG_2_PI) / 2 + self._half_log_det()
        return entropy.expand(self.batch_shape)


class MultivariateNormal(_Gaussian):
    """The normal distribution over vectors, with mean `loc`.

    Give one of the covariance, its inverse, and its lower Cholesky factor `scale_tril`.
    """

    arg_constraints = {"loc": real_vector, **_FORMS}

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = self._given_form(covariance_matrix, precision_matrix, scale_tril)
        if loc.shape[-1:] != matrix.shape[-1:]:
            raise ValueError(
                f"MultivariateNormal: loc {list(loc.shape)} and {name} {list(matrix.shape)} must "
                "end in the same size"
            )
        self.loc = loc.expand(minifw.broadcast_shapes(loc.shape, matrix.shape[:-1]))
        super().__init__(self.loc.shape[:-1], loc.shape[-1:], validate_args)
        self._factorize(name, matrix)

    @property
    def variance(self) -> Tensor:
        return (self._unbroadcasted_scale_tril**2).sum(-1).expand(self.loc.shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.loc + self._mixed_noise(self._unbroadcasted_scale_tril, sample_shape)

    def _precision_diagonal(self) -> Tensor:
        return self._squared_lengths(_eye(self.loc))

    def _trace_under(self, other: Any) -> Tensor:
        """The trace of other.precision_matrix @ self.covariance_matrix."""
        return other._squared_lengths(self._unbroadcasted_scale_tril).sum(-1)


class LowRankMultivariateNormal(_Gaussian):
    """The normal distribution with the covariance cov_factor @ cov_factor.mT + diag(cov_diag).

    Its density takes time in proportion to the length of the vectors, by Woodbury's identity.
    """

    arg_constraints = {
        "loc": real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(positive, 1),
    }

    def __init__(
        self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None
    ) -> None:
        if not loc.ndim or not loc.shape[-1:] == cov_factor.shape[-2:-1] == cov_diag.shape[-1:]:
            raise ValueError(
                "LowRankMultivariateNormal: needs loc [..., n], cov_factor [..., n, rank] and "
                f"cov_diag [..., n], but got {[list(x.shape) for x in (loc, cov_factor, cov_diag)]}"
            )
        shape = minifw.broadcast_shapes(loc.shape, cov_factor.shape[:-1], cov_diag.shape)
        self.loc, self.cov_diag = loc.expand(shape), cov_diag.expand(shape)
        self.cov_factor = cov_factor.expand(*shape, -1)
        super().__init__(shape[:-1], shape[-1:], validate_args)
        self._unbroadcasted_cov_factor, self._unbroadcasted_cov_diag = cov_factor, cov_diag
        scaled = cov_factor.mT / cov_diag[..., None, :]
        self._capacitance_tril = linalg.cholesky(_eye(cov_factor) + scaled @ cov_factor)
        # The precision is diag(1 / cov_diag), less the product of this one's transpose and itself.
        self._correction = _solved(self._capacitance_tril, scaled)

    @lazy_property
    def _unbroadcasted_scale_tril(self) -> Tensor:
        # With the diagonal divided out, no eigenvalue is below 1.
        root = self._unbroadcasted_cov_diag.sqrt()[..., None]
        factor = self._unbroadcasted_cov_factor / root
        return root * linalg.cholesky(factor @ factor.mT + _eye(self.loc))

    @property
    def variance(self) -> Tensor:
        return (self._unbroadcasted_cov_factor**2).sum(-1) + self.cov_diag

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shared = self._mixed_noise(self._unbroadcasted_cov_factor, sample_shape)
        own = self._blank(self.loc, sample_shape).normal_() * self._unbroadcasted_cov_diag.sqrt()
        return self.loc + shared + own

    def _unbroadcasted_batch_ndim(self) -> int:
        return self._correction.ndim - 2

    def _half_log_det(self) -> Tensor:
        diagonal = self._unbroadcasted_cov_diag.log().sum(-1) / 2
        return diagonal + _log_diagonal(self._capacitance_tril).sum(-1)

    def _squared_lengths(self, columns: Tensor) -> Tensor:
        diagonal = (columns**2 / self._unbroadcasted_cov_diag[..., None]).sum(-2)
        return diagonal - ((self._correction @ columns) ** 2).sum(-2)

    def _precision_diagonal(self) -> Tensor:
        return 1 / self._unbroadcasted_cov_diag - (self._correction**2).sum(-2)

    def _trace_under(self, other: Any) -> Tensor:
        diagonal = (other._precision_diagonal() * self._unbroadcasted_cov_diag).sum(-1)
        return diagonal + other._squared_lengths(self._unbroadcasted_cov_factor).sum(-1)


def _halves(df: Tensor, size: int) -> Tensor:
    """df / 2, (df - 1) / 2 and so on, along a new last axis."""
    return (df[..., None] - minifw.arange(size, dtype=df.dtype, device=df.device)) / 2


def _bartlett_factor(df: Tensor, shape: Size) -> Tensor:
    """The Cholesky factors of draws from `Wishart(df, eye)`."""
    squares = 2 * _standard_gamma(_halves(df, shape[-1]).expand(shape[:-1]))
    return df.new_empty(shape).normal_().tril(-1) + squares.sqrt().diag_embed()


class Wishart(_WithCovariance, ExponentialFamily):
    """The sum of the outer products of `df` normal vectors with that covariance, and mean zero."""

    support, has_rsample = positive_definite, True

    def __init__(
        self,
        df: Tensor | float,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = self._given_form(covariance_matrix, precision_matrix, scale_tril)
        self.df = broadcast_all(df, matrix[..., 0, 0])[0].to(matrix.dtype)
        super().__init__(self.df.shape, matrix.shape[-2:], validate_args)
        self._factorize(name, matrix)

    @property
    def arg_constraints(self) -> dict[str, Any]:
        return {**_FORMS, "df": constraints.greater_than(self.event_shape[0] - 1)}

    @property
    def mean(self) -> Tensor:
        return self.df[..., None, None] * self.covariance_matrix

    @property
    def mode(self) -> Tensor:
        excess = self.df[..., None, None] - self.event_shape[0] - 1
        return excess.where(excess > 0, math.nan) * self.covariance_matrix

    @property
    def variance(self) -> Tensor:
        diagonal = self.covariance_matrix.diagonal(0, -2, -1)
        products = diagonal[..., None] * diagonal[..., None, :]
        return self.df[..., None, None] * (self.covariance_matrix**2 + products)

    def rsample(
        self, sample_shape: Sequence[int] = (), max_try_correction: int | None = None
    ) -> Tensor:
        """A draw that rounds to a singular matrix is repeated, by default up to 10 times."""

        def draw() -> Tensor:
            standard = _bartlett_factor(self.df, self._extended_shape(sample_shape))
            return (factor := self._unbroadcasted_scale_tril @ standard) @ factor.mT

        result = draw()
        for _ in range(10 if max_try_correction is None else max_try_correction):
            if (is_fit := self.support.check(result.detach())).all():
                break
            result = result.where(is_fit[..., None, None], draw())
        return result

    def _mean_log_prob(self, other: Any) -> Tensor:
        """The mean of other.log_prob(x), for x from this one."""
        size = self.event_shape[0]
        standard = _halves(self.df, size).digamma().sum(-1) + size * math.log(2)
        trace = self.df * other._squared_lengths(self._unbroadcasted_scale_tril).sum(-1)
        return other._log_prob_from(standard + 2 * self._half_log_det(), trace)

    def _log_prob_from(self, log_det: Tensor, trace: Tensor) -> Tensor:
        """The log-density, given log det(x) and the trace of precision_matrix @ x."""
        size = self.event_shape[0]
        log_integral = self.df * (size * math.log(2) / 2 + self._half_log_det())
        return (
            ((self.df - size - 1) * log_det - trace) / 2
            - log_integral
            - (self.df / 2).mvlgamma(size)
        )

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        trace = (self.precision_matrix * value).sum((-2, -1))
        return self._log_prob_from(linalg.slogdet(value)[1], trace)

    def entropy(self) -> Tensor:
        return -self._mean_log_prob(self)


class LKJCholesky(Distribution):
    """Cholesky factors of correlation matrices whose density goes as det^(concentration - 1)."""

    arg_constraints, support = {"concentration": positive}, constraints.corr_cholesky

    def __init__(
        self, dim: int, concentration: Tensor | float = 1.0, validate_args: bool | None = None
    ) -> None:
        if dim < 2:
            raise ValueError(f"LKJCholesky: dim must be at least 2, but is {dim}")
        self.dim, (self.concentration,) = dim, broadcast_all(concentration)
        super().__init__(self.concentration.shape, (dim, dim), validate_args)

    @property
    def _df(self) -> Tensor:
        """These are the correlations of `Wishart(df, eye)`."""
        return 2 * self.concentration + (self.dim - 1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        factor = _bartlett_factor(self._df.detach(), self._extended_shape(sample_shape))
        return factor / factor.norm(dim=-1, keepdim=True)

    @validated
    def log_prob(self, value: Tensor) -> Tensor:
        halves = _halves(self._df, self.dim)
        rows = (2 * halves - 2) * _log_diagonal(value) - halves.lgamma() + halves[..., :1].lgamma()
        return rows[..., 1:].sum(-1) - self.dim * (self.dim - 1) / 4 * math.log(math.pi)
