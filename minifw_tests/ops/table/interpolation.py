"""Resizing. Each reference is a product with one small matrix for each axis."""

import numpy as np

from minifw.nn import functional as F
from minifw_tests.ops.table.rows import real, row

SIGNAL, IMAGE = real(1, 2, 4), real(1, 1, 2, 4)
CENTERS_4_TO_7 = (np.arange(7) + 0.5) * 4 / 7 - 0.5
# Keys's kernel with a = -0.75 is (-3, 19, 19, -3) / 32 halfway between two elements.
CUBIC_4_TO_2 = np.array([[16, 19, -3, 0], [0, -3, 19, 16]]) / 32


def linear(points, size):
    return np.stack([np.interp(points, np.arange(size), unit) for unit in np.eye(size)], 1)


def halving(response):
    """From 4 elements to 2, by a filter that is stretched to twice its width."""
    weights = response((np.arange(4) - np.array([[0.5], [2.5]])) / 2)
    return weights / weights.sum(1, keepdims=True)


# fmt: off
row("F.interpolate", lambda x: F.interpolate(x, 7, mode="linear"),
    lambda x: x @ linear(CENTERS_4_TO_7, 4).T, SIGNAL)
row("F.interpolate/nearest", lambda x: F.interpolate(x, scale_factor=(2, 0.75)),
    lambda x: x.repeat(2, 2)[..., :3], IMAGE)
row("F.interpolate/nearest-exact", lambda x: F.interpolate(x, 3, mode="nearest-exact"),
    lambda x: x[..., [0, 2, 3]], SIGNAL)
row("F.interpolate/area", lambda x: F.interpolate(x, 3, mode="area"),
    lambda x: (x[..., :-1] + x[..., 1:]) / 2, SIGNAL)
row("F.interpolate/aligned corners",
    lambda x: F.interpolate(x, (3, 5), mode="bilinear", align_corners=True),
    lambda x: linear([0, 0.5, 1], 2) @ x @ linear(np.linspace(0, 3, 5), 4).T, IMAGE)
row("F.interpolate/bicubic", lambda x: F.interpolate(x, 2, mode="bicubic"),
    lambda x: x @ CUBIC_4_TO_2.T, IMAGE)
row("F.interpolate/antialias", lambda x: F.interpolate(x, 2, mode="bilinear", antialias=True),
    lambda x: x @ halving(lambda d: np.maximum(1 - abs(d), 0)).T, IMAGE)
row("F.interpolate/lanczos", lambda x: F.interpolate(x, 2, mode="lanczos", antialias=True),
    lambda x: x @ halving(lambda d: np.sinc(d) * np.sinc(d / 3)).T, IMAGE)
