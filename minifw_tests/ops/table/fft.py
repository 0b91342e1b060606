"""Fourier transforms."""

from functools import partial

import numpy as np

import minifw as fw
from minifw_tests.ops.table.rows import CUBE, positive, real, row

OPPOSITE = {None: "forward", "ortho": "ortho", "forward": None}
WIDENS = {"keeps_dtype": False}  # integers and half types give float32 or complex64


def hfftn(x, s, axes, norm):
    return np.fft.irfftn(x.conj(), s, axes, OPPOSITE[norm])


def ihfftn(x, s, axes, norm):
    return np.fft.rfftn(x, s, axes, OPPOSITE[norm]).conj()


def spectrogram(x, window):
    padded = np.pad(x, [(0, 0), (2, 2)], "reflect")
    return np.fft.fft(np.stack([padded[:, k : k + 4] * window for k in range(0, 7, 2)], -1), axis=1)


def overlapped(spectra, window):
    signal, weights = np.zeros(8), np.zeros(8)
    for k, spectrum in enumerate(spectra.T):
        signal[2 * k : 2 * k + 4] += np.fft.irfft(spectrum) * window.real
        weights[2 * k : 2 * k + 4] += window.real**2
    return (signal / weights)[2:-2]


# fmt: off
for name, reference in [
    ("fft", np.fft.fftn), ("ifft", np.fft.ifftn), ("rfft", np.fft.rfftn), ("irfft", np.fft.irfftn),
    ("hfft", hfftn), ("ihfft", ihfftn),
]:
    for end, s, dim, norm in [("", 4, 1, None), ("2", (2, 5), (0, 1), "ortho"),
                              ("n", (4, 2), (0, 1), "forward")]:
        size = {"s" if end else "n": s}
        row(f"fft.{name}{end}",
            partial(getattr(fw.fft, name + end), **size, dim=dim, norm=norm),
            partial(reference, s=np.atleast_1d(s), axes=np.atleast_1d(dim), norm=norm), real(3, 3),
            **WIDENS)
row("fft.fftshift", fw.fft.fftshift, np.fft.fftshift, CUBE)
row("fft.ifftshift", partial(fw.fft.ifftshift, dim=1), partial(np.fft.ifftshift, axes=1), CUBE)
row("stft", lambda x, w: fw.stft(x, 4, 2, window=w, onesided=False, return_complex=True),
    spectrogram, real(2, 6), positive(4), **WIDENS)
row("istft", lambda x, w: fw.istft(x, 4, 2, window=w.real), overlapped, real(3, 3), positive(4))
