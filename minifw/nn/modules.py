"""The paths under `torch.nn.modules` that programs import base classes and helpers from."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

from minifw import nn

# isort: off
from minifw.nn import (
    activation, containers, conv, distance, dropout, embedding, linear, losses, module,
    normalization, padding, pooling, recurrent, reshaping, transformer,
)  # fmt: skip
# isort: on


def _ntuple(n: int) -> Callable[[Any], tuple[Any, ...]]:
    return lambda given: tuple(given) if isinstance(given, Iterable) else (given,) * n


utils = ModuleType(f"{__name__}.utils")
vars(utils).update(
    _ntuple=_ntuple, _single=_ntuple(1), _pair=_ntuple(2), _triple=_ntuple(3), _quadruple=_ntuple(4)
)

_HOMES = {
    "activation": activation, "batchnorm": normalization, "container": containers, "conv": conv,
    "distance": distance, "dropout": dropout, "flatten": reshaping, "instancenorm": normalization,
    "linear": linear, "loss": losses, "module": module, "normalization": normalization,
    "padding": padding, "pooling": pooling, "rnn": recurrent, "sparse": embedding,
    "transformer": transformer, "upsampling": reshaping, "utils": utils,
}  # fmt: skip
sys.modules.update({f"{__name__}.{name}": home for name, home in _HOMES.items()})


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return _HOMES[name]
    if name[0].isupper():
        return getattr(nn, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
