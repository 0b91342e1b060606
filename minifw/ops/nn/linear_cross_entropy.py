"""A last linear layer and its cross-entropy, which need not hold all the logits at once."""

from __future__ import annotations

import dataclasses
import re
from typing import TYPE_CHECKING, Any

from minifw.autograd.graph import wrap
from minifw.backends import arrays
from minifw.core import dtypes
from minifw.core.dtypes import FLOATS
from minifw.ops.array.joining import cat
from minifw.ops.base.arguments import array_of, check_same_dtype, floats_of
from minifw.ops.base.autocast import FULL
from minifw.ops.base.casting import cast
from minifw.ops.base.fusion import Fused
from minifw.ops.nn.classification_losses import cross_entropy
from minifw.ops.nn.linear import linear
from minifw.ops.nn.losses import reduced, reduction_of
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


@dataclasses.dataclass
class LinearCrossEntropyOptions:
    """Has `linear_cross_entropy` go through the batch in chunks, and again in the backward pass.

    A chunk has `batch_chunk_size` samples. By default its logits are as large as the weight, or
    with `chunking_method="aspect_ratio:N"` N times smaller; None makes one chunk of all. It is
    computed in `acc_dtype`, and in float32 at least, whatever `acc_policy` would permit. The graph
    can always be retained.
    """

    allow_retain_graph: bool = False
    batch_chunk_size: int | None = None
    chunking_method: str | None = "auto"
    acc_policy: str = "auto"
    acc_dtype: dtypes.dtype | None = None

    def __post_init__(self) -> None:
        if (
            not re.fullmatch(r"auto|aspect_ratio(:[1-9]\d*)?", self.chunking_method or "auto")
            or self.acc_policy not in ("auto", "accurate", "balanced", "compact")
            or (self.batch_chunk_size is not None and self.batch_chunk_size < 1)
        ):
            raise ValueError(
                f"{self}: needs a positive batch_chunk_size, a chunking_method of 'auto', "
                "'aspect_ratio' or 'aspect_ratio:N', and an acc_policy of 'auto', 'accurate', "
                "'balanced' or 'compact'"
            )

    def _chunk_size(self, batch: int, features: int) -> int:
        method = self.chunking_method
        usual = features // int(method.partition(":")[2] or 1) if method else batch
        return self.batch_chunk_size or max(usual, 1)


class LossesOfChunk(Fused):
    """It keeps no logits: the backward pass makes them again."""

    @staticmethod
    def composed(
        x: Tensor, weight: Tensor, bias: Tensor | None, target: Tensor, *settings: Any
    ) -> Tensor:
        classes, class_weight, ignore_index, smoothing = settings
        logits = linear(x, weight, bias).unflatten(-1, classes)
        return cross_entropy(
            logits, target, class_weight, None, ignore_index, None, "none", smoothing
        )

    def forward(self, *args: Any) -> Any:
        return self.composed(*(wrap(x) if hasattr(x, "strides") else x for x in args))._array, None


@op(FLOATS, home="F", autocast=FULL)
def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: LinearCrossEntropyOptions | None = None,
) -> Tensor:
    """`cross_entropy` of `linear`, for a `linear_weight` [classes, ..., features].

    With `options`, the logits of only a part of the batch exist at a time.
    """
    op, reduction = "linear_cross_entropy", reduction_of(None, None, reduction)
    check_same_dtype(
        op, input=input, linear_weight=linear_weight, linear_bias=linear_bias, weight=weight
    )
    classes, soft = linear_weight.shape[:-1], arrays.is_float(array_of(op, target))
    if (
        not classes
        or floats_of(op, input).ndim not in ((1, 2) if len(classes) == 1 else (2,))
        or (linear_bias is not None and linear_bias.shape != classes)
        or (input.ndim == 2 and target.shape[:1] != input.shape[:1])
    ):
        raise RuntimeError(
            f"{op}: needs an input [batch, features], a weight [classes, ..., features], a bias "
            f"[classes, ...] and a target [batch, ...], but got {list(input.shape)}, "
            f"{list(linear_weight.shape)}, {getattr(linear_bias, 'shape', None)} and "
            f"{list(target.shape)}"
        )
    if soft and ignore_index is not None:
        raise RuntimeError(f"{op}: ignore_index is not supported for a target of probabilities")
    ignored = -100 if ignore_index is None else ignore_index
    dtype = dtypes.promote_types((options and options.acc_dtype) or input.dtype, dtypes.float32)
    x, matrix = cast(input, dtype), cast(linear_weight, dtype).flatten(0, -2)
    bias, weight = (t if t is None else cast(t, dtype).flatten() for t in (linear_bias, weight))
    settings = classes, weight, ignored, label_smoothing
    if options is None or x.ndim == 1:
        losses = LossesOfChunk.composed(x, matrix, bias, target, *settings)
    else:
        size = options._chunk_size(*x.shape)
        chunks = zip(x.split(size), target.split(size), strict=True)
        losses = cat([LossesOfChunk.run(part, matrix, bias, y, *settings) for part, y in chunks])
    if soft or reduction != "mean":
        return cast(reduced(losses, reduction), input.dtype)
    counted = target != ignored
    shares = counted if weight is None else counted * weight[target.long() * counted]
    return cast(losses.sum() / shares.sum(), input.dtype)
