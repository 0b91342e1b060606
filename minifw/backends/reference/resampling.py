"""Resizing one axis: a sparse matrix that depends on the sizes alone, applied by gathering."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from minifw.backends import arrays
from minifw.backends.arrays import Array
from minifw.backends.dispatch import float32_kernel, fused
from minifw.core import devices

_RADII = {"linear": 1, "cubic": 2, "lanczos": 3}
_LONGEST = 1 << 15  # a longer axis is taken in runs


class Resizing(NamedTuple):
    """How one axis changes its size."""

    filter: str  # nearest, nearest-exact, area, linear, cubic or lanczos
    size: int
    new_size: int
    step: float  # from one output to the next, in input elements
    align_corners: bool
    antialias: bool


def _response(filter: str, offset: Array, antialias: bool) -> Array:
    """The weight of an input at that offset from the point that is sampled."""
    d = np.abs(offset)
    if filter == "linear":
        inside = 1 - d
    elif filter == "cubic":  # Keys's kernel, with Pillow's constant or with OpenCV's
        a = -0.5 if antialias else -0.75
        inside = np.where(d < 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (d - 1) * (d - 2) ** 2)
    else:
        inside = np.sinc(d) * np.sinc(d / 3)
    return np.where(d < _RADII[filter], inside, 0)


def _taps(resizing: Resizing, run: range, real: Any) -> tuple[Array, Array]:
    """For each output a row of input positions, which may be beyond an edge, and their weights."""
    filter, size, new_size, step, align_corners, antialias = resizing
    outputs = np.arange(run.start, run.stop)[:, None]
    if filter == "area":
        start, stop = outputs * size // new_size, -(-(outputs + 1) * size // new_size)
        positions = start + np.arange((stop - start).max())
        return positions, (positions < stop) / (stop - start)
    # Which side of a boundary a point falls on depends on rounding, so that follows PyTorch's.
    corners, centers = (real(step) * (outputs + half).astype(real) for half in (0, 0.5))
    if filter not in _RADII:
        points = (corners if filter == "nearest" else centers).astype(np.float32)
        return points.astype(np.int64), np.ones(points.shape)
    points = corners if align_corners and not antialias else centers - real(0.5)
    stretch = max(step, 1) if antialias else 1
    reach = int(np.ceil(_RADII[filter] * stretch))
    positions = np.floor(points).astype(np.int64) + np.arange(1 - reach, reach + 1)
    weights = _response(filter, (positions - points) / stretch, antialias)
    if antialias:  # the filter is cut off at an edge; otherwise the edge's value is repeated
        weights *= (positions >= 0) & (positions < size)
        weights /= weights.sum(1, keepdims=True)
    return positions, weights


class _Matrix:
    """The entries that give a run of outputs from the inputs in `span`, or their transpose."""

    def __init__(self, resizing: Resizing, run: range, transposed: bool, real: Any) -> None:
        positions, weights = _taps(resizing, run, real)
        targets, taps = np.nonzero(weights)
        sources = positions[targets, taps].clip(0, resizing.size - 1)
        weights = weights[targets, taps].astype(real)
        whole = len(run) == resizing.new_size
        self.span = range(resizing.size) if whole else range(sources.min(), sources.max() + 1)
        sources -= self.span.start
        if transposed:
            order = np.argsort(sources, kind="stable")
            targets, sources, weights = sources[order], targets[order], weights[order]
        self._entries = np.ascontiguousarray(targets), sources, weights  # by their targets
        self._size = len(self.span if transposed else run)
        self._blends = not resizing.filter.startswith("nearest")
        self._passes: dict[devices.device, list[tuple[Array, ...]]] = {}

    def _passes_on(self, device: devices.device) -> list[tuple[Array, ...]]:
        """The entries on a device, in groups that repeat no target."""
        if device not in self._passes:
            targets = self._entries[0]
            turn = np.arange(len(targets)) - np.searchsorted(targets, targets)
            self._passes[device] = [
                tuple(arrays.to_device(field[turn == k], device) for field in self._entries)
                for k in range(turn.max() + 1)
            ]
        return self._passes[device]

    def times(self, x: Array, axis: int) -> Array:
        outer, inner = x.shape[:axis], x.shape[axis + 1 :]
        lanes = x.reshape(math.prod(outer), x.shape[axis], math.prod(inner))
        result = fused("sparse_product", lanes, *self._entries, self._size)
        if result is not NotImplemented:
            return result.reshape(*outer, self._size, *inner)
        result = None
        for targets, sources, weights in self._passes_on(arrays.device_of(x)):
            term = x.take(sources, axis)
            if self._blends:
                term *= weights.reshape(-1, *[1] * len(inner))
            if len(targets) == self._size:
                result = term if result is None else np.add(result, term, out=result)
                continue
            if result is None:
                result = arrays.namespace(x).zeros((*outer, self._size, *inner), x.dtype)
            result[(slice(None),) * axis + (targets,)] += term
        return result


_kept_matrix = functools.lru_cache(maxsize=128)(_Matrix)


@float32_kernel
def resample(x: Array, axis: int, resizing: Resizing, transposed: bool) -> Array:
    """x with that axis resized; or, transposed, the gradient of doing so."""
    real = np.float64 if x.dtype == np.float64 else np.float32
    outputs, longer = range(resizing.new_size), max(resizing.size, resizing.new_size)
    if longer <= _LONGEST or not arrays.is_host(x):
        return _kept_matrix(resizing, outputs, transposed, real).times(x, axis)
    size = resizing.size if transposed else resizing.new_size
    step = _LONGEST * resizing.new_size // longer + 1
    result = np.zeros((*x.shape[:axis], size, *x.shape[axis + 1 :]), x.dtype)
    make = _kept_matrix if longer <= 32 * _LONGEST else _Matrix  # more would flood the cache
    for start in outputs[::step]:
        matrix = make(resizing, run := outputs[start : start + step], transposed, real)
        keys = [(*[slice(None)] * axis, slice(r.start, r.stop)) for r in (matrix.span, run)]
        source, target = reversed(keys) if transposed else keys
        result[target] += matrix.times(x[source], axis)
    return result
