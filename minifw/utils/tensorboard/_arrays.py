"""What is to be logged, as NumPy arrays: numbers, and pictures of bytes."""

from __future__ import annotations

import io
from typing import Any

import numpy as np
from PIL import Image

from minifw._tensor import Tensor
from minifw.backends.arrays import Array
from minifw.core import dtypes


def as_array(tag: str, value: Any) -> Array:
    """The real numbers in a tensor on any device, in an array, or in a Python value."""
    if isinstance(value, Tensor):
        value = (value.float() if value.dtype == dtypes.bfloat16 else value).numpy(force=True)
    if (array := np.asarray(value)).dtype.kind not in "biuf":
        raise TypeError(
            f"{tag}: needs real numbers, but got {type(value).__name__} of {array.dtype}"
        )
    return array


def as_pixels(tag: str, value: Any, given: str, wanted: str = "NHWC") -> Array:
    """Bytes with the axes that `wanted` names. Any other dtype than uint8 ranges from 0 to 1."""
    array, given = as_array(tag, value), given.upper()
    axes = [given.index(axis) for axis in wanted if axis in given]
    sizes = dict(zip(given, array.shape, strict=False))
    is_named = array.ndim == len(given) == len(axes) and {"H", "W"} <= sizes.keys()
    if not (is_named and array.size and sizes.get("C", 1) <= 4):
        raise ValueError(
            f"{tag}: shape {list(array.shape)} is not that of images with 1 to 4 channels "
            f"and dataformats={given!r}"
        )
    array = array.transpose(axes).reshape([sizes.get(axis, 1) for axis in wanted])
    if array.dtype != np.uint8:
        array = np.nan_to_num(array.astype(np.float32) * 255).clip(0, 255).astype(np.uint8)
    return array.repeat(3, -1) if array.shape[-1] == 1 else array


def tiled(images: Array, columns: int, rows: int | None = None) -> Image.Image:
    """One picture of a batch [N, H, W, C], row by row. Spare places are black."""
    count, height, width, channels = images.shape
    rows = rows or -(-count // columns)
    padded = np.pad(images, [(0, rows * columns - count), (0, 0), (0, 0), (0, 0)])
    grid = padded.reshape(rows, columns, height, width, channels).swapaxes(1, 2)
    return Image.fromarray(grid.reshape(rows * height, columns * width, channels))


def encoded(picture: Image.Image, format: str = "PNG", **options: Any) -> bytes:
    """The bytes of an image file."""
    picture.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def rendered(figure: Any, close: bool) -> Array:
    """The pixels [H, W, 3] of a Matplotlib figure."""
    from matplotlib import pyplot

    figure.savefig(file := io.BytesIO(), format="png", dpi=figure.dpi)
    if close:
        pyplot.close(figure)
    return np.asarray(Image.open(file).convert("RGB"))
