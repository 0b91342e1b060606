"""The short-time Fourier transform, and its inverse."""

from __future__ import annotations

from typing import TYPE_CHECKING

from minifw.autograd.graph import widen
from minifw.core.dtypes import COMPLEX, FLOATS
from minifw.core.slips import warn
from minifw.ops.array.creation import arange
from minifw.ops.array.padding import pad
from minifw.ops.base.arguments import array_of, inexact_of
from minifw.ops.base.autocast import FULL_ON_CPU
from minifw.ops.base.value_checks import require
from minifw.ops.linalg.fft import fft, ifft, irfft, resized, rfft
from minifw.ops.math.complex_numbers import view_as_real
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def _framing(
    op: str, input: Tensor, n_fft: int, hop: int | None, width: int | None, window: Tensor | None
) -> tuple[int, int, Tensor]:
    """The hop, the window's own width, and the window in the middle of `n_fft` zeros."""
    hop, width = n_fft // 4 if hop is None else hop, n_fft if width is None else width
    if hop < 1 or not 0 < width <= n_fft:
        raise RuntimeError(
            f"{op}: needs a positive hop_length, and a win_length in [1, n_fft = {n_fft}], but got "
            f"{hop} and {width}"
        )
    window = input.real.new_ones(width) if window is None else window
    if array_of(op, window).shape != (width,):
        raise RuntimeError(f"{op}: the window must be [{width}], but is {list(window.shape)}")
    before = (n_fft - width) // 2
    return hop, width, pad(window, (before, n_fft - width - before))


@op(FLOATS + COMPLEX, method=True, autocast=FULL_ON_CPU)
def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    """The `fft` of each windowed frame of a signal or a batch, as [..., frequencies, frames].

    Frame t starts at t * hop_length. With `center` its middle is there, and with `align_to_window`
    the start of its window. By default a real signal gives only the frequencies of `rfft`.
    """
    if inexact_of("stft", input).ndim not in (1, 2):
        raise RuntimeError(f"stft: needs a signal or a batch of them, but got {list(input.shape)}")
    hop, width, window = _framing("stft", input, n_fft, hop_length, win_length, window)
    is_complex = input.is_complex() or window.is_complex()
    if return_complex is None and not is_complex:
        raise RuntimeError("stft: a real input needs return_complex, which should be True")
    if onesided and is_complex:
        raise RuntimeError("stft: cannot be onesided if the input or the window is complex")
    if center and align_to_window is not None:
        raise RuntimeError("stft: align_to_window needs center=False")
    if center:
        input = pad(input[None], (n_fft // 2,) * 2, pad_mode)[0]
    elif align_to_window:
        input = pad(input, ((n_fft - width) // 2,) * 2)
    if input.shape[-1] < n_fft:
        raise RuntimeError(f"stft: n_fft is {n_fft}, but the signal has {input.shape[-1]} points")
    transform = fft if is_complex or onesided is False else rfft
    result = transform(
        widen(input).unfold(-1, n_fft, hop) * window, norm="ortho" if normalized else None
    )
    return view_as_real(result.mT) if return_complex is False else result.mT


def _overlapped(frames: Tensor, hop: int) -> Tensor:
    """The sum of frames [..., count, size], each of which starts `hop` after the one before."""
    *batch, count, size = frames.shape
    places = arange(hop * (count - 1) + size, device=frames.device)
    total = frames.new_zeros(*batch, len(places))
    return total.index_add(-1, places.unfold(0, size, hop).flatten(), frames.flatten(-2))


@op(COMPLEX, method=True)
def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """The signal whose `stft` is nearest to the input. Some window has to cover each point."""
    if array_of("istft", input).ndim not in (2, 3) or not (input.is_complex() and input.numel()):
        raise RuntimeError(
            "istft: needs complex [frequencies, frames] or a batch of them, but got "
            f"{input.dtype._name} {list(input.shape)}"
        )
    hop, _, window = _framing("istft", input, n_fft, hop_length, win_length, window)
    onesided = input.shape[-2] != n_fft if onesided is None else onesided
    if input.shape[-2] != (needed := n_fft // 2 + 1 if onesided else n_fft):
        raise RuntimeError(f"istft: needs {needed} frequencies, but got {list(input.shape)}")
    if onesided if return_complex else window.is_complex():
        raise RuntimeError("istft: a complex window needs return_complex, which is never onesided")
    frames = (ifft if return_complex else irfft)(
        input.mT, n_fft, -1, "ortho" if normalized else None
    )
    start = n_fft // 2 if center else 0
    kept = slice(start, -start or None) if length is None else slice(start, start + length)
    weights = _overlapped((window * window).expand(input.shape[-1], -1), hop)[kept]
    require(weights.abs() > 1e-11, "istft: the windows overlap too little to cover the signal")
    signal = _overlapped(frames * window, hop)[..., kept] / weights
    if length is not None and length > signal.shape[-1]:
        warn(f"istft: the frames hold {signal.shape[-1]} of {length} points; the rest are zeros")
    return signal if length is None else resized(signal, signal.ndim - 1, length)
