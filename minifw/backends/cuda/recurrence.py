"""A recurrent layer, with one matrix product and one launch of `src/recurrent.cu` for each step."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import cupy

from minifw.backends import precision
from minifw.backends.arrays import FLOAT32, Array, are_floats
from minifw.backends.cuda import launching
from minifw.backends.cuda.blas import product
from minifw.backends.cuda.launching import per_element

__all__ = ["recurrence_layer", "recurrence_layer_gradients"]

_CELLS = ("LSTM", "GRU", "RNN_TANH", "RNN_RELU")


def _steps(sizes: list[int], reverse: bool) -> list[slice]:
    """The rows of each step, in the order of time."""
    ends = itertools.accumulate(sizes, initial=0)
    return [slice(*rows) for rows in itertools.pairwise(ends)][:: -1 if reverse else 1]


def _run_cell(kernel: str, mode: str, rows: int, h: Array, *operands: Array) -> None:
    sizes, cell = per_element(rows * h.shape[1]), _CELLS.index(mode)
    launching.launch("recurrent.cu", kernel, FLOAT32, sizes, *operands, cell, rows, *h.shape)


def recurrence_layer(*operands: Any) -> tuple[Array, Any]:
    x, weight_ih, bias_ih, weight_hh, bias_hh, h, c, mode, sizes, reverse = operands
    if not are_floats(*operands[:7]):
        return NotImplemented
    times = functools.partial(product, tf32=precision.rnn.allow_tf32)
    gates = times(x, weight_ih.T, bias=bias_ih)
    earlier, kept = cupy.empty((2, len(x), h.shape[1]), FLOAT32)
    result = cupy.empty((len(x) + len(h) * (1 if c is None else 2), h.shape[1]), FLOAT32)
    state = result[len(x) :]
    state[: len(h)] = h
    if c is not None:
        state[len(h) :] = c
    for step in _steps(sizes, reverse):
        rows = step.stop - step.start
        own = (array[step] for array in (result, gates, earlier, kept))
        _run_cell("cell", mode, rows, h, state, *own, times(state[:rows], weight_hh.T), bias_hh)
    return result, (gates, earlier, kept)


def recurrence_layer_gradients(
    grad: Array, needs: Sequence[bool], memo: Sequence[Array], *operands: Any
) -> tuple[Array, ...]:
    x, weight_ih, _, weight_hh, _, h, _, mode, sizes, reverse = operands
    times = functools.partial(product, tf32=precision.rnn.allow_tf32)
    grad, for_input = grad.copy(order="C"), cupy.empty_like(memo[0])
    state, for_state = grad[len(x) :], cupy.empty_like(for_input) if mode == "GRU" else for_input
    for step in _steps(sizes, not reverse):
        rows = step.stop - step.start
        own = (array[step] for array in (for_input, for_state, grad, *memo))
        _run_cell("cell_gradient", mode, rows, h, state, *own)
        times(for_state[step], weight_hh, into=state, adds=True)
    return (
        needs[0] and times(for_input, weight_ih),
        needs[1] and times(for_input.T, x),
        for_input,  # the engine sums it over the rows
        needs[3] and times(for_state.T, memo[1]),
        for_state,
        state[: len(h)],
        state[len(h) :],
    )
