"""A convolution's results depend on their own windows alone, at sizes where speed matters."""

import pytest

import minifw as fw
from minifw.nn import functional as F

pytestmark = pytest.mark.usefixtures("kernel_set")


def value_and_gradients(x, weight, grad):
    x, weight = (t.detach().requires_grad_() for t in (x, weight))
    y = (F.conv2d if x.ndim == 4 else F.conv3d)(x, weight, padding=1)
    return y.detach(), *fw.autograd.grad(y, (x, weight), grad)


@pytest.mark.parametrize("size", [(28, 28), (4, 16, 16)])
def test_whole_numbers_are_exact(size):
    shapes = (2, 32, *size), (32, 32, *[3] * len(size)), (2, 32, *size)
    operands = [fw.randint(-40, 40, shape).float() for shape in shapes]
    exact = value_and_gradients(*(t.double() for t in operands))
    for got, want in zip(value_and_gradients(*operands), exact, strict=True):
        assert fw.equal(got.double(), want)


def test_a_blank_background_gives_zeros():
    x = fw.zeros(8, 32, 28, 28)
    x[:, :, 6:22, 10:13] = fw.randn(8, 32, 16, 3)
    y, x_grad, _ = value_and_gradients(x, fw.randn(32, 32, 3, 3), x)
    assert y.count_nonzero() == x_grad.count_nonzero() == 8 * 32 * 18 * 5


def test_a_masked_out_fill_value_changes_nothing():
    x, weight, grad = fw.randn(2, 32, 32, 32), fw.randn(64, 32, 3, 3), fw.randn(2, 64, 32, 32)
    grad[:, :, 9:18, 8:16] = 0
    clean = value_and_gradients(x, weight, grad)
    x[:, :, 10:17, 9:15] = 1e20
    filled = value_and_gradients(x, weight, grad)
    assert fw.equal(filled[0] * grad, clean[0] * grad)
    assert fw.equal(filled[2], clean[2])


def test_a_zero_tap_passes_nothing():
    x, weight = fw.randn(2, 32, 32, 32), fw.randn(32, 32, 3, 3)
    weight[:, :, 2] = 0
    before = F.conv2d(x, weight, padding=1)
    x[:, :, 14:] *= 1000
    assert fw.equal(F.conv2d(x, weight, padding=1)[:, :, :14], before[:, :, :14])
