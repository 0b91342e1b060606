"""Judges a gradient at a kink or a tie: it must lie in the convex hull of the gradients around.

Those are sampled a hair's breadth away, along *rays*. A sample comes from the backward pass, so it
counts only once the numeric slope along its own ray has borne it out. Wolfe's algorithm finds the
point of their hull that is nearest to the gradient, and what is left over suggests the next ray.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from minifw.backends.arrays import Array
from minifw.testing.gradients.probing import RANDOM, RELATIVE_TOLERANCE, Prober
from minifw.testing.gradients.report import Fault

HAIR = 1e-9  # in units of each element's size
_TOLERANCE = 1e-5
_MOST_RAYS, _PATIENCE = 500, 96


class Outcome(NamedTuple):
    """What is wrong with the gradient at a kink, if anything."""

    complaint: str | None = None
    nearest: Array | None = None  # the point of the hull that is nearest to the gradient


class Neighbourhood:
    """The gradients around the prober's point, for one random upstream gradient."""

    def __init__(self, prober: Prober) -> None:
        self._prober = prober
        self._upstream, self.gradient = prober.upstreams[RANDOM], prober.gradients[RANDOM]
        self._rays: list[Array] = []
        self._samples: list[Array] = []
        self._confirmed: set[int] = set()
        # Rules settle a tie by "none", "all", "the first" or "the last", so try those first.
        ramp = np.linspace(0.1, 1, self.gradient.size)
        random = [prober.signed(ramp.size) / 1.5 for _ in range(4)]
        for ray in (ramp, ramp[::-1], *random):
            self._sample(ray)
            self._sample(-ray)
        seen = np.array([self.gradient, *self._samples])
        # Each element is judged against its own size, but not where that is mere rounding.
        size = abs(seen).max(0)
        least = 1e-3 * np.median(size[size > 0]) if size.any() else 1
        self._unit = np.maximum(
            np.maximum(size, least), 1e7 * prober.gradient_noise / np.maximum(prober.scale, 1)
        )
        atol, rtol = prober.settings.tolerances or (0, _TOLERANCE)
        self._slack = max(rtol, _TOLERANCE) + atol / self._unit
        self.varies = np.ptp(seen, axis=0) > 10 * _TOLERANCE * self._unit

    def _gradient_along(self, ray: Array) -> Array:
        point = self._prober.subject.point + HAIR * ray * self._prober.scale
        return self._prober.subject.gradient(point, self._upstream)

    def _sample(self, ray: Array) -> None:
        gradient = self._gradient_along(ray)
        if np.isfinite(gradient).all():  # else the ray leaves the domain
            self._rays.append(ray * self._prober.scale)
            self._samples.append(gradient)

    def _confirm(self, sample: int) -> str | None:
        """A complaint if the sample does not explain the numeric slope along its ray."""
        if sample in self._confirmed:
            return None
        self._confirmed.add(sample)
        ray, found = self._rays[sample], self._prober.slopes(self._rays[sample])
        terms, numeric = self._samples[sample] * ray, self._upstream @ found.right
        atol, rtol = self._prober.settings.tolerances or (0, RELATIVE_TOLERANCE)
        size = np.linalg.norm(terms) + np.linalg.norm(self._upstream * found.size)
        allowed = np.linalg.norm(self._upstream * found.error) + rtol * size + atol * abs(ray).sum()
        if self._prober.settings.eps is not None or abs(terms.sum() - numeric) <= allowed:
            return None
        return (
            f"the point is at a kink, and right beside it backward gives a slope of "
            f"{terms.sum():.6g} where the values imply {numeric:.6g}"
        )

    def _offset(self, sample: int) -> Array:
        return (self._samples[sample] - self.gradient) / self._unit

    @cached_property
    def _bend(self) -> Array:
        """For each element: 1 if the function is convex in it, and -1 if concave."""
        agreement = np.zeros_like(self.gradient)
        for _ in range(48):
            ray = self._prober.rng.uniform(-1, 1, agreement.size)
            agreement += np.nan_to_num(self._gradient_along(ray) - self._gradient_along(-ray)) * ray
        bend = np.sign(agreement) * (abs(agreement) > _TOLERANCE * self._unit)
        return np.where(bend == 0, 1 if bend.sum() >= 0 else -1, bend)  # unmoved: like the others

    def _is_an_even_share(self) -> bool:
        """Whether the gradient is the plain mean of some around it, as when ties share equally.

        Each ray goes for what the earlier ones have left short, so k tied elements take k rays.
        Wolfe's algorithm would need far more where there are many ties.
        """
        total = self._offset(0)
        for _ in range(np.clip(2_000_000 // total.size, 13, 1100)):
            if (abs(total) <= self._slack).all() or not np.isfinite(total).all():
                break
            ray = self._next_ray(total * self._unit**2, jitter=0.1)  # tied elements count alike
            total = total + (self._gradient_along(ray) - self.gradient) / self._unit
        return bool((abs(total) <= self._slack).all())

    def _next_ray(self, gap: Array, jitter: float, flattened: bool = False) -> Array:
        """A ray whose gradient may lie further toward the judged one than the hull reaches."""
        # Where the function is convex, the gradient along a ray w is the furthest in direction w.
        # Where it is concave, it is the one along -w.
        wanted = -gap / self._unit / self._prober.scale * self._bend
        wanted = wanted / abs(wanted).max()
        if flattened:  # all elements at once, however little each is off
            wanted = np.sign(wanted) * abs(wanted) ** 0.1
        ray = wanted + self._prober.rng.uniform(-jitter, jitter, gap.size)
        return ray / abs(ray).max()

    def _out_of_range(self) -> bool:
        """Whether some elements lie beyond all of their sampled values, and have for a while."""
        if len(self._samples) < _PATIENCE:
            return False
        offsets = (np.array(self._samples) - self.gradient) / self._unit
        earlier, now = (
            np.count_nonzero(np.maximum(part.min(0), -part.max(0)) > self._slack)
            for part in (offsets[:-32], offsets)
        )
        return bool(0 < now == earlier)

    def judge(self) -> Outcome:
        """Whether the gradient is in the hull of confirmed samples."""
        if not self._samples:
            raise Fault.undecided("the point is at a kink, and no gradient around it is finite")
        for sample in range(min(len(self._samples), 8)):
            if complaint := self._confirm(sample):
                return Outcome(complaint)
        members, weights, failures, first_samples = [0], np.ones(1), 0, len(self._samples)
        gap = self._offset(0)  # from the gradient to the nearest point found so far
        for _ in range(_MOST_RAYS):
            if (abs(gap) <= self._slack).all():
                complaints = filter(None, map(self._confirm, members))
                return Outcome(next(complaints, None))
            reaches = (np.array(self._samples) - self.gradient) @ (gap / self._unit)
            if reaches.min() < (1 - 1e-6) * gap @ gap and int(np.argmin(reaches)) not in members:
                members, failures = [*members, int(np.argmin(reaches))], 0
                offsets = np.array([self._offset(member) for member in members])
                weights = _nearest_to_origin(offsets, np.append(weights, 0))
                gap = weights @ offsets
                members, weights = np.array(members)[weights > 0].tolist(), weights[weights > 0]
            elif len(self._samples) == first_samples and self._is_an_even_share():
                return Outcome()
            elif failures < _PATIENCE and not self._out_of_range():
                jitter = min(1e-3 * 3 ** min(failures // 2, 9), 10)
                self._sample(self._next_ray(gap, jitter, flattened=failures % 2 == 1))
                failures += 1
            else:
                complaint = (
                    "the point is at a kink, and backward's gradient lies outside the convex hull "
                    f"of {len(self._samples)} gradients around it"
                )
                nearest = self.gradient + np.where(abs(gap) > self._slack, gap, 0) * self._unit
                return Outcome(complaint, nearest)
        raise Fault.undecided(
            f"the point is at a kink with more sides than {len(self._samples)} samples can cover; "
            "move the inputs off their ties"
        )


def _nearest_to_origin(points: Array, weights: Array) -> Array:
    """Convex weights of the points that come nearer to the origin: Wolfe's inner loop."""
    active = np.arange(len(points))
    while True:
        first, *others = points[active]
        steps = np.linalg.lstsq((np.array(others) - first).T, -first)[0] if others else np.empty(0)
        target = np.zeros_like(weights)
        target[active] = np.append(1 - steps.sum(), steps)
        falling = np.flatnonzero(target < 0)
        if not falling.size:
            return target
        # Go toward the best point of the plane until a weight reaches zero, and drop that one.
        shares = weights[falling] / (weights[falling] - target[falling])
        weights = weights + shares.min() * (target - weights)
        dropped = falling[shares.argmin()]
        weights[dropped], active = 0, active[active != dropped]
