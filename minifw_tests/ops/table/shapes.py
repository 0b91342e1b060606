"""Views, joining and padding."""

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
