"""Shrinking, random activations, bags, grids, the rarer poolings, and multi-head attention."""

import itertools
from functools import partial

import numpy as np

import minifw as fw
from minifw.nn import functional as F
from minifw_tests.ops.table import references as ref
from minifw_tests.ops.table.pooling import pool
from minifw_tests.ops.table.rows import X, between, positive, real, row, unit

INDICES, OFFSETS = np.array([2, 0, 2, 1, 2]), np.array([0, 3, 3])


def bags(reduce, indices, weight, shares=1):
    parts = np.split((weight[indices].T * shares).T, OFFSETS[1:])
    return np.stack([reduce(part, 0) if len(part) else part.sum(0) for part in parts])


def tent(distance):
    return np.maximum(1 - distance, 0)


def keys(d, a=-0.75):
    outer = np.where(d < 2, a * (d**3 - 5 * d**2 + 8 * d - 4), 0)
    return np.where(d < 1, (a + 2) * d**3 - (a + 3) * d**2 + 1, outer)


def grid_sample(x, grid, filter=tent, padding="constant"):
    """Every pixel of the padded input, weighted by its distance from the point."""
    rank, margin = x.ndim - 2, 4
    padded = np.pad(x, [(0, 0)] * 2 + [(margin, margin)] * rank, padding)
    values = padded[:, None].repeat(grid[..., 0].size // max(len(x), 1), 1)
    for places, size in zip(np.moveaxis(grid, -1, 0), x.shape[:1:-1], strict=True):
        centres = ((places.reshape(*values.shape[:2], 1) + 1) * size - 1) / 2
        weights = filter(abs(centres - np.arange(-margin, size + margin)))
        values = np.einsum("np...k,npk->np...", values, weights)
    return values.swapaxes(1, 2).reshape(*x.shape[:2], *grid.shape[1:-1])


def affine_grid(theta):
    y, x = np.meshgrid([-0.5, 0.5], [-2 / 3, 0, 2 / 3], indexing="ij")
    return np.einsum("nik,khw->nhwi", theta, [x, y, np.ones_like(x)])


def unpool(x, places):
    result = np.zeros((*x.shape[:2], *(2 * size for size in x.shape[2:])), x.dtype)
    for index in np.ndindex(x.shape):
        result[index[:2]].flat[places[index]] = x[index]
    return result


def fractional(x):
    """Two windows of two along each axis: whatever is drawn, one at each end."""
    ends = itertools.product([slice(2), slice(-2, None)], repeat=x.ndim - 2)
    maxima = [x[..., *window].max((*range(2, x.ndim),)) for window in ends]
    return np.stack(maxima, -1).reshape(*x.shape[:2], *[2] * (x.ndim - 2))


def local_response_norm(x):
    squares = np.pad(1.0 * x * x, ((0, 0), (1, 1), (0, 0)))
    means = (squares[:, :-2] + squares[:, 1:-1] + squares[:, 2:]) / 3
    return x / (1 + 0.5 * (means if x.dtype.kind == "f" else np.trunc(means))) ** 0.75


def self_attention(x, inward, outward):
    q, k, v = (part.reshape(*x.shape[:2], 2, 2) for part in np.split(x @ inward.T, 3, -1))
    weights = ref.softmax(np.einsum("lnhe,snhe->nhls", q, k) / 2**0.5, -1)
    return np.einsum("nhls,snhe->lnhe", weights, v).reshape(x.shape) @ outward.T, weights.mean(1)


# fmt: off
row("hardshrink", lambda x: x.hardshrink(0.7), lambda x: x * (abs(x) > 0.7), X)
row("F.softshrink", lambda x: F.softshrink(x, 0.7), lambda x: x - x.clip(-0.7, 0.7), X)
row("F.tanhshrink", F.tanhshrink, lambda x: x - np.tanh(1.0 * x), X)
# These draw, within limits or at a temperature that leave the result no choice.
row("rrelu", lambda x: fw.rrelu(x, 0.25, 0.25, True), lambda x: np.maximum(x, x / 4), X)
row("F.gumbel_softmax", lambda x: F.gumbel_softmax(x, 1e30), lambda x: 0 * x + 1 / 4, X)
row("F.alpha_dropout", lambda x: F.alpha_dropout(x, 1e-12, True), lambda x: x, X)

FIXED_BAGS = {"skip_empty": "the offsets are those of five indices"}
row("F.embedding_bag", F.embedding_bag, lambda rows, weight: weight[rows].mean(1),
    INDICES[:4].reshape(2, 2), X)
row("F.embedding_bag/max", lambda i, w: F.embedding_bag(i, w, i.new_tensor(OFFSETS), mode="max"),
    partial(bags, np.max), INDICES, X, **FIXED_BAGS)
row("F.embedding_bag/weighted",
    lambda i, w, s: F.embedding_bag(i, w, i.new_tensor(OFFSETS), mode="sum", per_sample_weights=s),
    partial(bags, np.sum), INDICES, X, real(5), **FIXED_BAGS)

IMAGES, GRID = real(2, 2, 2, 3), between(-1.37, 1.21, 2, 1, 3, 2)
row("F.grid_sample", F.grid_sample, grid_sample, IMAGES, GRID)
row("F.grid_sample/nearest", partial(F.grid_sample, mode="nearest", padding_mode="border"),
    partial(grid_sample, filter=lambda distance: distance < 0.5, padding="edge"), IMAGES, GRID)
row("F.grid_sample/bicubic", partial(F.grid_sample, mode="bicubic", padding_mode="reflection"),
    partial(grid_sample, filter=keys, padding="symmetric"), IMAGES, GRID)
row("F.grid_sample/volume", F.grid_sample, grid_sample, real(1, 1, 2, 3, 2), unit(1, 1, 2, 1, 3))
row("F.affine_grid", lambda theta: F.affine_grid(theta, (2, 1, 2, 3)), affine_grid, real(2, 2, 3),
    skip_empty="the size must be positive")

for rank, shape in enumerate([(2, 2, 5), (1, 2, 3, 4), (1, 1, 3, 3, 3)], 1):
    row(f"F.lp_pool{rank}d", partial(getattr(F, f"lp_pool{rank}d"), norm_type=3, kernel_size=2),
        lambda x: pool(np.sum, (1.0 * x) ** 3, 2, 2) ** (1 / 3), positive(*shape))
    row(f"F.max_unpool{rank}d", partial(getattr(F, f"max_unpool{rank}d"), kernel_size=2), unpool,
        real(1, 2, *[2] * rank), np.arange(2 << rank)[::-1].reshape(1, 2, *[2] * rank).copy())
    if rank > 1:
        pooling = getattr(F, f"fractional_max_pool{rank}d")
        row(f"F.fractional_max_pool{rank}d", partial(pooling, kernel_size=2, output_size=2),
            fractional, real(*shape))

row("F.local_response_norm", lambda x: F.local_response_norm(x, 3, 0.5), local_response_norm,
    real(2, 4, 2))
row("channel_shuffle", lambda x: fw.channel_shuffle(x, 2), lambda x: x[:, [0, 3, 1, 4, 2, 5]],
    real(1, 6, 2))
row("F.pdist", F.pdist,
    lambda x: np.linalg.norm(x[:, None] - x, axis=2)[np.triu_indices(len(x), 1)], X)
row("F.multi_head_attention_forward",
    lambda x, inward, outward: F.multi_head_attention_forward(
        x, x, x, 4, 2, inward, None, None, None, False, 0.0, outward, None),
    self_attention, unit(3, 1, 4), unit(12, 4), unit(4, 4))
