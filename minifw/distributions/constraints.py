"""The sets in which parameters and values have to lie.

The classes have PyTorch's private names, since programs ask `isinstance` about them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import minifw
from minifw import Tensor, linalg
from minifw.distributions.utils import alias

__all__ = [
    "Constraint", "MixtureSameFamilyConstraint", "boolean", "cat", "corr_cholesky", "dependent",
    "dependent_property", "greater_than", "greater_than_eq", "half_open_interval", "independent",
    "integer_interval", "interval", "is_dependent", "less_than", "lower_cholesky",
    "lower_triangular", "multinomial", "nonnegative", "nonnegative_integer", "one_hot", "positive",
    "positive_definite", "positive_integer", "positive_semidefinite", "real", "real_vector",
    "simplex", "square", "stack", "symmetric", "unit_interval",
]  # fmt: skip

_SLACK = 1e-6  # for rounding, in what has to be equal


class Constraint:
    """A set of values. Each takes up the last `event_dim` axes of a tensor."""

    is_discrete = False
    event_dim = 0

    def check(self, value: Tensor) -> Tensor:
        """Whether each value is in the set."""
        raise NotImplementedError(f"{type(self).__name__} has no check")

    def __repr__(self) -> str:
        bounds = (f"{name}={x}" for name, x in vars(self).items() if name.endswith("_bound"))
        return f"{type(self).__name__.lstrip('_')}({', '.join(bounds)})"


class _Dependent(Constraint):
    """Stands for a set that depends on other variables. Calling it states what is known of it."""

    def __init__(self, *, is_discrete: Any = NotImplemented, event_dim: Any = NotImplemented):
        self._is_discrete, self._event_dim = is_discrete, event_dim

    def _known(self, name: str) -> Any:
        if (value := getattr(self, f"_{name}")) is NotImplemented:
            raise NotImplementedError(f"the {name} of this dependent constraint is not known")
        return value

    is_discrete: Any = property(lambda self: self._known("is_discrete"))
    event_dim: Any = property(lambda self: self._known("event_dim"))

    def __call__(self, *fn: Any, **known: Any) -> Any:
        before = {"is_discrete": self._is_discrete, "event_dim": self._event_dim}
        return type(self)(*fn, **(before | known))

    def check(self, value: Tensor) -> Tensor:
        raise ValueError("a dependent constraint cannot check a value")


class _DependentProperty(property, _Dependent):
    """A decorator like `property`. Read from the class, it is a dependent constraint."""

    def __init__(self, fn: Callable[[Any], Any] | None = None, **known: Any) -> None:
        property.__init__(self, fn)
        _Dependent.__init__(self, **known)


def is_dependent(constraint: Any) -> bool:
    """Whether the set depends on other variables, and so cannot check a value."""
    return isinstance(constraint, _Dependent)


class _Real(Constraint):
    """All but NaN."""

    def check(self, value: Tensor) -> Tensor:
        return value == value


class _Boolean(Constraint):
    """0 and 1."""

    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        return (value == 0) | (value == 1)


class _FromBelow(Constraint):
    def __init__(self, lower_bound: Any) -> None:
        self.lower_bound = lower_bound


class _FromAbove(Constraint):
    def __init__(self, upper_bound: Any) -> None:
        self.upper_bound = upper_bound


class _Between(Constraint):
    def __init__(self, lower_bound: Any, upper_bound: Any) -> None:
        self.lower_bound, self.upper_bound = lower_bound, upper_bound


class _GreaterThan(_FromBelow):
    """(lower_bound, inf]."""

    def check(self, value: Tensor) -> Tensor:
        return self.lower_bound < value


class _GreaterThanEq(_FromBelow):
    """[lower_bound, inf]."""

    def check(self, value: Tensor) -> Tensor:
        return self.lower_bound <= value


class _LessThan(_FromAbove):
    """[-inf, upper_bound)."""

    def check(self, value: Tensor) -> Tensor:
        return value < self.upper_bound


class _Interval(_Between):
    """[lower_bound, upper_bound]."""

    def check(self, value: Tensor) -> Tensor:
        return (self.lower_bound <= value) & (value <= self.upper_bound)


class _HalfOpenInterval(_Between):
    """[lower_bound, upper_bound)."""

    def check(self, value: Tensor) -> Tensor:
        return (self.lower_bound <= value) & (value < self.upper_bound)


def _whole(value: Tensor, is_within: Tensor) -> Tensor:
    is_integer = isinstance(value, Tensor) and not value.is_floating_point()
    return is_within if is_integer else is_within & (value % 1 == 0)


class _IntegerInterval(_Between):
    """The whole numbers in [lower_bound, upper_bound]."""

    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        return _whole(value, (self.lower_bound <= value) & (value <= self.upper_bound))


class _IntegerGreaterThan(_FromBelow):
    """The whole numbers from lower_bound on."""

    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        return _whole(value, self.lower_bound <= value)


class _OneHot(Constraint):
    """Vectors of a one among zeros."""

    is_discrete, event_dim = True, 1

    def check(self, value: Tensor) -> Tensor:
        return boolean.check(value).all(-1) & (value.sum(-1) == 1)


class _Simplex(Constraint):
    """Vectors of probabilities, which add up to one."""

    event_dim = 1

    def check(self, value: Tensor) -> Tensor:
        excess = value.sum(-1) - 1.0
        slack = max(_SLACK, 2 * minifw.finfo(excess.dtype).eps)
        return (value >= 0).all(-1) & (excess.abs() < slack)


class _Multinomial(_FromAbove):
    """Vectors of counts, which add up to at most upper_bound."""

    is_discrete, event_dim = True, 1

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & (value.sum(-1) <= self.upper_bound)


class _Matrices(Constraint):
    event_dim = 2


class _LowerTriangular(_Matrices):
    """Matrices with zeros above the diagonal."""

    def check(self, value: Tensor) -> Tensor:
        return (value.tril() == value).flatten(-2).all(-1)


class _LowerCholesky(_Matrices):
    """Lower triangular matrices with a positive diagonal."""

    def check(self, value: Tensor) -> Tensor:
        return lower_triangular.check(value) & (value.diagonal(0, -2, -1) > 0).all(-1)


class _CorrCholesky(_Matrices):
    """The Cholesky factors of correlation matrices, whose rows have the length one."""

    def check(self, value: Tensor) -> Tensor:
        slack = 10 * value.shape[-1] * minifw.finfo(value.dtype).eps
        return lower_cholesky.check(value) & ((value.norm(dim=-1) - 1).abs() <= slack).all(-1)


class _Square(_Matrices):
    """Matrices with as many rows as columns."""

    def check(self, value: Tensor) -> Tensor:
        is_square = value.shape[-2] == value.shape[-1]
        return value.new_full(value.shape[:-2], is_square, dtype=minifw.bool)


class _Symmetric(_Square):
    """Matrices that equal their transposes."""

    def check(self, value: Tensor) -> Tensor:
        if value.shape[-2] != value.shape[-1]:
            return square.check(value)
        return value.isclose(value.mT, atol=_SLACK).flatten(-2).all(-1)


def _least_eigenvalue(value: Tensor) -> Tensor:
    """It is -1 for a matrix that is not symmetric."""
    size = min(value.shape[-2:])
    least = linalg.eigvalsh(value[..., :size, :size].double().nan_to_num(0, 0, 0))[..., 0]
    return least.where(symmetric.check(value), -1)


class _PositiveSemidefinite(_Symmetric):
    """Symmetric matrices without a negative eigenvalue."""

    def check(self, value: Tensor) -> Tensor:
        return _least_eigenvalue(value) >= 0


class _PositiveDefinite(_Symmetric):
    """Symmetric matrices whose eigenvalues are positive."""

    def check(self, value: Tensor) -> Tensor:
        return _least_eigenvalue(value) > 0


class _IndependentConstraint(Constraint):
    """Another constraint, with further axes taken as part of one value."""

    is_discrete = alias("base_constraint.is_discrete")

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        self.base_constraint = base_constraint
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims

    event_dim: Any = property(
        lambda self: self.base_constraint.event_dim + self.reinterpreted_batch_ndims
    )

    def check(self, value: Tensor) -> Tensor:
        if value.ndim < self.event_dim:
            raise ValueError(f"a value needs {self.event_dim} axes, but is {list(value.shape)}")
        holds, count = self.base_constraint.check(value), self.reinterpreted_batch_ndims
        return holds.flatten(-count).all(-1) if count else holds

    def __repr__(self) -> str:
        return f"IndependentConstraint({self.base_constraint}, {self.reinterpreted_batch_ndims})"


def _with_axes(constraint: Constraint, count: int) -> Constraint:
    """The constraint with that many further axes in one value, if any."""
    return independent(constraint, count) if count > 0 else constraint


class MixtureSameFamilyConstraint(Constraint):
    """The values that all the components of a mixture allow."""

    is_discrete = alias("base_constraint.is_discrete")
    event_dim = alias("base_constraint.event_dim")

    def __init__(self, base_constraint: Constraint) -> None:
        self.base_constraint = base_constraint

    def check(self, value: Tensor) -> Tensor:
        return self.base_constraint.check(value.unsqueeze(-1 - self.event_dim)).all(-1)

    def __repr__(self) -> str:
        return f"MixtureSameFamilyConstraint({self.base_constraint})"


class _Joined(Constraint):
    def __init__(self, cseq: Iterable[Constraint], dim: int = 0) -> None:
        self.cseq, self.dim = list(cseq), dim
        self.is_discrete = any(part.is_discrete for part in self.cseq)
        self.event_dim = max(part.event_dim for part in self.cseq)

    def _checks(self, pieces: Sequence[Tensor]) -> list[Tensor]:
        return [part.check(piece) for part, piece in zip(self.cseq, pieces, strict=True)]


class _Cat(_Joined):
    """A constraint for each of the runs along `dim`, which have those lengths, or else 1."""

    def __init__(
        self, cseq: Iterable[Constraint], dim: int = 0, lengths: Iterable[int] | None = None
    ) -> None:
        super().__init__(cseq, dim)
        self.lengths = [1] * len(self.cseq) if lengths is None else list(lengths)

    def check(self, value: Tensor) -> Tensor:
        return minifw.cat(self._checks(value.split(self.lengths, self.dim)), self.dim)


class _Stack(_Joined):
    """A constraint for each of the slices along `dim`."""

    def __init__(self, cseq: Iterable[Constraint], dim: int = 0) -> None:
        super().__init__(cseq, dim)
        self.event_dim += self.event_dim + dim < 0

    def check(self, value: Tensor) -> Tensor:
        return minifw.stack(self._checks(value.unbind(self.dim)), self.dim)


dependent = _Dependent()
dependent_property = _DependentProperty
independent, cat, stack, multinomial = _IndependentConstraint, _Cat, _Stack, _Multinomial
greater_than, greater_than_eq, less_than = _GreaterThan, _GreaterThanEq, _LessThan
interval, half_open_interval, integer_interval = _Interval, _HalfOpenInterval, _IntegerInterval

real, boolean = _Real(), _Boolean()
positive, nonnegative, unit_interval = greater_than(0.0), greater_than_eq(0.0), interval(0.0, 1.0)
nonnegative_integer, positive_integer = _IntegerGreaterThan(0), _IntegerGreaterThan(1)
real_vector, simplex, one_hot = independent(real, 1), _Simplex(), _OneHot()
square, symmetric, lower_triangular = _Square(), _Symmetric(), _LowerTriangular()
lower_cholesky, corr_cholesky = _LowerCholesky(), _CorrCholesky()
positive_definite, positive_semidefinite = _PositiveDefinite(), _PositiveSemidefinite()
