"""Probability distributions, whose samples and densities are tensors."""

from minifw.distributions.continuous import MultivariateNormal, Normal, Uniform
from minifw.distributions.discrete import Bernoulli, Categorical, OneHotCategorical
from minifw.distributions.distribution import Distribution, Independent
from minifw.distributions.kl import kl_divergence, register_kl

__all__ = [
    "Bernoulli", "Categorical", "Distribution", "Independent", "MultivariateNormal", "Normal",
    "OneHotCategorical", "Uniform", "kl_divergence", "register_kl",
]  # fmt: skip
