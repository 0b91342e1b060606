"""The part of torchvision that training scripts use: datasets, transforms, files and grids."""

import typing as _typing

from minifw.core.lazy import loader as _loader

if _typing.TYPE_CHECKING:
    from minifw.vision import datasets, io, transforms, utils

__all__ = ["datasets", "io", "transforms", "utils"]

# So that the demo gets the IDX reader and nothing else.
__getattr__ = _loader(__name__)
