"""Convolution and pooling."""

from minifw.nn import functional as F
from minifw_tests.ops.table import references as ref
from minifw_tests.ops.table.rows import real, row

# fmt: off
for about, options in [
    ("plain", {}), ("stride and padding", {"stride": 2, "padding": 1}),
    ("dilation and groups", {"dilation": 2, "padding": 2, "groups": 2}),
]:
    row(f"F.conv2d/{about}", lambda *xs, o=options: F.conv2d(*xs, **o),
        lambda *xs, o=options: ref.conv2d(*xs, **o),
        real(2, 2, 4, 5), real(4, 2 // options.get("groups", 1), 3, 2), real(4))
row("F.conv2d/same", lambda x, w: F.conv2d(x, w, padding="same"),
    lambda x, w: ref.conv2d(x, w, padding=((1, 1), (0, 1))), real(1, 2, 4, 4), real(2, 2, 3, 2))
row("F.max_pool2d", lambda x: F.max_pool2d(x, 2), lambda x: ref.max_pool2d(x, 2, 2),
    real(2, 2, 4, 5))
row("F.max_pool2d/overlapping, ceil_mode", lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
    lambda x: ref.max_pool2d(x, 3, 2, ((1, 2), (1, 1))), real(1, 2, 4, 5))
