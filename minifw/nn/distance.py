"""Angles and distances between vectors, as modules."""

from __future__ import annotations

from typing import Any

from minifw._tensor import Tensor
from minifw.nn import functional as F
from minifw.nn.stateless import Stateless


class CosineSimilarity(Stateless):
    """The cosine of the angle between x1 and x2 along `dim`."""

    dim: int = 1
    eps: float = 1e-8

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return F.cosine_similarity(x1, x2, self.dim, self.eps)


class PairwiseDistance(Stateless):
    """The p-norm of x1 - x2 + eps along the last axis."""

    p: float = 2.0
    eps: float = 1e-6
    keepdim: bool = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"p": state.get("norm")} | state)  # its name in PyTorch's files

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return F.pairwise_distance(x1, x2, self.p, self.eps, self.keepdim)
