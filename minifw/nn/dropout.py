"""Dropout as layers."""

from __future__ import annotations

from typing import Any

from minifw.nn import functional as F
from minifw.nn.stateless import Stateless


class _Dropout(Stateless):
    p: float = 0.5
    inplace: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.p <= 1:
            raise ValueError(
                f"{type(self).__name__}: the probability has to be between 0 and 1, but got "
                f"{self.p}"
            )

    def _keywords(self) -> dict[str, Any]:
        return {"p": self.p, "training": self.training, "inplace": self.inplace}

    def extra_repr(self) -> str:
        return f"p={self.p}, inplace={self.inplace}"


class Dropout(_Dropout, function=F.dropout):
    """In training, zeroes each element with probability p and scales the rest by 1 / (1 - p)."""


class Dropout1d(_Dropout, function=F.dropout1d):
    """`Dropout` of whole channels of an input [N, C, L]."""


class Dropout2d(_Dropout, function=F.dropout2d):
    """`Dropout` of whole channels of an input [N, C, H, W]."""


class Dropout3d(_Dropout, function=F.dropout3d):
    """`Dropout` of whole channels of an input [N, C, D, H, W]."""


class AlphaDropout(_Dropout, function=F.alpha_dropout):
    """The `Dropout` that goes with `SELU`: it keeps a mean of 0 and a variance of 1."""


class FeatureAlphaDropout(_Dropout, function=F.feature_alpha_dropout):
    """`AlphaDropout` of whole channels of an input [N, C, ...]."""
