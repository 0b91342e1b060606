"""The helpers that programs import from `torch.nn.modules.utils`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any


def _ntuple(n: int) -> Callable[[Any], tuple[Any, ...]]:
    return lambda given: tuple(given) if isinstance(given, Iterable) else (given,) * n


_single, _pair, _triple, _quadruple = map(_ntuple, (1, 2, 3, 4))
