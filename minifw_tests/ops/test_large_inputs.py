"""Ops that take a large input piece by piece give what they would give at once."""

import numpy as np
import pytest

import minifw as fw
from minifw.backends import pieces
from minifw.backends.reference import resampling
from minifw.nn import functional as F
from minifw.ops.base import piecewise

pytestmark = pytest.mark.usefixtures("kernel_set")

FILLS = {
    "uniform": lambda x: x.uniform_(-2, 3),
    "normal": lambda x: x.normal_(1, 2),
    "exponential": lambda x: x.exponential_(2),
    "whole": lambda x: x.random_(-7, 90),
    "coins": lambda x: x.bernoulli_(0.3),
    "coins of their own": lambda x: x.bernoulli_(x.new_ones(x.shape[-1]).float().cumsum(0) / 999),
}
LAYOUTS = {
    "blocks": lambda x: x[:256, :256].contiguous(),
    "a part of a block more": lambda x: x.view(-1)[:65541].view(-1, 21),
    "transposed": lambda x: x.T,
    "with gaps": lambda x: x[:, ::2],
}


def at_once_and_in_pieces(monkeypatch, function):
    with monkeypatch.context() as patch:
        patch.setattr(pieces, "PIECE", 1 << 40)
        patch.setattr(piecewise, "_FEW", 1 << 40)
        patch.setattr(resampling, "_LONGEST", 1 << 40)
        whole = function()
    return zip(whole, function(), strict=True)


def drawn(framework, fill, layout, dtype):
    """The filled tensor, and the numbers that come next."""
    framework.manual_seed(5)
    x = LAYOUTS[layout](framework.zeros(301, 303, dtype=getattr(framework, dtype)))
    return FILLS[fill](x).double().numpy(), framework.randn(3).numpy()


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("fill", FILLS)
def test_random_fills_keep_their_stream(monkeypatch, fill, layout, dtype):
    for want, got in at_once_and_in_pieces(monkeypatch, lambda: drawn(fw, fill, layout, dtype)):
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("fill", ["uniform", "normal", "whole", "coins of their own"])
def test_random_fills_have_pytorchs_stream(torch, fill, layout):
    for got, want in zip(*(drawn(f, fill, layout, "float32") for f in (fw, torch)), strict=True):
        np.testing.assert_allclose(got, want, atol=2e-5)


@pytest.mark.parametrize("fill", FILLS)
def test_a_random_fill_cuts_off_the_gradient(fill):
    x = fw.ones(2, 300, 300, requires_grad=True)
    y = x * 2
    FILLS[fill](y[0])
    y.sum().backward()
    assert not x.grad[0].any()
    assert (x.grad[1] == 2).all()
    with pytest.raises(RuntimeError, match="leaf"):
        FILLS[fill](x)


CALLS = {
    "cumsum": lambda x: x.cumsum(1),
    "cumsum of one lane": lambda x: x.flatten().cumsum(0),
    "cumprod": lambda x: (1 + x / 50).cumprod(0),
    "topk": lambda x: x.round().topk(4, 1),
    "sort": lambda x: x.round().sort(2, descending=True),
    "median": lambda x: x.median(2),
    "kthvalue": lambda x: x.kthvalue(2, 0),
    "max": lambda x: x.max(1),
    "std": lambda x: fw.std_mean(x.double(), (0, 2)),
    "var": lambda x: x.double().var(),
    "norm": lambda x: x.norm(3, 1),
    "digamma": lambda x: x.abs().digamma(),
    "huber_loss": lambda x: F.huber_loss(x, fw.zeros_like(x), "none"),
    "multinomial": lambda x: x[0].abs().multinomial(9, True, generator=fw.Generator()),
    "cdist": lambda x: fw.cdist(x[:, :40], x[0, 50:], 1),
    "cdist, long rows": lambda x: fw.cdist(*(t.view(3, -1).repeat(1, 8) for t in (x, x.cos()))),
    "bilinear": lambda x: F.bilinear(
        x[..., :20], x[..., 50:100], x.repeat(2, 1, 1).view(-1, 20, 50)
    ),
    "shrinking": lambda x: F.interpolate(x.view(1, 2, -1), 9001, mode="linear"),
    "stretching": lambda x: F.interpolate(x.view(1, 2, -1), 170001),
}


@pytest.mark.parametrize("name", CALLS)
def test_values_and_gradients(monkeypatch, name):
    x = fw.randn(3, 100, 400, requires_grad=True)

    def results():
        values = CALLS[name](x)
        values = values if isinstance(values, tuple) else (values,)
        if not values[0].requires_grad:
            return values
        seed = fw.rand(values[0].shape, dtype=values[0].dtype, generator=fw.Generator())
        return *values, *fw.autograd.grad(values[0], x, seed)

    for want, got in at_once_and_in_pieces(monkeypatch, results):
        assert got.dtype == want.dtype
        assert got.is_contiguous() == want.is_contiguous()
        scale = want.abs().max().item()
        np.testing.assert_allclose(got.detach(), want.detach(), rtol=0, atol=2e-6 * scale)


def test_cdist_has_second_derivatives():
    x = fw.randn(90, 300, dtype=fw.float64, requires_grad=True)
    y = fw.randn(80, 300, dtype=fw.float64)

    def curvature(distances):
        (slope,) = fw.autograd.grad(distances.sum(), x, create_graph=True)
        return fw.autograd.grad(slope.square().sum(), x)[0]

    plain = (x[:, None] - y).abs().pow(3).sum(-1) ** (1 / 3)
    assert fw.allclose(curvature(fw.cdist(x, y, 3)), curvature(plain))


def test_one_matrix_times_a_batch_has_the_gradients_of_each_product():
    a, b = (fw.randn(size, dtype=fw.float64, requires_grad=True) for size in [(6, 7), (2, 3, 7, 2)])
    assert fw.allclose(a @ b, a.expand(2, 3, 6, 7) @ b)
    assert fw.autograd.gradcheck(fw.matmul, (a, b))
    assert fw.autograd.gradgradcheck(fw.matmul, (a, b))
