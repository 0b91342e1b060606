"""Invertible functions that know their Jacobians, with which to reshape a distribution."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import minifw
from minifw import Size, Tensor, linalg
from minifw.distributions import constraints
from minifw.distributions.constraints import Constraint, _with_axes, dependent_property
from minifw.distributions.utils import (
    _sum_rightmost,
    alias,
    broadcast_all,
    triangle_side,
    tril_matrix_to_vec,
    vec_to_tril_matrix,
)
from minifw.nn import functional as F

if TYPE_CHECKING:
    from minifw.distributions.distribution import Distribution

__all__ = [
    "AbsTransform", "AffineTransform", "CatTransform", "ComposeTransform", "CorrCholeskyTransform",
    "CumulativeDistributionTransform", "ExpTransform", "IndependentTransform",
    "LowerCholeskyTransform", "PositiveDefiniteTransform", "PowerTransform", "ReshapeTransform",
    "SigmoidTransform", "SoftmaxTransform", "SoftplusTransform", "StackTransform",
    "StickBreakingTransform", "TanhTransform", "Transform", "identity_transform",
]  # fmt: skip


class Transform:
    """A function from `domain` to `codomain`.

    A subclass gives those two, `_call`, `_inverse` and `log_abs_det_jacobian`. With `cache_size=1`
    it remembers the last pair, so that `t.inv(t(x))` is x even where the inverse would round badly.
    """

    bijective = False
    domain: Constraint
    codomain: Constraint

    def __init__(self, cache_size: int = 0) -> None:
        self._set_cache(cache_size)
        super().__init__()  # a transform with parameters is a Module too

    def _set_cache(self, cache_size: int) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"{type(self).__name__}: cache_size must be 0 or 1, not {cache_size}")
        self._cache_size = cache_size
        self._cached_x_y: tuple[Any, Any] = None, None

    def with_cache(self, cache_size: int = 1) -> Transform:
        """The same function, with a cache of that size."""
        if cache_size == self._cache_size:
            return self
        (result := copy.copy(self))._set_cache(cache_size)
        return result

    @property
    def event_dim(self) -> int:
        """How many of the last axes it mixes, if that is the same on both sides."""
        if self.domain.event_dim != self.codomain.event_dim:
            raise ValueError(f"{self}: use domain.event_dim or codomain.event_dim, which differ")
        return self.domain.event_dim

    @property
    def inv(self) -> Transform:
        """The inverse function."""
        return _InverseTransform(self)

    @property
    def sign(self) -> Any:
        """1 if it is a rising function of one number, and -1 if a falling one."""
        raise NotImplementedError(f"{type(self).__name__} has no sign")

    def __call__(self, x: Tensor) -> Tensor:
        if not self._cache_size:
            return self._call(x)
        if x is not (pair := self._cached_x_y)[0]:
            pair = self._cached_x_y = x, self._call(x)
        return pair[1]

    def _inv_call(self, y: Tensor) -> Tensor:
        if not self._cache_size:
            return self._inverse(y)
        if y is not (pair := self._cached_x_y)[1]:
            pair = self._cached_x_y = self._inverse(y), y
        return pair[0]

    def _call(self, x: Tensor, /) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no _call")

    def _inverse(self, y: Tensor, /) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no _inverse")

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """log |det dy/dx|, given both the input and the output."""
        raise NotImplementedError(f"{type(self).__name__} has no log_abs_det_jacobian")

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        """The shape of the output, for an input of that shape."""
        return shape

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        """The shape of the input, for an output of that shape."""
        return shape

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


def _same(x: Any, y: Any) -> bool:
    if isinstance(x, Tensor) and isinstance(y, Tensor):
        return x is y or bool((x == y).all())
    return not isinstance(x, Tensor) and not isinstance(y, Tensor) and x == y


class _Comparable(Transform):
    """Two are equal if they are of one kind, and agree in the attributes `_defined_by`."""

    _defined_by: tuple[str, ...] = ()

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            _same(getattr(self, name), getattr(other, name)) for name in self._defined_by
        )


def _split_shape(owner: Transform, shape: Sequence[int], count: int) -> tuple[Size, Size]:
    """The axes before the last `count`, and those."""
    if len(shape) < count:
        raise ValueError(f"{type(owner).__name__}: needs {count} axes, but got {list(shape)}")
    return Size(shape[: len(shape) - count]), Size(shape[len(shape) - count :])


class _InverseTransform(_Comparable):
    """What `Transform.inv` gives. It shares that transform's cache."""

    _defined_by = ("_inv",)
    inv, bijective, sign = alias("_inv"), alias("_inv.bijective"), alias("_inv.sign")
    domain, codomain = alias("_inv.codomain"), alias("_inv.domain")
    forward_shape, inverse_shape = alias("_inv.inverse_shape"), alias("_inv.forward_shape")

    def __init__(self, transform: Transform) -> None:
        super().__init__(transform._cache_size)
        self._inv = transform

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self._inv.with_cache(cache_size).inv

    def __call__(self, x: Tensor) -> Tensor:
        return self._inv._inv_call(x)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._inv.log_abs_det_jacobian(y, x)

    def __repr__(self) -> str:
        return f"_InverseTransform({self._inv})"


class ComposeTransform(_Comparable):
    """Several transforms, one after another."""

    _defined_by = ("parts",)

    def __init__(self, parts: Iterable[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = [part.with_cache(cache_size) if cache_size else part for part in parts]

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self if cache_size == self._cache_size else ComposeTransform(self.parts, cache_size)

    @dependent_property(is_discrete=False)
    def domain(self) -> Constraint:
        """The first part's, with all the axes that any part mixes."""
        return self.inv.codomain

    @dependent_property(is_discrete=False)
    def codomain(self) -> Constraint:
        """The last part's, with all the axes that any part mixes."""
        count, last = 0, self.parts[-1].codomain if self.parts else constraints.real
        for part in self.parts:
            count = max(count - part.domain.event_dim, 0) + part.codomain.event_dim
        return _with_axes(last, count - last.event_dim)

    @property
    def bijective(self) -> bool:  # type: ignore[override]
        """Whether every part is one to one."""
        return all(part.bijective for part in self.parts)

    @property
    def sign(self) -> Any:
        return math.prod(part.sign for part in self.parts)

    @property
    def inv(self) -> Transform:
        return ComposeTransform([part.inv for part in reversed(self.parts)])

    def __call__(self, x: Tensor) -> Tensor:
        return functools.reduce(lambda x, part: part(x), self.parts, x)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms, count = [], self.domain.event_dim
        for k, part in enumerate(self.parts, 1):
            before, x = x, y if k == len(self.parts) else part(x)
            others = count - part.domain.event_dim
            terms.append(_sum_rightmost(part.log_abs_det_jacobian(before, x), others))
            count = others + part.codomain.event_dim
        return sum(terms[1:], terms[0]) if terms else minifw.zeros_like(x)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return functools.reduce(lambda shape, part: part.forward_shape(shape), self.parts, shape)

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self.inv.forward_shape(shape)

    def __repr__(self) -> str:
        return "ComposeTransform(\n    " + ",\n    ".join(map(repr, self.parts)) + "\n)"


identity_transform = ComposeTransform([])


class IndependentTransform(Transform):
    """Another transform, whose Jacobian is summed over that many further axes."""

    bijective, sign = alias("base_transform.bijective"), alias("base_transform.sign")
    _call, _inverse = alias("base_transform"), alias("base_transform.inv")
    forward_shape = alias("base_transform.forward_shape")
    inverse_shape = alias("base_transform.inverse_shape")

    def __init__(
        self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.base_transform = base_transform
        self.reinterpreted_batch_ndims = count = reinterpreted_batch_ndims
        self.domain = constraints.independent(base_transform.domain, count)
        self.codomain = constraints.independent(base_transform.codomain, count)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms = self.base_transform.log_abs_det_jacobian(x, y)
        return _sum_rightmost(terms, self.reinterpreted_batch_ndims)

    def __repr__(self) -> str:
        return f"IndependentTransform({self.base_transform}, {self.reinterpreted_batch_ndims})"


class ReshapeTransform(Transform):
    """Turns the last axes from `in_shape` into `out_shape`."""

    bijective = True

    def __init__(
        self, in_shape: Sequence[int], out_shape: Sequence[int], cache_size: int = 0
    ) -> None:
        if math.prod(in_shape) != math.prod(out_shape):
            raise ValueError(f"ReshapeTransform: {list(in_shape)} cannot become {list(out_shape)}")
        super().__init__(cache_size)
        self.in_shape, self.out_shape = Size(in_shape), Size(out_shape)
        self.domain = constraints.independent(constraints.real, len(in_shape))
        self.codomain = constraints.independent(constraints.real, len(out_shape))

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self.inverse_shape(y.shape))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(self._batch(x.shape, self.in_shape))

    def _batch(self, shape: Sequence[int], event: Size) -> Size:
        batch, last = _split_shape(self, shape, len(event))
        if last != event:
            raise ValueError(f"ReshapeTransform: {list(shape)} must end in {list(event)}")
        return batch

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._batch(shape, self.in_shape) + self.out_shape

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._batch(shape, self.out_shape) + self.in_shape


class _Rising(_Comparable):
    """A rising function of each real number."""

    domain, bijective, sign = constraints.real, True, 1


class ExpTransform(_Rising):
    """y = exp(x)."""

    codomain = constraints.positive
    _call, _inverse = staticmethod(minifw.exp), staticmethod(minifw.log)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


def _inside_unit_interval(y: Tensor) -> Tensor:
    limits = minifw.finfo(y.dtype)
    return y.clamp(limits.tiny, 1 - limits.eps)


class SigmoidTransform(_Rising):
    """y = sigmoid(x), kept off 0 and 1."""

    codomain = constraints.unit_interval

    def _call(self, x: Tensor) -> Tensor:
        return _inside_unit_interval(x.sigmoid())

    def _inverse(self, y: Tensor) -> Tensor:
        return _inside_unit_interval(y).logit()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return F.logsigmoid(x) + F.logsigmoid(-x)


class SoftplusTransform(_Rising):
    """y = log(1 + exp(x))."""

    codomain = constraints.positive
    _call = staticmethod(F.softplus)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + (-(-y).expm1()).log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return F.logsigmoid(x)


def _log_tanh_slope(x: Tensor) -> Tensor:
    return 2 * (math.log(2) - x + F.logsigmoid(2 * x))


class TanhTransform(_Rising):
    """y = tanh(x). That rounds to 1 early, so give it a cache to take the density of a sample."""

    codomain = constraints.interval(-1.0, 1.0)
    _call, _inverse = staticmethod(minifw.tanh), staticmethod(minifw.atanh)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _log_tanh_slope(x)


class AbsTransform(_Comparable):
    """y = |x|. The inverse takes the positive root."""

    domain, codomain = constraints.real, constraints.positive
    _call = staticmethod(minifw.abs)

    def _inverse(self, y: Tensor) -> Tensor:
        return y


class _Broadcasting(_Comparable):
    """A monotonic function of each element, with parameters that broadcast against it."""

    bijective = True

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        own = (getattr(getattr(self, name), "shape", ()) for name in self._defined_by)
        return minifw.broadcast_shapes(shape, *own)

    inverse_shape = forward_shape


class PowerTransform(_Broadcasting):
    """y = x ** exponent."""

    _defined_by = ("exponent",)
    domain = codomain = constraints.positive

    def __init__(self, exponent: Tensor | float, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        (self.exponent,) = broadcast_all(exponent)

    @property
    def sign(self) -> Tensor:
        return self.exponent.sign()

    def _call(self, x: Tensor) -> Tensor:
        return x**self.exponent

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** (1 / self.exponent)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (self.exponent * y / x).abs().log()


class AffineTransform(_Broadcasting):
    """y = loc + scale * x. The Jacobian is summed over the last `event_dim` axes."""

    _defined_by = ("loc", "scale", "event_dim")

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, event_dim: int = 0, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.loc, self.scale = loc, scale
        self.domain = self.codomain = _with_axes(constraints.real, event_dim)

    @property
    def sign(self) -> Any:
        scale = self.scale
        return scale.sign() if isinstance(scale, Tensor) else int(scale > 0) - int(scale < 0)

    def _call(self, x: Tensor) -> Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        if not isinstance(scale := self.scale, Tensor):
            scale = x.new_full((), scale, dtype=minifw.result_type(x, 1.0))
        return _sum_rightmost(scale.abs().log().expand(self.forward_shape(x.shape)), self.event_dim)


class CumulativeDistributionTransform(Transform):
    """y = distribution.cdf(x), which makes that distribution uniform."""

    bijective, sign = True, 1
    domain, codomain = alias("distribution.support"), constraints.unit_interval
    _call, _inverse = alias("distribution.cdf"), alias("distribution.icdf")

    def __init__(self, distribution: Distribution, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.distribution = distribution

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self.distribution.log_prob(x)


class SoftmaxTransform(_Comparable):
    """y = softmax(x) along the last axis. It is not one to one."""

    domain, codomain = constraints.real_vector, constraints.simplex
    _inverse = staticmethod(minifw.log)

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)


def _left_over(kept: Tensor) -> Tensor:
    """What is left of a stick before each cut, and at the end, if the cuts keep those fractions."""
    return F.pad(kept.cumprod(-1), (1, 0), value=1)


def _sums_to_the_end(x: Tensor) -> Tensor:
    return x.flip(-1).cumsum(-1).flip(-1)


class StickBreakingTransform(_Comparable):
    """From n real numbers to n + 1 probabilities: each breaks a share off what is left of 1."""

    domain, codomain, bijective = constraints.real_vector, constraints.simplex, True

    @staticmethod
    def _even_odds(x: Tensor) -> Tensor:
        """The log-odds of the shares that make all pieces equal, which zeros stand for."""
        return -minifw.arange(x.shape[-1], 0, -1, dtype=x.dtype, device=x.device).log()

    def _call(self, x: Tensor) -> Tensor:
        shares = _inside_unit_interval((x + self._even_odds(x)).sigmoid())
        return F.pad(shares, (0, 1), value=1) * _left_over(1 - shares)

    def _inverse(self, y: Tensor) -> Tensor:
        rest = _sums_to_the_end(y[..., 1:]).clamp(min=minifw.finfo(y.dtype).tiny)
        return y[..., :-1].log() - rest.log() - self._even_odds(rest)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (F.logsigmoid(-x - self._even_odds(x)) + y[..., :-1].log()).sum(-1)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        batch, (size,) = _split_shape(self, shape, 1)
        return batch + (size + 1,)

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        batch, (size,) = _split_shape(self, shape, 1)
        return batch + (size - 1,)


class CorrCholeskyTransform(Transform):
    """From n (n - 1) / 2 real numbers to the Cholesky factor of an n by n correlation matrix.

    In each row, tanh(x) squared is the share that an element breaks off the squared length.
    """

    domain, codomain, bijective = constraints.real_vector, constraints.corr_cholesky, True

    def _call(self, x: Tensor) -> Tensor:
        most = 1 - minifw.finfo(x.dtype).eps
        roots = vec_to_tril_matrix(x.tanh().clamp(-most, most), -1)
        eye = minifw.eye(roots.shape[-1], dtype=x.dtype, device=x.device)
        return (roots + eye) * _left_over((1 - roots[..., :-1] ** 2).sqrt())

    def _inverse(self, y: Tensor) -> Tensor:
        left = tril_matrix_to_vec(_sums_to_the_end(y**2), -1)
        return (tril_matrix_to_vec(y, -1) / left.sqrt()).atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        left = tril_matrix_to_vec(_sums_to_the_end(y**2), -1)
        return (left.log() / 2 + _log_tanh_slope(x)).sum(-1)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        batch, (count,) = _split_shape(self, shape, 1)
        return batch + (triangle_side(count, -1),) * 2

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        batch, (rows, columns) = _split_shape(self, shape, 2)
        if rows != columns:
            raise ValueError(f"CorrCholeskyTransform: needs square matrices, not {list(shape)}")
        return batch + (rows * (rows - 1) // 2,)


def _lower_triangle(x: Tensor, on_diagonal: Callable[[Tensor], Tensor]) -> Tensor:
    return x.tril(-1) + on_diagonal(x.diagonal(0, -2, -1)).diag_embed()


class LowerCholeskyTransform(_Comparable):
    """Keeps the lower triangle of a matrix, with the exponential of its diagonal."""

    domain, codomain = constraints.independent(constraints.real, 2), constraints.lower_cholesky

    def _call(self, x: Tensor) -> Tensor:
        return _lower_triangle(x, minifw.exp)

    def _inverse(self, y: Tensor) -> Tensor:
        return _lower_triangle(y, minifw.log)


class PositiveDefiniteTransform(_Comparable):
    """y = L @ L.mT, where L is the `LowerCholeskyTransform` of x."""

    domain, codomain = constraints.independent(constraints.real, 2), constraints.positive_definite

    def _call(self, x: Tensor) -> Tensor:
        return (factor := _lower_triangle(x, minifw.exp)) @ factor.mT

    def _inverse(self, y: Tensor) -> Tensor:
        return _lower_triangle(linalg.cholesky(y), minifw.log)


class _Joined(Transform):
    """A transform for each piece of a tensor along `dim`."""

    _split: Callable[[Tensor], Sequence[Tensor]]
    _join: Callable[..., Tensor]

    def __init__(self, tseq: Iterable[Transform], dim: int, cache_size: int) -> None:
        super().__init__(cache_size)
        self.transforms, self.dim = list(tseq), dim
        self.bijective = all(part.bijective for part in self.transforms)

    def _pieces(self, *tensors: Tensor) -> Iterable[tuple[Any, ...]]:
        return zip(self.transforms, *map(self._split, tensors), strict=True)

    def _call(self, x: Tensor) -> Tensor:
        return self._join([part(piece) for part, piece in self._pieces(x)], self.dim)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._join([part.inv(piece) for part, piece in self._pieces(y)], self.dim)


class CatTransform(_Joined):
    """A transform for each of the runs along `dim`, which have those lengths, or else 1."""

    _join = staticmethod(minifw.cat)

    def __init__(
        self,
        tseq: Iterable[Transform],
        dim: int = 0,
        lengths: Iterable[int] | None = None,
        cache_size: int = 0,
    ) -> None:
        super().__init__(tseq, dim, cache_size)
        self.lengths = [1] * len(self.transforms) if lengths is None else list(lengths)
        self.length = sum(self.lengths)
        self.domain = constraints.cat([t.domain for t in self.transforms], dim, self.lengths)
        self.codomain = constraints.cat([t.codomain for t in self.transforms], dim, self.lengths)

    def _split(self, x: Tensor) -> Sequence[Tensor]:
        return x.split(self.lengths, self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms = [
            _sum_rightmost(part.log_abs_det_jacobian(*pair), self.event_dim - part.event_dim)
            for part, *pair in self._pieces(x, y)
        ]
        if (axis := self.dim % x.ndim) < x.ndim - self.event_dim:
            return minifw.cat(terms, axis)
        return sum(terms[1:], terms[0])  # the pieces are parts of one event


class StackTransform(_Joined):
    """A transform for each of the slices along `dim`."""

    _join = staticmethod(minifw.stack)

    def __init__(self, tseq: Iterable[Transform], dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(tseq, dim, cache_size)
        self.domain = constraints.stack([t.domain for t in self.transforms], dim)
        self.codomain = constraints.stack([t.codomain for t in self.transforms], dim)

    def _split(self, x: Tensor) -> Sequence[Tensor]:
        return x.unbind(self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms = [part.log_abs_det_jacobian(*pair) for part, *pair in self._pieces(x, y)]
        return minifw.stack(terms, self.dim)
