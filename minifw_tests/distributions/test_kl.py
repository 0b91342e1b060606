"""The divergences."""

import math

import pytest

import minifw
from minifw import distributions as d
from minifw_tests.comparing import assert_same
from minifw_tests.distributions.table import FOR_DIVERGENCES, if_defined, make, parameters
from minifw_tests.distributions.test_distributions import assert_averages


def divergences(fw, family):
    """From that family to each that has a formula: the result, and the inputs."""
    x, y = parameters(fw)
    p = make(fw, family, x, y)
    for other in FOR_DIVERGENCES:
        q = make(fw, other, y.sqrt(), x.sqrt())
        if p.event_shape == q.event_shape:
            result = if_defined(fw.distributions.kl_divergence, p, q)
            yield from [] if result is None else [(other, q, result, (x, y))]


def test_the_same_pairs_have_formulas_as_in_pytorch(torch):
    ours, theirs = (
        {(p.__name__, q.__name__) for p, q in fw.distributions.kl._KL_REGISTRY}
        for fw in (minifw, torch)
    )
    assert ours == theirs


# PyTorch's is wrong for Wishart distributions: it can be negative.
@pytest.mark.parametrize("family", [name for name in FOR_DIVERGENCES if name != "wishart"])
def test_values_and_gradients_match_pytorch(torch, family):
    def results(fw):
        found = {}
        for other, _, result, inputs in divergences(fw, family):
            found[other] = [result.double()]
            if result.isfinite().all():
                found[other] += fw.autograd.grad(
                    result.sum(), inputs, retain_graph=True, materialize_grads=True
                )
        return found

    assert_same(results(minifw), results(torch), 1e-7)


@pytest.mark.parametrize("family", FOR_DIVERGENCES)
def test_it_is_the_mean_difference_of_the_densities(family):
    with minifw.no_grad():
        p = make(minifw, family)
        own = p.log_prob(draws := p.sample((2000,)))
        for _, q, result, _ in divergences(minifw, family):
            # The mean of an exponential has too heavy a tail to be estimated.
            if result.isfinite().all() and (type(p) is d.Gumbel or type(q) is not d.Gumbel):
                assert_averages(own - q.log_prob(draws), result)


def test_impossible_outcomes_give_no_nan():
    logits = minifw.tensor([0.0, -math.inf, 0.0], requires_grad=True)
    p, q = d.Categorical(logits=logits), d.Categorical(minifw.ones(3))
    (p.entropy() + d.kl_divergence(p, q)).backward()
    assert logits.grad.isfinite().all()
    assert d.kl_divergence(q, p).item() == math.inf


def test_the_most_specific_formula_is_taken(monkeypatch):
    class Mine(d.Normal):
        pass

    monkeypatch.setattr(d.kl, "_KL_REGISTRY", dict(d.kl._KL_REGISTRY))
    d.register_kl(Mine, d.Normal)(lambda p, q: "mine")
    assert d.kl_divergence(Mine(0, 1), Mine(0, 1)) == "mine"
    assert d.kl_divergence(d.Normal(0, 1), Mine(0, 1)) == 0
