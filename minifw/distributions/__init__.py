"""Probability distributions, whose samples and densities are tensors."""

from minifw.core.lazy import loader as _loader
from minifw.distributions.continuous import MultivariateNormal, Normal, Uniform
from minifw.distributions.discrete import Bernoulli, Categorical, OneHotCategorical
from minifw.distributions.distribution import Distribution
from minifw.distributions.independent import Independent
from minifw.distributions.kl import kl_divergence, register_kl

__all__ = [
    "Bernoulli", "Categorical", "Distribution", "Independent", "MultivariateNormal", "Normal",
    "OneHotCategorical", "Uniform", "kl_divergence", "register_kl",
]  # fmt: skip

__getattr__ = _loader(__name__)
