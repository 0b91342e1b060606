"""The part of torchvision that training scripts use: datasets, transforms and image grids."""

import importlib as _importlib
import typing as _typing

if _typing.TYPE_CHECKING:
    from minifw.vision import datasets, transforms, utils

__all__ = ["datasets", "transforms", "utils"]


def __getattr__(name: str) -> _typing.Any:
    # They load on first use, so that the demo gets the IDX reader and nothing else.
    if name in __all__:
        return _importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
