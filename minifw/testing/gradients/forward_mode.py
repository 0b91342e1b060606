"""Sets forward mode against numeric slopes. Along a direction, both give one number an output."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from minifw._tensor import Tensor
from minifw.backends.arrays import Array
from minifw.func.forward_ad import dual_level, make_dual, unpack_dual
from minifw.testing.gradients import precision
from minifw.testing.gradients.kinks import HAIR
from minifw.testing.gradients.probing import (
    FEW_ELEMENTS,
    RELATIVE_TOLERANCE,
    Prober,
    Reading,
    Settings,
    exact_numbers,
    peak,
)
from minifw.testing.gradients.report import Fault, GradcheckReport, faults_of
from minifw.testing.gradients.sandbox import Sandbox
from minifw.testing.gradients.slopes import Slopes
from minifw.testing.gradients.subject import Subject, flatten, real_shape, shaped_like

_ALL = slice(None)
_DISAGREES = "forward mode disagrees with the function's values"


def push(subject: Subject, sandbox: Sandbox, tangents: Sequence[Tensor | None]) -> list[Tensor]:
    """The tangents of the outputs, for those of the inputs. The sandbox must be active."""
    sandbox.carries_tangents = True
    with faults_of("forward mode"), dual_level():
        for x, tangent in zip(subject.tensors, tangents, strict=True):
            if tangent is not None:  # it goes with the array, so a captured tensor gets it too
                x._array = make_dual(x, tangent)._array
        pairs = map(unpack_dual, subject.run().outputs)
        return [y.new_zeros(y.shape) if tangent is None else tangent for y, tangent in pairs]


def examine_forward(subject: Subject, settings: Settings) -> GradcheckReport:
    """Check the subject's tangents. What is wrong is raised as a `Fault`."""
    with subject.running(None, sandbox := subject.sandbox(widen=False)) as run:
        dtype = precision.coarsest(sandbox.float_types | {y.dtype for y in run.outputs})
    if subject.point.size and flatten(run.outputs).size:
        prober = _TangentProber(subject, settings, np.random.default_rng(0))
        prober.check_slopes()
        prober.check_linear()
        seed = exact_numbers(prober.rng, subject.point.size)
        found = prober.tangent(None, seed)
        if dtype:
            wrong, _ = precision.too_far_off(prober, dtype, prober.tangent, seed, found, [_ALL])
            if wrong.any():
                raise Fault(f"the tangent {precision.complaint(dtype)}")
    return GradcheckReport("passed", "the tangents are right")


class _TangentProber(Prober):
    """Its readings have an entry for each output, where a backward pass has one for each seed."""

    def tangent(
        self, point: Array | None, direction: Array, sandbox: Sandbox | None = None
    ) -> Array:
        subject = self.subject
        with sandbox or subject.sandbox(widen=point is not None) as active:
            subject.place(active, point)
            # An input that does not move gets no tangent, which a rule must cope with.
            seeds = zip(shaped_like(direction, subject.tensors), subject.inputs, strict=True)
            found = push(
                subject, active, [t if direction[x.span].any() else None for t, x in seeds]
            )
            return np.where(self.live, flatten(found), 0)

    def read(self, direction: Array, found: Slopes | None = None) -> Reading:
        found = self.slopes(direction) if found is None else found
        tangent = self.tangent(self.subject.point, direction)
        if not np.isfinite(tangent).all():
            raise Fault("the tangent has elements that are NaN or infinite")
        size, allowed = np.maximum(abs(tangent), found.size), None
        if tolerances := self.settings.tolerances:
            allowed = tolerances[0] * abs(direction).sum() + tolerances[1] * found.size
        error = self.error_of(found, direction) + self.settings.nondet_tol
        reading = Reading(tangent, found.value, error, size, allowed, kinked=False)
        doubtful = found.kinked | (reading.excess() > 1)
        return self._beside(reading, direction, found, doubtful) if doubtful.any() else reading

    def _beside(
        self, reading: Reading, direction: Array, found: Slopes, doubtful: Array
    ) -> Reading:
        """At a kink, the tangents on both sides must be right, and this one among those around."""
        rays = [direction / abs(direction / self.scale).max(), self.scale]
        rays += [self.random_direction(_ALL, self.scale) for _ in range(6)]
        points = [self.subject.point + side * HAIR * ray for ray in rays for side in (1, -1)]
        around = np.array([self.tangent(point, direction) for point in points])
        low, high = np.fmin.reduce(around), np.fmax.reduce(around)
        at_kink = doubtful & (found.kinked | (high - low > 1e-4 * np.fmax(high, -low)))
        nearest = np.clip(reading.analytic, low, high)
        pairs = np.array(
            [(reading.analytic, nearest), (around[0], found.right), (around[1], found.left)]
        )
        worst = np.fmax(abs(pairs[:, 0] - pairs[:, 1]), 0).argmax(0)
        analytic, numeric = np.where(at_kink, np.choose(worst, pairs), reading[:2])
        error = reading.error + at_kink * RELATIVE_TOLERANCE * reading.size
        return Reading(
            analytic, numeric, error, reading.size, reading.allowed, at_kink & (worst == 0)
        )

    def check_slopes(self) -> None:
        """Each input alone, then all together and evenly, which keeps ties; then the elements."""
        common = np.maximum(self.scale, np.median(self.scale))
        singly = [self.random_direction(x.span, common) for x in self.subject.inputs]
        for direction in filter(np.any, singly):
            self._trace(direction)
        for direction, found in (self.scale, None), (self.overall, self.overall_slopes):
            reading = self._trace(direction, found)
            # Of many outputs, some have an error estimate that is small by chance. And at a kink,
            # a few samples span what one element can do, but not what many can together.
            error = np.where(
                reading.kinked, np.inf, 100 * reading.error + 1e-9 * peak(reading.size)
            )
            if reading._replace(error=error).excess(1e-4).max() > 1:
                raise Fault(f"{_DISAGREES}, when several elements move together")
        is_small = self.scale.size <= FEW_ELEMENTS
        for position in range(self.scale.size if is_small and not self.settings.fast_mode else 0):
            self._check_element(position)
        vaguest, negligible = reading.error.argmax(), 1e-9 * self.scale.max()
        reading.require_resolved("an output", peak(reading.size), negligible, vaguest)

    def _trace(self, direction: Array, found: Slopes | None = None) -> Reading:
        """Take a reading, and check the element that any difference comes from."""
        if (reading := self.read(direction, found)).suspicion > 1:
            self._check_element(self.locate(direction, reading.suspicion))
        return reading

    def _check_element(self, position: int) -> None:
        if (reading := self.read_element(position)).differs:
            name, x, span = self.subject.owner(position)
            index = list(map(int, np.unravel_index(position - span.start, real_shape(x))))
            worst = reading.excess().argmax()
            raise Fault(
                f"{_DISAGREES}: for {name} at {index}, element {worst} of the outputs has "
                f"analytic {reading.analytic[worst]:.8g}, numeric {reading.numeric[worst]:.8g}"
            )

    def check_linear(self) -> None:
        """Very large and very small tangents give what ordinary ones do, to scale."""
        point, factors = self.subject.point, (1, -1e4, 1e-4)
        usual, *others = (self.tangent(point, k * self.overall) / k for k in factors)
        atol, rtol = self.settings.tolerances or (0, RELATIVE_TOLERANCE)
        noise = 100 * self.error_of(self.overall_slopes, self.overall) + self.settings.nondet_tol
        if not np.allclose(others, usual, rtol, atol + rtol * peak(usual) + noise):
            raise Fault("the tangent is not linear in the inputs' tangents")
