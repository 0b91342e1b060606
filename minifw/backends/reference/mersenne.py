"""Draws from MT19937, whose state is a uint32 array: 624 words, then how many have been used."""

from __future__ import annotations

import math
import threading

import numpy as np

from minifw.backends.arrays import Array
from minifw.backends.dispatch import kernel
from minifw.backends.pieces import pieces

BLOCK = 16  # normal numbers are made this many at a time, where that many are wanted
_drawing = threading.Lock()


@kernel
def mersenne_words(state: Array, count: int) -> Array:
    """The next words, as uint32. The state moves on."""
    with _drawing:
        bits = np.random.MT19937(0)
        bits.state = {
            "bit_generator": "MT19937",
            "state": {"key": state[:-1], "pos": int(state[-1])},
        }
        words = bits.random_raw(count).astype(np.uint32)
        state[:-1], state[-1] = bits.state["state"]["key"], bits.state["state"]["pos"]
    return words


def wide_words(state: Array, count: int) -> Array:
    """The next pairs of words, as uint64, of which the first is the upper half."""
    swapped = mersenne_words(state, 2 * count).view("<u8")
    return swapped << np.uint64(32) | swapped >> np.uint64(32)


@kernel
def mersenne_uniform(state: Array, count: int) -> Array:
    """Uniform in [0, 1), in float32, each from 24 bits."""
    return (mersenne_words(state, count) & 0xFFFFFF).astype(np.float32) * np.float32(2**-24)


def box_muller(for_radius: Array, for_angle: Array) -> Array:
    """Pairs of normal numbers from pairs of uniform ones, along a new axis 1."""
    radius, angle = np.sqrt(-2 * np.log(1 - for_radius)), 2 * math.pi * for_angle
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)


def normal_blocks(units: Array) -> Array:
    """Normal numbers from blocks of uniform ones: the first half of each is for the radii."""
    return box_muller(*units.reshape(-1, 2, BLOCK // 2).swapaxes(0, 1)).reshape(-1)


@kernel
def mersenne_normal(state: Array, count: int) -> Array:
    """Whole blocks of standard normal numbers, in float32."""
    return normal_blocks(mersenne_uniform(state, count))


@kernel
def mersenne_coins(state: Array, count: int, probability: float) -> Array:
    """Booleans, true with that probability, each from 53 bits."""
    coins = np.empty(count, bool)
    for key in pieces(coins):
        bits = wide_words(state, coins[key].size) & np.uint64((1 << 53) - 1)
        coins[key] = bits < probability * 2.0**53
    return coins


@kernel
def mersenne_permutation(state: Array, count: int) -> Array:
    """The numbers below `count`, shuffled by Fisher and Yates's method."""
    steps = np.arange(max(count - 1, 0))
    order, partners = (
        list(range(count)),
        steps + mersenne_words(state, len(steps)) % (count - steps),
    )
    for k, partner in enumerate(partners.tolist()):
        order[k], order[partner] = order[partner], order[k]
    return np.array(order, np.int64)
