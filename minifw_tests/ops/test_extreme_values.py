"""Results near the ends of a dtype's range, and where a function saturates."""

import math

import numpy as np
import pytest

import minifw as fw
from minifw.nn import functional as F

pytestmark = pytest.mark.usefixtures("kernel_set")


@pytest.mark.parametrize("scale", [1e20, 1e-25, 1e38])
@pytest.mark.parametrize("count", [2, 40000])
def test_a_deviation_survives_a_square_that_is_out_of_range(scale, count):
    x = fw.tensor([scale, -scale] * (count // 2), requires_grad=True)
    deviation, mean = fw.std_mean(x, correction=0)
    assert deviation.item() == pytest.approx(scale, 1e-6, 0)
    assert mean == 0
    assert x.bfloat16().std(correction=0) == x.bfloat16()[0]
    if scale < 1e30:
        assert fw.allclose(*fw.autograd.grad(deviation, x), x.sign() / count, atol=0)


def test_a_variance_and_a_mean_survive_sums_that_are_out_of_range():
    assert fw.tensor([1e19, -1e19] * 50).var(correction=0).item() == pytest.approx(1e38)
    assert [t.item() for t in fw.var_mean(fw.full((4,), 2.0**127))] == [0, 2.0**127]


def test_a_variance_keeps_its_digits_beside_a_large_mean():
    assert (fw.tensor([0.0, 0.0, 1.0]) + 2**23).var().item() == pytest.approx(1 / 3)


@pytest.mark.parametrize("p", [2, 3])
def test_the_norm_of_one_element_is_its_size(p):
    x = fw.tensor([[-1e20], [1e-25]])
    assert fw.equal(x.norm(p, 1, True), x.abs())


@pytest.mark.parametrize("kernel_set", ["native"], indirect=True)
def test_tanh_is_rounded_well():
    x = fw.linspace(-10, 10, 200001)
    exact = x.double().tanh().numpy()
    ulps = abs(x.tanh().numpy() - exact) / np.spacing(abs(exact).astype(np.float32))
    assert ulps.max() < 1.3
    assert ulps[x.abs().numpy() > 2.5].max() < 0.55
    assert fw.tensor([math.inf, -math.inf, -0.0]).tanh().tolist() == [1, -1, 0]


@pytest.mark.parametrize("create_graph", [False, True])
def test_the_slope_of_tanh_keeps_its_digits(create_graph):
    x = fw.linspace(-8, 8, 2001, requires_grad=True)
    y = x.tanh()
    (slope,) = fw.autograd.grad(y.sum(), x, create_graph=create_graph)
    assert fw.allclose(slope.double(), 1 - y.double() ** 2, 3e-7, 0)


@pytest.mark.parametrize(
    "function", [fw.sigmoid, F.gelu, F.silu, F.mish, lambda x: F.gelu(x, approximate="tanh")]
)
def test_recording_a_gradient_does_not_change_it_in_the_tails(function):
    x = fw.cat([fw.linspace(-9, -2, 999), fw.linspace(2, 9, 999)]).requires_grad_()
    plain, recorded = (
        fw.autograd.grad(function(x).sum(), x, create_graph=record)[0] for record in (False, True)
    )
    assert fw.allclose(plain, recorded, 2e-5, 0)


MASK = fw.tensor([True, False])


@pytest.mark.parametrize(
    "call",
    [
        lambda x, big: x.masked_fill(MASK, -big),
        lambda x, big: x.masked_fill_(MASK, fw.tensor(big, dtype=fw.float64)),
        lambda x, big: x.clamp(-big, big),
        lambda x, big: x.clamp_max_(big),
        lambda x, big: F.hardtanh(x, 0, big),
        lambda x, big: F.threshold(x, 0, big),
        lambda x, big: F.pad(x, (1, 1), value=big),
    ],
)
@pytest.mark.parametrize(
    ("dtype", "big"), [(fw.float16, 1e9), (fw.bfloat16, 3.4e38), (fw.float32, 1e39)]
)
def test_a_number_beyond_the_dtype_is_refused(call, dtype, big):
    with pytest.raises(RuntimeError, match="overflow"):
        call(fw.zeros(2, dtype=dtype), big)
    call(fw.zeros(2, dtype=dtype), math.inf)


def test_where_refuses_what_pytorch_refuses():
    for dtype, big in (fw.int8, 1000), (fw.float32, 1e39):
        with pytest.raises(RuntimeError, match="overflow"):
            fw.where(MASK, fw.zeros(2, dtype=dtype), big)
    assert fw.where(MASK, fw.zeros(2).half(), -1e9).tolist() == [0, -math.inf]


def test_a_threshold_need_not_fit_a_half_type():
    assert F.threshold(fw.zeros(2).half(), 1e9, 3).tolist() == [3, 3]


@pytest.mark.parametrize("dtype", [fw.bool, fw.uint8, fw.int64, fw.float64])
@pytest.mark.parametrize("size", [0, 3])
def test_coins_take_the_dtype_of_out(dtype, size):
    out = fw.empty(size, dtype=dtype)
    assert fw.bernoulli(fw.tensor([1.0, 0.0, 1.0]), out=out) is out
    assert out.dtype is dtype
    assert out.tolist() == [1, 0, 1]
