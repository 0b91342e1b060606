"""The base of all distributions."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import minifw
from minifw import Size, Tensor
from minifw.backends import arrays
from minifw.ops.base.value_checks import require


def broadcast_all(*values: Tensor | float) -> list[Tensor]:
    """The parameters as tensors of one shape. Numbers become like the first tensor."""
    model = next((value for value in values if isinstance(value, Tensor)), None)
    like = minifw.zeros(()) if model is None else model
    return list(
        minifw.broadcast_tensors(
            *(v if isinstance(v, Tensor) else like.new_tensor(v) for v in values)
        )
    )


class Distribution:
    """A batch of distributions, of `batch_shape`, over values of `event_shape`.

    A draw of `sample_shape` has the shape `sample_shape + batch_shape + event_shape`. Parameters
    and values are checked, unless `validate_args` is False.
    """

    has_rsample = False
    _validate_args = True
    _parameters: ClassVar[tuple[str, ...]] = ()  # the attributes that start with the batch's axes

    def __init__(
        self,
        batch_shape: Sequence[int] = (),
        event_shape: Sequence[int] = (),
        validate_args: bool | None = None,
    ) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Choose whether distributions check their parameters and values by default."""
        Distribution._validate_args = value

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
        raise NotImplementedError

    @property
    def mode(self) -> Tensor:
        """The most likely value."""
        raise NotImplementedError

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        raise NotImplementedError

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
        raise NotImplementedError(f"{type(self).__name__} has no rsample")

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at a value."""
        raise NotImplementedError

    def entropy(self) -> Tensor:
        """The expected value of -log_prob."""
        raise NotImplementedError

    def perplexity(self) -> Tensor:
        """exp(entropy)."""
        return self.entropy().exp()

    def expand(self, batch_shape: Sequence[int]) -> Self:
        """The same distributions, broadcast to a larger batch."""
        result = copy.copy(self)
        for name in vars(self).keys() & self._parameters:
            part = getattr(self, name)
            own = part.shape if isinstance(part, Tensor) else part.batch_shape
            setattr(result, name, part.expand((*batch_shape, *own[len(self.batch_shape) :])))
        result._batch_shape = Size(batch_shape)
        return result

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        return Size((*sample_shape, *self.batch_shape, *self.event_shape))

    def _require(self, holds: Any, needs: str) -> None:
        """Check that `holds()` is true throughout. A GPU reports a failure at its next read."""
        if not self._validate_args:
            return
        with minifw.no_grad():
            condition = holds()
        with arrays.making_on(condition.device):
            require(condition, f"{type(self).__name__}: needs {needs}", ValueError)

    def _check_value(self, value: Tensor, holds: Any, needs: str) -> None:
        if not isinstance(value, Tensor):
            raise ValueError(
                f"{type(self).__name__}: a value must be a Tensor, not {type(value).__name__}"
            )
        if (
            self._validate_args
            and value.shape[max(value.ndim - len(self.event_shape), 0) :] != self.event_shape
        ):
            raise ValueError(
                f"{type(self).__name__}: value {list(value.shape)} must end in the event shape "
                f"{list(self.event_shape)}"
            )
        self._require(holds, f"values {needs}")

    def __repr__(self) -> str:
        parts = ((name, vars(self)[name]) for name in self._parameters if name in vars(self))
        shown = (
            f"{name}: {x if not isinstance(x, Tensor) or x.numel() == 1 else x.shape}"
            for name, x in parts
        )
        return f"{type(self).__name__}({', '.join(shown)})"
