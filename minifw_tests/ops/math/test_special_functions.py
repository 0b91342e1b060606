"""Special functions far from the origin, and their derivatives where formulas break down."""

import math
from fractions import Fraction

import numpy as np
import pytest

import minifw as fw

POSITIVE = np.r_[np.geomspace(1e-12, 700, 60), np.linspace(0.1, 36, 60)]
LINE = np.r_[-POSITIVE, 0, POSITIVE, math.nan]
PROBABILITIES = np.r_[np.geomspace(1e-300, 0.1, 40), np.linspace(0, 1, 41), 1 - 1e-15, -1, 2]
SHAPES = np.array([0, 0.01, 0.3, 1, 1.5, 4, 12, math.inf, -1])


@pytest.mark.parametrize(
    ("name", "operands"),
    [
        *((name, [LINE]) for name in ("i0", "i0e", "i1", "i1e", "erfcx", "log_ndtr", "entr")),
        ("modified_bessel_i0", [LINE]),
        ("modified_bessel_i1", [LINE]),
        ("ndtri", [PROBABILITIES]),
        ("gammainc", [SHAPES[:, None], SHAPES]),
        ("gammaincc", [SHAPES[:, None], SHAPES]),
        ("zeta", [np.c_[[0.5, 1, 1.01, 2, 3, 7.5, 40]], np.array([-3.3, -2, 0, 0.01, 1, 8, 1e3])]),
        ("xlog1py", [np.c_[[0.0, 2]], np.array([-2, -1, 1e-20, math.inf, math.nan])]),
    ],
)
def test_agrees_with_pytorch_over_the_whole_range(torch, name, operands):
    ours = getattr(fw.special, name)(*map(fw.tensor, operands))
    theirs = getattr(torch.special, name)(*map(torch.tensor, operands))
    np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-12, atol=1e-300)


def test_the_lower_tail_of_ndtr_keeps_its_digits():
    x = fw.tensor([-37.0, -10, 0], dtype=fw.float64)
    expected = [5.725571222524577e-300, 7.619853024160526e-24, 0.5]
    np.testing.assert_allclose(fw.special.ndtr(x).numpy(), expected, rtol=1e-14)


@pytest.mark.parametrize("x", [0.5, 30, 89, 90, 91, 300])
def test_igammac_of_a_whole_shape_is_a_sum_of_poisson_terms(x):
    """PyTorch is no oracle here: it has nine digits near the mean."""
    exact = float(sum(Fraction(x) ** k / math.factorial(k) for k in range(90))) * math.exp(-x)
    result = fw.igammac(*fw.tensor([90, x], dtype=fw.float64))
    np.testing.assert_allclose(result.item(), exact, rtol=1e-13)


def test_igammac_of_a_tiny_shape_is_that_times_the_exponential_integral():
    result = fw.igammac(fw.tensor(1e-20, dtype=fw.float64), fw.tensor([0.5, 1], dtype=fw.float64))
    expected = [0.5597735947761608e-20, 0.2193839343955203e-20]
    np.testing.assert_allclose(result.numpy(), expected, rtol=1e-13)


@pytest.mark.parametrize("a", [1e8, 1e20])
def test_igamma_at_the_mean_of_a_huge_shape(a):
    x = fw.tensor(a, dtype=fw.float64)
    assert fw.igamma(x, x).item() == pytest.approx(0.5 + (18 * math.pi * a) ** -0.5, rel=1e-13)


@pytest.mark.parametrize(
    ("name", "x", "first", "second"),
    [
        ("sinc", 0, 0, -(math.pi**2) / 3),
        ("i0", 0, 0, 0.5),
        ("i1", 0, 0.5, 0),
        ("erfcx", 1e6, -1e-12 / math.sqrt(math.pi), 2e-18 / math.sqrt(math.pi)),
        ("log_ndtr", -1e6, 1e6, -1),
        ("log_ndtr", 50, 0, 0),
    ],
)
def test_derivatives_where_the_plain_formula_fails(name, x, first, second):
    x = fw.tensor(float(x), requires_grad=True)
    (slope,) = fw.autograd.grad(getattr(fw.special, name)(x), x, create_graph=True)
    (bend,) = fw.autograd.grad(slope, x)
    np.testing.assert_allclose([slope.item(), bend.item()], [first, second], rtol=1e-5)


@pytest.mark.parametrize("name", ["gammainc", "gammaincc", "zeta"])
def test_a_derivative_that_is_missing_is_an_error(leaf, name):
    result = getattr(fw.special, name)(leaf(2.0), leaf(3.0))
    with pytest.raises(NotImplementedError, match="first argument"):
        result.backward()


def test_a_large_broadcast_result_is_contiguous():
    assert fw.special.zeta(fw.full((200, 1), 2.0), fw.ones(200, 200)).is_contiguous()
