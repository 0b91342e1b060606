"""Attention."""

import numpy as np

from minifw.nn.functional import scaled_dot_product_attention as attend
from minifw_tests.ops.table.rows import real, row

SEEN = np.array([[True, False, True], [False, False, False]])
OPERANDS = real(1, 2, 2), real(1, 3, 2), real(1, 3, 2)
NAME = "F.scaled_dot_product_attention"


def attention(query, key, value, seen=True, bias=0, scale=0.5**0.5):
    weights = np.exp(query @ key.swapaxes(-1, -2) * scale + bias) * seen
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1e-30) @ value


# fmt: off
row(NAME, attend, attention, *OPERANDS)
row(f"{NAME}/a row fully masked", attend, attention, *OPERANDS, SEEN)
row(f"{NAME}/bias", attend, lambda q, k, v, bias: attention(q, k, v, bias=bias),
    *OPERANDS, real(2, 3))
row(f"{NAME}/causal and grouped",
    lambda q, k, v: attend(q, k, v, is_causal=True, scale=0.3, enable_gqa=True),
    lambda q, k, v: attention(q, k.repeat(2, 1), v.repeat(2, 1), np.tri(2, 3), scale=0.3),
    real(1, 4, 2, 2), real(1, 2, 3, 2), real(1, 2, 3, 1))
