"""Each family agrees with PyTorch's, and its draws agree with its own formulas."""

import importlib
import math
import pickle
import pkgutil

import pytest

import minifw
from minifw import distributions as d
from minifw_tests.comparing import assert_agree
from minifw_tests.distributions.table import FAMILIES, SEEDED, if_defined, make, parameters

every_family = pytest.mark.parametrize("family", FAMILIES)
t = minifw.tensor
# PyTorch's leave the parameter out, or show what happens to have been cached.
OWN_REPR = ("one-hot", "straight through", "multinomial", "mixture", "mixture of vectors")


def with_gradients(fw, term, inputs):
    if term is None or not term.requires_grad:
        return term
    total = (term.nan_to_num(0, 0, 0) ** 2).sum()
    return term, fw.autograd.grad(total, inputs, retain_graph=True, materialize_grads=True)


def test_every_family_is_in_the_table_and_at_pytorchs_path(torch):
    tested = {type(make(minifw, family)).__name__ for family in FAMILIES}
    assert set(d.__all__) == set(torch.distributions.__all__)
    for path in pkgutil.iter_modules(torch.distributions.__path__):
        ours = importlib.import_module(f"minifw.distributions.{path.name}")
        theirs = importlib.import_module(f"torch.distributions.{path.name}")
        assert all(hasattr(ours, name) for name in theirs.__all__), path.name
    kinds = {name for name in d.__all__ if hasattr(getattr(d, name), "log_prob")}
    assert kinds - tested == {"Distribution", "ExponentialFamily"}


@every_family
def test_statistics_and_their_gradients_match_pytorch(torch, family):
    values = make(minifw, family).sample((4,))

    def program(fw):
        xy = parameters(fw)
        p = make(fw, family, *xy)
        value = fw.as_tensor(values.numpy())
        levels = fw.tensor([0.02, 0.5, 0.7], dtype=fw.float64)
        about = {
            "repr": family in OWN_REPR or repr(p).replace(fw.__name__, ""),
            "shapes": [tuple(p.batch_shape), tuple(p.event_shape)],
            "flags": [p.has_rsample, p.has_enumerate_support, p.support.is_discrete],
            "support": [type(p.support).__name__, p.support.event_dim, p.support.check(value)],
            "constraints": [(name, type(c).__name__) for name, c in p.arg_constraints.items()],
            "values": [if_defined(p.enumerate_support, expand) for expand in (True, False)],
            # PyTorch's has no gradient for the concentration.
            "cdf": if_defined(fw.no_grad()(p.cdf), value),
        }
        names = [*p.arg_constraints, "mean", "variance", "stddev"]
        names += ["mode"] * (family != "kumaraswamy")  # PyTorch's is NaN
        terms = {name: if_defined(getattr, p, name) for name in names}
        terms["log_prob"], terms["entropy"] = p.log_prob(value), if_defined(p.entropy)
        terms["icdf"] = if_defined(p.icdf, levels)
        return about, {name: with_gradients(fw, term, xy) for name, term in terms.items()}

    tolerance = 1e-5 if family == "von mises" else 1e-7  # PyTorch has short polynomials for it
    torch.set_default_dtype(torch.float64)  # its generalized Pareto takes no other
    try:
        assert_agree(torch, program, tolerance)
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("family", SEEDED)
def test_draws_and_their_gradients_match_pytorch(torch, family):
    def program(fw):
        xy = parameters(fw, dtype="float32")
        p = make(fw, family, *xy)
        draws = [p.sample(), p.sample((9, 2)), p.expand((4, *p.batch_shape)).sample()]
        assert not any(draw.requires_grad for draw in draws)
        return draws, with_gradients(fw, p.rsample((3,)), xy) if p.has_rsample else None

    assert_agree(torch, program, 1e-4)


def assert_averages(draws, expected):
    """Within five standard errors, where a finite value is expected."""
    if expected is not None:
        draws = draws.double()
        error = (draws.mean(0) - expected).abs() - 5 * draws.std(0) / len(draws) ** 0.5
        assert (error[expected.isfinite()] <= 1e-6).all()


@every_family
@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=[pytest.mark.cuda, pytest.mark.exhaustive])]
)
def test_draws_follow_the_density(family, device):
    xy = parameters(minifw, device)
    p = make(minifw, family, *xy)
    draws = p.sample((20, 200))
    log_probs = p.log_prob(draws)
    # Only under the density itself is the mean of its logarithm's gradient zero.
    scores = [
        minifw.cat(minifw.autograd.grad(row.mean(), xy, retain_graph=True, materialize_grads=True))
        for row in (log_probs if family not in ("uniform", "pareto", "generalized pareto") else ())
    ]
    if scores:
        assert_averages(minifw.stack(scores), minifw.zeros_like(scores[0]))
    draws = draws.flatten(0, 1)
    assert_averages(-log_probs.flatten(0, 1), if_defined(p.entropy))
    if family != "von mises" and (mean := if_defined(getattr, p, "mean")) is not None:
        assert_averages(draws, mean)
        assert_averages((draws - mean) ** 2, p.variance)
    if (levels := if_defined(p.cdf, draws)) is not None and not p.event_shape:
        assert_averages(levels < 0.3, levels.new_full(p.batch_shape, 0.3))
        if (back := if_defined(p.icdf, levels)) is not None:
            assert back.allclose(draws, 1e-6, 1e-8)


@pytest.mark.parametrize("family", [name for name in FAMILIES if name not in SEEDED])
def test_the_gradient_of_draws_averages_to_that_of_the_mean(family):
    xy = parameters(minifw)
    if (p := make(minifw, family, *xy)).has_rsample:

        def gradient(mean):
            total = (mean.flatten() * minifw.arange(mean.numel()).cos()).sum()
            grads = minifw.autograd.grad(total, xy, retain_graph=True, materialize_grads=True)
            return minifw.cat(grads)

        estimates = [gradient(p.rsample((200,)).mean(0)) for _ in range(20)]
        assert_averages(minifw.stack(estimates), gradient(p.mean))


@every_family
def test_expanded_and_pickled_copies_have_the_same_density(family):
    p = make(minifw, family, *(x.detach() for x in parameters(minifw, dtype="float32")))
    value = p.sample()
    wide = pickle.loads(pickle.dumps(p)).expand((4, *p.batch_shape))
    assert wide.sample((5,)).shape == (5, 4, *value.shape)
    minifw.testing.assert_close(wide.log_prob(value), p.log_prob(value).expand(wide.batch_shape))
    for name in ("mean", "variance", *p.arg_constraints):
        if (own := if_defined(getattr, p, name)) is not None:
            assert getattr(wide, name).shape == (4, *own.shape), name
    assert (entropy := if_defined(wide.entropy)) is None or entropy.shape == wide.batch_shape


def test_the_attributes_in_earlier_pickles_suffice():
    def restored(cls, **attributes):
        result = cls.__new__(cls)
        vars(result).update(attributes, _batch_shape=minifw.Size(), _event_shape=minifw.Size([2]))
        return result

    kind = pickle.loads(b"cminifw.distributions.continuous\nMultivariateNormal\n.")
    normal = restored(kind, loc=minifw.zeros(2), scale_tril=minifw.eye(2))
    assert normal.log_prob(minifw.zeros(2)).item() == pytest.approx(-math.log(2 * math.pi))
    assert restored(d.OneHotCategorical, _count=2, probs=t([0.0, 1])).sample().tolist() == [0, 1]


@pytest.mark.parametrize(
    ("family", "parameter", "value", "expected"),
    [
        (d.Poisson, 0.0, 0.0, 0),
        (d.Geometric, 1.0, 0.0, 0),
        (lambda a: d.Gamma(a, 2.0), 1.0, 0.0, math.log(2)),
        (lambda a: d.Beta(a, 1.0), 1.0, 1.0, 0),
        (lambda a: d.Kumaraswamy(a, 2.0), 2.0, 1e-5, math.log(4e-5)),
        (lambda a: d.Binomial(3, logits=a), math.inf, 3.0, 0),
        (lambda a: d.NegativeBinomial(0, a), 0.5, 0.0, 0),
        (lambda a: d.Multinomial(2, logits=a), [0, -math.inf], [2.0, 0], 0),
        (lambda a: d.GeneralizedPareto(0.0, 1.0, a), 0.0, 2.0, -2),
        (d.ContinuousBernoulli, 0.5, 0.3, 0),
        (lambda a: d.ContinuousBernoulli(logits=a), 1024.0, 1.0, math.log(1024)),
        (d.StudentT, 1e7, 0.0, -math.log(2 * math.pi) / 2),
        (lambda a: d.VonMises(0.0, a), 1e4, 0.0, math.log(1e4 / (2 * math.pi)) / 2),
    ],
)
def test_densities_and_gradients_at_the_edges(family, parameter, value, expected):
    parameter = t(parameter, requires_grad=True)
    (log_prob := family(parameter).log_prob(t(value))).backward()
    assert log_prob.item() == pytest.approx(expected, abs=1e-4)
    assert parameter.grad.isfinite().all()


def test_the_series_meet_the_formulas():
    logits, value = t([-0.003, 0.002], dtype=minifw.float64), t(0.3, dtype=minifw.float64)
    results = [
        minifw.stack([p.mean, p.variance, p.log_prob(value), p.cdf(value), p.icdf(value)])
        for p in (d.ContinuousBernoulli(None, logits, lims) for lims in [(0.49, 0.51), (0.5, 0.5)])
    ]
    assert results[0].allclose(results[1], 0, 1e-9)


def test_the_mode_of_kumaraswamy_is_its_peak():
    p, grid = d.Kumaraswamy(2.0, 3.0), minifw.linspace(0, 1, 1001)
    assert abs(grid[p.log_prob(grid).argmax()] - p.mode) < 1e-3


def test_a_value_that_is_first_needed_for_a_sample_keeps_its_gradient():
    p = d.Bernoulli(logits=t(0.0, requires_grad=True))
    with minifw.no_grad():
        p.sample()
    assert p.probs.requires_grad


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: d.Normal(0.0, -1.0),
        lambda: d.Normal(0.0, None),
        lambda: d.Normal(0.0, 1.0).log_prob(1.0),
        lambda: d.Normal(minifw.zeros(3), 1.0).log_prob(minifw.zeros(2)),
        lambda: d.Uniform(1.0, 1.0),
        lambda: d.Uniform(0.0, 1.0).cdf(t(2.0)),
        lambda: d.Bernoulli(1.5),
        lambda: d.Bernoulli(0.5, 0.0),
        lambda: d.Bernoulli(0.5).log_prob(t(0.5)),
        lambda: d.Beta(0.0, 1.0),
        lambda: d.Binomial(2.5, 0.5),
        lambda: d.Geometric(0.0),
        lambda: d.HalfNormal(-1.0),
        lambda: d.Categorical(t([-1.0, 2.0])),
        lambda: d.Categorical(logits=t([math.nan, 2.0])),
        lambda: d.Categorical(minifw.ones(2)).log_prob(t(2)),
        lambda: d.Dirichlet(t(1.0)),
        lambda: d.Dirichlet(minifw.ones(2)).log_prob(minifw.ones(1)),
        lambda: d.Independent(d.Normal(0.0, 1.0), 1),
        lambda: d.LKJCholesky(1),
        lambda: d.LowRankMultivariateNormal(minifw.ones(2), minifw.ones(3, 1), minifw.ones(2)),
        lambda: d.MixtureSameFamily(d.Categorical(minifw.ones(2)), d.Normal(minifw.ones(3), 1)),
        lambda: d.MultivariateNormal(minifw.zeros(2)),
        lambda: d.MultivariateNormal(minifw.zeros(3), minifw.eye(2)),
        lambda: d.MultivariateNormal(minifw.zeros(2), -minifw.eye(2)),
        lambda: d.MultivariateNormal(minifw.zeros(2), scale_tril=minifw.ones(2, 2)),
        lambda: d.TransformedDistribution(d.Normal(0.0, 1.0), minifw.exp),
        lambda: d.TransformedDistribution(d.Normal(0.0, 1.0), d.SoftmaxTransform()),
        lambda: d.Wishart(1.0, minifw.eye(2)),
    ],
)
def test_invalid_parameters_and_values_are_refused(misuse):
    with pytest.raises(ValueError):
        misuse()


def test_validation_can_be_turned_off(monkeypatch):
    assert d.HalfNormal(1.0, validate_args=False).log_prob(-1.0).item() == -math.inf
    monkeypatch.setattr(d.Distribution, "_validate_args", True)  # so that it is put back
    d.Distribution.set_default_validate_args(False)
    assert d.Normal(0.0, -1.0).entropy().isnan()


@pytest.mark.parametrize("moment", ["mean", "variance"])
def test_an_infinite_moment_of_inverse_gamma_leaves_the_gradients_finite(moment):
    inputs = t([1.0, 2, 3], requires_grad=True), t(1.0, requires_grad=True)
    values = getattr(d.InverseGamma(*inputs), moment)
    assert values[0] == math.inf
    assert all(grad.isfinite().all() for grad in minifw.autograd.grad(values[2], inputs))
