"""Fourier transforms: defaults, dtypes, framing and refusals."""

import pytest

import minifw as fw
from minifw import fft
from minifw.testing import assert_close

pytestmark = pytest.mark.filterwarnings("ignore:A window was not provided", "ignore:stft with")


def assert_as_in_pytorch(torch, call, x):
    assert_close(call(fw, x), fw.tensor(call(torch, torch.tensor(x.numpy())).numpy(force=True)))


@pytest.mark.parametrize("end", ["", "2", "n"])
@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_defaults_and_dtypes_are_pytorchs(torch, name, end):
    for x in (fw.randn(2, 3, 5), fw.randint(3, (2, 3, 4)), fw.randn(3, 4).double()):
        assert_as_in_pytorch(torch, lambda m, x: getattr(m.fft, name + end)(x), x)


@pytest.mark.parametrize(
    "call",
    [
        lambda m, x: m.fft.irfftn(x, (-1,)),
        lambda m, x: m.fft.rfftn(x, (-1, 7)),
        lambda m, x: m.fft.fftn(x[0, 0]),
        lambda m, x: m.fft.fftfreq(5, 0.3),
        lambda m, x: m.fft.fftfreq(6, dtype=m.float64),
        lambda m, x: m.fft.rfftfreq(7, d=2),
        lambda m, x: x.stft(8, return_complex=True),
        lambda m, x: x[0].stft(9, 4, 6, x[1, :6], normalized=True, return_complex=False),
        lambda m, x: x.stft(8, pad_mode="constant", onesided=False, return_complex=True),
        lambda m, x: x.stft(8, 3, 4, center=False, return_complex=True, align_to_window=True),
        lambda m, x: m.stft(x * 1j, 8),
        lambda m, x: m.istft(x * (1 + 2j), 8, 3, 6, x[0, :6].exp(), normalized=True),
        lambda m, x: m.istft(x * (1 + 2j), 9, center=False, length=20),
        lambda m, x: m.istft(x * (1 + 2j), 5, return_complex=True),
    ],
)
def test_options_are_pytorchs(torch, call):
    assert_as_in_pytorch(torch, call, fw.randn(5, 30).double())


def test_istft_undoes_stft_and_pads_to_the_length():
    x, window = fw.randn(2, 40), fw.rand(16) + 0.5
    spectra = x.stft(16, window=window, return_complex=True)
    assert_close(spectra.istft(16, window=window), x)
    with pytest.warns(UserWarning, match="48 of 60 points"):
        assert not spectra.istft(16, window=window, length=60)[:, 48:].any()


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda x: fft.fft(x, 0), "fft.fft: n must be positive"),
        (lambda x: fft.fft(x[0, 0]), r"do not fit an input \[\]"),
        (lambda x: fft.fft(x, norm="unit"), "norm must be one of"),
        (lambda x: fft.rfft(x * 1j), "fft.rfft: is not defined for complex64"),
        (lambda x: fft.irfft(x[:, :1]), "at least one point"),
        (lambda x: fft.rfftn(x, dim=()), "at least one point"),
        (lambda x: fft.fftn(x, (2,), (0, 1)), r"sizes \(2,\) and dims \(0, 1\)"),
        (lambda x: fft.fft2(x, dim=(1, -1)), "several times"),
        (lambda x: fft.fftfreq(3, dtype=fw.int64), "a floating dtype"),
        (lambda x: x.stft(4), "needs return_complex"),
        (lambda x: x[None].stft(4), "needs a signal"),
        (lambda x: x.stft(4, 0), "positive hop_length"),
        (lambda x: x.stft(4, window=x[0]), r"window must be \[4\]"),
        (lambda x: fw.stft(x * 1j, 4, onesided=True), "cannot be onesided"),
        (lambda x: fw.stft(x * 1j, 4, align_to_window=True), "needs center=False"),
        (lambda x: fw.stft(x * 1j, 9, center=False), "the signal has 8 points"),
        (lambda x: x.istft(4), "needs complex"),
        (lambda x: fw.istft(x * 1j, 8), "needs 5 frequencies"),
        (lambda x: fw.istft(x * 1j, 4, return_complex=True), "never onesided"),
        (lambda x: fw.istft(x * 1j, 4, 3, 2), "overlap too little"),
    ],
)
def test_bad_arguments_are_refused(call, text):
    with pytest.raises(RuntimeError, match=text):
        call(fw.ones(3, 8))
