"""The further samplers."""

import math

import pytest

import minifw
from minifw import distributions, special
from minifw_tests.comparing import FLOATS, assert_agree
from minifw_tests.ops.test_random import ROUNDING, one_after_another

COUNT = 20_000
on_each_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=[pytest.mark.cuda, pytest.mark.exhaustive])]
)


def doubles(value, device="cpu"):
    return minifw.tensor(value, dtype=minifw.float64, device=device)


@pytest.mark.parametrize("name", FLOATS)
@pytest.mark.parametrize(
    "fill",
    [lambda t: t.cauchy_(1, 2), lambda t: t.geometric_(0.2), lambda t: t.log_normal_(0.5, 0.25)],
)
def test_fills_draw_pytorchs_numbers(torch, name, fill):
    assert_agree(torch, one_after_another(name, fill), ROUNDING[name])


def test_geometric_fills_integers(torch):
    assert_agree(torch, one_after_another("int32", lambda t: t.geometric_(0.2)))


@on_each_device
@pytest.mark.parametrize(
    ("family", "parameters"),
    [
        *(("Poisson", [rate]) for rate in (0.1, 9.9, 10, 300)),
        *(("Binomial", both) for both in ([1, 0.3], [19, 0.5], [20, 0.5], [200, 0.9], [1e6, 1e-5])),
    ],
)
def test_counts_have_their_probabilities(family, parameters, device):
    p = getattr(distributions, family)(*doubles(parameters, device))
    seen = p.sample((COUNT,)).long().bincount()
    expected = COUNT * p.log_prob(doubles(list(range(len(seen))), device)).exp()
    terms = ((seen - expected) ** 2 / expected)[expected > 5]
    assert terms.sum() < len(terms) + 4 * math.sqrt(2 * len(terms))  # Pearson's test


def test_counts_with_huge_means_keep_their_spread():
    n = doubles(2e15).expand(COUNT)
    for draws, variance in (minifw.poisson(n / 2), 1e15), (minifw.binomial(n, doubles(0.5)), 5e14):
        assert ((draws - 1e15) ** 2).mean().item() == pytest.approx(variance, rel=0.04)


@on_each_device
@pytest.mark.parametrize("shape", [0.05, 0.9, 1, 7, 1e4])
def test_gamma_variates_have_uniform_quantiles(shape, device):
    shapes = doubles(shape, device).expand(5000)
    levels = special.gammainc(shapes, minifw._standard_gamma(shapes)).sort().values
    assert (levels - minifw.linspace(0, 1, 5000, device=device)).abs().max() < 2 / math.sqrt(5000)


@pytest.mark.parametrize("shape", [0.05, 0.5, 1, 2.5, 7, 40, 1000])
def test_gamma_variates_move_with_their_quantile(shape):
    shapes, step = doubles([shape] * 200).requires_grad_(), shape * 1e-4
    draws = minifw._standard_gamma(shapes)
    (slope,) = minifw.autograd.grad(draws.sum(), shapes, create_graph=True)
    (bend,) = minifw.autograd.grad(slope.sum(), shapes)
    with minifw.no_grad():
        density = distributions.Gamma(shapes, 1).log_prob(draws).exp()
        up, down = (special.gammainc(shapes + h, draws) for h in (step, -step))
        assert slope.allclose((down - up) / (2 * step * density), 1e-4, 0)
    # A step along the parabola stays at the quantile, which one along the line would leave.
    moved = draws + slope * step + bend * step**2 / 2
    drift = special.gammainc(shapes + step, moved) - special.gammainc(shapes, draws)
    assert drift.abs().max() < 1e-9


def test_the_edges():
    t, nan, inf = minifw.tensor, math.nan, math.inf
    assert minifw.poisson(t([0, inf])).tolist() == [0, inf]
    assert minifw.poisson(t([])).shape == (0,)
    drawn = minifw.binomial(t([30.0, 30, 0, 30, 30, 30]), t([0, 1, 0.5, 2, -1, nan]))
    assert str(drawn.tolist()) == "[0.0, 30.0, 0.0, 30.0, 0.0, nan]"
    assert (minifw._standard_gamma(t([0, 1e-9])) > 0).all()
    # Gamma variates this small underflow, which must not put the draws in the middle.
    assert (minifw._sample_dirichlet(minifw.full((100, 3), 1e-6)).amax(-1) > 0.99).all()
    rates = t([3.0], requires_grad=True)
    assert minifw.autograd.grad(minifw.poisson(rates), rates)[0].item() == 0


@pytest.mark.parametrize(
    "draw",
    [
        minifw.poisson,
        minifw._standard_gamma,
        minifw._sample_dirichlet,
        lambda x, generator: minifw.binomial(x, 1 / x, generator),
    ],
)
def test_a_generator_decides_the_draws(draw):
    x, state = minifw.full((3, 5), 20, dtype=minifw.bfloat16), minifw.get_rng_state()
    first, second = (draw(x, minifw.Generator().manual_seed(1)) for _ in range(2))
    assert first.equal(second)
    assert (first.dtype, first.shape) == (x.dtype, x.shape)
    assert minifw.get_rng_state().equal(state)


@pytest.mark.cuda
def test_rejection_does_not_wait_for_the_gpu(watch):
    shapes = minifw.full((5,), 3.0, device="cuda", requires_grad=True)
    with watch() as activity:
        minifw.poisson(minifw._standard_gamma(shapes)).sum().backward()
    assert not activity.copies_to_host


@pytest.mark.parametrize(
    "misuse",
    [
        lambda x: x.cauchy_(0, 0),
        lambda x: x.long().cauchy_(),
        lambda x: x.geometric_(1),
        lambda x: x.log_normal_(0, -1),
        lambda x: minifw.poisson(-x),
        lambda x: minifw.poisson(x.long()),
        lambda x: minifw.binomial(x, x.double()),
    ],
)
def test_misuse_is_refused(misuse):
    with pytest.raises(RuntimeError):
        misuse(minifw.ones(2))
