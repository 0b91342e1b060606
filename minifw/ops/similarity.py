"""Directions of vectors, and the angles and distances between them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from minifw import dtypes
from minifw.ops.arguments import Dims, array_of, axis_of, check_numeric, common_shape, floats_of
from minifw.ops.autocasting import autocasts, full
from minifw.ops.conversion import cast
from minifw.ops.promotion import common_dtype
from minifw.ops.writing import deliver

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def working_floats(
    op: str, *tensors: Tensor, takes_integers: bool = False
) -> tuple[list[Tensor], dtypes.dtype]:
    """Operands that broadcast, in the dtype to compute in; and the dtype of the result."""
    shapes = [array_of(op, tensor).shape for tensor in tensors]
    if len(set(shapes)) > 1:
        common_shape(op, *shapes)
    dtype = common_dtype(list(tensors))
    if not dtype.is_floating_point:
        (check_numeric if takes_integers else floats_of)(op, tensors[0])
        dtype = dtypes.get_default_dtype()
    working = dtypes.float32 if dtype.itemsize == 2 else dtype
    return [cast(tensor, working) for tensor in tensors], dtype


def _unit(x: Tensor, p: float, dim: Dims, eps: float) -> Tensor:
    return x / x.norm(p, dim, True).clamp_min(eps)


@autocasts(cuda=full)
def normalize(
    input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12, out: Tensor | None = None
) -> Tensor:
    """Each vector along `dim` divided by its p-norm, or by `eps` if that is larger."""
    (x,), dtype = working_floats("normalize", input)
    return deliver("normalize", cast(_unit(x, p, dim, eps), dtype), out)


@autocasts(cuda=full)
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors along `dim`. No length counts as less than `eps`."""
    operands, dtype = working_floats("cosine_similarity", x1, x2)
    if eps < 0:
        raise RuntimeError(f"cosine_similarity: eps must not be negative, but is {eps}")
    shape = np.broadcast_shapes(x1.shape, x2.shape)
    axis = axis_of("cosine_similarity", dim, len(shape))
    a, b = (_unit(x.expand(shape), 2, axis, eps) for x in operands)
    return cast((a * b).sum(axis), dtype)


@autocasts(cuda=full)
def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The p-norm of x1 - x2 + eps along the last axis."""
    (a, b), dtype = working_floats("pairwise_distance", x1, x2, takes_integers=True)
    return cast((a - b + eps).norm(p, -1, keepdim), dtype)
