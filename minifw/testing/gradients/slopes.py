"""Numeric derivatives along a line, each with a step of its own and an estimate of its error.

A *window* samples the function at six points on one side, and fits a quartic through the value at
zero. Its linear term is the slope. What the fit leaves over, be it rounding noise, curvature or a
kink, measures the error. Each output then keeps the best of windows of several widths.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from minifw.backends.arrays import Array

# The outputs at a distance along the line, or NaN where the function has none.
Line: TypeAlias = Callable[[float], Array]

EPSILON = float(np.finfo(np.float64).eps)

_POINTS = np.array([0.113, 0.271, 0.457, 0.641, 0.829, 1.0])  # uneven, so no period lines up
_POWERS = _POINTS[:, None] ** np.arange(1, 5)
_SLOPE = np.linalg.pinv(_POWERS)[0]
_LEFT_OVER = np.linalg.svd(_POWERS)[0][:, 4:].T
_NOISE_GAIN = float(np.abs(_SLOPE).sum())
# A term of fifth degree, or a kink before the first point, moves the slope by a known multiple of
# what it leaves over. Three times the larger multiple also covers noise.
_SAFETY = 3 * max(
    abs(_SLOPE @ term) / np.linalg.norm(_LEFT_OVER @ term) for term in (_POINTS**5, _POINTS**0)
)

_FIRST_WIDTH, _NARROWEST, _WIDTH_RATIO = 1e-3, 1e-13, 16
_WIDEST = 1024  # in units of max(|x|, 1)


class Slopes(NamedTuple):
    """For each output: its slope on each side, and a bound on the error of both."""

    right: Array
    left: Array
    error: Array
    rounding: Array  # the part of the error that the outputs' own precision explains

    @property
    def value(self) -> Array:
        return (self.right + self.left) / 2

    @property
    def size(self) -> Array:
        return np.maximum(abs(self.right), abs(self.left))

    @property
    def kinked(self) -> Array:
        return abs(self.right - self.left) > 2 * self.error + 1e-6 * self.size

    @property
    def flat(self) -> Array:
        return (self.size == 0) & (self.error == self.rounding)

    def sharp(self, within: float) -> Array:
        size = self.size
        return (self.error <= within * size) & (size > 0)

    def agrees_with(self, other: Slopes) -> Array:
        gap = np.maximum(abs(self.right - other.right), abs(self.left - other.left))
        return gap <= self.error + other.error

    def at(self, outputs: Array) -> Slopes:
        return Slopes(*(field[outputs] for field in self))

    def take_over(self, outputs: Array, other: Slopes) -> None:
        for field, values in zip(self, other, strict=True):
            field[outputs] = values


def _window(
    line: Line, center: Array, width: float, outputs: Array, one_sided: bool = False
) -> Slopes:
    start, steps = center[outputs], np.array([[width], [-width]])
    distances = (steps * _POINTS).tolist()
    changes = np.array([[line(h) for h in side] for side in distances])[..., outputs] - start
    right, left = _SLOPE @ changes / steps
    right_error, left_error = _SAFETY * np.hypot(*(_LEFT_OVER @ changes).swapaxes(0, 1)) / width
    if one_sided:  # at the very edge of a domain, the side that exists stands for both
        right, left = (
            np.where(np.isfinite(right), right, left),
            np.where(np.isfinite(left), left, right),
        )
    misfit = (np.fmax if one_sided else np.maximum)(right_error, left_error)
    # The inputs are rounded too, and the line's unit is about their size.
    rounding = _NOISE_GAIN * EPSILON * (abs(start) + np.maximum(abs(right), abs(left))) / width
    valid = np.isfinite(misfit + rounding)
    if valid.all():
        return Slopes(right, left, misfit + rounding, rounding)
    fields = ((right, 0), (left, 0), (misfit + rounding, np.inf), (rounding, 0))
    return Slopes(*(np.where(valid, field, otherwise) for field, otherwise in fields))


def measure(line: Line, center: Array, reach: float, phase: float = 1.0) -> Slopes:
    """The slopes of all outputs at distance zero, where they have the values `center`.

    A distance of 1 moves the inputs by about their own size, and one of `reach` moves the largest
    by 1 or more. Another `phase` gives an estimate from other samples.
    """
    best = _window(line, center, _FIRST_WIDTH * phase, np.arange(center.size))
    _narrow(line, center, best, _FIRST_WIDTH * phase)
    if (lost := np.flatnonzero(np.isinf(best.error))).size:
        best.take_over(lost, _window(line, center, _FIRST_WIDTH * phase, lost, one_sided=True))
    _widen(line, center, best, reach, phase)
    return best


def _narrow(line: Line, center: Array, best: Slopes, width: float) -> None:
    """Try narrower windows for as long as the function bends or breaks within them."""
    outputs, latest = np.arange(center.size), best
    while (width := width / _WIDTH_RATIO) > _NARROWEST:
        outputs = outputs[~latest.sharp(1e-9) & (latest.error > 100 * latest.rounding)]
        if not outputs.size:
            return
        known, latest = best.at(outputs), _window(line, center, width, outputs)
        # A narrow window outranks a wide one that it contradicts. But a function that is rounded
        # coarsely looks flat from close up, which must not undo a slope seen on both sides.
        better = (latest.error < known.error) | ~latest.agrees_with(known)
        better &= ~(latest.flat & known.sharp(0.1) & ~known.kinked)
        best.take_over(outputs[better], latest.at(better))


def _widen(line: Line, center: Array, best: Slopes, reach: float, phase: float) -> None:
    """Try wider windows for the outputs whose slope drowns in rounding."""
    if (is_sharp := best.sharp(1e-7)).all():
        return
    count = math.ceil(math.log(_WIDEST * reach / _FIRST_WIDTH, _WIDTH_RATIO))
    widths = np.geomspace(_FIRST_WIDTH, _WIDEST * reach, count + 1)[1:] * phase
    outputs = np.flatnonzero((best.sharp(0.3) | (best.error <= 100 * best.rounding)) & ~is_sharp)
    if (flat := best.flat[outputs]).any():  # most flat outputs do not depend on the line at all
        sides = [[line(sign * end)[outputs] for end in (reach / 4, widths[-1])] for sign in (1, -1)]
        unmoved = flat & (np.array(sides) == center[outputs]).all(1)
        best.error[outputs[unmoved.all(0)]] *= _FIRST_WIDTH / widths[-1]
        # Nor has a smooth function any slope if it stands still on one side, as beyond a kink.
        outputs = outputs[~unmoved.any(0)]
    for width in widths:
        if not outputs.size:
            return
        known, latest = best.at(outputs), _window(line, center, width, outputs)
        promising = latest.agrees_with(known) & (latest.error < 4 * known.error)
        better = promising & (latest.error < known.error)
        # exp(x) - 1 is exactly 0 all around x = 1e-30, and shows its slope only further out.
        hidden = known.flat & (width <= reach / 4)
        better |= hidden & latest.sharp(1e-4) & ~latest.kinked
        best.take_over(outputs[better], latest.at(better))
        outputs = outputs[(promising | hidden | latest.flat) & ~best.at(outputs).sharp(1e-7)]


def central_difference(line: Line, center: Array, step: float) -> Slopes:
    """The slopes by one fixed step, taken at face value."""
    slope = (line(step) - line(-step)) / (2 * step)
    valid = np.isfinite(slope)
    slope = np.where(valid, slope, 0)
    return Slopes(slope, slope, np.where(valid, 0, np.inf), np.zeros_like(center))
