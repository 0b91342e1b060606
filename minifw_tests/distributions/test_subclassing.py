"""Programs' own distributions, transforms and constraints work as they do on PyTorch."""

import math

import pytest

import minifw
from minifw_tests.comparing import assert_agree


def test_a_squashed_gaussian(torch):
    def program(fw):
        d = fw.distributions

        class Squash(d.Transform):
            domain, codomain = d.constraints.real, d.constraints.interval(-1.0, 1.0)
            bijective, sign = True, 1

            def __init__(self):
                super().__init__(cache_size=1)

            def _call(self, x):
                return x.tanh()

            def log_abs_det_jacobian(self, x, y):
                return 2 * (math.log(2) - x - fw.nn.functional.softplus(-2 * x))

        class Squashed(d.TransformedDistribution):
            def __init__(self, loc):
                self.loc = loc
                super().__init__(d.Normal(loc, 1), [Squash()])

        class Expandable(Squashed):
            def expand(self, batch_shape, _instance=None):
                new = self._get_checked_instance(Expandable, _instance)
                new.loc = self.loc.expand(batch_shape)
                return super().expand(batch_shape, _instance=new)

        loc = fw.tensor([0.0, 30.0], requires_grad=True)
        with pytest.raises(NotImplementedError):
            Squashed(loc).expand((3, 2))
        policy = Expandable(loc).expand((3, 2))
        log_prob = policy.log_prob(action := policy.rsample())
        return action, log_prob, policy.loc, fw.autograd.grad(log_prob.sum(), loc)

    assert_agree(torch, program, 1e-5)


def test_subclasses_that_adjust_draws_and_parameters(torch):
    def program(fw):
        class Squashed(fw.distributions.Normal):
            def sample(self):
                return super().sample().tanh()

            def rsample(self):
                return super().rsample().tanh()

        class Masked(fw.distributions.Categorical):
            def __init__(self, logits, allowed):
                super().__init__(logits=logits)
                self._param = self.logits = logits.where(allowed, -math.inf).log_softmax(-1)

        choice = Masked(fw.randn(4, 3), fw.tensor([True, False, True]))
        return Squashed(fw.ones(3), 1).sample(), choice.sample((5,)), choice.entropy()

    assert_agree(torch, program, 1e-5)


def test_a_flow_whose_transform_is_a_module(torch):
    def program(fw):
        d = fw.distributions

        class Scale(d.Transform, fw.nn.Module):
            domain = codomain = d.constraints.real_vector
            bijective, __hash__ = True, fw.nn.Module.__hash__

            def __init__(self):
                super().__init__()
                self.log_scale = fw.nn.Parameter(fw.randn(2))

            def _call(self, x):
                return x * self.log_scale.exp()

            def _inverse(self, y):
                return y / self.log_scale.exp()

            def log_abs_det_jacobian(self, x, y):
                return self.log_scale.sum().expand(x.shape[:-1])

        layers = fw.nn.ModuleList([Scale(), Scale()])
        flow = d.TransformedDistribution(d.Normal(fw.zeros(2), 1), [layers[0], layers[1].inv])
        flow.log_prob(fw.randn(5, 2)).sum().backward()
        return flow.sample((3,)), [p.grad for p in layers.parameters()]

    assert_agree(torch, program, 1e-5)


def test_an_exponential_family_has_entropy_and_divergence(torch):
    def program(fw):
        d = fw.distributions

        class Waiting(d.ExponentialFamily):
            arg_constraints, _mean_carrier_measure = {"rate": d.constraints.positive}, 0

            def __init__(self, rate):
                self.rate = rate
                super().__init__(rate.shape)

            @d.constraints.dependent_property(is_discrete=False, event_dim=0)
            def support(self):
                return d.constraints.nonnegative

            @property
            def _natural_params(self):
                return (-self.rate,)

            def _log_normalizer(self, x):
                return -(-x).log()

        assert d.constraints.is_dependent(Waiting.support)
        with pytest.raises(ValueError, match="Expected parameter rate"):
            Waiting(-fw.ones(1))
        p, q = Waiting(fw.rand(3)), Waiting(fw.rand(3))
        return repr(p.support), Waiting.support.event_dim, p.entropy(), d.kl_divergence(p, q)

    assert_agree(torch, program, 1e-5)


def test_a_distribution_without_constraints_warns():
    class Bare(minifw.distributions.Distribution):
        pass

    with pytest.warns(UserWarning, match="arg_constraints"):
        Bare()


def test_a_constraint_can_be_registered():
    class Mine(minifw.distributions.constraints.Constraint):
        pass

    registry = minifw.distributions.constraint_registry.ConstraintRegistry()
    registry.register(Mine)(lambda constraint: "mine")
    assert registry(Mine()) == "mine"
    with pytest.raises(TypeError):
        registry.register(int, print)
