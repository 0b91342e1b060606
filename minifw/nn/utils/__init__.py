"""Tools for a model's parameters, gradients and sequences."""

from minifw.core.lazy import loader as _loader
from minifw.nn.utils import rnn
from minifw.nn.utils.gradients import clip_grad_norm_, clip_grad_value_
from minifw.nn.utils.reparametrizing import (
    remove_spectral_norm,
    remove_weight_norm,
    spectral_norm,
    weight_norm,
)
from minifw.nn.utils.vectors import parameters_to_vector, vector_to_parameters

__all__ = [
    "clip_grad_norm_", "clip_grad_value_", "parameters_to_vector", "remove_spectral_norm",
    "remove_weight_norm", "rnn", "spectral_norm", "vector_to_parameters", "weight_norm",
]  # fmt: skip

__getattr__ = _loader(__name__)
