"""Elementwise ops on one operand."""

import numpy as np

import minifw as fw
from minifw_tests.ops.table import references as ref
from minifw_tests.ops.table.rows import X, positive, row, unit

# fmt: off
for name, reference, domain in [
    ("neg", np.negative, X), ("abs", np.abs, X), ("square", np.square, X),
    ("sign", lambda x: np.sign(1 * x), X), ("floor", np.floor, X), ("ceil", np.ceil, X),
    ("trunc", np.trunc, X), ("round", np.round, X), ("reciprocal", lambda x: 1 / x, positive(3, 4)),
    ("sqrt", np.sqrt, positive(3, 4)), ("rsqrt", lambda x: x**-0.5, positive(3, 4)),
    ("exp", np.exp, X), ("expm1", np.expm1, X), ("log", np.log, positive(3, 4)),
    ("log1p", np.log1p, positive(3, 4)), ("log2", np.log2, positive(3, 4)),
    ("log10", np.log10, positive(3, 4)), ("sin", np.sin, X), ("cos", np.cos, X),
    ("tan", np.tan, unit(3, 4)), ("asin", np.arcsin, unit(3, 4)), ("acos", np.arccos, unit(3, 4)),
    ("atan", np.arctan, X), ("sinh", np.sinh, X), ("cosh", np.cosh, X), ("tanh", np.tanh, X),
    ("sigmoid", ref.sigmoid, X), ("erf", ref.erf, X), ("relu", lambda x: np.maximum(x, 0), X),
    ("isnan", np.isnan, X), ("isinf", np.isinf, X), ("isfinite", np.isfinite, X),
    ("logical_not", np.logical_not, X), ("bitwise_not", np.invert, X), ("clone", np.copy, X),
]:
    row(name, getattr(fw, name), reference, domain)
