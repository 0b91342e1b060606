"""The CPU's random numbers: MT19937, consumed as PyTorch consumes it, so that seeds carry over."""

from __future__ import annotations

import itertools
import math
import struct
from typing import Any

import numpy as np

from minifw.backends.arrays import FLOAT32, FLOAT64, Array
from minifw.backends.reference.mersenne import (
    BLOCK,
    box_muller,
    mersenne_coins,
    mersenne_normal,
    mersenne_permutation,
    mersenne_uniform,
    mersenne_words,
    normal_blocks,
    wide_words,
)

_WORDS = 624  # in the key
# As in PyTorch's checkpoints: the seed, one more than the words left, whether it is seeded, the
# position, the key, the spare normal number, and whether there is one.
_STATE = struct.Struct(f"<QiiQ{_WORDS}Q8xd8xi12x")


class MersenneStream:
    """A stream of random numbers. Each method returns a flat array of `count` of them."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        key = itertools.accumulate(
            range(1, _WORDS),
            lambda word, k: (1812433253 * (word ^ word >> 30) + k) & 0xFFFFFFFF,
            initial=seed & 0xFFFFFFFF,
        )
        self._state = np.array([*key, _WORDS], np.uint32)
        self._spare_normal = math.nan

    def uniform(self, count: int, dtype: Any) -> Array:
        """Uniform in [0, 1), in float32 or float64."""
        if dtype != FLOAT64:
            return mersenne_uniform(self._state, count)
        return (wide_words(self._state, count) & (1 << 53) - 1).view(np.int64) * 2.0**-53

    def coins(self, count: int, probability: float) -> Array:
        """Booleans, true with that probability."""
        return mersenne_coins(self._state, count, float(probability))

    def integers(self, count: int, span: int, wide: bool) -> Array:
        """Uniform in [0, span), as uint64, each from 64 random bits if `wide` and else from 32."""
        words = (wide_words if wide else mersenne_words)(self._state, count)
        return words if span == 1 << 64 else words % np.uint64(span)

    def permutation(self, count: int) -> Array:
        """The numbers below `count`, shuffled."""
        return mersenne_permutation(self._state, count)

    def normal(self, count: int, dtype: Any, contiguous: bool) -> Array:
        """Standard normal, for a tensor of that dtype, by the Box-Muller transform."""
        if count < BLOCK or not contiguous:
            return self._normal_in_pairs(count)
        working, whole = FLOAT64 if dtype == FLOAT64 else FLOAT32, count - count % BLOCK
        values = self._normal_in_blocks(whole, working)
        if whole == count:
            return values
        if dtype == working:
            self.uniform(count - whole, working)
        # The last block is drawn afresh, and overlaps the one before it.
        return np.concatenate([values[: count - BLOCK], self._normal_in_blocks(BLOCK, working)])

    def _normal_in_blocks(self, count: int, dtype: Any) -> Array:
        if dtype == FLOAT32:
            return mersenne_normal(self._state, count)
        return normal_blocks(self.uniform(count, dtype))

    def _normal_in_pairs(self, count: int) -> Array:
        spare = [] if math.isnan(self._spare_normal) else [self._spare_normal]
        pairs = self.uniform((count - len(spare) + 1) // 2 * 2, FLOAT64).reshape(-1, 2)
        values = np.concatenate(
            [spare, box_muller(pairs[:, 1], pairs[:, 0]).reshape(-1), [math.nan]]
        )
        self._spare_normal = float(values[count])
        return values[:count]

    def get_state(self) -> bytes:
        """Everything that decides the numbers to come."""
        (*key, position), has_spare = self._state.tolist(), not math.isnan(self._spare_normal)
        spare = self._spare_normal if has_spare else 0
        return _STATE.pack(self.seed, _WORDS + 1 - position, 1, position, *key, spare, has_spare)

    def set_state(self, state: bytes) -> None:
        """Continue from what `get_state` returned, here or in PyTorch."""
        seed, left, seeded, _, *key, spare, has_spare = _STATE.unpack(state)
        if not (seeded == 1 and 1 <= left <= _WORDS and max(key) < 1 << 32):
            raise RuntimeError("set_state: this is not the state of a CPU generator")
        self._state = np.array([*key, _WORDS + 1 - left], np.uint32)
        self.seed, self._spare_normal = seed, spare if has_spare else math.nan
