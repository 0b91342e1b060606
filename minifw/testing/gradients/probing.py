"""Sets a backward pass against numeric slopes, one direction of the inputs at a time.

For an upstream gradient u and a direction v, backward gives (u J) v and the slopes give u (J v).
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from minifw.backends.arrays import Array
from minifw.testing.gradients import slopes
from minifw.testing.gradients.report import Fault
from minifw.testing.gradients.sampling import Sampler
from minifw.testing.gradients.slopes import Slopes
from minifw.testing.gradients.subject import Subject

RELATIVE_TOLERANCE = 1e-6  # a hundredth of the smallest error that must be caught
FEW_ELEMENTS = 64  # up to here, every element is read by itself from the start
_AT_THE_POINT = 1e-12  # as a share of each element's size
_GLANCE = 1e-5  # the step of a first, cheap reading, likewise
_FEW_OUTPUTS = 256  # up to here, a caller's tolerances are applied to each entry of the Jacobian

# The rows of `Prober.upstreams`.
ONES, RANDOM, BALANCED, LARGE, SMALL = range(5)


@dataclasses.dataclass(frozen=True)
class Settings:
    """What the caller has chosen. None leaves the choice to the checker."""

    eps: float | None = None
    atol: float | None = None
    rtol: float | None = None
    nondet_tol: float = 0.0
    check_undefined_grad: bool = True
    fast_mode: bool = False
    check_backward_ad: bool = True
    check_batched_forward_grad: bool = False
    # If None, these two are checked for the Functions with a rule of their own for it.
    check_forward_ad: bool | None = None
    check_batched_grad: bool | None = None

    @property
    def tolerances(self) -> tuple[float, float] | None:
        """The caller's (atol, rtol), with PyTorch's default for one that is left out."""
        if self.eps is None and self.atol is None and self.rtol is None:
            return None
        return 1e-5 if self.atol is None else self.atol, 1e-3 if self.rtol is None else self.rtol


class Reading(NamedTuple):
    """The derivative along one direction, for each upstream gradient."""

    analytic: Array
    numeric: Array
    error: Array  # of the numeric value
    size: Array  # of the terms that were summed, which may cancel
    allowed: Array | None  # the difference that the caller's tolerances allow
    kinked: Array | bool
    is_settled: bool = False  # it is known to agree

    def excess(self, relative: float = RELATIVE_TOLERANCE) -> Array:
        """How many times too large each difference is."""
        allowed = relative * self.size if self.allowed is None else self.allowed
        ratio = abs(self.analytic - self.numeric) / (allowed + self.error)
        return np.minimum(np.fmax(ratio, 0), 1e300)  # 0 / 0 is no difference

    @property
    def suspicion(self) -> float:
        """Above 1, the elements are worth a look: one's error is small against the whole."""
        return float(self._replace(allowed=None).excess(1e-9).max())

    @property
    def differs(self) -> bool:
        return not self.is_settled and bool(self.excess().max() > 1)

    def require_resolved(
        self, name: str, scale: float, negligible: float, row: int = RANDOM
    ) -> None:
        """Agreement counts for nothing where the numeric derivative is too vague to disagree."""
        numeric, error = self.numeric[row], self.error[row]
        value = max(abs(self.analytic[row]), abs(numeric))
        allowed = 0 if self.allowed is None else self.allowed[row]
        is_vague = error > max(1e-3 * scale, 1e-3 * value, allowed) and value > negligible
        if is_vague or error == np.inf:
            raise Fault.undecided(
                f"the numeric derivative for {name} is {numeric:.3g} ± {error:.1g} at best: the "
                "function jumps at this point, or is too noisy there, or has no values around it"
            )


class Prober:
    """The function's values and gradients at its point, and the means to take readings there."""

    def __init__(self, subject: Subject, settings: Settings, rng: np.random.Generator) -> None:
        self.subject, self.settings, self.rng = subject, settings, rng
        point = subject.point
        # How far each element moves in a unit step: its own size, or 1 if it has none.
        self.scale = np.where(np.isfinite(point) & (point != 0), abs(point), 1)
        if settings.eps is not None:
            self.scale = np.ones_like(point)
        try:
            self._sampler = Sampler(subject)
        except (AssertionError, RuntimeError, TypeError, ValueError) as error:
            raise Fault.undecided(f"the function cannot be run in float64: {error!r}") from error
        if np.isnan(values := self._sampler.first).any():
            raise Fault.undecided(f"{np.isnan(values).sum()} of the function's outputs are NaN")
        self.live = np.isfinite(values)  # a masked log-probability is -inf, and has no slope
        if values.size and not self.live.any():
            raise Fault.undecided("all of the function's outputs are infinite")
        self.center, self._all_live = np.where(self.live, values, 0), self.live.all()
        again = self._sampler.again[self.live] - values[self.live]
        if (abs(again) > 1e-12 * abs(self.center).max(initial=0) + settings.nondet_tol).any():
            raise Fault.undecided(
                "the function gives other values when it is run again; if it draws random "
                "numbers, draw them with minifw, whose draws are replayed"
            )
        self.overall = self.random_direction(slice(None), self.scale)
        self.overall_slopes = self.slopes(self.overall)
        # A rule may itself lose the last digits of terms of ordinary size, as in 1 - tanh(x)**2.
        ordinary = np.maximum(self.overall_slopes.size, abs(self.center)).max(initial=0)
        self.gradient_noise = 1e-14 * min(ordinary, 1)
        self.upstreams = self._choose_upstreams()
        self.gradients = np.empty((len(self.upstreams), point.size))

    def signed(self, count: int) -> Array:
        """Random numbers of either sign that keep away from zero."""
        draws = self.rng.random(count) * 2 - 1
        return draws + np.copysign(0.5, draws)

    def random_direction(self, span: slice, scale: Array) -> Array:
        """A direction that moves all the elements of a span."""
        direction = np.zeros_like(scale)
        direction[span] = self.signed(len(scale[span])) * scale[span]
        return direction

    def _choose_upstreams(self) -> Array:
        count, found = self.center.size, self.overall_slopes
        random = self.signed(count)
        # Weighing each output by one over its slope lets no large one hide a small one.
        weight, moves = np.minimum(found.size + 1e7 * found.error, 1e300), found.size > 0
        typical = np.sort(found.size[moves])[moves.sum() // 2] if moves.any() else 1
        weight = np.maximum(np.where(moves, weight, typical), 1e-6 * min(typical, 1))
        balanced = self.signed(count) * weight.min(initial=np.inf) / weight
        rows = [np.ones(count), random, balanced, -1e4 * random, 1e-4 * random]
        if self.settings.tolerances and count <= _FEW_OUTPUTS:
            rows += list(np.eye(count))
        return np.array(rows) * self.live

    def _along(
        self, values_at: Callable[[Array], Array], direction: Array, distance: float
    ) -> Array:
        try:
            values = values_at(self.subject.point + distance * direction)
        except (ArithmeticError, AssertionError, IndexError, RuntimeError, ValueError):
            return np.full_like(self.center, np.nan)  # the step has left the domain
        except Fault:  # other shapes, which count only if no step is short enough to avoid them
            if self.settings.eps is not None or abs(distance) < _AT_THE_POINT:
                raise
            return np.full_like(self.center, np.nan)
        return values if self._all_live else np.where(self.live, values, 0)

    def slopes(self, direction: Array, phase: float = 1.0) -> Slopes:
        """The slope of every output along a direction."""
        with self._sampler.sampling() as values_at:
            line = functools.partial(self._along, values_at, direction)
            if self.settings.eps is not None:
                return slopes.central_difference(line, self.center, self.settings.eps)
            reach = min(max(1 / abs(direction).max(), 1), 1e300)
            return slopes.measure(line, self.center, reach, phase)

    def error_of(self, found: Slopes, direction: Array) -> Array:
        """How far a right rule may be from each of the slopes."""
        floor = self.gradient_noise * min(abs(direction).max(), 1)
        return found.error + np.where(found.kinked, 0, abs(found.right - found.left)) + floor

    def read(self, direction: Array, found: Slopes | None = None) -> Reading:
        """Compare the two derivatives along a direction."""
        found = self.slopes(direction) if found is None else found
        terms, weights = self.gradients * direction, abs(self.upstreams)
        error, allowed = self.error_of(found, direction), None
        if tolerances := self.settings.tolerances:
            atol, rtol = tolerances
            # What the entries of the Jacobian may be off by, added up. Where there are too many
            # to see one by one, those that are zero must not hide the others.
            counted = weights * ((found.size > 0) | (self.center.size <= _FEW_OUTPUTS))
            entries = np.maximum(counted.sum(1), weights.max(1, initial=0))
            allowed = atol * entries * abs(direction).sum() + rtol * weights @ found.size
        return Reading(
            analytic=terms.sum(1),
            numeric=self.upstreams @ found.value,
            error=_norm(np.where(weights > 0, weights * error, 0)) + self.settings.nondet_tol,
            size=np.maximum(_norm(terms), _norm(weights * found.size)),
            allowed=allowed,
            kinked=bool(found.kinked.any()),
        )

    def read_elements(self, positions: list[int]) -> dict[int, Reading]:
        """A reading for each element: a cheap one if that leaves no doubt, else a thorough one."""
        _, rtol = self.settings.tolerances or (0, RELATIVE_TOLERANCE)
        is_usual = self.settings.eps is None and rtol >= RELATIVE_TOLERANCE
        may_glance = positions and is_usual and not self.overall_slopes.kinked.any()
        settled = self._glance(positions) if may_glance else {}
        return {k: settled.get(k) or self.read_element(k) for k in positions}

    def _glance(self, positions: list[int]) -> dict[int, Reading]:
        """The elements for which one central difference agrees within a tenth of the tolerance.

        A step this short can be lost in rounding. So an output that it does not move must also
        stand still for a long one, which goes away from zero, where most kinks are.
        """
        steps = self.scale[positions, None]
        far = np.copysign(np.maximum(1 / steps, 1) / 4, self.subject.point[positions, None])
        up, down, beyond = samples = np.full((3, len(positions), self.center.size), self.center)
        axes = list(map(self._axis, positions))
        with self._sampler.sampling() as values_at:
            for k, axis in enumerate(axes):
                up[k] = self._along(values_at, axis, _GLANCE)
                down[k] = self._along(values_at, axis, -_GLANCE)
            for k in (up == self.center).any(1).nonzero()[0].tolist():
                beyond[k] = self._along(values_at, axes[k], far[k, 0])
        samples -= self.center
        slope, still = (up - down) / (2 * _GLANCE), (up == 0) & (down == 0)
        is_straight = np.where(still, beyond == 0, abs(up + down) <= 1e-3 * abs(up - down)).all(1)
        lost = slopes.EPSILON * (abs(self.center) + abs(slope)) / np.where(still, abs(far), _GLANCE)
        weights = self.upstreams.T**2
        analytic, numeric = self.gradients.T[positions] * steps, slope @ self.upstreams.T
        error, size = np.sqrt(lost**2 @ weights), np.sqrt(slope**2 @ weights)
        floor = self.gradient_noise * np.minimum(steps, 1) * np.sqrt(weights.sum(0))
        allowed = RELATIVE_TOLERANCE / 10 * size + floor
        agrees = (abs(analytic - numeric) + error <= allowed) & np.isfinite(allowed)
        fields = np.array([analytic, numeric, error + floor, size]) / steps
        rows = zip(positions, is_straight & agrees.all(1), *fields, strict=True)
        return {k: Reading._make([*row, None, False, True]) for k, settled, *row in rows if settled}

    def _axis(self, position: int) -> Array:
        direction = np.zeros(self.scale.size)
        direction[position] = self.scale[position]
        return direction

    def read_element(self, position: int) -> Reading:
        """The thorough reading for one element, as a plain partial derivative."""
        step, direction = self.scale[position], self._axis(position)
        reading = self.read(direction)
        if reading.differs and self.settings.eps is None:
            # An error estimate can be small by chance, so a second opinion has to agree.
            second = self.read(direction, self.slopes(direction, phase=0.37))
            reading = reading if second.differs else second
        allowed = None if reading.allowed is None else reading.allowed / step
        analytic, numeric, error, size = (field / step for field in reading[:4])
        return Reading(analytic, numeric, error, size, allowed, reading.kinked)

    def locate(self, direction: Array, suspicion: float) -> int:
        """The element that does most to a difference along the direction, found by halving."""
        positions = np.flatnonzero(direction)

        def suspicion_of(part: Array) -> float:
            only = np.zeros_like(direction)
            only[part] = direction[part]
            return self.read(only).suspicion

        while positions.size > 1:
            first, second = np.array_split(positions, 2)
            found = suspicion_of(first)
            # The first half often settles it, by holding all of the difference or none.
            if found < min(1, suspicion / 10):
                positions = second
            elif found < suspicion and (other := suspicion_of(second)) > found:
                positions, suspicion = second, other
            else:
                positions, suspicion = first, found
        return int(positions[0])


def exact_numbers(rng: np.random.Generator, count: int) -> Array:
    """Random numbers of either sign, which every dtype holds exactly."""
    draws = rng.random(count) * 192 - 96
    return (np.trunc(draws) + np.copysign(32, draws)) / 64


def peak(values: Array) -> float:
    """The largest finite magnitude."""
    return float(abs(values[np.isfinite(values)]).max(initial=0))


def _norm(rows: Array) -> Array:
    """The Euclidean length along the last axis, without overflow or underflow."""
    length = np.sqrt(np.einsum("...i,...i", rows, rows))
    if ((length > 1e-140) & (length < np.inf)).all():
        return length
    top = abs(rows).max(-1, keepdims=True, initial=0)
    length = top[..., 0] * np.linalg.norm(rows / np.where(top > 0, top, 1), axis=-1)
    return np.where(np.isinf(top[..., 0]), np.inf, length)
