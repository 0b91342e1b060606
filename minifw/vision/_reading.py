"""An image file as the upright, 8-bit RGB picture that it shows.

Pillow's `convert("RGB")` alone would clip deeper pixels to 0..255, and leave a photo on its side.
"""

from __future__ import annotations

import os
import struct
from contextlib import suppress
from typing import Any

import numpy as np

from minifw.vision._pillow import pillow

# The tags of TIFF and EXIF, and their values.
_BITS, _PHOTOMETRIC, _ORIENTATION, _LAYOUT, _NUMBER_KIND = 258, 262, 274, 284, 339
_ZERO_IS_WHITE, _PLANES, _UNSIGNED, _SIGNED = 0, 2, 1, 2

_WAY_OUT = "convert the file, or pass a loader that reads it as you mean it"


def default_loader(path: str | os.PathLike[str]) -> Any:
    """The RGB image in a file, turned as its EXIF data says, and scaled to 8 bits if it has more.

    A file that is damaged, or does not say which value is white, raises an error that names it.
    """
    images = pillow()
    # Given a path, Pillow maps the file, which scrambles a TIFF that has to be turned.
    with open(path, "rb") as file:
        try:
            return _picture(images.open(file))
        except images.UnidentifiedImageError:
            cause = "is no image, is damaged, or is of a kind that Pillow cannot read"
            raise images.UnidentifiedImageError(
                f"{path}: {cause if os.path.getsize(path) else 'is empty'}"
            ) from None
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        except Exception as error:  # a decoder can raise nearly anything, and names no file
            raise OSError(f"{error}, while reading {path}") from error


def _picture(image: Any) -> Any:
    tags = _tiff_tags(image) if image.format == "TIFF" else {}
    image.load()
    turn_upright(image)
    if image.mode.startswith(("I", "F")):
        image = _in_8_bits(image, tags)
    elif image.has_transparency_data:
        image = _opaque(image.convert("RGBA"))
    return image.convert("RGB")


def turn_upright(image: Any) -> None:
    """Turn a PIL image, in place, as its EXIF data says."""
    from PIL import ImageOps

    with suppress(SyntaxError, struct.error):  # what is no EXIF data turns nothing, as in a viewer
        exif = image.getexif()
        # Pillow writes the other tags out again, and fails at any that a camera has mistyped.
        for tag in set(exif) - {_ORIENTATION}:
            del exif[tag]
        ImageOps.exif_transpose(image, in_place=True)


def _tiff_tags(image: Any) -> dict[int, Any]:
    """The tags that say what the numbers mean, unless Pillow would give a wrong picture."""
    tags = {_BITS: (1,), _NUMBER_KIND: (_UNSIGNED,)} | dict(image.tag_v2)
    if tags[_NUMBER_KIND][0] == _SIGNED and image.mode == "L":
        raise ValueError(f"has signed 8-bit pixels, which Pillow misreads; {_WAY_OUT}")
    is_planar = tags.get(_LAYOUT) == _PLANES and len(image.getbands()) > 1
    if is_planar and tags[_BITS][0] > 8 and image.info["compression"] == "raw":
        raise ValueError(f"has a 16-bit plane for each colour, which Pillow misreads; {_WAY_OUT}")
    if image.is_animated:
        size = image.size
        image.seek(1)
        if image.size == size:  # a smaller page is a preview
            raise ValueError(f"is a stack of {image.n_frames} images, not one; {_WAY_OUT}")
        image.seek(0)
    return tags


def _in_8_bits(image: Any, tags: dict[int, Any]) -> Any:
    """A deep grey image, scaled from the one range that its kind of number is taken to have.

    To choose a range by the file's own values would give each image a brightness of its own.
    """
    pixels, bits = np.asarray(image), tags.get(_BITS, (16,))[0]
    if image.mode == "F":
        kind, white = "float", 1
    elif bits > 16 or tags.get(_NUMBER_KIND) == (_SIGNED,):
        kind, white = f"{bits}-bit integer", 255
        pixels = pixels.view(np.uint32) if tags[_NUMBER_KIND] == (_UNSIGNED,) else pixels
    else:
        kind, white = f"{bits}-bit", 2**bits - 1
    low, high = float(pixels.min()), float(pixels.max())
    fits = -0.5 < low * 255 / white <= high * 255 / white < 255.5
    if not fits or (white == 65535 and 0 < high <= 255):  # that may be 8-bit levels, or darkness
        raise ValueError(
            f"has {kind} pixels from {low:g} to {high:g}, where 0 to {white} is expected, so it "
            f"is not clear which value is white; {_WAY_OUT}"
        )
    levels = np.rint(pixels * (255 / white)).astype(np.uint8)
    return pillow().fromarray(255 - levels if tags.get(_PHOTOMETRIC) == _ZERO_IS_WHITE else levels)


def _opaque(image: Any) -> Any:
    """The colours as they are stored, unless they are all alike and transparency draws the shapes.

    Such a drawing is laid on white, or on black if its ink is light.
    """
    *colours, opacity = image.getextrema()
    if opacity[0] == opacity[1] or any(low != high for low, high in colours):
        return image
    is_light = image.convert("L").getpixel((0, 0)) > 127
    paper = pillow().new("RGBA", image.size, "black" if is_light else "white")
    return pillow().alpha_composite(paper, image)
