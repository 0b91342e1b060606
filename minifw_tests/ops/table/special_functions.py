"""Special functions beyond the error and gamma functions."""

import math
from statistics import NormalDist

import numpy as np

import minifw as fw
from minifw_tests.ops.table.rows import X, between, positive, real, row
from minifw_tests.ops.table.unary import each, polygamma

erfc, lgamma = each(math.erfc), each(math.lgamma)


def ndtr(x):
    return erfc(x / -math.sqrt(2)) / 2


def ndtri(p):
    return NormalDist().inv_cdf(p) if 0 < p < 1 else {0: -math.inf, 1: math.inf}.get(p, math.nan)


def i1(x):
    return sum((x / 2) ** (2 * k + 1) / math.factorial(k) ** 2 / (k + 1) for k in range(20))


def igamma(a, x):
    return sum(np.exp((a + k) * np.log(x) - x - lgamma(a + k + 1)) for k in range(50))


def shapes(x):
    """A first argument for the functions that have no derivative for it."""
    return x.new_tensor([2, 3, 4, 5])


SHAPES = np.array([2.0, 3, 4, 5])

# fmt: off
for name, reference, domain in [
    ("i0", np.i0, X), ("i0e", lambda x: np.i0(x) / np.exp(abs(1.0 * x)), X),
    ("i1", i1, X), ("i1e", lambda x: i1(x) / np.exp(abs(1.0 * x)), X),
    ("erfcx", lambda x: np.exp(1.0 * x * x) * erfc(x), X),
    ("ndtr", ndtr, X), ("log_ndtr", lambda x: np.log(ndtr(x)), X), ("sinc", np.sinc, X),
    ("ndtri", each(ndtri), between(0.1, 0.9, 3, 4)),
    ("entr", lambda x: -1.0 * x * np.log(x + 1e-300), positive(3, 4)),
]:
    row(name if hasattr(fw, name) else f"special.{name}",
        getattr(fw.special, name), reference, domain)

row("mvlgamma", lambda x: fw.mvlgamma(x, 2),
    lambda x: lgamma(x) + lgamma(x - 0.5) + math.log(math.pi) / 2, between(1, 4, 3, 4))
row("special.xlog1py", fw.special.xlog1py, lambda x, y: x * np.log1p(y), X, positive(4))
row("logaddexp2", fw.logaddexp2, np.logaddexp2, X, real(4))
row("special.zeta", lambda q: fw.special.zeta(3, q), lambda q: polygamma(2, q) / -2,
    positive(3, 4))
row("igamma", lambda x: fw.igamma(shapes(x), x), lambda x: igamma(SHAPES, x), positive(3, 4),
    skip_empty="the shapes are fixed")
row("igammac", lambda x: fw.igammac(shapes(x), x), lambda x: 1 - igamma(SHAPES, x), positive(3, 4),
    skip_empty="the shapes are fixed")
row("heaviside", fw.heaviside, lambda x, y: np.where(x == 0, y, x > 0), X, real(4))
