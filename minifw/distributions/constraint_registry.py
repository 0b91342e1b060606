"""Transforms from unconstrained numbers onto a constraint's set.

`biject_to(constraint)` is one to one, and has a Jacobian. `transform_to(constraint)` may be
neither, and suits optimisation better.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from minifw import Tensor
from minifw.distributions import constraints, transforms
from minifw.distributions.constraints import Constraint
from minifw.distributions.transforms import AffineTransform, ComposeTransform, Transform

__all__ = ["ConstraintRegistry", "biject_to", "transform_to"]

_Factory = Callable[[Any], Transform]


class ConstraintRegistry:
    """Call it with a constraint, to get the transform that is registered for its class."""

    def __init__(self) -> None:
        self._registry: dict[type, _Factory] = {}

    def register(self, constraint: Any, factory: _Factory | None = None) -> Any:
        """Have `factory(constraint)` make the transforms for a class. It is also a decorator."""
        if factory is None:
            return functools.partial(self.register, constraint)
        kind = constraint if isinstance(constraint, type) else type(constraint)
        if not issubclass(kind, Constraint):
            raise TypeError(f"register: needs a Constraint or its class, but got {constraint!r}")
        self._registry[kind] = factory
        return factory

    def __call__(self, constraint: Constraint) -> Transform:
        if type(constraint) not in self._registry:
            raise NotImplementedError(f"no transform is registered for {type(constraint).__name__}")
        return self._registry[type(constraint)](constraint)


def _onto_ray(end: Any, direction: int) -> Transform:
    return ComposeTransform([transforms.ExpTransform(), AffineTransform(end, direction)])


def _onto_interval(constraint: Any) -> Transform:
    low, high = constraint.lower_bound, constraint.upper_bound
    if not isinstance(width := high - low, Tensor) and (low, high) == (0, 1):
        return transforms.SigmoidTransform()
    return ComposeTransform([transforms.SigmoidTransform(), AffineTransform(low, width)])


def _registry(own: dict[type, _Factory]) -> ConstraintRegistry:
    """A registry of those transforms, and of the ones that both have."""
    registry = ConstraintRegistry()
    registry._registry = own | {
        constraints._Real: lambda _: transforms.identity_transform,
        constraints.greater_than: lambda c: _onto_ray(c.lower_bound, 1),
        constraints.greater_than_eq: lambda c: _onto_ray(c.lower_bound, 1),
        constraints.less_than: lambda c: _onto_ray(c.upper_bound, -1),
        constraints.interval: _onto_interval,
        constraints.half_open_interval: _onto_interval,
        constraints._CorrCholesky: lambda _: transforms.CorrCholeskyTransform(),
        constraints.independent: lambda c: transforms.IndependentTransform(
            registry(c.base_constraint), c.reinterpreted_batch_ndims
        ),
        constraints.cat: lambda c: transforms.CatTransform(map(registry, c.cseq), c.dim, c.lengths),
        constraints.stack: lambda c: transforms.StackTransform(map(registry, c.cseq), c.dim),
    }
    return registry


biject_to = _registry({constraints._Simplex: lambda _: transforms.StickBreakingTransform()})
transform_to = _registry(
    {
        constraints._Simplex: lambda _: transforms.SoftmaxTransform(),
        constraints._LowerCholesky: lambda _: transforms.LowerCholeskyTransform(),
        constraints._PositiveDefinite: lambda _: transforms.PositiveDefiniteTransform(),
        constraints._PositiveSemidefinite: lambda _: transforms.PositiveDefiniteTransform(),
    }
)
