"""Draws from MT19937, whose state is a uint32 array: 624 words, then how many have been used."""

from __future__ import annotations

import threading

import numpy as np

from minifw.backends.arrays import Array
from minifw.backends.dispatch import kernel
from minifw.backends.pieces import pieces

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
