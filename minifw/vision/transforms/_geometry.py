"""Measuring, cropping, padding, scaling and mirroring PIL images and tensors."""

from __future__ import annotations

import enum
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

import minifw
from minifw import Tensor, nn
from minifw.vision._pillow import pillow
from minifw.vision.transforms._sizes import Size, borders, pair, scaled, size_of

_PILLOW_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")  # by number


class InterpolationMode(enum.Enum):
    """The filters of `resize`. BOX and HAMMING are for PIL images only."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"

    @classmethod
    def _missing_(cls, value: object) -> InterpolationMode | None:
        # Programs also pass Pillow's constants, such as `Image.BICUBIC`.
        return cls(_PILLOW_FILTERS[value]) if isinstance(value, int) and 0 <= value <= 5 else None


def get_dimensions(img: Any) -> list[int]:
    """The [channels, height, width] of an image."""
    size = size_of("get_dimensions", img)
    if isinstance(img, Tensor):
        return [img.shape[-3] if img.ndim > 2 else 1, *size]
    return [len(img.getbands()), *size]


def get_image_size(img: Any) -> list[int]:
    """The [width, height] of an image, in Pillow's order."""
    return list(reversed(size_of("get_image_size", img)))


def get_image_num_channels(img: Any) -> int:
    """How many channels an image has."""
    return get_dimensions(img)[0]


def crop(img: Any, top: int, left: int, height: int, width: int) -> Any:
    """The part of that size and place. Zeros fill what lies outside the image."""
    size_of("crop", img)
    if height < 0 or width < 0:
        raise ValueError(f"crop: cannot cut a part of size {[height, width]}")
    bottom, right = top + height, left + width
    if not isinstance(img, Tensor):
        return img.crop((left, top, right, bottom))
    inside = img[..., max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]
    down, across = height - inside.shape[-2], width - inside.shape[-1]
    if not (down or across):
        return inside
    above, before = min(max(-top, 0), down), min(max(-left, 0), across)
    return nn.functional.pad(inside, (before, across - before, above, down - above))


def center_crop(img: Any, output_size: Size) -> Any:
    """The middle part, of a (height, width) or a square's side. Zeros fill what is short."""
    (height, width), (rows, columns) = size_of("center_crop", img), pair("center_crop", output_size)
    # An odd pixel of padding goes after the image, but a cut starts at the nearest even place.
    margins = (height - rows) / 2, (width - columns) / 2
    top, left = (round(margin) if margin > 0 else int(margin) for margin in margins)
    return crop(img, top, left, rows, columns)


def pad(
    img: Any, padding: Size, fill: float | Sequence[float] = 0, padding_mode: str = "constant"
) -> Any:
    """The image with borders.

    `padding` is one number, (left and right, top and bottom), or (left, top, right, bottom).
    `padding_mode` is "constant", which uses `fill`, or "edge", "reflect" or "symmetric", as in
    `np.pad`.
    """
    left, top, right, bottom = borders("pad", padding, padding_mode)
    height, width = size_of("pad", img)
    if padding_mode != "constant":
        rows = np.pad(np.arange(height), (top, bottom), padding_mode)  # type: ignore[call-overload]
        columns = np.pad(np.arange(width), (left, right), padding_mode)  # type: ignore[call-overload]
        if isinstance(img, Tensor):
            return img[..., rows[:, None], columns]
        padded = pillow().fromarray(np.asarray(img).take(rows, 0).take(columns, 1))
        if padded.mode != img.mode:  # an array does not tell CMYK from RGBA, or P from L
            padded = pillow().frombytes(img.mode, padded.size, padded.tobytes())
    elif isinstance(img, Tensor):
        if not isinstance(fill, int | float):
            raise TypeError(f"pad: a tensor is filled with one number, but fill is {fill!r}")
        return nn.functional.pad(img, (left, right, top, bottom), value=fill)
    else:
        size = (left + width + right, top + height + bottom)
        padded = pillow().new(img.mode, size, _colour(fill, img))
        padded.paste(img, (left, top))
    if img.palette is not None:
        padded.putpalette(img.getpalette(img.palette.mode), img.palette.mode)
    padded.info = img.info.copy()  # which has a palette's transparency
    return padded


def _colour(fill: Any, image: Any) -> Any:
    bands = len(image.getbands())
    values = np.ravel(fill).astype(float if image.mode == "F" else int).tolist()
    if len(values) not in (1, bands):
        raise ValueError(f"pad: fill is {fill}, but the image has {bands} channels")
    return values[0] if bands == 1 else tuple(values * (bands // len(values)))


def resize(
    img: Any,
    size: Size,
    interpolation: InterpolationMode | int = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Any:
    """The image at `size`, a (height, width) pair, or one number for the shorter side.

    With one number the proportions stay, and `max_size` limits the longer side.
    """
    old = size_of("resize", img)
    new, mode = scaled("resize", old, size, max_size), InterpolationMode(interpolation).value
    if new == old:
        return img
    if not isinstance(img, Tensor):
        if antialias is False:
            warnings.warn("resize: Pillow antialiases despite antialias=False", stacklevel=2)
        return _resize_pil(img, new[0], new[1], _PILLOW_FILTERS.index(mode.removesuffix("-exact")))
    # Bytes are rounded once, at the end; `interpolate` would round them after each axis.
    planes = (img if img.dtype is minifw.float64 else img.float()).reshape(1, -1, *old)
    antialias = bool(antialias) and not mode.startswith("nearest")
    result = nn.functional.interpolate(planes, new, mode=mode, antialias=antialias)
    if img.dtype in (minifw.uint8, minifw.int8, minifw.int16):
        limits = minifw.iinfo(img.dtype)
        result = result.clamp(limits.min, limits.max)  # a cubic overshoots
    if not (img.is_floating_point() or img.dtype is minifw.bool):  # a mask keeps all it touches
        result = result.round()
    return result.to(img.dtype).reshape(*img.shape[:-2], *new)


def _resize_pil(image: Any, height: int, width: int, filter: int) -> Any:
    """A PIL image at that size, by one of Pillow's filters."""
    if not image.mode.startswith("I;16"):
        return image.resize((width, height), filter)
    # Pillow filters big-endian 16-bit pixels wrongly, and before version 11 none at all.
    wide = pillow().fromarray(np.asarray(image, np.int32)).resize((width, height), filter)
    return pillow().fromarray(np.clip(wide, 0, 65535).astype(np.uint16))


def resized_crop(
    img: Any,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Size,
    interpolation: InterpolationMode | int = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> Any:
    """`crop`, then `resize`."""
    return resize(crop(img, top, left, height, width), size, interpolation, antialias=antialias)


def hflip(img: Any) -> Any:
    """The image with left and right swapped."""
    size_of("hflip", img)
    if isinstance(img, Tensor):
        return img.flip(-1)
    return img.transpose(pillow().Transpose.FLIP_LEFT_RIGHT)


def vflip(img: Any) -> Any:
    """The image with top and bottom swapped."""
    size_of("vflip", img)
    if isinstance(img, Tensor):
        return img.flip(-2)
    return img.transpose(pillow().Transpose.FLIP_TOP_BOTTOM)
