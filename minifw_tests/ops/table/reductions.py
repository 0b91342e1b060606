"""Reductions, scans and sorting."""

import numpy as np

import minifw as fw
from minifw_tests.ops.table.rows import CUBE, X, between, real, row

# fmt: off
for name, reference in [
    ("sum", np.sum), ("mean", np.mean), ("amax", np.max), ("amin", np.min), ("all", np.all),
    ("any", np.any), ("var", lambda x, *a, **k: np.var(x, *a, ddof=1, **k)),
    ("std", lambda x, *a, **k: np.std(x, *a, ddof=1, **k)),
    ("logsumexp", lambda x, *a, **k: np.log(np.sum(np.exp(x), *a, **k))),
]:
    op = getattr(fw, name)
    row(name, lambda x, f=op: f(x, (0, 2)), lambda x, f=reference: f(x, (0, 2)), CUBE)
    row(f"{name}/keepdim", lambda x, f=op: f(x, -2, keepdim=True),
        lambda x, f=reference: f(x, -2, keepdims=True), CUBE)

row("sum/everything", fw.sum, np.sum, CUBE)
row("max/everything", fw.max, np.max, CUBE)
row("max", lambda x: x.max(1), lambda x: (x.max(1), x.argmax(1)), CUBE)
row("min", lambda x: x.min(0), lambda x: (x.min(0), x.argmin(0)), CUBE)
row("argmax", fw.argmax, np.argmax, CUBE)
row("argmin", lambda x: x.argmin(1), lambda x: x.argmin(1), CUBE)
row("cumsum", lambda x: x.cumsum(1), lambda x: x.cumsum(1), CUBE)
for p in (1, 2, 3, np.inf):
    row(f"norm/{p}", lambda x, p=p: x.norm(p, 1), lambda x, p=p: np.linalg.norm(x, p, 1), X)
row("sort", lambda x: x.sort(0), lambda x: (np.sort(x, 0), np.argsort(x, 0, kind="stable")), X)
row("argsort", lambda x: x.argsort(descending=True),
    lambda x: np.argsort(-1.0 * x, kind="stable"), X)
row("topk", lambda x: x.topk(2).values, lambda x: np.sort(x)[:, :-3:-1], X)

WITH_ZEROS = np.array([[1.5, 0, -2, 0.5, 3], [0, 2, 0, 1.5, -1]])
NO_QUANTILES = "an empty tensor has no quantiles"


def running(extreme):
    def reference(x):
        values = extreme.accumulate(x, 1)
        return values, np.maximum.accumulate((x == values) * np.arange(x.shape[1]), 1)

    return reference


def at_rank(rank):
    return lambda x: (np.sort(x)[:, rank], np.argsort(x, kind="stable")[:, rank])


def search_rows(sequence, values):
    return (sequence[:, None] <= values[..., None]).sum(-1)


row("nansum", lambda x: x.nansum(1), lambda x: x.sum(1), X)
row("nanmean", lambda x: x.nanmean(0), lambda x: x.mean(0), X)
row("count_nonzero", lambda x: x.count_nonzero(1), lambda x: np.count_nonzero(x, 1), X)
row("var_mean", lambda x: fw.var_mean(x, 1), lambda x: (x.var(1, ddof=1), x.mean(1)), X)
row("std_mean", lambda x: fw.std_mean(x, correction=0), lambda x: (x.std(), x.mean()), X)
row("norm/nuclear", lambda x: x.norm("nuc"), lambda x: np.linalg.norm(x, "nuc"), X,
    dtypes=(fw.float64, fw.float32))

row("prod", lambda x: x.prod(0), lambda x: x.prod(0), X)
row("prod/zeros", lambda x: x.prod(1), lambda x: x.prod(1), WITH_ZEROS)
row("cumprod", lambda x: x.cumprod(0), lambda x: x.cumprod(0), X)
row("cumprod/zeros", lambda x: x.cumprod(1), lambda x: x.cumprod(1), WITH_ZEROS)
row("logcumsumexp", lambda x: x.logcumsumexp(1), lambda x: np.log(np.exp(x).cumsum(1)), X)
row("cummax", lambda x: x.cummax(1), running(np.maximum), X)
row("cummin", lambda x: x.cummin(1), running(np.minimum), X)
row("diff", fw.diff, np.diff, X)
row("diff/twice", lambda x, y: x.diff(2, 0, y), lambda x, y: np.diff(x, 2, 0, y), X, real(1, 4),
    dtypes=(fw.float64, fw.float32))

row("median", lambda x: x.median(1), at_rank(1), X)
row("median/everything", fw.median, lambda x: np.sort(x, None)[(x.size - 1) // 2], X)
row("nanmedian", lambda x: x.nanmedian(1), at_rank(1), X)
row("kthvalue", lambda x: x.kthvalue(3), at_rank(2), X)
row("quantile", lambda x: x.quantile(0.3, 1), lambda x: np.quantile(x, 0.3, 1), X,
    skip_empty=NO_QUANTILES)
row("quantile/several", fw.quantile, np.quantile, X, between(0.1, 0.9, 2),
    skip_empty=NO_QUANTILES)
row("nanquantile", lambda x: x.nanquantile(0.4, 0, True, interpolation="higher"),
    lambda x: np.quantile(x, 0.4, 0, method="higher", keepdims=True), X,
    skip_empty=NO_QUANTILES)

row("unique", lambda x: x.unique(return_inverse=True, return_counts=True),
    lambda x: np.unique(x, return_inverse=True, return_counts=True), X, size_from_values=True)
row("unique_consecutive", fw.unique_consecutive,
    lambda x: np.delete(x, np.flatnonzero(x[1:] == x[:-1])), real(6), size_from_values=True)
row("bincount", fw.bincount, np.bincount, between(0, 5, 8), size_from_values=True)
row("searchsorted", lambda x, y: fw.searchsorted(x.sort().values, y, right=True),
    search_rows, X, real(3, 2))
row("bucketize", lambda x, y: fw.bucketize(x, y.sort().values),
    lambda x, y: np.searchsorted(np.sort(y), x), X, real(5))
