"""Layers and losses, and the Module that they are built on."""

from minifw.nn import functional, init, parameter
from minifw.nn.containers import ModuleList, Sequential
from minifw.nn.linear import Conv2d, Linear
from minifw.nn.losses import CrossEntropyLoss, MSELoss, NLLLoss
from minifw.nn.module import Module
from minifw.nn.normalization import BatchNorm1d, BatchNorm2d
from minifw.nn.parameter import Parameter
from minifw.nn.stateless import (
    ELU,
    GELU,
    Dropout,
    Flatten,
    Hardtanh,
    Identity,
    LeakyReLU,
    LogSigmoid,
    LogSoftmax,
    MaxPool2d,
    ReLU,
    ReLU6,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
)

__all__ = [
    "ELU",
    "GELU",
    "BatchNorm1d",
    "BatchNorm2d",
    "Conv2d",
    "CrossEntropyLoss",
    "Dropout",
    "Flatten",
    "Hardtanh",
    "Identity",
    "LeakyReLU",
    "Linear",
    "LogSigmoid",
    "LogSoftmax",
    "MSELoss",
    "MaxPool2d",
    "Module",
    "ModuleList",
    "NLLLoss",
    "Parameter",
    "ReLU",
    "ReLU6",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Tanh",
    "functional",
    "init",
    "parameter",
]  # fmt: skip
