"""Views, joining and padding."""

from functools import partial

import numpy as np

import minifw as fw
from minifw.nn import functional as F
from minifw_tests.ops.table.rows import CUBE, X, real, row

# fmt: off
row("reshape", lambda x: x.reshape(4, -1), lambda x: x.reshape(4, -1), CUBE)
row("flatten", lambda x: x.flatten(1), lambda x: x.reshape(2, 12), CUBE)
row("unflatten", lambda x: x.unflatten(2, (-1, 2)), lambda x: x.reshape(2, 3, 2, 2), CUBE)
row("squeeze", fw.squeeze, np.squeeze, real(1, 3, 1))
row("unsqueeze", lambda x: x.unsqueeze(-2), lambda x: x[:, None], X)
row("permute", lambda x: x.permute(1, 2, 0), lambda x: x.transpose(1, 2, 0), CUBE)
row("transpose", lambda x: x.transpose(0, 2), lambda x: x.swapaxes(0, 2), CUBE)
row("t", fw.t, np.transpose, X)
row("movedim", lambda x: x.movedim(0, -1), lambda x: np.moveaxis(x, 0, -1), CUBE)
row("broadcast_to", lambda x: x.broadcast_to((2, 3, 4)),
    lambda x: np.broadcast_to(x, (2, 3, 4)), real(3, 1))
row("Tensor.repeat", lambda x: x.repeat(2, 1, 2), lambda x: np.tile(x, (2, 1, 2)), X)
row("flip", lambda x: x.flip(0, 2), lambda x: x[::-1, :, ::-1], CUBE)
row("cat", lambda *xs: fw.cat(xs, 1), lambda *xs: np.concatenate(xs, 1), X, real(3, 2), real(3, 1))
row("stack", lambda *xs: fw.stack(xs, -1), lambda *xs: np.stack(xs, -1), X, X)
row("split", lambda x: x.split(3, 1), lambda x: (x[:, :3], x[:, 3:]), X)
row("chunk", lambda x: x.chunk(2), lambda x: (x[:2], x[2:]), X)
row("unbind", fw.unbind, tuple, X)
row("narrow", lambda x: x.narrow(1, -3, 2), lambda x: x[:, 1:3], X)
row("select", lambda x: x.select(1, -1), lambda x: x[:, -1], X)
for mode, numpy_mode in [
    ("constant", "constant"), ("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap"),
]:
    row(f"F.pad/{mode}", lambda x, m=mode: F.pad(x, (2, 1, 0, 2), m),
        lambda x, m=numpy_mode: np.pad(x, [(0, 0), (0, 2), (2, 1)], m), CUBE)
row("F.pad/crop", lambda x: F.pad(x, (-1, 2, 1, -2), value=1),
    lambda x: np.pad(x[:1, 1:], [(1, 0), (0, 2)], constant_values=1), X,
    skip_empty="there would be no rows to crop")
row("F.pad/reflect and crop", lambda x: F.pad(x, (3, -2), "reflect"),
    lambda x: x[:, [3, 2, 1, 0, 1]], X)

row("ravel", lambda x: x.t().ravel(), lambda x: x.T.ravel(), X)
for name in ("atleast_1d", "atleast_2d", "atleast_3d"):
    row(name, getattr(fw, name), getattr(np, name), real(), real(2), real(1, 2))
row("broadcast_tensors", fw.broadcast_tensors, np.broadcast_arrays, real(3, 1), real(2))
for indexing in ("ij", "xy"):
    row(f"meshgrid/{indexing}", partial(fw.meshgrid, indexing=indexing),
        partial(np.meshgrid, indexing=indexing), real(2), real(3), real(1))
for name in ("hstack", "vstack", "dstack", "column_stack"):
    row(name, lambda *xs, n=name: getattr(fw, n)(xs), lambda *xs, n=name: getattr(np, n)(xs),
        real(3), real(3))
row("tensor_split", lambda x: x.tensor_split(3, 1), lambda x: tuple(np.array_split(x, 3, 1)), X)
row("tensor_split/positions", lambda x: x.tensor_split([1, -1]),
    lambda x: tuple(np.split(x, [1, -1])), X)
row("tensor_split/named", lambda x: fw.tensor_split(x, indices=(-1,), dim=1),
    lambda x: tuple(np.split(x, [-1], 1)), X)
row("tile", lambda x: x.tile((2,)), lambda x: np.tile(x, 2), X)
row("fliplr", fw.fliplr, np.fliplr, X)
row("flipud", fw.flipud, np.flipud, X)
row("rot90", lambda x: x.rot90(-1, (2, 0)), lambda x: np.rot90(x, -1, (2, 0)), CUBE)
row("roll", lambda x: x.roll((1, -5), (0, 1)), lambda x: np.roll(x, (1, -5), (0, 1)), X)
row("roll/flat", lambda x: x.roll(5), lambda x: np.roll(x, 5), X)
row("Tensor.unfold", lambda x: x.unfold(0, 2, 1),
    lambda x: np.lib.stride_tricks.sliding_window_view(x, 2, 0), X)
row("pixel_shuffle", lambda x: F.pixel_shuffle(x, 2),
    lambda x: x.reshape(2, 2, 1, 2).transpose(2, 0, 3, 1).reshape(1, 2, 4), real(4, 1, 2))
row("pixel_unshuffle", lambda x: F.pixel_unshuffle(x, 2),
    lambda x: np.stack([x[0, i::2, j::2] for i in (0, 1) for j in (0, 1)]), real(1, 2, 4))

row("diagonal", lambda x: x.diagonal(-1, 2, 0), lambda x: x.diagonal(-1, 2, 0), CUBE)
row("diag_embed", lambda x: x.diag_embed(1), lambda x: np.stack([np.diag(v, 1) for v in x]),
    real(2, 2))
row("diag", lambda x: x.diag(-1), lambda x: np.diag(x, -1), real(3))
row("diag/of a matrix", lambda x: x.diag(2), lambda x: np.diag(x, 2), X)
row("diagflat", fw.diagflat, np.diagflat, real(2, 2))
row("trace", fw.trace, lambda x: x.trace(dtype=np.int64 if x.dtype.kind in "iu" else None), X)
row("tril", lambda x: x.tril(1), lambda x: np.tril(x, 1), CUBE)
row("triu", lambda x: x.triu(-1), lambda x: np.triu(x, -1), CUBE)
