"""Activations."""

import numpy as np

import minifw as fw
from minifw.nn import functional as F
from minifw_tests.ops.table import references as ref
from minifw_tests.ops.table.rows import CUBE, X, between, row

# fmt: off
row("F.leaky_relu", lambda x: F.leaky_relu(x, 0.2), lambda x: np.where(x > 0, x, 0.2 * x), X)
row("F.hardtanh", lambda x: F.hardtanh(x, 0, 1), lambda x: np.clip(x, 0, 1), X)
row("F.relu6", F.relu6, lambda x: np.clip(x, 0, 6), between(-3, 9, 3, 4))
row("F.elu", lambda x: F.elu(x, 0.7), lambda x: np.where(x > 0, x, 0.7 * np.expm1(x)), X)
row("F.gelu", F.gelu, lambda x: x * (1 + ref.erf(x / 2**0.5)) / 2, X)
row("F.gelu/tanh", lambda x: F.gelu(x, "tanh"),
    lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2, X)
row("F.silu", F.silu, lambda x: x * ref.sigmoid(x), X)
row("F.softplus", lambda x: F.softplus(x, 2, 2),
    lambda x: np.where(x > 1, x, np.log1p(np.exp(2 * x)) / 2), X)
row("F.logsigmoid", F.logsigmoid, lambda x: np.log(ref.sigmoid(x)), X)
row("softmax", lambda x: fw.softmax(x, 1), lambda x: ref.softmax(x, 1), CUBE)
row("log_softmax", lambda x: fw.log_softmax(x, -1), lambda x: np.log(ref.softmax(x, -1)), CUBE)
