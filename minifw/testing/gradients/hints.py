"""Guesses at what is wrong with a backward rule, from the pattern of its errors."""

from __future__ import annotations

import itertools

import numpy as np

from minifw.backends.arrays import Array
from minifw.testing.gradients.probing import LARGE, ONES, RANDOM, SMALL, Prober
from minifw.testing.gradients.report import InputReport

NOT_LINEAR = (
    "the gradient is not linear in the upstream gradient: is that squared, clipped or unused?"
)
NOT_FINITE = (
    "look for 0 / 0 or 0 * inf: at the edge of a domain, or in a branch that `where` does not take"
)
CUT_OFF = "each op on the tape is right by itself: look for detach(), .data, .item() or no_grad()"
KINKS_MEET = "each op on the tape is right by itself, but the chain rule can fail where kinks meet"


def _near(first: Array, second: Array) -> bool:
    return bool((abs(first - second) <= 1e-6 * abs(second) + 1e-9 * abs(second).max()).all())


def is_linear(prober: Prober) -> bool:
    """Whether scaling the upstream gradient scales the result."""
    gradients = prober.gradients
    return all(
        _near(gradients[row] / factor, gradients[RANDOM])
        for row, factor in ((LARGE, -1e4), (SMALL, 1e-4))
    )


def guess(prober: Prober, item: InputReport, span: slice, right_for_ones: bool) -> str | None:
    """A hint for an input whose findings are those for the random upstream gradient."""
    known = ~np.isnan(item.numeric) & ~item.kinks
    analytic, numeric = item.analytic[known], item.numeric[known]
    if not is_linear(prober):
        return NOT_LINEAR
    if not prober.gradients[[ONES, RANDOM], span].any():
        return (
            "no gradient arrives: backward returns None or zeros, or the way to this input is cut "
            "by detach(), .data, .item(), .numpy() or no_grad()"
        )
    if numeric.any():
        factor = (analytic / numeric)[abs(numeric).argmax()]
        if _near(analytic, -numeric):
            return "the sign is flipped"
        if _near(analytic, factor * numeric) and abs(factor - 1) > 1e-9:
            digits = 6 if abs(factor - 1) > 1e-5 else 10
            return f"the gradient is {factor:.{digits}g} times what it should be: a constant factor"
        for axes in itertools.combinations(range(item.analytic.ndim), 2):
            swapped = item.analytic.swapaxes(*axes)
            # Either the rule's result has two axes swapped, or it was reshaped after that.
            unscrambled = item.analytic.reshape(swapped.shape).swapaxes(*axes)
            if _near(unscrambled[known], numeric):
                return f"the gradient is transposed: axes {axes[0]} and {axes[1]} are swapped"
    if prober.center.size == item.analytic.size and not _near(analytic, numeric):
        direction = np.zeros_like(prober.scale)
        direction[span] = prober.upstreams[RANDOM]
        if _near(item.analytic.reshape(-1), prober.slopes(direction).value):
            return "backward applies the Jacobian where it needs the Jacobian's transpose"
    if right_for_ones:
        return "it is right for an upstream gradient of all ones, so its elements are mixed up"
    return None
