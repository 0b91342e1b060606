"""The functions behind the layers. Import this module as `F`."""

# fmt: off
# isort: off
from minifw.ops.activation import (
    elu, gelu, hardtanh, leaky_relu, logsigmoid, relu, relu6, sigmoid, silu, softplus, tanh,
)
from minifw.ops.convolution import conv2d
from minifw.ops.joining import pad
from minifw.ops.losses import cross_entropy, mse_loss, nll_loss
from minifw.ops.normalization import batch_norm, dropout, log_softmax, softmax
from minifw.ops.pooling import max_pool2d
from minifw.ops.products import linear
# isort: on
# fmt: on

__all__ = [
    "batch_norm", "conv2d", "cross_entropy", "dropout", "elu", "gelu", "hardtanh", "leaky_relu",
    "linear", "log_softmax", "logsigmoid", "max_pool2d", "mse_loss", "nll_loss", "pad", "relu",
    "relu6", "sigmoid", "silu", "softmax", "softplus", "tanh",
]  # fmt: skip
