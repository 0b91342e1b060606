"""The distances between all pairs from two sets of vectors."""

from __future__ import annotations

from typing import TYPE_CHECKING

from minifw.autograd.graph import widen
from minifw.backends.arrays import Array, Shape
from minifw.backends.pieces import Key
from minifw.core.dtypes import FLOATS
from minifw.ops.base.arguments import check_same_dtype, common_shape, floating, floats_of, number_of
from minifw.ops.base.autocast import FULL
from minifw.ops.base.casting import cast
from minifw.ops.base.piecewise import Piecewise
from minifw.ops.linalg.norms import vector_norm
from minifw.ops.linalg.p_norm import NthRoot
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor

# For each `compute_mode`: beyond how many vectors a matrix product gives Euclidean distances.
_PRODUCT_BEYOND = {
    "use_mm_for_euclid_dist_if_necessary": 25,
    "use_mm_for_euclid_dist": 0,
    "donot_use_mm_for_euclid_dist": float("inf"),
}


class Distances(Piecewise):
    @staticmethod
    def composed(a: Tensor, b: Tensor, p: float) -> Tensor:
        return vector_norm(a[..., :, None, :] - b[..., None, :, :], p, -1)

    @staticmethod
    def measure(a: Array, b: Array, p: float) -> tuple[Shape, int]:
        return (*a.shape[:-1], b.shape[-2]), a.shape[-1]

    @staticmethod
    def sources(key: Key) -> tuple[Key, Key]:
        return key[:-1], key[:-2] + key[-1:]


@op(FLOATS, autocast=FULL)
def cdist(
    x1: Tensor,
    x2: Tensor,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
) -> Tensor:
    """The p-norm distances [..., m, n] between the rows of x1 [..., m, d] and x2 [..., n, d].

    For p = 2 and over 25 rows it uses a matrix product, which is fast but loses digits of small
    distances; `compute_mode` can force or forbid that.
    """
    check_same_dtype("cdist", x1=x1, x2=x2)
    left, right = floats_of("cdist", x1).shape, floats_of("cdist", x2).shape
    if min(len(left), len(right)) < 2 or left[-1] != right[-1]:
        raise RuntimeError(
            f"cdist: needs [..., m, d] and [..., n, d], but got {list(left)} and {list(right)}"
        )
    if not (p := number_of("cdist", "p", p)) >= 0:
        raise RuntimeError(f"cdist: p must not be negative, but is {p}")
    if compute_mode not in _PRODUCT_BEYOND:
        raise ValueError(f"cdist: compute_mode {compute_mode!r} is not in {list(_PRODUCT_BEYOND)}")
    a, b = widen(floating("cdist", x1)), widen(floating("cdist", x2))
    batch = common_shape("cdist", left[:-2], right[:-2])
    if p == 2 and max(left[-2], right[-2]) > _PRODUCT_BEYOND[compute_mode]:
        squares = (a * a).sum(-1)[..., :, None] + (b * b).sum(-1)[..., None, :] - 2 * a @ b.mT
        distances = NthRoot.apply(squares.relu(), 2)
    else:
        a, b = (x.expand(*batch, *x.shape[-2:]) for x in (a, b))
        distances = Distances.run(a, b, p if left[-1] else 1)
    return cast(distances, x1.dtype)
