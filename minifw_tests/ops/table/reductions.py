"""Reductions, scans and sorting."""

import numpy as np

import minifw as fw
from minifw_tests.ops.table.rows import CUBE, X, row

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
