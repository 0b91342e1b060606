"""The functions behind the layers. Import this module as `F`."""

# fmt: off
# isort: off
from minifw.ops.activation import (
    celu, celu_, elu, elu_, gelu, glu, hardsigmoid, hardswish, hardtanh, hardtanh_, leaky_relu,
    leaky_relu_, logsigmoid, mish, prelu, relu, relu6, relu_, selu, selu_, sigmoid, silu, softplus,
    softsign, tanh, threshold, threshold_,
)
from minifw.ops.adaptive_pooling import (
    adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d, adaptive_max_pool1d,
    adaptive_max_pool2d, adaptive_max_pool3d,
)
from minifw.ops.attention import scaled_dot_product_attention
from minifw.ops.blocks import pixel_shuffle, pixel_unshuffle
from minifw.ops.convolution import (
    conv1d, conv2d, conv3d, conv_transpose1d, conv_transpose2d, conv_transpose3d,
)
from minifw.ops.dropout import dropout, dropout1d, dropout2d, dropout3d
from minifw.ops.einsum import bilinear
from minifw.ops.embedding import embedding, one_hot
from minifw.ops.fused_convolution import conv2d_relu
from minifw.ops.interpolation import interpolate
from minifw.ops.likelihood import (
    binary_cross_entropy, binary_cross_entropy_with_logits, cross_entropy, kl_div, nll_loss,
)
from minifw.ops.losses import (
    huber_loss, l1_loss, margin_ranking_loss, mse_loss, smooth_l1_loss, triplet_margin_loss,
)
from minifw.ops.named_activation import activation
from minifw.ops.normalization import batch_norm, group_norm, instance_norm, layer_norm, rms_norm
from minifw.ops.padding import pad
from minifw.ops.patches import fold, unfold
from minifw.ops.pooling import (
    avg_pool1d, avg_pool2d, avg_pool3d, max_pool1d, max_pool2d, max_pool3d,
)
from minifw.ops.probabilities import log_softmax, softmax, softmin
from minifw.ops.products import linear
from minifw.ops.similarity import cosine_similarity, normalize, pairwise_distance
# isort: on
# fmt: on

__all__ = [
    "activation", "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d",
    "adaptive_max_pool1d", "adaptive_max_pool2d", "adaptive_max_pool3d", "avg_pool1d", "avg_pool2d",
    "avg_pool3d", "batch_norm", "bilinear", "binary_cross_entropy",
    "binary_cross_entropy_with_logits", "celu", "celu_", "conv1d", "conv2d", "conv2d_relu",
    "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d", "cosine_similarity",
    "cross_entropy", "dropout", "dropout1d", "dropout2d", "dropout3d", "elu", "elu_", "embedding",
    "fold", "gelu", "glu", "group_norm", "hardsigmoid", "hardswish", "hardtanh", "hardtanh_",
    "huber_loss", "instance_norm", "interpolate", "kl_div", "l1_loss", "layer_norm", "leaky_relu",
    "leaky_relu_", "linear", "log_softmax", "logsigmoid", "margin_ranking_loss", "max_pool1d",
    "max_pool2d", "max_pool3d", "mish", "mse_loss", "nll_loss", "normalize", "one_hot", "pad",
    "pairwise_distance", "pixel_shuffle", "pixel_unshuffle", "prelu", "relu", "relu6", "relu_",
    "rms_norm", "scaled_dot_product_attention", "selu", "selu_", "sigmoid", "silu",
    "smooth_l1_loss", "softmax", "softmin", "softplus", "softsign", "tanh", "threshold",
    "threshold_", "triplet_margin_loss", "unfold",
]  # fmt: skip
