"""Exponents, divisors, histograms, calculus on samples, correlation, and further products."""

import numpy as np

import minifw as fw
from minifw_tests.ops.table.rows import CUBE, X, between, positive, real, row

EXPONENTS = np.array([-2, 0, 1, 3])
GRID = np.array([0.0, 1, 3, 3.5])
FIXED = "it takes a fixed number of samples"


def mode(x):
    counts = (x[..., None] == x[..., None, :]).sum(-1)
    return np.where(counts == counts.max(-1, keepdims=True), x, x.max(initial=0)).min(-1)


def areas(y):
    return (1.0 * y[..., 1:] + y[..., :-1]) / 2


def renorm(x):
    norms = np.linalg.norm(x, axis=1, keepdims=True)
    return x * np.where(norms > 2.2, 2.2 / (norms + 1e-7), 1)


# fmt: off
row("gcd", fw.gcd, np.gcd, between(-12, 12, 3, 4), between(0, 9, 4))
row("lcm", fw.lcm, np.lcm, between(-12, 12, 3, 4), between(0, 9, 4))
row("ldexp", fw.ldexp, lambda x, y: x * 2.0**y, X, real(4))
row("ldexp/whole", lambda x: fw.ldexp(x, x.new_tensor(EXPONENTS, dtype=fw.int64)),
    lambda x: x * 2.0**EXPONENTS, X, skip_empty=FIXED)
row("frexp", lambda x: tuple(fw.frexp(x)), np.frexp, between(0.6, 3.7, 3, 4))
row("float_power", fw.float_power, np.float_power, positive(3, 4), positive(4), keeps_dtype=False)

row("aminmax", lambda x: tuple(fw.aminmax(x, dim=1)), lambda x: (x.min(1), x.max(1)), CUBE)
row("msort", fw.msort, lambda x: np.sort(x, 0), X)
row("mode", lambda x: fw.mode(x).values, mode, X)
row("nonzero_static", lambda x: fw.nonzero_static(x, size=14),
    lambda x: np.vstack([np.argwhere(x), np.full((14, 2), -1)])[:14], X)
row("Tensor.sum_to_size", lambda x: x.sum_to_size(3, 1), lambda x: x.sum((0, 2))[:, None], CUBE)
row("segment_reduce",
    lambda x: fw.segment_reduce(x, "mean", lengths=fw.tensor([1, 2], device=x.device)),
    lambda x: np.stack([x[0], x[1:].mean(0)]), X, skip_empty=FIXED)
row("histc", lambda x: fw.histc(x, 3, -1, 2),
    lambda x: np.histogram(x, 3, (-1, 2))[0].astype(x.dtype), X)
row("histogram", lambda w: tuple(fw.histogram(w.new_tensor(GRID), 3, weight=w)),
    lambda w: np.histogram(GRID, 3, weights=w), real(4), skip_empty=FIXED)
row("histogramdd", lambda x: fw.histogramdd(x, [2, 3]).hist,
    lambda x: np.histogramdd(x, [2, 3])[0], real(7, 2))

row("trapezoid", fw.trapezoid, lambda y, x: (areas(y) * np.diff(1.0 * x)).sum(-1), X, real(4))
row("cumulative_trapezoid", lambda y: fw.cumulative_trapezoid(y, dx=3),
    lambda y: 3 * areas(y).cumsum(-1), X)
row("gradient", lambda y: fw.gradient(y, edge_order=2), lambda y: np.gradient(y, edge_order=2), X,
    skip_empty="it needs three samples")
row("gradient/coordinates", lambda y: fw.gradient(y, spacing=[y.new_tensor(GRID)], edge_order=2)[0],
    lambda y: np.gradient(y, GRID, edge_order=2), real(4), dtypes=[fw.float64], skip_empty=FIXED)
row("cov", fw.cov, np.cov, X)
row("corrcoef", fw.corrcoef, np.corrcoef, between(0, 9, 3, 4))

row("addr", fw.addr, lambda x, a, b: x + np.outer(a, b), X, real(3), real(4))
row("addbmm", lambda x, a, b: fw.addbmm(x, a, b, beta=2), lambda x, a, b: 2 * x + (a @ b).sum(0),
    real(3, 2), CUBE, real(2, 4, 2))
row("dist", lambda x, y: fw.dist(x, y, 3), lambda x, y: (abs(x - y) ** 3).sum() ** (1 / 3),
    X, real(4))
row("renorm", lambda x: fw.renorm(x, 2, 0, 2.2), renorm, X)
row("vander", lambda x: fw.vander(x, 3), lambda x: np.vander(1 * x, 3), real(4))
row("linalg.vander", lambda x: fw.linalg.vander(x, N=3), lambda x: x[..., None] ** np.arange(3), X)
