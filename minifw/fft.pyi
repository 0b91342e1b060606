# Written by docs/tools/generate.py.
# fmt: off
"""Discrete Fourier transforms.

Integers and booleans become the default dtype first, and half types become float32.
"""

from collections.abc import Sequence
from minifw._tensor import Tensor
from minifw.ops.array.creation import Options
from minifw.ops.base.arguments import Dims
from typing import Unpack

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "hfft2", "hfftn", "ifft", "ifft2",
    "ifftn", "ifftshift", "ihfft", "ihfft2", "ihfftn", "irfft", "irfft2", "irfftn", "rfft", "rfft2",
    "rfftfreq", "rfftn",
]
def fft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """The discrete Fourier transform.

    The input is cut short or padded with zeros, for a signal of `n` points. `norm` says which
    direction divides by `n`: "backward" (the default) or "forward"; with "ortho" they share that.
    """
def fft2(input: Tensor, s: Sequence[int] | None = None, dim: Dims = (-2, -1), norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """`fftn`, by default over the last two axes."""
def fftfreq(n: int, d: float = 1.0, **options: Unpack[Options]) -> Tensor:
    """The frequencies in the `fft` of `n` points that lie `d` apart."""
def fftn(input: Tensor, s: Sequence[int] | None = None, dim: Dims = None, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """`fft` over several axes, by default all, with the sizes `s`."""
def fftshift(input: Tensor, dim: Dims = None) -> Tensor:
    """A spectrum with its frequencies ascending along `dim`, or along all axes."""
def hfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """The real `fft` of a Hermitian signal, given its first half.

    The input is cut short or padded with zeros, for a signal of `n` points. `norm` says which
    direction divides by `n`: "backward" (the default) or "forward"; with "ortho" they share that.
    """
def hfft2(input: Tensor, s: Sequence[int] | None = None, dim: Dims = (-2, -1), norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """`hfftn`, by default over the last two axes."""
def hfftn(input: Tensor, s: Sequence[int] | None = None, dim: Dims = None, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """`hfft` over several axes, by default all, with the sizes `s`."""
def ifft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """The inverse of `fft`.

    The input is cut short or padded with zeros, for a signal of `n` points. `norm` says which
    direction divides by `n`: "backward" (the default) or "forward"; with "ortho" they share that.
    """
def ifft2(input: Tensor, s: Sequence[int] | None = None, dim: Dims = (-2, -1), norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """`ifftn`, by default over the last two axes."""
def ifftn(input: Tensor, s: Sequence[int] | None = None, dim: Dims = None, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """`ifft` over several axes, by default all, with the sizes `s`."""
def ifftshift(input: Tensor, dim: Dims = None) -> Tensor:
    """The inverse of `fftshift`."""
def ihfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """The inverse of `hfft`.

    The input is cut short or padded with zeros, for a signal of `n` points. `norm` says which
    direction divides by `n`: "backward" (the default) or "forward"; with "ortho" they share that.
    """
def ihfft2(input: Tensor, s: Sequence[int] | None = None, dim: Dims = (-2, -1), norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """`ihfftn`, by default over the last two axes."""
def ihfftn(input: Tensor, s: Sequence[int] | None = None, dim: Dims = None, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """`ihfft` over several axes, by default all, with the sizes `s`."""
def irfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """The inverse of `rfft`. By default the signal's size is even.

    The input is cut short or padded with zeros, for a signal of `n` points. `norm` says which
    direction divides by `n`: "backward" (the default) or "forward"; with "ortho" they share that.
    """
def irfft2(input: Tensor, s: Sequence[int] | None = None, dim: Dims = (-2, -1), norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """`irfftn`, by default over the last two axes."""
def irfftn(input: Tensor, s: Sequence[int] | None = None, dim: Dims = None, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """`irfft` over several axes, by default all, with the sizes `s`."""
def rfft(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """`fft` of a real signal, without the negative frequencies.

    The input is cut short or padded with zeros, for a signal of `n` points. `norm` says which
    direction divides by `n`: "backward" (the default) or "forward"; with "ortho" they share that.
    """
def rfft2(input: Tensor, s: Sequence[int] | None = None, dim: Dims = (-2, -1), norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """`rfftn`, by default over the last two axes."""
def rfftfreq(n: int, d: float = 1.0, **options: Unpack[Options]) -> Tensor:
    """The frequencies in the `rfft` of `n` points that lie `d` apart."""
def rfftn(input: Tensor, s: Sequence[int] | None = None, dim: Dims = None, norm: str | None = None, *, out: Tensor | None = None) -> Tensor:
    """`rfft` over several axes, by default all, with the sizes `s`."""
