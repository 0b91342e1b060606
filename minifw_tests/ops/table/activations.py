"""Activations."""

import numpy as np

import minifw as fw
from minifw.core.dtypes import FLOATS
from minifw.nn import functional as F
from minifw.ops.base.elementwise import unary
from minifw.ops.nn.dropout import Dropout
from minifw_tests.ops.table import references as ref
from minifw_tests.ops.table.rows import CUBE, MASK, X, between, positive, real, row, unit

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

WIDE = between(-5, 5, 3, 4)
row("prelu", F.prelu, lambda x, a: np.where(x > 0, x, a[:, None] * x), CUBE, real(3))
row("prelu/one slope", F.prelu, lambda x, a: np.where(x > 0, x, a * x), real(5), positive(1))
row("selu", F.selu,
    lambda x: 1.05070098735548 * np.where(x > 0, x, 1.67326324235438 * np.expm1(x)), X)
row("celu", lambda x: F.celu(x, 0.7), lambda x: np.where(x > 0, x, 0.7 * np.expm1(x / 0.7)), X)
row("threshold", lambda x: F.threshold(x, 1, 5), lambda x: np.where(x > 1, x, 5), X)
row("F.mish", F.mish, lambda x: x * np.tanh(np.log1p(np.exp(x))), X)
row("F.glu", F.glu, lambda x: x[:, :2] * ref.sigmoid(x[:, 2:]), X)
row("F.softsign", F.softsign, lambda x: x / (1 + abs(x)), X)
row("F.hardsigmoid", F.hardsigmoid, lambda x: np.clip(x / 6 + 0.5, 0, 1), WIDE)
row("F.hardswish", F.hardswish, lambda x: x * np.clip(x / 6 + 0.5, 0, 1), WIDE)

# The rows for 2-D inputs are above, and among the unary ops.
IMAGES = real(2, 3, 2, 5)
for name, op, reference, domain in [
    ("relu", F.relu, lambda x: np.maximum(x, 0), IMAGES),
    ("F.leaky_relu", F.leaky_relu, lambda x: np.where(x > 0, x, 0.01 * x), IMAGES),
    ("tanh", fw.tanh, np.tanh, IMAGES),
    ("sqrt", fw.sqrt, np.sqrt, positive(*IMAGES.shape)),
    ("abs", fw.abs, np.abs, IMAGES),
]:
    row(f"{name}/4-D", op, reference, domain, dtypes=[fw.float32])


def named(name, *parameters):
    return lambda x, *tensors: F.activation(x, name, *parameters, *tensors)


row("F.activation/identity", named("identity"), np.copy, X)
row("F.activation/not", named("not"), lambda x: 1.0 * (x == 0),
    np.array([[0.0, 1.5], [-2.0, -0.0]]),
    skip_gradient="it jumps at zero")
row("F.activation/not, away from zero", named("not"), np.zeros_like, X, dtypes=[fw.float32])
for name, reference, domain in [
    ("sigmoid", ref.sigmoid, X), ("tanh", np.tanh, X), ("relu", lambda x: np.maximum(x, 0), X),
    ("softplus", lambda x: np.log1p(np.exp(x)), X), ("abs", np.abs, X), ("square", np.square, X),
    ("sqrt", np.sqrt, positive(3, 4)), ("sin", np.sin, X), ("sinh", np.sinh, X), ("cos", np.cos, X),
    ("cosh", np.cosh, X), ("exp", np.exp, X), ("log", np.log, positive(3, 4)),
    ("log2", np.log2, positive(3, 4)), ("asin", np.arcsin, unit(3, 4)),
    ("acos", np.arccos, unit(3, 4)),
]:
    row(f"F.activation/{name}", named(name, 2, 3), reference, domain, dtypes=[fw.float32])

for name, formula, numbers, tensors in [
    ("leaky_relu", lambda x, a: np.where(x > 0, x, a * x), [0.2], [real(3)]),
    ("elu", lambda x, a: np.where(x > 0, x, a * np.expm1(x)), [0.7], [positive(3)]),
    ("clamp", np.clip, [-0.5, 1], [between(-1.5, -0.2, 3), between(0.3, 1.6, 3)]),
    ("linear", lambda x, a, b: a * x + b, [1.5, -2], [real(3), positive(3)]),
]:
    row(f"F.activation/{name}", named(name, *numbers), lambda x, f=formula, ps=numbers: f(x, *ps),
        X, dtypes=FLOATS)
    row(f"F.activation/{name} by channel", named(name),
        lambda x, *ps, f=formula: f(x, *[p[:, None, None] for p in ps]), IMAGES, *tensors,
        dtypes=FLOATS)

# With a mask that is given, since the draws differ from call to call.
row("F.dropout", lambda x, kept: unary(Dropout, x, kept, 2.0), lambda x, kept: 2 * x * kept,
    X, MASK,
    dtypes=FLOATS)
