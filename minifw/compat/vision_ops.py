"""The operators of an installed torchvision's compiled extensions, which cannot load here.

Loading one of the two defines its operators in Python instead: those that detection models and
image reading need. The others raise when they are called.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import minifw
from minifw import Tensor, library


def _values(tensor: Tensor) -> np.ndarray:
    return tensor.to(minifw.promote_types(tensor.dtype, minifw.float32)).numpy(force=True)


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """The indices, best first, of the boxes that overlap no better box that was kept."""
    if scores.ndim != 1 or boxes.shape != (len(scores), 4):
        raise RuntimeError(
            f"nms: needs boxes [N, 4] and scores [N], but got {list(boxes.shape)} and "
            f"{list(scores.shape)}"
        )
    left, top, right, bottom = _values(boxes).T
    areas = (right - left) * (bottom - top)
    rest, kept = np.argsort(-_values(scores), kind="stable"), []
    while rest.size:
        best, rest = rest[0], rest[1:]
        kept.append(int(best))
        width = np.minimum(right[best], right[rest]) - np.maximum(left[best], left[rest])
        height = np.minimum(bottom[best], bottom[rest]) - np.maximum(top[best], top[rest])
        shared = width.clip(0) * height.clip(0)
        with np.errstate(invalid="ignore"):  # two empty boxes give NaN, and both stay
            rest = rest[~(shared / (areas[best] + areas[rest] - shared) > iou_threshold)]
    return minifw.tensor(kept, dtype=minifw.int64, device=boxes.device)


def _pooling(start: Any, length: Any, bins: int, samples: int, size: int) -> tuple[slice, Any]:
    """Along one axis: the pixels that a region touches, and their weights [bins, pixels]."""
    samples = samples if samples > 0 else max(math.ceil(length / bins), 0)
    places = start + (np.arange(bins * samples) + 0.5) * length / max(bins * samples, 1)
    counts = (places >= -1) & (places <= size)  # a sample further out is zero
    places = places.clip(0, size - 1)
    pixels = np.arange(int(places.min(initial=size - 1)), math.ceil(places.max(initial=0)) + 1)
    weights = (1 - abs(places[:, None] - pixels)).clip(0) * counts[:, None] / max(samples, 1)
    span = slice(int(pixels[0]), int(pixels[-1]) + 1) if pixels.size else slice(0)
    return span, weights.reshape(bins, samples, pixels.size).sum(1)


def roi_align(
    input: Tensor, rois: Tensor, scale: float, height: int, width: int, samples: int, aligned: bool
) -> Tensor:
    """Each region (image, x1, y1, x2, y2) as a grid of means of bilinear samples.

    Both steps treat the axes apart, so a region is a crop between two small matrices.
    """
    if input.ndim != 4 or rois.shape[1:] != (5,):
        raise RuntimeError(
            f"roi_align: needs input [N, C, H, W] and regions [K, 5], but got {list(input.shape)} "
            f"and {list(rois.shape)}"
        )
    wide = input.to(minifw.promote_types(input.dtype, minifw.float32))
    # With no regions, this still ties the result to the input.
    pooled = [wide[:0, :, :1, :1].expand(-1, -1, height, width)]
    with minifw.autocast(input.device.type, enabled=False):
        for region in _values(rois):
            corners = region[1:] * scale - (0.5 if aligned else 0)
            extent = (corners[2:] - corners[:2]).clip(None if aligned else 1)
            rows, down = _pooling(corners[1], extent[1], height, samples, input.shape[2])
            columns, across = _pooling(corners[0], extent[0], width, samples, input.shape[3])
            crop = wide[None, int(region[0]), :, rows, columns]
            pooled.append(wide.new_tensor(down) @ crop @ wide.new_tensor(across.T))
    return minifw.cat(pooled).to(input.dtype)


def _decode(data: Tensor, mode: int = 0, apply_exif_orientation: bool = False) -> Tensor:
    io = minifw.vision.io
    return io.decode_image(data, io.ImageReadMode(mode), apply_exif_orientation)


def _left_out(name: str, *args: Any) -> Any:
    raise NotImplementedError(
        f"{name} is compiled for PyTorch, and cannot run on minifw. Of torchvision's compiled "
        "operators, minifw has nms, roi_align, and those that read images; write images with Pillow"
    )


_WRITTEN: dict[str, Callable[..., Any]] = {
    "nms": nms,
    "roi_align": roi_align,
    "_cuda_version": lambda: -1,
    "read_file": lambda path: minifw.vision.io.read_file(path),
    **{f"decode_{kind}": _decode for kind in ("gif", "image", "jpeg", "png", "webp")},
}

# By an extension's file: its namespace, and its operators.
_EXTENSIONS = {
    "_C": (
        "torchvision",
        "box_iou_rotated deform_conv2d nms ps_roi_align ps_roi_pool qnms qroi_align roi_align "
        "roi_pool _cuda_version _deform_conv2d_backward _ps_roi_align_backward "
        "_ps_roi_pool_backward _roi_align_backward _roi_pool_backward",
    ),
    "image": (
        "image",
        "decode_gif decode_image decode_jpeg decode_jpegs_cuda decode_png decode_webp encode_jpeg "
        "encode_jpegs_cuda encode_png read_file write_file",
    ),
}


class _Namespaces(library._Namespaces):
    def load_library(self, path: Any) -> None:
        """Define the operators of one of torchvision's extensions. Any other raises OSError."""
        extension = Path(path).name.partition(".")[0].removesuffix("_stable")  # since 0.29
        if Path(path).parent.name != "torchvision" or extension not in _EXTENSIONS:
            return super().load_library(path)
        namespace, names = _EXTENSIONS[extension]
        for name in names.split():
            qualified = f"{namespace}::{name}"
            library.stand_in(qualified, _WRITTEN.get(name, functools.partial(_left_out, qualified)))
        return None


ops = _Namespaces()
