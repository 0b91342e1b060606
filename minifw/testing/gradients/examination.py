"""One gradient check, from the first run of the function to the verdict."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from minifw.backends.arrays import Array
from minifw.core.dtypes import float32
from minifw.testing.gradients import hints, precision
from minifw.testing.gradients.kinks import Neighbourhood
from minifw.testing.gradients.probing import (
    FEW_ELEMENTS,
    ONES,
    RANDOM,
    Prober,
    Reading,
    Settings,
    exact_numbers,
    peak,
)
from minifw.testing.gradients.report import Fault, GradcheckReport, InputReport
from minifw.testing.gradients.subject import Input, Run, Subject, flatten, real_shape

_FEW_WITH_TOLERANCES = 512  # a caller's tolerances are meant for single elements
_MOST_READINGS = 256  # of one input, to describe a failure
_ENOUGH_WRONG = 16  # to show a pattern. A wrong element takes many times the runs of a right one


def examine(subject: Subject, settings: Settings, describe: bool = True) -> GradcheckReport:
    """Check the subject. Without `describe`, a failure is established but not mapped out."""
    return _Examination(subject, settings, describe).run()


class _Examination:
    def __init__(self, subject: Subject, settings: Settings, describe: bool) -> None:
        self.subject, self.settings, self.describe = subject, settings, describe
        self.readings: dict[int, Reading] = {}  # by element
        self.kinks = np.zeros(subject.point.size, bool)
        self.rng = np.random.default_rng(0)

        # First as the user would run it, which is also when its own errors are raised.
        sandbox = subject.sandbox(widen=False)
        with subject.running(None, sandbox) as run:
            values = flatten(run.outputs)
            self.plain_upstream = exact_numbers(self.rng, values.size) * np.isfinite(values)
            forward = precision.coarsest(sandbox.float_types | {y.dtype for y in run.outputs})
            [self.plain_gradient] = run.guarded_gradients([self.plain_upstream])
            # Casts that only the backward pass makes may cost float32's accuracy, and no more.
            self.low_precision = forward or (precision.coarsest(sandbox.float_types) and float32)
            if self.low_precision:  # else `_take_gradients` asks the same
                self._check_repeatable(run, self.plain_upstream, self.plain_gradient, 0.02)

    def _check_repeatable(self, run: Run, upstream: Array, first: Array, rounding: float) -> None:
        gap = peak(run.gradient(upstream) - first)
        # Atomic additions on a GPU come in any order.
        if gap > self.settings.nondet_tol + rounding * peak(first):
            raise Fault(f"the backward pass is not reentrant: a second one differs by {gap:.3g}")

    def run(self) -> GradcheckReport:
        if not self.plain_gradient.size or not self.plain_upstream.size:
            if self.plain_gradient.any():
                raise Fault("the function has no output elements, and yet its gradient is not zero")
            return GradcheckReport("passed", "there are no floating-point elements to check")
        self.prober = Prober(self.subject, self.settings, self.rng)
        self._take_gradients()
        for check in (self._check_finite, self._check_slopes, self._check_precision):
            if (failure := check()) is not None:
                return failure
        summary = "the gradient is right" + (", and valid at its kinks" if self.kinks.any() else "")
        return GradcheckReport("passed", summary, self._reports(ONES))

    def _take_gradients(self) -> None:
        prober = self.prober
        with self.subject.running(self.subject.point) as run:
            prober.gradients[...] = run.guarded_gradients(prober.upstreams)
            upstream, whole = prober.upstreams[RANDOM], prober.gradients[RANDOM]
            self._check_repeatable(run, upstream, whole, 1e-10)
            if self.settings.check_undefined_grad and np.isfinite(prober.gradients).all():
                self._check_unused_outputs(run, upstream, whole)

    def _check_unused_outputs(self, run: Run, upstream: Array, whole: Array) -> None:
        if np.isnan(run.gradient(0 * upstream)).any():
            raise Fault("the gradient is NaN where the upstream gradient is zero")
        if 1 < len(run.outputs) <= 16:
            parts = np.array([run.gradient(upstream, only) for only in range(len(run.outputs))])
            if peak(parts.sum(0) - whole) > 1e-8 * peak(parts) + self.settings.nondet_tol:
                raise Fault("the gradient is wrong when only some of the outputs are used")

    def _check_finite(self) -> GradcheckReport | None:
        broken = ~np.isfinite(self.prober.gradients)
        if not broken.any():
            return None
        row = int(broken.any(1).argmax())
        self._read_all(np.flatnonzero(broken[row])[:16])
        summary = "the gradient has elements that are NaN or infinite"
        reports = self._reports(row, broken[row])
        hint = hints.NOT_A_NUMBER if np.isnan(self.prober.gradients).any() else hints.INFINITE
        return GradcheckReport("failed", summary, reports, hint=hint)

    def _read_all(self, positions: Iterable[int]) -> None:
        unread = [position for position in map(int, positions) if position not in self.readings]
        self.readings |= self.prober.read_elements(unread)

    def _check_slopes(self) -> GradcheckReport | None:
        prober, count = self.prober, self.subject.point.size
        few = _FEW_WITH_TOLERANCES if self.settings.tolerances else FEW_ELEMENTS
        together = [prober.read(prober.overall, prober.overall_slopes)]
        best_readings: dict[str, Reading] = {}
        if count <= few and not self.settings.fast_mode:
            self._read_all(np.arange(count))
        else:
            for item in self.subject.inputs:
                if readings := self._read_along_directions(item):
                    together += readings
                    best_readings[item.name] = min(
                        readings, key=lambda r: r.error[RANDOM] / (r.size[RANDOM] or 1e-300)
                    )

        for position, reading in self.readings.items():
            self.kinks[position] = reading.kinked
        everything = [*together, *self.readings.values()]
        at_kink = any(reading.kinked for reading in everything)
        if at_kink or any(reading.differs for reading in everything):
            # A tie can look smooth from every element's side: the median of three equal values.
            around = Neighbourhood(prober)
            self.kinks |= around.varies
            if self._wrong().any():
                return self._describe_failure()
            if self.kinks.any() or at_kink:
                if (failure := self._check_kinks(around)) is not None:
                    return failure
            elif not self.settings.tolerances:
                self._read_all([prober.locate(prober.overall, together[0].suspicion)])
                if self._wrong().any():
                    return self._describe_failure()
                if together[0].excess(1e-4).max() > 1:
                    raise Fault.undecided(
                        "the elements agree one by one, but not when moved together"
                    )
        self._check_resolved(best_readings)
        return None

    def _read_along_directions(self, item: Input) -> list[Reading]:
        """Move all of an input at once: by each element's size, and then by a common one."""
        prober, readings = self.prober, []
        if item.span.start == item.span.stop:
            return []
        common = np.maximum(prober.scale, np.median(prober.scale[item.span]))
        for scale in (prober.scale, common):
            direction = prober.random_direction(item.span, scale)
            readings.append(reading := prober.read(direction))
            if not reading.kinked and reading.suspicion > 1:
                self._read_all([prober.locate(direction, reading.suspicion)])
                break
        return readings

    def _wrong(self) -> Array:
        wrong = np.zeros_like(self.kinks)
        for position, reading in self.readings.items():
            wrong[position] = reading.differs and not (reading.kinked or self.kinks[position])
        return wrong

    def _check_kinks(self, around: Neighbourhood) -> GradcheckReport | None:
        outcome = around.judge()
        if outcome.nearest is not None:
            outside = outcome.nearest != around.gradient
            reports = self._reports(RANDOM, outside, numeric=outcome.nearest)
            return GradcheckReport(
                "failed", f"{outcome.complaint}, whose nearest point is shown as numeric", reports
            )
        if outcome.complaint is not None:
            self._read_some(lambda item: True)
            if self._wrong().any():
                return self._describe_failure()
            return GradcheckReport("failed", outcome.complaint, self._reports(RANDOM))
        if not self.settings.tolerances and not hints.is_linear(self.prober):
            return GradcheckReport("failed", hints.NOT_LINEAR, self._reports(RANDOM))
        return None

    def _check_resolved(self, best_readings: dict[str, Reading]) -> None:
        gradient = self.prober.gradients[RANDOM]
        negligible = max(1e-6 * peak(gradient), 1e-9)
        for name, _, span in self.subject.inputs:
            size = peak(gradient[span])
            for position, reading in self.readings.items():
                if span.start <= position < span.stop:
                    reading.require_resolved(name, size, negligible)
            if best := best_readings.get(name):
                moved = self.prober.scale[span].max()
                best.require_resolved(name, best.size[RANDOM], negligible * moved)

    def _check_precision(self) -> GradcheckReport | None:
        dtype, found = self.low_precision, self.plain_gradient
        if dtype is None:
            return None
        spans = [item.span for item in self.subject.inputs]
        wrong, exact = precision.too_far_off(
            self.prober, dtype, self.subject.gradient, self.plain_upstream, found, spans
        )
        if not wrong.any():
            return None
        summary = f"the gradient {precision.complaint(dtype)}"
        return GradcheckReport("failed", summary, self._reports(RANDOM, wrong, found, exact))

    def _read_some(self, is_suspect: Callable[[Input], bool]) -> None:
        for item in filter(is_suspect, self.subject.inputs if self.describe else ()):
            positions = np.arange(item.span.start, item.span.stop)
            # Each reading runs the whole function, so a large one gets fewer.
            affordable = (1 << 19) // max(positions.size, self.prober.center.size)
            most = min(max(affordable, 8), _MOST_READINGS)
            sample = self.rng.permutation(positions)[:most]
            for start in range(0, sample.size, _ENOUGH_WRONG):
                self._read_all(sample[start : start + _ENOUGH_WRONG])
                if self._wrong()[item.span].sum() >= _ENOUGH_WRONG:
                    break

    def _describe_failure(self) -> GradcheckReport:
        first_look = self._wrong()
        self._read_some(lambda item: first_look[item.span].any())
        wrong = self._wrong()
        differs = np.array(
            [self.readings[int(position)].excess() > 1 for position in np.flatnonzero(wrong)]
        )
        # Ones give the plain derivatives, which are the easiest to read, if they show the fault.
        row = next(
            k for k in range(differs.shape[1]) if differs[:, k].sum() == differs.sum(0).max()
        )
        item = self.subject.owner(int(wrong.argmax()))
        seen = self._reports(RANDOM, wrong)[self.subject.inputs.index(item)]
        hint = hints.guess(self.prober, seen, item.span, not differs[:, ONES].any())
        upstream = "of ones" if row == ONES else "of random numbers"
        summary = (
            f"backward disagrees with the function's values, for an upstream gradient {upstream}"
        )
        return GradcheckReport("failed", summary, self._reports(row, wrong), hint=hint)

    def _reports(
        self,
        row: int,
        wrong: Array | None = None,
        analytic: Array | None = None,
        numeric: Array | None = None,
    ) -> tuple[InputReport, ...]:
        if numeric is None:
            numeric = np.full(self.kinks.size, np.nan)
            for position, reading in self.readings.items():
                numeric[position] = reading.numeric[row]
        analytic = self.prober.gradients[row] if analytic is None else analytic
        wrong = np.zeros_like(self.kinks) if wrong is None else wrong
        fields = analytic, numeric, wrong, self.kinks
        return tuple(
            InputReport(name, *(field[span].reshape(real_shape(tensor)) for field in fields))
            for name, tensor, span in self.subject.inputs
        )
