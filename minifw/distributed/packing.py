"""Several arrays of one dtype and one device as one flat array, to be sent in one message."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array


def _parts_of(flat: Array, models: Sequence[Array]) -> Iterator[Array]:
    """Views of consecutive parts, with the shapes of those arrays."""
    end = 0
    for model in models:
        end += model.size
        yield flat[end - model.size : end].reshape(model.shape)


def packed(parts: Sequence[Array]) -> Array:
    """The elements of the arrays, one after another."""
    with arrays.making_on(arrays.device_of(parts[0])) as xp:
        flat = xp.empty(sum(part.size for part in parts), parts[0].dtype)
        for place, part in zip(_parts_of(flat, parts), parts, strict=True):
            kernels.assign(place, part)
    return flat


def unpack(flat: Array, targets: Sequence[Array]) -> None:
    """Undo `packed`, into existing arrays."""
    with arrays.making_on(arrays.device_of(flat)):
        for target, part in zip(targets, _parts_of(flat, targets), strict=True):
            kernels.assign(target, part)
