"""The sizes of images, and the arguments that stand for sizes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from minifw import Tensor
from minifw.vision._pillow import pillow

Size = int | Sequence[int]


def size_of(op: str, image: Any) -> tuple[int, int]:
    """The height and the width of an argument that has to be an image."""
    if isinstance(image, Tensor):
        if image.ndim < 2:
            raise TypeError(f"{op}: needs [..., height, width], but got {list(image.shape)}")
        return image.shape[-2], image.shape[-1]
    if not isinstance(image, pillow().Image):
        raise TypeError(f"{op}: expected a PIL image or a Tensor, but got {type(image).__name__}")
    return image.height, image.width


def _ints(op: str, name: str, given: Any, counts: tuple[int, ...], least: int) -> tuple[int, ...]:
    """A number, or a sequence of one of these lengths, repeated up to the longest."""
    values = tuple(map(int, np.ravel(given)))
    if len(values) not in counts or min(values) < least:
        lengths = " or ".join(map(str, counts))
        raise ValueError(f"{op}: {name} is {given}, but takes {lengths} numbers of {least} or more")
    return values * (counts[-1] // len(values))


def pair(op: str, size: Size) -> tuple[int, ...]:
    """The height and the width that `size` gives, where one number is a square's side."""
    return _ints(op, "size", size, (1, 2), 1)


def borders(op: str, padding: Size, mode: str) -> tuple[int, ...]:
    """The (left, top, right, bottom) that `padding` gives, if `mode` is a way to fill them."""
    if mode not in (modes := ("constant", "edge", "reflect", "symmetric")):
        raise ValueError(f"{op}: padding_mode {mode!r} is not one of {modes}")
    return _ints(op, "padding", padding, (1, 2, 4), 0)


def scaled(op: str, old: tuple[int, int], size: Size, max_size: int | None) -> tuple[int, ...]:
    """The height and the width that `size` gives, where one number is the shorter side."""
    sides = pair(op, size)
    if max_size is not None and (np.size(size) == 2 or max_size <= sides[0]):
        raise ValueError(f"{op}: max_size {max_size} needs one smaller size, but got {size}")
    if np.size(size) == 2:
        return sides
    short, long = sides[0], sides[0] * max(old) // min(old)
    if max_size is not None and long > max_size:
        short, long = max_size * short // long, max_size
    return (short, long) if old[0] < old[1] else (long, short)
