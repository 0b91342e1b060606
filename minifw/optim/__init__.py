"""Optimizers: they update parameters from their gradients."""

from minifw.core.lazy import loader as _loader
from minifw.optim import lr_scheduler
from minifw.optim.adafactor import Adafactor
from minifw.optim.adam import Adam, AdamW
from minifw.optim.adaptive import (
    ASGD,
    Adadelta,
    Adagrad,
    Adamax,
    NAdam,
    RAdam,
    RMSprop,
    Rprop,
    SparseAdam,
)
from minifw.optim.lbfgs import LBFGS
from minifw.optim.muon import Muon
from minifw.optim.optimizer import Optimizer
from minifw.optim.sgd import SGD

__all__ = [
    "ASGD", "LBFGS", "SGD", "Adadelta", "Adafactor", "Adagrad", "Adam", "AdamW", "Adamax", "Muon",
    "NAdam", "Optimizer", "RAdam", "RMSprop", "Rprop", "SparseAdam", "lr_scheduler", "swa_utils",
]  # fmt: skip

__getattr__ = _loader(__name__)
