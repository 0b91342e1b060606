"""Guesses at what is wrong with a backward rule, from the pattern of its errors."""

from __future__ import annotations

import itertools

import numpy as np

from minifw.backends.arrays import Array
from minifw.testing.gradients.probing import LARGE, ONES, RANDOM, SMALL, Prober
from minifw.testing.gradients.report import InputReport

NOT_LINEAR = (
    "the gradient is not linear in the upstream gradient: is that squared, clipped, rounded or "
    "unused?"
)
NOT_A_NUMBER = (
    "look for 0 / 0 or 0 * inf: at the edge of a domain, or in a branch that `where` does not take"
)
INFINITE = (
    "look for an overflow or a division by zero, or move the input off a point of infinite slope"
)
NO_GRADIENT = "no gradient arrives: it is None or zero for this input"
NOT_RECORDED = (
    "the gradient does not depend on this input on the tape: backward must compute it with tensor "
    "ops, from its upstream gradient and from inputs or outputs in saved_tensors"
)
OVERWRITTEN = (
    "one call is right by itself, but a later one changes its gradient: keep what backward needs "
    "on ctx, not on the class or in a global"
)
CUT_OFF = (
    "no op on the tape is wrong by itself, and a value leaves the tape: look for detach(), .data, "
    ".item(), .numpy() or no_grad()"
)
KINKS_MEET = "no op on the tape is wrong by itself, but the chain rule can fail where kinks meet"
BLIND_SPOT = "it is right for an upstream gradient of all ones, so a test through sum() misses this"


def _near(first: Array, second: Array) -> bool:
    return bool((abs(first - second) <= 1e-6 * abs(second) + 1e-9 * abs(second).max()).all())


def is_linear(prober: Prober, span: slice = slice(None)) -> bool:
    """Whether scaling the upstream gradient scales the result."""
    gradients = prober.gradients[:, span]
    return all(
        _near(gradients[row] / factor, gradients[RANDOM])
        for row, factor in ((LARGE, -1e4), (SMALL, 1e-4))
    )


def guess(prober: Prober, item: InputReport, span: slice, right_for_ones: bool) -> str | None:
    """A hint for an input whose findings are those for the random upstream gradient."""
    known = ~np.isnan(item.numeric) & ~item.kinks
    analytic, numeric = item.analytic[known], item.numeric[known]
    if abs(prober.gradients[[ONES, RANDOM], span]).max() <= 1e-14 * abs(numeric).max(initial=0):
        return NO_GRADIENT
    if not is_linear(prober, span):
        return NOT_LINEAR
    # Errors that are tiny beside the largest element would fit any pattern.
    if numeric.any() and not _near(analytic, numeric):
        factor = (analytic / numeric)[abs(numeric).argmax()]
        if _near(analytic, -numeric):
            return "the sign is flipped"
        # At a single value, every error is some factor.
        values = prober.subject.point[span][known.reshape(-1)]
        is_varied = np.ptp(values[abs(numeric) > 1e-3 * abs(numeric).max()]) > 0
        if is_varied and _near(analytic, factor * numeric):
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
            is_complex = prober.subject.owner(span.start).tensor.is_complex()
            kind = "conjugate transpose: is a conj() missing?" if is_complex else "transpose"
            return f"backward applies the Jacobian where it needs the Jacobian's {kind}"
    if known.all() and not _near(analytic, numeric) and _near(np.sort(analytic), np.sort(numeric)):
        return "the gradient has the right values, but its elements are mixed up"
    return BLIND_SPOT if right_for_ones else None
