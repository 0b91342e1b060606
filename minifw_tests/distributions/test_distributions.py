"""The distributions."""

import math

import pytest

import minifw
from minifw import distributions
from minifw_tests.comparing import assert_agree


def covariance(fw, x):
    return x[..., None] * x[..., None, :] + fw.eye(3, device=x.device)


# Each is made from two tensors [2, 3] with elements in (0, 1).
FAMILIES = {
    "normal": lambda fw, d, x, y: d.Normal(x, y[0]),
    "uniform": lambda fw, d, x, y: d.Uniform(-x, 1 + y),
    "covariance": lambda fw, d, x, y: d.MultivariateNormal(x, covariance(fw, y[0])),
    "precision": lambda fw, d, x, y: d.MultivariateNormal(x[0], precision_matrix=covariance(fw, y)),
    "scale_tril": lambda fw, d, x, y: d.MultivariateNormal(x, scale_tril=covariance(fw, y).tril()),
    "bernoulli": lambda fw, d, x, y: d.Bernoulli(x * y),
    "bernoulli logits": lambda fw, d, x, y: d.Bernoulli(logits=x - y),
    "categorical": lambda fw, d, x, y: d.Categorical(x + y),
    "categorical logits": lambda fw, d, x, y: d.Categorical(logits=x - y),
    "one-hot": lambda fw, d, x, y: d.OneHotCategorical(x * y),
    "independent": lambda fw, d, x, y: d.Independent(d.Normal(x, y), 1),
}
every_family = pytest.mark.parametrize("family", FAMILIES)


def pair(fw, family, device="cpu"):
    x, y = (fw.rand(2, 3).mul(0.8).add(0.1).to(device).requires_grad_() for _ in range(2))
    make = FAMILIES[family]
    return make(fw, fw.distributions, x, y), make(fw, fw.distributions, y.sqrt(), x.sqrt()), x, y


@every_family
def test_samples_densities_and_gradients_match_pytorch(torch, family):
    def program(fw):
        p, q, x, y = pair(fw, family)
        values = [p.sample(), p.sample((9, 2)), p.expand((4, *p.batch_shape)).sample()]
        terms = [
            *map(p.log_prob, values),
            p.entropy(),
            *([p.rsample((3,))] if p.has_rsample else []),
        ]
        grads = fw.autograd.grad(sum(term.sum() for term in terms), (x, y))
        shapes = [tuple(p.batch_shape), tuple(p.event_shape)]
        return [
            shapes,
            values,
            terms,
            grads,
            p.mean,
            p.stddev,
            p.mode,
            fw.distributions.kl_divergence(p, q),
        ]

    assert_agree(torch, program, 2e-5)


@every_family
@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=[pytest.mark.cuda, pytest.mark.exhaustive])]
)
def test_entropy_is_the_mean_surprise_of_the_samples(family, device):
    p, *_ = pair(minifw, family, device)
    surprise = -p.log_prob(p.sample((2000,)))
    assert ((surprise.mean(0) - p.entropy()).abs() <= 4 * surprise.std(0) / 2000**0.5 + 1e-5).all()
    assert distributions.kl_divergence(p, p).abs().max() < 1e-5


def test_impossible_outcomes_give_no_nan():
    logits = minifw.tensor([0.0, -math.inf, 0.0], requires_grad=True)
    p, q = distributions.Categorical(logits=logits), distributions.Categorical(minifw.ones(3))
    (p.entropy() + distributions.kl_divergence(p, q)).backward()
    assert logits.grad.isfinite().all()
    assert distributions.kl_divergence(q, p).item() == math.inf


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: distributions.Normal(0.0, -1.0),
        lambda: distributions.Uniform(1.0, 1.0),
        lambda: distributions.Bernoulli(1.5),
        lambda: distributions.Bernoulli(0.5, 0.0),
        lambda: distributions.Bernoulli(0.5).log_prob(minifw.tensor(0.5)),
        lambda: distributions.Categorical(minifw.tensor([-1.0, 2.0])),
        lambda: distributions.Categorical(logits=minifw.tensor([math.nan, 2.0])),
        lambda: distributions.Categorical(minifw.ones(2)).log_prob(minifw.tensor(2)),
        lambda: distributions.MultivariateNormal(minifw.zeros(2), -minifw.eye(2)),
    ],
)
def test_invalid_parameters_and_values_are_refused(misuse):
    with pytest.raises(ValueError):
        misuse()
