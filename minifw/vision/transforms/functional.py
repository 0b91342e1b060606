"""The transforms as functions, of a PIL image or a tensor [..., channels, height, width]."""

from minifw.core.lazy import loader as _loader
from minifw.vision.transforms._geometry import (
    InterpolationMode,
    center_crop,
    crop,
    get_dimensions,
    get_image_num_channels,
    get_image_size,
    hflip,
    pad,
    resize,
    resized_crop,
    vflip,
)
from minifw.vision.transforms._pixels import (
    convert_image_dtype,
    normalize,
    pil_to_tensor,
    rgb_to_grayscale,
    to_pil_image,
    to_tensor,
)

__all__ = [
    "InterpolationMode", "center_crop", "convert_image_dtype", "crop", "get_dimensions",
    "get_image_num_channels", "get_image_size", "hflip", "normalize", "pad", "pil_to_tensor",
    "resize", "resized_crop", "rgb_to_grayscale", "to_grayscale", "to_pil_image", "to_tensor",
    "vflip",
]  # fmt: skip

to_grayscale = rgb_to_grayscale

__getattr__ = _loader(__name__)
