"""Optimizers: they update parameters from their gradients."""

from minifw.core.lazy import loader as _loader
from minifw.optim import lr_scheduler
from minifw.optim.adam import Adam, AdamW
from minifw.optim.adaptive import Adadelta, Adagrad, RAdam, RMSprop, SparseAdam
from minifw.optim.lbfgs import LBFGS
from minifw.optim.optimizer import Optimizer
from minifw.optim.sgd import SGD

__all__ = [
    "LBFGS", "SGD", "Adadelta", "Adagrad", "Adam", "AdamW", "Optimizer", "RAdam", "RMSprop",
    "SparseAdam", "lr_scheduler",
]  # fmt: skip

__getattr__ = _loader(__name__)
