"""Elementwise ops on one operand."""

import math
from statistics import NormalDist

import numpy as np

import minifw as fw
from minifw_tests.ops.table import references as ref
from minifw_tests.ops.table.rows import X, between, positive, row, unit


def each(function):
    return np.vectorize(function, otypes=[float])


def erfinv(x):
    return math.copysign(math.inf, x) if abs(x) == 1 else NormalDist().inv_cdf((x + 1) / 2) / 2**0.5


def polygamma(order, x, terms=10_000):
    """The defining series. The integral from halfway before the next term stands for the rest."""
    head = ((x[..., None] + np.arange(terms, dtype=float)) ** -(order + 1)).sum(-1)
    end = x + terms - 0.5
    rest = end**-order / order if order else 1 / (-24 * end**2) - np.log(end)
    return (-1) ** (order + 1) * math.factorial(order) * (head + rest)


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
    ("positive", np.positive, X), ("frac", lambda x: x - np.trunc(x), X),
    ("exp2", lambda x: 2.0**x, X), ("asinh", np.arcsinh, X), ("atanh", np.arctanh, unit(3, 4)),
    ("acosh", np.arccosh, between(1.5, 4, 3, 4)), ("deg2rad", lambda x: x / 180 * np.pi, X),
    ("rad2deg", lambda x: x / np.pi * 180, X), ("erfc", each(math.erfc), X),
    ("erfinv", each(erfinv), unit(3, 4)), ("lgamma", each(math.lgamma), positive(3, 4)),
    ("digamma", lambda x: polygamma(0, x), positive(3, 4)), ("nan_to_num", np.copy, X),
    ("logit", lambda x: np.log(x / (1 - x)), between(0.1, 0.9, 3, 4)),
    ("isposinf", np.isposinf, X), ("isneginf", np.isneginf, X), ("signbit", np.signbit, X),
]:
    row(name, getattr(fw, name), reference, domain)

row("polygamma", lambda x: fw.polygamma(2, x), lambda x: polygamma(2, x), positive(3, 4))
row("lgamma/negative", fw.lgamma, each(math.lgamma), between(-2.8, -2.2, 5), dtypes=[fw.float64])
row("logit/eps", lambda x: fw.logit(x, 0.25),
    lambda x: -np.log(1 / np.clip(x, 0.25, 0.75) - 1), unit(3, 4))
