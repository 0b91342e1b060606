"""Giving an image's pixels another container, type or range."""

from typing import Any

import numpy as np

import minifw
from minifw import Tensor
from minifw.ops.base.arguments import check_tensors
from minifw.vision._pillow import pillow
from minifw.vision.transforms._sizes import size_of

_WIDER: dict[str, Any] = {"uint16": np.int32, "uint32": np.int64}  # for those without arithmetic
# Pillow's modes for each type of number and count of channels. The first is the default.
_MODES = {
    ("uint8", 1): ("L",),
    ("uint8", 2): ("LA",),
    ("uint8", 3): ("RGB", "YCbCr", "HSV"),
    ("uint8", 4): ("RGBA", "CMYK", "RGBX"),
    ("int16", 1): ("I;16",),
    ("int32", 1): ("I",),
    ("float32", 1): ("F",),
}


def to_tensor(pic: Any) -> Tensor:
    """A tensor [channels, height, width] of a PIL image or an array [height, width, channels].

    Bytes become floats in [0, 1]. Other types keep their values, with 16 unsigned bits as int32.
    """
    if isinstance(pic, np.ndarray):
        pixels = pic
    elif not isinstance(pic, Tensor) and isinstance(pic, pillow().Image):
        pixels = np.asarray(pic.convert("L") if pic.mode == "1" else pic)
    else:
        raise TypeError(f"to_tensor: expected a PIL image or ndarray, not {type(pic).__name__}")
    if pixels.ndim not in (2, 3):
        raise ValueError(f"to_tensor: needs 2 or 3 axes, but got {list(pixels.shape)}")
    planes = pixels[None] if pixels.ndim == 2 else pixels.transpose(2, 0, 1)
    if planes.dtype != np.uint8:
        kept = planes.dtype.newbyteorder("=")  # a TIFF's may be the other one
        kept = _WIDER.get(kept.name, kept)
        return minifw.from_numpy(planes.astype(kept, order="C"))
    if (dtype := minifw.get_default_dtype()) is not minifw.float32:
        return minifw.from_numpy(planes.copy()).to(dtype) / 255
    return minifw.from_numpy(planes.astype(np.float32, order="C") / 255)


def pil_to_tensor(pic: Any) -> Tensor:
    """A tensor [channels, height, width] with a PIL image's own type and values."""
    if not isinstance(pic, pillow().Image):
        raise TypeError(f"pil_to_tensor: expected a PIL image, not {type(pic).__name__}")
    # Pillow stores a set bit as 255, which is no valid bool.
    pixels = np.asarray(pic.convert("L")) > 0 if pic.mode == "1" else np.array(pic)
    pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    return minifw.from_numpy(np.atleast_3d(pixels)).permute(2, 0, 1)


def to_pil_image(pic: Any, mode: str | None = None) -> Any:
    """A PIL image of a tensor [channels, height, width] or an array [height, width, channels].

    Floats are scaled from [0, 1] to bytes, unless `mode` is "F". A mode converts no colours.
    """
    if not isinstance(pic, Tensor | np.ndarray):
        raise TypeError(f"to_pil_image: expected a Tensor or ndarray, not {type(pic).__name__}")
    if pic.ndim not in (2, 3):
        raise ValueError(f"to_pil_image: needs 2 or 3 axes, but got {list(pic.shape)}")
    if isinstance(pic, Tensor):
        pic = pic.float() if pic.dtype is minifw.bfloat16 else pic
        pic = (pic.permute(1, 2, 0) if pic.ndim == 3 else pic).numpy(force=True)
    if pic.dtype.kind == "f" and mode != "F":
        pic = (pic * 255).astype(np.uint8)
    height, width, channels = np.atleast_3d(pic).shape
    modes = _MODES.get((str(pic.dtype), channels), ())
    if not modes or mode not in (None, *modes):
        raise ValueError(
            f"to_pil_image: {channels} channels of {pic.dtype} make no image with mode={mode!r}; "
            f"pass {' or '.join(map(repr, modes)) or '1 to 4 channels of uint8 or floats'}"
        )
    return pillow().frombytes(mode or modes[0], (width, height), pic.tobytes())


def _white(dtype: minifw.dtype) -> int:
    return 1 if dtype.is_floating_point or dtype is minifw.bool else minifw.iinfo(dtype).max


def convert_image_dtype(image: Tensor, dtype: minifw.dtype = minifw.float32) -> Tensor:
    """The same picture in `dtype`. White is 1 in floats, and the largest value in integers."""
    check_tensors("convert_image_dtype", image)
    old, new = _white(image.dtype), _white(dtype)
    if old == new:
        return image.to(dtype)
    if dtype.is_floating_point:
        return image.to(dtype) / old
    if image.is_floating_point():
        if dtype.itemsize >= image.dtype.itemsize:
            raise RuntimeError(f"convert_image_dtype: {image.dtype} has too few digits for {dtype}")
        # Each level gets an equal share of [0, 1]. A half type rounds white up past the last.
        return (image * (new + 1 - 1e-3)).clamp(0, new).to(dtype)
    wide = image.long()  # uint16 has no arithmetic
    scaled = wide // ((old + 1) // (new + 1)) if old > new else wide * ((new + 1) // (old + 1))
    return scaled.to(dtype)


def normalize(tensor: Tensor, mean: Any, std: Any, inplace: bool = False) -> Tensor:
    """`(tensor - mean) / std`, with one mean and one std for each channel, or for all."""
    if not isinstance(tensor, Tensor) or not tensor.is_floating_point():
        got = tensor.dtype if isinstance(tensor, Tensor) else type(tensor).__name__
        raise TypeError(
            f"normalize: needs a float Tensor, but got {got}; apply ToTensor first, and "
            "divide what it leaves as integers by their white, such as 65535"
        )
    if tensor.ndim < 3:
        raise ValueError(f"normalize: needs [..., C, H, W], but got {list(tensor.shape)}")
    given = (minifw.as_tensor(part, tensor.dtype, tensor.device) for part in (mean, std))
    shift, scale = (part.reshape(-1, 1, 1) if part.ndim == 1 else part for part in given)
    if not scale.all():
        raise ValueError(f"normalize: std {std} would divide by zero in {tensor.dtype}")
    for part in (shift, scale):
        if part.ndim == 3 and len(part) not in (1, tensor.shape[-3]):
            raise RuntimeError(
                f"normalize: mean and std are for {len(part)} channels, "
                f"but {list(tensor.shape)} has {tensor.shape[-3]}"
            )
    return tensor.sub_(shift).div_(scale) if inplace else (tensor - shift) / scale


def rgb_to_grayscale(img: Any, num_output_channels: int = 1) -> Any:
    """The image's brightness, in one channel, or the same in each of three."""
    size_of("rgb_to_grayscale", img)
    if num_output_channels not in (1, 3):
        raise ValueError(f"rgb_to_grayscale: makes 1 or 3 channels, not {num_output_channels}")
    if not isinstance(img, Tensor):
        return img.convert("L").convert("RGB" if num_output_channels == 3 else "L")
    if img.ndim < 3 or img.shape[-3] not in (1, 3):
        raise TypeError(f"rgb_to_grayscale: needs [..., 1 or 3, H, W], but got {list(img.shape)}")
    if img.shape[-3] == 1:
        grey = img.clone()
    else:
        red, green, blue = img.split(1, -3)
        grey = (0.2989 * red + 0.587 * green + 0.114 * blue).to(img.dtype)
    # A grey tensor keeps its one channel, as in torchvision.
    return grey.expand(img.shape) if num_output_channels == 3 else grey
