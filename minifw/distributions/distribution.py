"""The bases of all distributions."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self, TypeVar, cast

import minifw
from minifw import Size, Tensor
from minifw.autograd.grad_mode import thread
from minifw.backends import arrays
from minifw.distributions.constraints import Constraint, is_dependent
from minifw.distributions.utils import _sum_rightmost, lazy_property
from minifw.ops.base.value_checks import require

_Method = TypeVar("_Method", bound=Callable[..., Tensor])


def validated(method: _Method) -> _Method:
    """Has a method such as `log_prob` check its value first, if the distribution validates."""

    @functools.wraps(method)
    def checking(self: Distribution, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return method(self, value)

    return cast(_Method, checking)


def _outline(constraint: Constraint) -> str:
    """A constraint in words, without the bounds that are tensors, which would have to be read."""
    if base := getattr(constraint, "base_constraint", None):
        return _outline(base)
    bounds = (f"{name}={x}" for name, x in vars(constraint).items() if type(x) in (int, float))
    return f"{type(constraint).__name__.lstrip('_')}({', '.join(bounds)})"


class Distribution:
    """A batch of distributions, of `batch_shape`, over values of `event_shape`.

    A draw of `sample_shape` has the shape `sample_shape + batch_shape + event_shape`. Parameters
    are checked against `arg_constraints` and values against `support`, unless `validate_args` is
    False.
    """

    has_rsample = False
    has_enumerate_support = False
    _validate_args = __debug__
    # Besides those in `arg_constraints`, the attributes that start with the batch's axes.
    _batched: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self,
        batch_shape: Sequence[int] = (),
        event_shape: Sequence[int] = (),
        validate_args: bool | None = None,
    ) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            for name, constraint in (self._declared("arg_constraints") or {}).items():
                if not is_dependent(constraint) and (name in vars(self) or not self._is_lazy(name)):
                    self._require(f"parameter {name}", getattr(self, name), constraint)
        super().__init__()  # a subclass may be a Module too

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Choose whether distributions check their parameters and values by default."""
        if value not in (True, False):
            raise ValueError(f"set_default_validate_args: needs True or False, but got {value!r}")
        Distribution._validate_args = value

    @property
    def arg_constraints(self) -> dict[str, Any]:
        """The set that each parameter has to lie in, by name."""
        raise self._lacks("arg_constraints")

    @property
    def support(self) -> Any:
        """The set of the values, as a constraint."""
        raise self._lacks("support")

    @property
    def batch_shape(self) -> Size:
        """The shape of the batch of distributions."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one value."""
        return self._event_shape

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        raise self._lacks("mean")

    @property
    def mode(self) -> Tensor:
        """The most likely value."""
        raise self._lacks("mode")

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        """The square root of the variance."""
        return self.variance.sqrt()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Random values, which have no gradient."""
        with minifw.no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Random values, as a differentiable function of the parameters and of noise."""
        raise self._lacks("rsample")

    def sample_n(self, n: int) -> Tensor:
        """The former spelling of `sample((n,))`."""
        warnings.warn("sample_n(n) is deprecated; use sample((n,))", FutureWarning, stacklevel=2)
        return self.sample((n,))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at a value."""
        raise self._lacks("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a value that is not above the given one."""
        raise self._lacks("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        raise self._lacks("icdf")

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """All the values, along a first axis. Without `expand` the batch's axes have the size 1."""
        values = self._all_values()
        values = values.reshape(len(values), *[1] * len(self.batch_shape), *self.event_shape)
        return values.expand(self._extended_shape((-1,))) if expand else values

    def _all_values(self) -> Tensor:
        raise self._lacks("enumerate_support")

    def entropy(self) -> Tensor:
        """The expected value of -log_prob."""
        raise self._lacks("entropy")

    def perplexity(self) -> Tensor:
        """exp(entropy)."""
        return self.entropy().exp()

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Self:
        """The same distributions, broadcast to a larger batch.

        A subclass with an `__init__` of its own overrides this. It sets its own attributes on
        `_get_checked_instance(cls, _instance)`, and hands that on as `_instance`.
        """
        built_in = next(cls for cls in type(self).__mro__ if cls.__module__.startswith("minifw."))
        result = self._get_checked_instance(built_in, _instance)
        for name, part in vars(self).items():
            if name not in vars(result) and name in (*self._batched, *self.arg_constraints):
                own = part.shape if isinstance(part, Tensor) else part.batch_shape
                part = part.expand((*batch_shape, *own[len(self.batch_shape) :]))
            vars(result).setdefault(name, part)
        result._batch_shape = Size(batch_shape)
        return result

    def _get_checked_instance(self, cls: type[Any], _instance: Any = None) -> Any:
        """A blank object for the `expand` of that class to fill."""
        if _instance is None and type(self).__init__ is not cls.__init__:
            raise NotImplementedError(
                f"{type(self).__name__} has an __init__ of its own, so it has to define expand too"
            )
        return self.__new__(type(self)) if _instance is None else _instance

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _blank(self, like: Tensor, sample_shape: Sequence[int]) -> Tensor:
        """A tensor to fill with the noise for a draw."""
        return like.new_empty(self._extended_shape(sample_shape))

    def _lacks(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {name}")

    def _is_lazy(self, name: str) -> bool:
        return isinstance(getattr(type(self), name, None), lazy_property)

    def _declared(self, name: str) -> Any:
        """What validation goes by, or None with a warning if a subclass has left it out."""
        try:
            return getattr(self, name)
        except NotImplementedError:
            advice = f"does not define `{name}`; set it, or pass validate_args=False"
            warnings.warn(f"{type(self).__name__} {advice}", stacklevel=4)

    def _require(self, what: str, value: Tensor, constraint: Constraint) -> None:
        """Check that a tensor meets a constraint. A GPU reports a failure at its next read."""
        with minifw.no_grad():
            holds = minifw.as_tensor(constraint.check(value))
        if holds.is_cpu and not thread.modes and holds._array.all():  # spare making the words
            return
        complaint = f"Expected {what} of distribution {type(self).__name__} to satisfy the "
        complaint += f"constraint {_outline(constraint)}, but found invalid values"
        with arrays.making_on(holds.device):
            require(holds, complaint, ValueError)

    def _validate_sample(self, value: Tensor) -> None:
        name, shape = type(self).__name__, self._extended_shape()
        if not isinstance(value, Tensor):
            raise ValueError(f"{name}: a value must be a Tensor, not {type(value).__name__}")
        sizes = zip(reversed(value.shape), reversed(shape), strict=False)
        event = value.shape[max(value.ndim - len(self._event_shape), 0) :]
        if event != self._event_shape or any(1 != a != b != 1 for a, b in sizes):
            raise ValueError(
                f"{name}: value {list(value.shape)} must broadcast with {list(shape)}, and end in "
                f"the event shape {list(self._event_shape)}"
            )
        if (support := self._declared("support")) is not None:
            self._require("value argument", value, support)

    def __repr__(self) -> str:
        names = (
            ()
            if type(self).arg_constraints is Distribution.arg_constraints
            else self.arg_constraints
        )
        parts = ((name, vars(self)[name]) for name in names if name in vars(self))
        shown = (
            f"{name}: {x if not isinstance(x, Tensor) or x.numel() == 1 else x.shape}"
            for name, x in parts
        )
        return f"{type(self).__name__}({', '.join(shown)})"


class ExponentialFamily(Distribution):
    """Distributions with the density exp(<t(x), θ> - F(θ) + k(x)).

    A subclass that gives θ as `_natural_params`, F as `_log_normalizer` and the mean of k(x) as
    `_mean_carrier_measure` has its entropy and its KL divergence worked out from them. The built-in
    ones have formulas instead.
    """

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        raise self._lacks("_natural_params")

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        raise self._lacks("_log_normalizer")

    @property
    def _mean_carrier_measure(self) -> Tensor | float:
        raise self._lacks("_mean_carrier_measure")

    def _mean_log_prob(self, other: ExponentialFamily) -> Tensor:
        """The mean of other.log_prob(x) - k(x), for x from this one. That of t(x) is F's slope."""
        with minifw.enable_grad():
            own = [x.clone().requires_grad_() for x in self._natural_params]
            means = minifw.autograd.grad(self._log_normalizer(*own).sum(), own, create_graph=True)
        total = -other._log_normalizer(*other._natural_params)
        for parameter, mean in zip(other._natural_params, means, strict=True):
            total = total + _sum_rightmost(parameter * mean, mean.ndim - len(self.batch_shape))
        return total

    def entropy(self) -> Tensor:
        return -self._mean_log_prob(self) - self._mean_carrier_measure
