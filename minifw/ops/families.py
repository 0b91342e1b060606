"""Every family of ops. Importing one declares its ops."""

# ruff: noqa: F401
from minifw.ops import random
from minifw.ops.array import (
    broadcasting,
    conversion,
    creation,
    diagonals,
    filling,
    gathering,
    indexing,
    joining,
    masking,
    padding,
    rearranging,
    reshaping,
    scattering,
    sparse,
    splitting,
)
from minifw.ops.linalg import distances, einsum, factorizations, norms, p_norm, products, solving
from minifw.ops.math import (
    arithmetic,
    clamping,
    floating_point,
    logic,
    special,
    trigonometry,
    unary,
)
from minifw.ops.nn import (
    activation,
    adaptive_pooling,
    attention,
    classification_losses,
    convolution,
    dropout,
    embedding,
    fused_convolution,
    images,
    interpolation,
    linear,
    losses,
    named_activation,
    normalization,
    patches,
    pixel_shuffle,
    pooling,
    recurrence,
    similarity,
    softmax,
)
from minifw.ops.reduce import counting, quantiles, reductions, scans, searching, sorting, statistics
