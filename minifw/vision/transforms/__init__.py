"""Steps that prepare an image: a PIL image, or a tensor [..., channels, height, width]."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import minifw
from minifw import Tensor, nn
from minifw.core import devices
from minifw.core.lazy import loader as _loader
from minifw.random import stream_for
from minifw.vision.transforms import functional
from minifw.vision.transforms._sizes import Size, borders, pair, scaled, size_of
from minifw.vision.transforms.functional import InterpolationMode

__all__ = [
    "CenterCrop", "Compose", "ConvertImageDtype", "Grayscale", "InterpolationMode", "Lambda",
    "Normalize", "PILToTensor", "Pad", "RandomCrop", "RandomHorizontalFlip", "RandomResizedCrop",
    "RandomVerticalFlip", "Resize", "ToPILImage", "ToTensor",
]  # fmt: skip


def _stream(op: str) -> Any:
    """What `rand` and `randint` draw from. Making a tensor of each number is far slower."""
    return stream_for(op, devices.CPU, None)


def _random_corner(op: str, spare_rows: int, spare_columns: int) -> list[int]:
    spans = (spare_rows + 1, spare_columns + 1)
    return [_stream(op).integers(1, span, wide=False).item() for span in spans]


class _Plain:
    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class _Transform(nn.Module):
    """A transform that keeps its settings as attributes, and prints them."""

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        for name, value in settings.items():
            setattr(self, name, value)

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


class Lambda(_Plain):
    """Apply a function. Spawned workers get it by pickle, which takes no `lambda` expression."""

    def __init__(self, lambd: Callable[[Any], Any]) -> None:
        if not callable(lambd):
            raise TypeError(f"Lambda: expected a function, but got {type(lambd).__name__}")
        self.lambd = lambd

    def __call__(self, img: Any) -> Any:
        return self.lambd(img)


class ToTensor(_Plain):
    """Make a tensor of a PIL image or an array, with bytes as floats in [0, 1]."""

    def __call__(self, pic: Any) -> Tensor:
        return functional.to_tensor(pic)


class PILToTensor(_Plain):
    """Make a tensor of a PIL image, with the image's own type and values."""

    def __call__(self, pic: Any) -> Tensor:
        return functional.pil_to_tensor(pic)


class ToPILImage(_Plain):
    """Make a PIL image of a tensor or an array, with floats in [0, 1] as bytes."""

    def __init__(self, mode: str | None = None) -> None:
        self.mode = mode

    def __call__(self, pic: Any) -> Any:
        return functional.to_pil_image(pic, self.mode)


class ConvertImageDtype(_Transform):
    """Give a tensor another dtype, and scale it so that white stays white."""

    def __init__(self, dtype: minifw.dtype) -> None:
        super().__init__(dtype=dtype)

    def forward(self, image: Tensor) -> Tensor:
        return functional.convert_image_dtype(image, self.dtype)


class Grayscale(_Transform):
    """Keep the brightness alone, in one channel or in three."""

    def __init__(self, num_output_channels: int = 1) -> None:
        super().__init__(num_output_channels=num_output_channels)

    def forward(self, img: Any) -> Any:
        return functional.rgb_to_grayscale(img, self.num_output_channels)


class Normalize(_Transform):
    """`(tensor - mean) / std`, with one mean and one std for each channel, or for all."""

    def __init__(self, mean: Any, std: Any, inplace: bool = False) -> None:
        super().__init__(mean=mean, std=std, inplace=inplace)

    def forward(self, tensor: Tensor) -> Tensor:
        return functional.normalize(tensor, self.mean, self.std, self.inplace)


class Resize(_Transform):
    """Scale to `size`, a (height, width) pair, or one number for the shorter side.

    With one number the proportions stay, and `max_size` limits the longer side.
    """

    def __init__(
        self,
        size: Size,
        interpolation: InterpolationMode | int = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        scaled("Resize", (1, 1), size, max_size)  # refuse bad settings before a worker meets them
        super().__init__(
            size=size,
            interpolation=InterpolationMode(interpolation),
            max_size=max_size,
            antialias=antialias,
        )

    def forward(self, img: Any) -> Any:
        return functional.resize(img, self.size, self.interpolation, self.max_size, self.antialias)


class CenterCrop(_Transform):
    """Cut `size`, (height, width) or a square's side, from the middle. Zeros fill what is short."""

    def __init__(self, size: Size) -> None:
        super().__init__(size=pair("CenterCrop", size))

    def forward(self, img: Any) -> Any:
        return functional.center_crop(img, self.size)


class Pad(_Transform):
    """Add borders, as `functional.pad` does."""

    def __init__(
        self, padding: Size, fill: float | Sequence[float] = 0, padding_mode: str = "constant"
    ) -> None:
        borders("Pad", padding, padding_mode)
        super().__init__(padding=padding, fill=fill, padding_mode=padding_mode)

    def forward(self, img: Any) -> Any:
        return functional.pad(img, self.padding, self.fill, self.padding_mode)


class RandomCrop(_Transform):
    """Pad the image, then cut `size` from a random place, which is the same throughout a batch.

    `padding`, `fill` and `padding_mode` are those of `functional.pad`. `pad_if_needed` adds what
    is still short to both sides.
    """

    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill: float | Sequence[float] = 0,
        padding_mode: str = "constant",
    ) -> None:
        borders("RandomCrop", 0 if padding is None else padding, padding_mode)
        super().__init__(
            size=pair("RandomCrop", size),
            padding=padding,
            pad_if_needed=pad_if_needed,
            fill=fill,
            padding_mode=padding_mode,
        )

    def forward(self, img: Any) -> Any:
        if self.padding is not None:
            img = functional.pad(img, self.padding, self.fill, self.padding_mode)
        (height, width), (rows, columns) = size_of("RandomCrop", img), self.size
        if self.pad_if_needed and (height < rows or width < columns):
            down, across = max(rows - height, 0), max(columns - width, 0)
            img = functional.pad(img, (across, down), self.fill, self.padding_mode)
        return functional.crop(img, *self.get_params(img, self.size))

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
        top, left = _random_corner("RandomCrop", height - rows, width - columns)
        return top, left, rows, columns


class RandomResizedCrop(_Transform):
    """Cut a random part, the same throughout a batch, and scale it to `size`.

    `scale` bounds the part's share of the area, and `ratio` its width over its height.
    """

    def __init__(
        self,
        size: Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: InterpolationMode | int = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        is_pairs = np.shape(scale) == np.shape(ratio) == (2,)
        if not (is_pairs and 0 <= scale[0] <= scale[1] and 0 < ratio[0] <= ratio[1]):
            raise ValueError(
                f"RandomResizedCrop: scale {scale} and ratio {ratio} must each be a positive "
                "range, as (least, most)"
            )
        super().__init__(
            size=pair("RandomResizedCrop", size),
            scale=scale,
            ratio=ratio,
            interpolation=InterpolationMode(interpolation),
            antialias=antialias,
        )

    def forward(self, img: Any) -> Any:
        part = self.get_params(img, self.scale, self.ratio)
        return functional.resized_crop(img, *part, self.size, self.interpolation, self.antialias)

    @staticmethod
    def get_params(
        img: Any, scale: Sequence[float], ratio: Sequence[float]
    ) -> tuple[int, int, int, int]:
        """The (top, left, height, width) of a random part.

        If ten draws give none that fits, it is the largest central part within `ratio`.
        """
        height, width = size_of("RandomResizedCrop", img)
        # The draws are rounded as a tensor's are, so that a seed gives torchvision's sides.
        draw = minifw.empty(1, device="cpu")
        log_ratio = minifw.tensor(ratio, device="cpu").log().tolist()
        for _ in range(10):
            area = height * width * draw.uniform_(*scale).item()
            aspect = draw.uniform_(*log_ratio).exp().item()
            rows, columns = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
            if 0 < rows <= height and 0 < columns <= width:
                top, left = _random_corner("RandomResizedCrop", height - rows, width - columns)
                return top, left, rows, columns
        rows = min(height, round(width / min(ratio)))
        columns = min(width, round(height * max(ratio)))
        return (height - rows) // 2, (width - columns) // 2, rows, columns


class _RandomFlip(_Transform):
    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p=p)

    def _by_chance(self, flip: Callable[[Any], Any], img: Any) -> Any:
        size_of(self._get_name(), img)  # refuse a wrong type always, not by chance
        precision = np.float64 if minifw.get_default_dtype() is minifw.float64 else np.float32
        return flip(img) if _stream(self._get_name()).uniform(1, precision)[0] < self.p else img


class RandomHorizontalFlip(_RandomFlip):
    """Swap left and right in the image, or the whole batch, with probability `p`."""

    def forward(self, img: Any) -> Any:
        return self._by_chance(functional.hflip, img)


class RandomVerticalFlip(_RandomFlip):
    """Swap top and bottom in the image, or the whole batch, with probability `p`."""

    def forward(self, img: Any) -> Any:
        return self._by_chance(functional.vflip, img)


__getattr__ = _loader(__name__)
