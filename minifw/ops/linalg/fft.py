"""Discrete Fourier transforms. All stand on three linear ops, which are each other's gradients."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import numpy as np

from minifw.autograd.graph import Value, computed, widen
from minifw.autograd.op import LinearOp
from minifw.backends import arrays
from minifw.backends.arrays import Array, Shape
from minifw.core import dtypes
from minifw.core.dtypes import ANY, REAL, DTypes
from minifw.ops.array.creation import Options, create
from minifw.ops.array.joining import cat
from minifw.ops.base.arguments import Dims, Ints, array_of, axes_of, ints_of, number_of
from minifw.ops.base.autocast import FULL_ON_CPU
from minifw.ops.base.casting import cast
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor

# Under each `norm`, one direction scales as the other does under its opposite.
_OPPOSITE = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


class Fft(LinearOp):
    """From complex numbers to complex numbers."""

    def forward(self, x: Array, axes: Shape, inverse: bool, norm: Any) -> Array:
        return (np.fft.ifftn if inverse else np.fft.fftn)(x, axes=axes, norm=norm)

    def backward(self, grad: Value, axes: Shape, inverse: bool, norm: str) -> Value:
        return Fft.on(grad, axes, not inverse, _OPPOSITE[norm])


def _multiplicity(half: Array, axis: int, size: int) -> Array:
    """For how many of the `size` frequencies each in half a spectrum stands: itself, or two."""
    steps = arrays.namespace(half).arange(half.shape[axis])
    counts = (2 - (2 * steps % size == 0)).astype(half.real.dtype)
    return counts.reshape(-1, *[1] * (half.ndim - axis - 1))


class Rfft(LinearOp):
    """From real numbers to the first half of their spectrum. The rest is its mirrored conjugate."""

    def forward(self, x: Array, axis: int, norm: Any) -> Array:
        return np.fft.rfft(x, axis=axis, norm=norm)

    def backward(self, grad: Value, x_shape: Shape, axis: int, norm: str) -> Value:
        size = x_shape[axis]
        shares = grad / computed(_multiplicity, grad, axis, size)
        return Irfft.on(shares, axis, size, _OPPOSITE[norm])


class Irfft(LinearOp):
    """The inverse of `Rfft`. A frequency that is its own mirror image counts as real."""

    def forward(self, x: Array, axis: int, size: int, norm: Any) -> Array:
        if not arrays.is_host(x):  # cuFFT leaves it undefined what an imaginary part there does
            x = np.where(_multiplicity(x, axis, size) == 1, x.real, x)
        return np.fft.irfft(x, n=size, axis=axis, norm=norm)

    def backward(self, grad: Value, axis: int, size: int, norm: str) -> Value:
        half = Rfft.on(grad, axis, _OPPOSITE[norm])
        return half * computed(_multiplicity, half, axis, size)


def resized(x: Tensor, axis: int, size: int) -> Tensor:
    """The tensor, cut short or followed by zeros along an axis."""
    if size <= x.shape[axis]:
        return x.narrow(axis, 0, size)
    return cat([x, x.new_zeros(*x.shape[:axis], size - x.shape[axis], *x.shape[axis + 1 :])], axis)


class _Kind(NamedTuple):
    """One of the six transforms."""

    name: str
    inverse: bool
    real: str | None = None  # "input" or "result": the other is then half of a symmetric signal

    @property
    def dtypes(self) -> DTypes:
        return REAL if self.real == "input" else ANY

    def sizes(self, op: str, shape: Shape, s: Ints | None, dim: Dims) -> dict[int, int]:
        """The signal's size along each axis to transform. The one with half of it comes last."""
        given = None if s is None else ints_of(op, (s,))
        dims = (
            range(-len(shape if given is None else given), 0)
            if dim is None
            else ints_of(op, (dim,))
        )
        axes = axes_of(op, dims, len(shape)) if dims else ()
        own = [shape[axis] for axis in axes]
        if own and self.real == "result":
            own[-1] = 2 * (own[-1] - 1)
        sizes = [whole if n == -1 else n for n, whole in zip(given or own, own, strict=False)]
        if len(dims) != len(axes) or (given is not None and len(given) != len(axes)):
            raise RuntimeError(f"{op}: sizes {s} and dims {dim} do not fit an input {list(shape)}")
        if min(sizes, default=int(not self.real)) < 1:
            raise RuntimeError(f"{op}: needs at least one point on one axis, but got {sizes}")
        return dict(zip(axes, sizes, strict=True))

    def __call__(self, op: str, input: Tensor, s: Ints | None, dim: Dims, norm: Any) -> Tensor:
        sizes, norm = self.sizes(op, array_of(op, input).shape, s, dim), norm or "backward"
        if norm not in _OPPOSITE:
            raise RuntimeError(f"{op}: norm must be one of {list(_OPPOSITE)}, but is {norm!r}")
        if input.dtype not in self.dtypes:
            raise RuntimeError(
                f"{op}: is not defined for {input.dtype._name}; convert it with .to()"
            )
        x = widen(input if input.dtype._is_inexact else cast(input, dtypes.get_default_dtype()))
        x = x if self.real == "input" else cast(x, x.dtype.to_complex())
        axes = tuple(sizes)
        for axis, size in sizes.items():
            x = resized(
                x, axis, size // 2 + 1 if (self.real, axis) == ("result", axes[-1]) else size
            )
        if not self.real:
            return Fft.apply(x, axes, self.inverse, norm) if axes else x.clone()
        # The ops go one way each. The other way is the same with the complex side conjugated.
        turned = self.inverse == (self.real == "input")
        norm, others, last = _OPPOSITE[norm] if turned else norm, axes[:-1], axes[-1]
        if self.real == "input":
            x = Rfft.apply(x, last, norm)
            x = Fft.apply(x, others, False, norm) if others else x
            return x.conj() if turned else x
        x = x.conj() if turned else x
        return Irfft.apply(
            Fft.apply(x, others, True, norm) if others else x, last, sizes[last], norm
        )


def _declare(kind: _Kind, summary: str) -> list[Callable[..., Tensor]]:
    """A transform over one axis, over two, and over any number."""
    name = kind.name

    def one(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
        if n is not None and n < 1:  # -1 stands for the whole only in a list
            raise RuntimeError(f"fft.{name}: n must be positive, but is {n}")
        return kind(f"fft.{name}", input, n, operator.index(dim), norm)

    def two(
        input: Tensor, s: Sequence[int] | None = None, dim: Dims = (-2, -1), norm: str | None = None
    ) -> Tensor:
        return kind(f"fft.{name}2", input, s, dim, norm)

    def many(
        input: Tensor, s: Sequence[int] | None = None, dim: Dims = None, norm: str | None = None
    ) -> Tensor:
        return kind(f"fft.{name}n", input, s, dim, norm)

    one.__doc__ = f"""{summary}

    The input is cut short or padded with zeros, for a signal of `n` points. `norm` says which
    direction divides by `n`: "backward" (the default) or "forward"; with "ortho" they share that.
    """
    two.__doc__ = f"`{name}n`, by default over the last two axes."
    many.__doc__ = f"`{name}` over several axes, by default all, with the sizes `s`."
    named = functools.partial(op, kind.dtypes, home="fft", out=True, autocast=FULL_ON_CPU)
    return [named(name=name)(one), named(name=f"{name}2")(two), named(name=f"{name}n")(many)]


fft, fft2, fftn = _declare(_Kind("fft", False), "The discrete Fourier transform.")
ifft, ifft2, ifftn = _declare(_Kind("ifft", True), "The inverse of `fft`.")
rfft, rfft2, rfftn = _declare(
    _Kind("rfft", False, "input"), "`fft` of a real signal, without the negative frequencies."
)
irfft, irfft2, irfftn = _declare(
    _Kind("irfft", True, "result"), "The inverse of `rfft`. By default the signal's size is even."
)
hfft, hfft2, hfftn = _declare(
    _Kind("hfft", False, "result"), "The real `fft` of a Hermitian signal, given its first half."
)
ihfft, ihfft2, ihfftn = _declare(_Kind("ihfft", True, "input"), "The inverse of `hfft`.")


def _frequencies(op: str, n: int, d: float, half: bool, options: Options) -> Tensor:
    dtype = dtypes.resolve(options.get("dtype"))
    if operator.index(n) < 0 or not dtype._is_inexact:
        raise RuntimeError(
            f"{op}: needs n of at least 0 and a floating dtype, but got {n}, {dtype}"
        )
    span = n * number_of(op, "d", d)

    def build(xp: Any, dtype: dtypes.dtype) -> Array:
        steps = xp.arange(n // 2 + 1) if half else (xp.arange(n) + n // 2) % n - n // 2
        return (steps / span).astype(dtype._numpy)

    return create(op, build, options, dtype)


@op(home="fft")
def fftfreq(n: int, d: float = 1.0, **options: Unpack[Options]) -> Tensor:
    """The frequencies in the `fft` of `n` points that lie `d` apart."""
    return _frequencies("fft.fftfreq", n, d, False, options)


@op(home="fft")
def rfftfreq(n: int, d: float = 1.0, **options: Unpack[Options]) -> Tensor:
    """The frequencies in the `rfft` of `n` points that lie `d` apart."""
    return _frequencies("fft.rfftfreq", n, d, True, options)


def _shifted(op: str, input: Tensor, dim: Dims, sign: int) -> Tensor:
    axes = axes_of(op, dim, array_of(op, input).ndim)
    return input.roll([sign * (input.shape[k] // 2) for k in axes], axes) if axes else input.clone()


@op(ANY, home="fft")
def fftshift(input: Tensor, dim: Dims = None) -> Tensor:
    """A spectrum with its frequencies ascending along `dim`, or along all axes."""
    return _shifted("fft.fftshift", input, dim, 1)


@op(ANY, home="fft")
def ifftshift(input: Tensor, dim: Dims = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted("fft.ifftshift", input, dim, -1)
