"""Image files as uint8 tensors [channels, height, width], through Pillow."""

from __future__ import annotations

import enum
import os
from io import BytesIO
from typing import Any

import numpy as np

import minifw
from minifw import Tensor
from minifw.core.lazy import loader as _loader
from minifw.ops.base.arguments import check_tensors
from minifw.vision._pillow import pillow
from minifw.vision._reading import turn_upright
from minifw.vision.transforms.functional import pil_to_tensor

__all__ = ["ImageReadMode", "decode_image", "read_file", "read_image"]

_Path = str | os.PathLike[str]
_LIBPNG_GREY = np.array([9794, 19234, 3740])  # red, green and blue, in 32,768ths


class ImageReadMode(enum.Enum):
    """The channels to decode to. UNCHANGED gives the file's own, and a palette's indices."""

    UNCHANGED = 0
    GRAY = 1
    GRAY_ALPHA = 2
    RGB = 3
    RGB_ALPHA = 4
    RGBA = RGB_ALPHA


def read_file(path: _Path) -> Tensor:
    """A file's bytes, as a 1-D uint8 tensor."""
    return minifw.from_numpy(np.fromfile(path, np.uint8))


def read_image(
    path: _Path,
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    apply_exif_orientation: bool = False,
) -> Tensor:
    """The image in a file, as `decode_image` gives it."""
    return decode_image(os.fspath(path), mode, apply_exif_orientation)


def decode_image(
    input: Tensor | _Path,
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    apply_exif_orientation: bool = False,
) -> Tensor:
    """The JPEG, PNG, WebP or GIF image at a path, or in a tensor of a file's bytes.

    `mode` may be the name of an `ImageReadMode`, in any case.
    """
    chosen = ImageReadMode.__members__.get(mode.upper()) if isinstance(mode, str) else mode
    if not isinstance(chosen, ImageReadMode):
        raise ValueError(
            f"decode_image: mode {mode!r} is not one of {[*ImageReadMode.__members__]}"
        )
    name, data = (
        (input, read_file(input)) if isinstance(input, str | os.PathLike) else ("input", input)
    )
    check_tensors("decode_image", data)
    if data.dtype is not minifw.uint8 or data.ndim != 1:
        raise RuntimeError(
            f"decode_image: needs a 1-D uint8 tensor, but got {data.dtype} {list(data.shape)}"
        )
    images, contents = pillow(), data.numpy(force=True).tobytes()
    try:
        image = images.open(BytesIO(contents), formats=("JPEG", "PNG", "WEBP", "GIF"))
        # Pillow would drop the lower byte of 16-bit colours, and only the header tells of them.
        if image.format == "PNG" and contents[24] == 16:
            raise ValueError("it has 16-bit pixels; for a grey one use pil_to_tensor")
        return _planes(image, chosen, apply_exif_orientation)
    except images.UnidentifiedImageError:
        cause = "is damaged, or is no JPEG, PNG, WebP or GIF image" if contents else "is empty"
        raise RuntimeError(f"decode_image: {name} {cause}") from None
    except Exception as error:  # a decoder can raise nearly anything, and names no file
        raise RuntimeError(f"decode_image: cannot read {name}: {error}") from error


def _planes(image: Any, mode: ImageReadMode, upright: bool) -> Tensor:
    """An opened image with the numbers that torchvision gets from libjpeg and libpng."""
    if image.format in ("GIF", "WEBP") and image.is_animated:
        raise ValueError(f"it is an animation of {image.n_frames} frames; use PIL.Image.open")
    own = "RGB" if image.format == "GIF" else "L" if image.mode == "1" else image.mode
    wanted = (own, "L", "LA", "RGB", "RGBA")[mode.value]
    image.draft(wanted, None)  # a JPEG's grey is the brightness that it stores
    image.load()
    if upright:
        turn_upright(image)
    if image.mode == "P" and wanted != "P":
        image = image.convert("RGBA")  # the one mode that holds all that a palette can
    planes = pil_to_tensor(image.convert(wanted))
    if wanted in ("L", "LA") and image.mode in ("RGB", "RGBA"):
        planes.numpy()[0] = np.asarray(image)[..., :3] @ _LIBPNG_GREY >> 15
    return 255 - planes if wanted == "CMYK" else planes  # a JPEG stores its inks inverted


__getattr__ = _loader(__name__)
