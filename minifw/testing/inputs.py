"""Inputs for tests."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from minifw._tensor import Tensor

_rng = np.random.default_rng(0)


def distinct_values(
    *shape: int,
    low: float = -2.0,
    high: float = 2.0,
    kinks: Sequence[float] = (),
    seed: int | None = None,
) -> np.ndarray[Any, Any]:
    """A float64 array of values spread over (low, high) in random order, clear of ties and kinks.

    They keep away from the `kinks` and from every multiple of 0.5, where most functions have
    theirs. Without a seed, each call takes the next values from one stream with a fixed seed.
    """
    if not low < high:
        raise ValueError(f"distinct_values: low={low} must be less than high={high}")
    rng, count = _rng if seed is None else np.random.default_rng(seed), math.prod(shape)
    grid = np.linspace(low, high, 64 * count + 1024)[1:-1]
    distances = [abs(grid - np.round(2 * grid) / 2), *(abs(grid - kink) for kink in kinks)]
    allowed = grid[np.min(distances, 0) > 0.04 * min(1, high - low)]
    if allowed.size < 4 * count:
        raise ValueError(f"distinct_values: ({low}, {high}) leaves no room between the kinks")
    shares = (rng.permutation(count) + rng.uniform(0.25, 0.75, count)) / max(count, 1)
    return allowed[(shares * allowed.size).astype(np.int64)].reshape(shape)


def non_contiguous(tensor: Tensor) -> Tensor:
    """A leaf with the same values, whose axes lie in memory in reverse order, with gaps."""
    buffer = tensor.new_zeros(*reversed(tensor.shape), 2)
    return buffer[..., 1].T.copy_(tensor.detach()).detach().requires_grad_(tensor.requires_grad)
