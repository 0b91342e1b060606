"""Steps that prepare an image: a PIL image, or a tensor [..., channels, height, width]."""

from __future__ import annotations

import enum
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import minifw
from minifw import Tensor, nn
from minifw.core import devices
from minifw.core.lazy import loader as _loader
from minifw.random import stream_for
from minifw.vision._geometry import crop, pad, resize_pil, size_of
from minifw.vision._pillow import pillow

__all__ = [
    "CenterCrop", "Compose", "InterpolationMode", "Lambda", "Normalize", "RandomCrop",
    "RandomHorizontalFlip", "Resize", "ToTensor",
]  # fmt: skip

_Size = int | Sequence[int]


class InterpolationMode(enum.Enum):
    """The filters of `Resize`. BOX and HAMMING are for PIL images only."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


_PILLOW_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")  # by number
_WIDER: dict[str, Any] = {"uint16": np.int32, "uint32": np.int64}  # for those that no tensor has


def _ints(op: str, name: str, given: Any, counts: tuple[int, ...], least: int) -> tuple[int, ...]:
    """A number, or a sequence of one of these lengths, repeated up to the longest."""
    values = tuple(map(int, np.ravel(given)))
    if len(values) not in counts or min(values) < least:
        lengths = " or ".join(map(str, counts))
        raise ValueError(f"{op}: {name} is {given}, but takes {lengths} numbers of {least} or more")
    return values * (counts[-1] // len(values))


def _stream(op: str) -> Any:
    """What `rand` and `randint` draw from. Making a tensor of each number is far slower."""
    return stream_for(op, devices.CPU, None)


class _Transform(nn.Module):
    def extra_repr(self) -> str:
        settings = (item for item in vars(self).items() if item[0] != "training")
        return ", ".join(f"{name}={value}" for name, value in settings if name[0] != "_")


class Compose:
    """Apply the transforms one after the other."""

    def __init__(self, transforms: Sequence[Callable[[Any], Any]]) -> None:
        self.transforms = transforms

    def __call__(self, img: Any) -> Any:
        for transform in self.transforms:
            img = transform(img)
        return img

    def __repr__(self) -> str:
        return "Compose(" + "".join(f"\n    {step}" for step in self.transforms) + "\n)"


class Lambda:
    """Apply a function. Spawned workers get it by pickle, which takes no `lambda` expression."""

    def __init__(self, lambd: Callable[[Any], Any]) -> None:
        if not callable(lambd):
            raise TypeError(f"Lambda: expected a function, but got {type(lambd).__name__}")
        self.lambd = lambd

    def __call__(self, img: Any) -> Any:
        return self.lambd(img)

    def __repr__(self) -> str:
        return "Lambda()"


class ToTensor:
    """Make a tensor [channels, height, width] of a PIL image or an array [height, width, channels].

    Bytes become floats in [0, 1]. Other types keep their values, with 16 unsigned bits as int32.
    """

    def __call__(self, pic: Any) -> Tensor:
        if isinstance(pic, np.ndarray):
            pixels = pic
        elif not isinstance(pic, Tensor) and isinstance(pic, pillow().Image):
            pixels = np.asarray(pic.convert("L") if pic.mode == "1" else pic)
        else:
            raise TypeError(f"ToTensor: expected a PIL image or ndarray, not {type(pic).__name__}")
        if pixels.ndim not in (2, 3):
            raise ValueError(f"ToTensor: needs 2 or 3 axes, but got {list(pixels.shape)}")
        planes = pixels[None] if pixels.ndim == 2 else pixels.transpose(2, 0, 1)
        if planes.dtype != np.uint8:
            kept = planes.dtype.newbyteorder("=")  # a TIFF's may be the other one
            kept = _WIDER.get(kept.name, kept)
            return minifw.from_numpy(planes.astype(kept, order="C"))
        if (dtype := minifw.get_default_dtype()) is not minifw.float32:
            return minifw.from_numpy(planes.copy()).to(dtype) / 255
        return minifw.from_numpy(planes.astype(np.float32, order="C") / 255)

    def __repr__(self) -> str:
        return "ToTensor()"


class Normalize(_Transform):
    """`(tensor - mean) / std`, with one mean and one std for each channel, or for all."""

    def __init__(self, mean: Any, std: Any, inplace: bool = False) -> None:
        super().__init__()
        self.mean, self.std, self.inplace = mean, std, inplace

    def forward(self, tensor: Tensor) -> Tensor:
        if not isinstance(tensor, Tensor) or not tensor.is_floating_point():
            got = tensor.dtype if isinstance(tensor, Tensor) else type(tensor).__name__
            raise TypeError(
                f"Normalize: needs a float Tensor, but got {got}; apply ToTensor first, and "
                "divide what it leaves as integers by their white, such as 65535"
            )
        if tensor.ndim < 3:
            raise ValueError(f"Normalize: needs [..., C, H, W], but got {list(tensor.shape)}")
        # This runs once a sample, where an op's bookkeeping would cost more than its arithmetic.
        if tensor.dtype is minifw.float32 and not (
            tensor.is_cuda or tensor.requires_grad or self.inplace
        ):
            pixels = tensor.numpy()
            mean, std = self._per_channel(pixels, lambda given: np.asarray(given, np.float32))
            return minifw.from_numpy((pixels - mean) / std)
        mean, std = self._per_channel(
            tensor, lambda given: minifw.as_tensor(given, tensor.dtype, tensor.device)
        )
        return tensor.sub_(mean).div_(std) if self.inplace else (tensor - mean) / std

    def _per_channel(self, image: Any, convert: Callable[[Any], Any]) -> list[Any]:
        mean, std = convert(self.mean), convert(self.std)
        if not std.all():
            raise ValueError(f"Normalize: std {self.std} would divide by zero in {image.dtype}")
        shaped = [part.reshape(-1, 1, 1) if part.ndim == 1 else part for part in (mean, std)]
        for part in shaped:
            if part.ndim == 3 and len(part) not in (1, image.shape[-3]):
                raise RuntimeError(
                    f"Normalize: mean and std are for {len(part)} channels, "
                    f"but {list(image.shape)} has {image.shape[-3]}"
                )
        return shaped


class Resize(_Transform):
    """Scale to `size`, a (height, width) pair, or one number for the shorter side.

    With one number the proportions stay, and `max_size` limits the longer side.
    """

    def __init__(
        self,
        size: _Size,
        interpolation: InterpolationMode | int = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        shorter = _ints("Resize", "size", size, (1, 2), 1)[0]
        if max_size is not None and (np.size(size) == 2 or max_size <= shorter):
            raise ValueError(f"Resize: max_size {max_size} needs one smaller size, but got {size}")
        if isinstance(interpolation, int) and 0 <= interpolation < len(_PILLOW_FILTERS):
            interpolation = InterpolationMode(_PILLOW_FILTERS[interpolation])
        self.size, self.interpolation = size, InterpolationMode(interpolation)
        self.max_size, self.antialias = max_size, antialias

    def _new_size(self, height: int, width: int) -> tuple[int, ...]:
        size = _ints("Resize", "size", self.size, (1, 2), 1)
        if np.size(self.size) == 2:
            return size
        short, long = size[0], size[0] * max(height, width) // min(height, width)
        if self.max_size is not None and long > self.max_size:
            short, long = self.max_size * short // long, self.max_size
        return (short, long) if height < width else (long, short)

    def forward(self, img: Any) -> Any:
        old = size_of("Resize", img)
        size, mode = self._new_size(*old), self.interpolation.value
        if size == old:
            return img
        if not isinstance(img, Tensor):
            if self.antialias is False:
                warnings.warn("Resize: Pillow antialiases despite antialias=False", stacklevel=3)
            return resize_pil(
                img, size[0], size[1], _PILLOW_FILTERS.index(mode.removesuffix("-exact"))
            )
        # Bytes are rounded once, at the end; `interpolate` would round them after each axis.
        planes = (img if img.dtype is minifw.float64 else img.float()).reshape(1, -1, *old)
        antialias = bool(self.antialias) and not mode.startswith("nearest")
        result = nn.functional.interpolate(planes, size, mode=mode, antialias=antialias)
        if img.dtype in (minifw.uint8, minifw.int8, minifw.int16):
            limits = minifw.iinfo(img.dtype)
            result = result.clamp(limits.min, limits.max)  # a cubic overshoots
        if not img.is_floating_point():
            result = result.round()
        return result.to(img.dtype).reshape(*img.shape[:-2], *size)


class CenterCrop(_Transform):
    """Cut `size`, (height, width) or a square's side, from the middle. Zeros fill what is short."""

    def __init__(self, size: _Size) -> None:
        super().__init__()
        self.size = _ints("CenterCrop", "size", size, (1, 2), 1)

    def forward(self, img: Any) -> Any:
        (height, width), (rows, columns) = size_of("CenterCrop", img), self.size
        down, across = max(rows - height, 0), max(columns - width, 0)
        if down or across:
            img = pad(img, (across // 2, down // 2, (across + 1) // 2, (down + 1) // 2))
        top, left = round((height + down - rows) / 2), round((width + across - columns) / 2)
        return crop(img, top, left, rows, columns)


class RandomCrop(_Transform):
    """Pad the image, then cut `size` from a random place, which is the same throughout a batch.

    `padding` is one number, (left and right, top and bottom), or (left, top, right, bottom).
    `pad_if_needed` adds what is still short to both sides. `padding_mode` is "constant", which
    uses `fill`, or "edge", "reflect" or "symmetric", as in `np.pad`.
    """

    def __init__(
        self,
        size: _Size,
        padding: _Size | None = None,
        pad_if_needed: bool = False,
        fill: float | Sequence[float] = 0,
        padding_mode: str = "constant",
    ) -> None:
        super().__init__()
        if padding_mode not in (modes := ("constant", "edge", "reflect", "symmetric")):
            raise ValueError(f"RandomCrop: padding_mode {padding_mode!r} is not one of {modes}")
        self.size, self.padding = _ints("RandomCrop", "size", size, (1, 2), 1), padding
        self.pad_if_needed, self.fill, self.padding_mode = pad_if_needed, fill, padding_mode

    def forward(self, img: Any) -> Any:
        (height, width), (rows, columns) = size_of("RandomCrop", img), self.size
        if self.padding is not None:
            sides = _ints("RandomCrop", "padding", self.padding, (1, 2, 4), 0)
            img = pad(img, sides, self.fill, self.padding_mode)
            height, width = size_of("RandomCrop", img)
        if self.pad_if_needed and (height < rows or width < columns):
            down, across = max(rows - height, 0), max(columns - width, 0)
            img = pad(img, (across, down, across, down), self.fill, self.padding_mode)
        return crop(img, *self.get_params(img, self.size))

    @staticmethod
    def get_params(img: Any, output_size: Sequence[int]) -> tuple[int, int, int, int]:
        """The (top, left, height, width) of a random part of that size."""
        (height, width), (rows, columns) = size_of("RandomCrop", img), output_size
        if height < rows or width < columns:
            raise ValueError(
                f"RandomCrop: cannot cut {[rows, columns]} from an image of {[height, width]}; "
                "pad_if_needed=True would pad it"
            )
        if (height, width) == (rows, columns):  # torchvision draws nothing here, so nor may we
            return 0, 0, rows, columns
        spans = (height - rows + 1, width - columns + 1)
        top, left = (_stream("RandomCrop").integers(1, span, wide=False).item() for span in spans)
        return top, left, rows, columns


class RandomHorizontalFlip(_Transform):
    """Mirror the image, or the whole batch, with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = p

    def forward(self, img: Any) -> Any:
        size_of("RandomHorizontalFlip", img)  # refuse a wrong type always, not by chance
        precision = np.float64 if minifw.get_default_dtype() is minifw.float64 else np.float32
        if _stream("RandomHorizontalFlip").uniform(1, precision)[0] >= self.p:
            return img
        if isinstance(img, Tensor):
            return img.flip(-1)
        return img.transpose(pillow().Transpose.FLIP_LEFT_RIGHT)


__getattr__ = _loader(__name__)
