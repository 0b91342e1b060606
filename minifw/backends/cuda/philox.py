"""The GPU's random numbers: Philox4x32-10 (Salmon and others, 2011).

Element i of a draw is a pure function of the seed, i, and the number of earlier draws. That count
lives on the device, so drawing never involves the host.
"""

from __future__ import annotations

import struct
from typing import Any

import cupy
import numpy as np

from minifw.backends import arrays
from minifw.backends.arrays import FLOAT32, FLOAT64, Array
from minifw.backends.cuda import runtime

_STATE = struct.Struct("<QQ")  # seed, draws

_PHILOX = """
typedef unsigned long long Word;
struct Words { Word first, second; };

__device__ Words philox(Word key, Word element, Word draw) {
  unsigned a = element, b = element >> 32, c = draw, d = draw >> 32, low = key, high = key >> 32;
  for (int round = 0; round < 10; ++round, low += 0x9E3779B9u, high += 0xBB67AE85u) {
    Word left = 0xD2511F53ull * a, right = 0xCD9E8D57ull * c;
    a = (right >> 32) ^ b ^ low;
    b = right;
    c = (left >> 32) ^ d ^ high;
    d = left;
  }
  return {(Word)a << 32 | b, (Word)c << 32 | d};
}

// Uniform in [0, 1), from as many of the top bits as T has digits.
template <class T> __device__ T unit(Word word) {
  const int digits = sizeof(T) == 8 ? 53 : 24;
  return T(word >> (64 - digits)) / T(1ull << digits);
}
"""


def _sampler(name: str, formula: str, *parameters: str) -> Any:
    code = f"Words words = philox(seed, i, draws[0]); value = {formula};"
    inputs = ", ".join(["uint64 seed", "raw uint64 draws", *parameters])
    return cupy.ElementwiseKernel(inputs, "T value", code, f"minifw_{name}", preamble=_PHILOX)


_bits = _sampler("random_bits", "words.first")
_uniform = _sampler("uniform", "unit<T>(words.first)")
_coins = _sampler("coins", "unit<float>(words.first) < chance", "float32 chance")
_normal = _sampler(
    "normal",  # by the Box-Muller transform
    "sqrt(-2 * log(1 - unit<T>(words.first))) * cos(T(2 * M_PI) * unit<T>(words.second))",
)


class PhiloxStream:
    """A stream of random numbers on one GPU, with the methods of `MersenneStream`."""

    def __init__(self, seed: int, index: int) -> None:
        self.seed, self._device = seed, runtime.device(index)
        self._draws = np.zeros(1, np.uint64)  # on the host until a draw, so as to start no GPU

    def _draw(self, sampler: Any, count: int, dtype: Any, *parameters: Any) -> Array:
        if arrays.is_host(self._draws):
            self._draws = arrays.to_device(self._draws, self._device)
        values = cupy.empty(count, dtype)
        sampler(np.uint64(self.seed), self._draws, *parameters, values)
        self._draws += 1
        return values

    def uniform(self, count: int, dtype: Any) -> Array:
        return self._draw(_uniform, count, dtype)

    def coins(self, count: int, probability: float) -> Array:
        return self._draw(_coins, count, np.bool_, np.float32(probability))

    def integers(self, count: int, span: int, wide: bool) -> Array:
        words = self._draw(_bits, count, np.uint64)
        return words if span == 1 << 64 else words % np.uint64(span)

    def permutation(self, count: int) -> Array:
        return cupy.argsort(self._draw(_bits, count, np.uint64))

    def normal(self, count: int, dtype: Any, contiguous: bool) -> Array:
        return self._draw(_normal, count, FLOAT64 if dtype == FLOAT64 else FLOAT32)

    def get_state(self) -> bytes:
        return _STATE.pack(self.seed, arrays.to_host(self._draws).item())

    def set_state(self, state: bytes) -> None:
        self.seed, draws = _STATE.unpack(state)
        self._draws = np.array([draws], np.uint64)
