"""Directions of vectors, and the angles and distances between them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from minifw.autograd.graph import constant
from minifw.core.dtypes import COMPLEX, FLOATS, NUMBERS
from minifw.ops.array.indexing import Index
from minifw.ops.base.arguments import Dims, axis_of, check_not_negative, floats_of
from minifw.ops.base.autocast import FULL_ON_GPU
from minifw.ops.base.casting import cast
from minifw.ops.base.promotion import promote_floats
from minifw.ops.base.results import write_out
from minifw.ops.linalg.distances import cdist
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def _unit(x: Tensor, p: float, dim: Dims, eps: float) -> Tensor:
    return x / x.norm(p, dim, True).clamp_min(eps)


@op(FLOATS + COMPLEX, home="F", autocast=FULL_ON_GPU)
def normalize(
    input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12, out: Tensor | None = None
) -> Tensor:
    """Each vector along `dim` divided by its p-norm, or by `eps` if that is larger."""
    (x,), dtype = promote_floats("normalize", input, takes_complex=True)
    return write_out("normalize", cast(_unit(x, p, dim, eps), dtype), out)


@op(FLOATS, home="F", aliases="minifw.cosine_similarity", autocast=FULL_ON_GPU)
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`. No length counts as less than `eps`."""
    operands, dtype = promote_floats("cosine_similarity", x1, x2)
    check_not_negative("cosine_similarity", "eps", eps)
    shape = np.broadcast_shapes(x1.shape, x2.shape)
    axis = axis_of("cosine_similarity", dim, len(shape))
    a, b = (_unit(x.expand(shape), 2, axis, eps) for x in operands)
    return cast((a * b).sum(axis), dtype)


@op(NUMBERS + COMPLEX, home="F", aliases="minifw.pairwise_distance", autocast=FULL_ON_GPU)
def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The p-norm of x1 - x2 + eps along the last axis."""
    (a, b), dtype = promote_floats(
        "pairwise_distance", x1, x2, takes_integers=True, takes_complex=True
    )
    return cast((a - b + eps).norm(p, -1, keepdim), dtype.to_real())


@op(FLOATS, home="F", aliases="minifw.pdist", autocast=FULL_ON_GPU)
def pdist(input: Tensor, p: float = 2.0) -> Tensor:
    """The p-norm distance of each row to each later one: the upper triangle of `cdist`, flat."""
    if floats_of("pdist", input).ndim != 2 or not p >= 0:
        raise RuntimeError(f"pdist: needs a matrix and p >= 0, but got {list(input.shape)} and {p}")
    pairs = np.triu_indices(len(input), 1)
    index = constant("triu_indices", input.device, lambda xp: tuple(map(xp.asarray, pairs)))
    return Index.apply(cdist(input, input, p, "donot_use_mm_for_euclid_dist"), *index)
