"""Measuring, cropping, padding and scaling PIL images and tensors [..., height, width]."""

from typing import Any

import numpy as np

from minifw import Tensor
from minifw.nn import functional
from minifw.vision._pillow import pillow


def size_of(op: str, image: Any) -> tuple[int, int]:
    """The height and the width of an argument that has to be an image."""
    if isinstance(image, Tensor):
        if image.ndim < 2:
            raise TypeError(f"{op}: needs [..., height, width], but got {list(image.shape)}")
        return image.shape[-2], image.shape[-1]
    if not isinstance(image, pillow().Image):
        raise TypeError(f"{op}: expected a PIL image or a Tensor, but got {type(image).__name__}")
    return image.height, image.width


def crop(image: Any, top: int, left: int, height: int, width: int) -> Any:
    """The part of that size and place, which lies within the image."""
    if isinstance(image, Tensor):
        return image[..., top : top + height, left : left + width]
    return image.crop((left, top, left + width, top + height))


def pad(image: Any, sides: tuple[int, ...], fill: Any = 0, mode: str = "constant") -> Any:
    """The image with borders at the (left, top, right, bottom), in one of `np.pad`'s modes."""
    left, top, right, bottom = sides
    height, width = size_of("pad", image)
    if mode != "constant":
        rows = np.pad(np.arange(height), (top, bottom), mode)  # type: ignore[call-overload]
        columns = np.pad(np.arange(width), (left, right), mode)  # type: ignore[call-overload]
        if isinstance(image, Tensor):
            return image[..., rows[:, None], columns]
        padded = pillow().fromarray(np.asarray(image).take(rows, 0).take(columns, 1))
        if padded.mode != image.mode:  # an array does not tell CMYK from RGBA, or P from L
            padded = pillow().frombytes(image.mode, padded.size, padded.tobytes())
    elif isinstance(image, Tensor):
        if not isinstance(fill, int | float):
            raise TypeError(f"pad: a tensor is filled with one number, but fill is {fill!r}")
        return functional.pad(image, (left, right, top, bottom), value=fill)
    else:
        size = (left + width + right, top + height + bottom)
        padded = pillow().new(image.mode, size, _colour(fill, image))
        padded.paste(image, (left, top))
    if image.palette is not None:
        padded.putpalette(image.palette)
    padded.info = image.info.copy()  # which has a palette's transparency
    return padded


def resize_pil(image: Any, height: int, width: int, filter: int) -> Any:
    """A PIL image at that size, by one of Pillow's filters."""
    if not image.mode.startswith("I;16"):
        return image.resize((width, height), filter)
    # Pillow filters big-endian 16-bit pixels wrongly, and before version 11 none at all.
    wide = pillow().fromarray(np.asarray(image, np.int32)).resize((width, height), filter)
    return pillow().fromarray(np.clip(wide, 0, 65535).astype(np.uint16))


def _colour(fill: Any, image: Any) -> Any:
    bands = len(image.getbands())
    values = np.ravel(fill).astype(float if image.mode == "F" else int).tolist()
    if len(values) not in (1, bands):
        raise ValueError(f"pad: fill is {fill}, but the image has {bands} channels")
    return values[0] if bands == 1 else tuple(values * (bands // len(values)))
