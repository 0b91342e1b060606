"""Pooling, by a window and to a size."""

import math
from functools import partial

import numpy as np

from minifw.nn import functional as F
from minifw_tests.ops.table.convolution import patches
from minifw_tests.ops.table.rows import real, row


def pool(reduce, x, taps, stride, padding=0, dilation=1, fill=0):
    rank = x.ndim - 2
    return reduce(patches(x, (taps,) * rank, stride, padding, dilation, fill), (*range(-rank, 0),))


def max_pool(x, *settings):
    return pool(np.max, x, *settings, fill=x.min(initial=0))


def divided(x, sums, counts):
    return sums / counts if x.dtype.kind == "f" else np.trunc(sums / counts)


def avg_pool(x, taps, stride, padding=0, counted=0):
    """`counted` is the part of the padding that counts as elements."""
    ones = np.pad(np.ones(x.shape[2:]), counted, constant_values=1)[None, None]
    counts = pool(np.sum, ones, taps, stride, np.subtract(padding, counted))
    return divided(x, pool(np.sum, x, taps, stride, padding), counts)


def adaptive(reduce, x, counts):
    result = np.zeros((*x.shape[:2], *counts), x.dtype)
    for place in np.ndindex(counts):
        bins = (
            slice(k * length // count, math.ceil((k + 1) * length / count))
            for k, length, count in zip(place, x.shape[2:], counts, strict=True)
        )
        result[..., *place] = reduce(x[..., *bins], (*range(2, x.ndim),))
    return result


SIGNALS, IMAGES, VOLUMES = real(2, 2, 7), real(2, 2, 4, 5), real(1, 2, 3, 4, 3)
CEILED = ((1, 2), (1, 1))

# fmt: off
row("F.max_pool1d", lambda x: F.max_pool1d(x, 2, 1, 1, 2), lambda x: max_pool(x, 2, 1, 1, 2),
    SIGNALS)
row("F.max_pool2d", lambda x: F.max_pool2d(x, 2), lambda x: max_pool(x, 2, 2), IMAGES)
row("F.max_pool2d/overlapping, ceil_mode", lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
    lambda x: max_pool(x, 3, 2, CEILED), real(1, 2, 4, 5))
row("F.max_pool3d", lambda x: F.max_pool3d(x, 2, 1), lambda x: max_pool(x, 2, 1), VOLUMES)

row("F.avg_pool1d", lambda x: F.avg_pool1d(x, 3, 2, 1), lambda x: avg_pool(x, 3, 2, 1, 1), SIGNALS)
row("F.avg_pool1d/global", lambda x: F.avg_pool1d(x, 7), lambda x: avg_pool(x, 7, 7), SIGNALS)
row("F.avg_pool2d", lambda x: F.avg_pool2d(x, 2), lambda x: avg_pool(x, 2, 2), IMAGES)
row("F.avg_pool2d/ceil_mode", lambda x: F.avg_pool2d(x, 3, 2, 1, True),
    lambda x: avg_pool(x, 3, 2, CEILED, 1), IMAGES)
row("F.avg_pool2d/padding not counted", lambda x: F.avg_pool2d(x, 3, 1, 1, False, False),
    lambda x: avg_pool(x, 3, 1, 1), IMAGES)
row("F.avg_pool3d", lambda x: F.avg_pool3d(x, 2, 1, divisor_override=3),
    lambda x: divided(x, pool(np.sum, x, 2, 1), 3), VOLUMES)

for about, x, counts in [
    ("1d", SIGNALS, (3,)), ("2d", IMAGES, (2, 7)), ("2d/global", IMAGES, (1, 1)),
    ("3d", VOLUMES, (2, 3, 1)),
]:
    for kind, reduce in ("avg", np.mean), ("max", np.max):
        op = getattr(F, f"adaptive_{kind}_pool{len(counts)}d")
        row(f"F.adaptive_{kind}_pool{about}", partial(op, output_size=counts),
            partial(adaptive, reduce, counts=counts), x)
