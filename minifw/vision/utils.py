"""Laying a batch of images out as one picture, and saving it."""

from __future__ import annotations

import math
import os
from typing import Any, BinaryIO

import minifw
from minifw import Tensor
from minifw.ops.base.arguments import check_tensors
from minifw.vision._pillow import pillow

__all__ = ["make_grid", "save_image"]


def _stretched(images: Tensor, value_range: tuple[float, float] | None) -> Tensor:
    low, high = value_range or (float(images.min()), float(images.max()))
    return (images.clamp(low, high) - low) / max(high - low, 1e-5)


@minifw.no_grad()
def make_grid(
    tensor: Tensor | list[Tensor],
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """One image [channels, height, width] of a batch or a list of them, `nrow` to a row.

    Grey images get three channels, and a single image gets no border. `normalize` maps a range
    onto [0, 1]: `value_range`, or else the batch's own, or with `scale_each` each image's.
    """
    images = minifw.stack(tensor) if isinstance(tensor, list) else tensor
    check_tensors("make_grid", images)
    if not 2 <= images.ndim <= 4 or not images.numel():
        raise ValueError(f"make_grid: needs an image or a batch, but got {list(images.shape)}")
    if nrow < 1 or padding < 0:
        raise ValueError(f"make_grid: needs nrow >= 1 and padding >= 0, not {nrow} and {padding}")
    images = images[(None,) * (4 - images.ndim)]
    if images.shape[1] == 1:
        images = images.repeat(1, 3, 1, 1)
    if normalize:
        groups = images.split(1) if scale_each else [images]
        images = minifw.cat([_stretched(group, value_range) for group in groups])
    count, channels, height, width = images.shape
    if count == 1:
        return images[0]
    columns, down, across = min(nrow, count), height + padding, width + padding
    shape = (channels, math.ceil(count / columns) * down + padding, columns * across + padding)
    grid = images.new_full(shape, pad_value)
    for index, image in enumerate(images):
        top, left = index // columns * down + padding, index % columns * across + padding
        grid[:, top : top + height, left : left + width] = image
    return grid


def save_image(
    tensor: Tensor | list[Tensor],
    fp: str | os.PathLike[str] | BinaryIO,
    format: str | None = None,
    **kwargs: Any,
) -> None:
    """Write `make_grid(tensor, **kwargs)`, with 0 as black and 1 as white, to a path or a file.

    By default the extension gives the format.
    """
    grid = make_grid(tensor, **kwargs).detach()
    if len(grid) > 4:
        raise ValueError(
            f"save_image: takes [..., channels, height, width] with up to 4 channels, but got "
            f"{len(grid)}; permute an image whose channels come last"
        )
    if not grid.is_floating_point() and (brightest := int(grid.max())) > 1:
        raise TypeError(
            f"save_image: takes 1 as white, but got {grid.dtype} up to {brightest}; divide by "
            "the value that is white, or pass normalize=True"
        )
    # A half type has too few digits for the levels.
    levels = ((grid if grid.dtype is minifw.float64 else grid.float()) * 255 + 0.5).clamp(0, 255)
    pixels = levels.permute(1, 2, 0).to("cpu", minifw.uint8).numpy()
    pillow().fromarray(pixels).save(fp, format)
