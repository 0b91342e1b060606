"""Optimizers: they update parameters from their gradients."""

from minifw.optim.adam import Adam, AdamW
from minifw.optim.optimizer import Optimizer
from minifw.optim.sgd import SGD

__all__ = [
    "SGD",
    "Adam",
    "AdamW",
    "Optimizer",
]  # fmt: skip
