"""The products of the linear layers."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from minifw.backends.arrays import Array, Shape, is_half
from minifw.backends.pieces import Key
from minifw.core.dtypes import COMPLEX, NUMBERS
from minifw.ops.base.arguments import array_of, check_same_dtype
from minifw.ops.base.autocast import HALF, WIDEST_ON_GPU
from minifw.ops.base.piecewise import Piecewise
from minifw.ops.linalg.einsum import einsum
from minifw.ops.linalg.products import Addmm, matmul
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


@op(NUMBERS + COMPLEX, home="F", autocast=HALF)
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input @ weight.T + bias, for an input [..., in] and a weight [out, in]."""
    x, w = array_of("linear", input), array_of("linear", weight)
    b = w if bias is None else array_of("linear", bias)
    if not x.dtype == w.dtype == b.dtype:
        check_same_dtype("linear", input=input, weight=weight, bias=bias)
    if not x.ndim or w.ndim not in (1, 2):
        raise RuntimeError(
            f"linear: input {list(x.shape)} and weight {list(w.shape)} cannot be multiplied"
        )
    if x.shape[-1] != w.shape[-1]:
        raise RuntimeError(
            f"linear: input {list(x.shape)} has {x.shape[-1]} features, but weight {list(w.shape)} "
            f"takes {w.shape[-1]}"
        )
    if w.ndim == 1 or x.dtype.kind == "b" or (bias is not None and b.shape != w.shape[:1]):
        product = matmul(input, weight.t())
        return product if bias is None else product + bias
    return Addmm.apply(input, weight, bias)


class Bilinear(Piecewise):
    """Its result is [out, sample], so that a piece has few of the matrices and many samples."""

    @staticmethod
    def composed(x: Tensor, y: Tensor, weight: Tensor) -> Tensor:
        return einsum("ni,kij,nj->kn", x, weight, y)

    @staticmethod
    def measure(x: Array, y: Array, weight: Array) -> tuple[Shape, int]:
        return (len(weight), len(x)), weight.shape[2]

    @staticmethod
    def sources(key: Key) -> tuple[Key, Key, Key]:
        return key[1:], key[1:], key[:1]


@op(NUMBERS, home="F", aliases="minifw.bilinear", autocast=WIDEST_ON_GPU)
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input1 @ weight[k] @ input2 + bias[k] for each k, for a weight [out, in1, in2]."""
    check_same_dtype("bilinear", input1=input1, input2=input2, weight=weight, bias=bias)
    if (
        weight.ndim != 3
        or input1.shape[:-1] != input2.shape[:-1]
        or (*input1.shape[-1:], *input2.shape[-1:]) != weight.shape[1:]
        or (bias is not None and bias.shape != weight.shape[:1])
    ):
        shapes = [list(x.shape) for x in (input1, input2, weight, bias) if x is not None]
        raise RuntimeError(
            "bilinear: needs inputs [..., in1] and [..., in2], a weight [out, in1, in2] and a bias "
            f"[out], but got {', '.join(map(str, shapes))}"
        )
    samples = input1.shape[:-1]
    x, y = (t.reshape(math.prod(samples), t.shape[-1]) for t in (input1, input2))
    # In a half type, adding up the pieces' gradients would lose digits.
    run = Bilinear.composed if is_half(weight._array) else Bilinear.run
    product = run(x, y, weight).T.reshape(*samples, len(weight)).contiguous()
    return product if bias is None else product + bias
