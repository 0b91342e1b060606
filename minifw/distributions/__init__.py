"""Probability distributions, whose samples and densities are tensors."""

import sys

from minifw.core.lazy import loader as _loader
from minifw.distributions import continuous, discrete
from minifw.distributions.continuous import MultivariateNormal, Normal, Uniform
from minifw.distributions.discrete import Bernoulli, Categorical, OneHotCategorical
from minifw.distributions.distribution import Distribution
from minifw.distributions.independent import Independent
from minifw.distributions.kl import kl_divergence, register_kl

__all__ = [
    "Bernoulli", "Categorical", "Distribution", "Independent", "MultivariateNormal", "Normal",
    "OneHotCategorical", "Uniform", "kl_divergence", "register_kl",
]  # fmt: skip

# PyTorch has a module for each distribution, and programs import from those.
_HOMES = {
    **dict.fromkeys(("multivariate_normal", "normal", "uniform"), continuous),
    **dict.fromkeys(("bernoulli", "categorical", "one_hot_categorical"), discrete),
}
globals().update(_HOMES)
sys.modules.update({f"{__name__}.{name}": home for name, home in _HOMES.items()})

__getattr__ = _loader(__name__)
