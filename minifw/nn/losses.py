"""Losses as modules. `reduction` is `"mean"`, `"sum"` or `"none"`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar

from minifw._tensor import Tensor
from minifw.core import devices, dtypes
from minifw.nn import functional as F
from minifw.nn.distance import PairwiseDistance
from minifw.nn.linear import Linear
from minifw.nn.module import Module
from minifw.nn.stateless import Stateless
from minifw.ops.nn.linear_cross_entropy import LinearCrossEntropyOptions
from minifw.ops.nn.losses import reduction_of


class _Loss(Stateless):
    _more_reductions: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
    ) -> None:
        """For a program's own losses: each one here declares its settings."""
        Module.__init__(self)
        by_flags = size_average is not None or reduce is not None
        self.reduction = reduction_of(size_average, reduce, reduction) if by_flags else reduction

    def __post_init__(self) -> None:
        super().__post_init__()
        settings = vars(self)
        older = settings.pop("size_average", None), settings.pop("reduce", None)
        if older != (None, None) or settings["reduction"] not in self._more_reductions:
            settings["reduction"] = reduction_of(*older, settings["reduction"])

    def forward(self, input: Tensor, target: Tensor) -> Any:
        return self._function(input, target, **self._keywords())

    def extra_repr(self) -> str:
        return ""


class _WeightedLoss(_Loss):
    weight: Tensor | None = None

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: bool | None = None,
        reduce: bool | None = None,
        reduction: str = "mean",
    ) -> None:
        """For a program's own losses, too."""
        super().__init__(size_average, reduce, reduction)
        self.register_buffer("weight", weight)


# The settings that several losses start with.


class _PlainLoss(_Loss):
    size_average: bool | None = None
    reduce: bool | None = None
    reduction: str = "mean"


class _BinaryLoss(_WeightedLoss):
    size_average: bool | None = None
    reduce: bool | None = None
    reduction: str = "mean"


class _ClassLoss(_WeightedLoss):
    size_average: bool | None = None
    ignore_index: int = -100
    reduce: bool | None = None
    reduction: str = "mean"


class _PairLoss(_Loss):
    margin: float = 0.0
    size_average: bool | None = None
    reduce: bool | None = None
    reduction: str = "mean"

    def forward(self, input1: Tensor, input2: Tensor, target: Tensor) -> Any:
        return self._function(input1, input2, target, **self._keywords())


class L1Loss(_PlainLoss, function=F.l1_loss):
    """|input - target|."""


class MSELoss(_PlainLoss, function=F.mse_loss):
    """(input - target) ** 2."""


class SmoothL1Loss(_PlainLoss, function=F.smooth_l1_loss):
    """The absolute difference, rounded off to a square below `beta`."""

    beta: float = 1.0


class HuberLoss(_Loss, function=F.huber_loss):
    """Half the squared difference up to `delta`, and linear beyond it."""

    reduction: str = "mean"
    delta: float = 1.0


class KLDivLoss(_PlainLoss, function=F.kl_div):
    """target * (log(target) - input), for an input of log-probabilities."""

    _more_reductions = ("batchmean",)
    log_target: bool = False


class BCELoss(_BinaryLoss, function=F.binary_cross_entropy):
    """The cross-entropy of probabilities against targets in [0, 1]."""


class BCEWithLogitsLoss(_BinaryLoss, function=F.binary_cross_entropy_with_logits):
    """`BCELoss` of sigmoid(input), without its overflow."""

    pos_weight: Tensor | None = None


class NLLLoss(_ClassLoss, function=F.nll_loss):
    """-weight[label] * input[label], for an input of log-probabilities."""


class CrossEntropyLoss(_ClassLoss, function=F.cross_entropy):
    """-weight[label] * log_softmax(input)[label]. The target may also be probabilities."""

    label_smoothing: float = 0.0


class MarginRankingLoss(_PairLoss, function=F.margin_ranking_loss):
    """max(0, margin - target * (input1 - input2))."""


class TripletMarginLoss(_Loss, function=F.triplet_margin_loss):
    """max(0, margin + distance(anchor, positive) - distance(anchor, negative))."""

    margin: float = 1.0
    p: float = 2.0
    eps: float = 1e-6
    swap: bool = False
    size_average: bool | None = None
    reduce: bool | None = None
    reduction: str = "mean"

    def forward(self, anchor: Tensor, positive: Tensor, negative: Tensor) -> Any:
        return self._function(anchor, positive, negative, **self._keywords())


class TripletMarginWithDistanceLoss(_Loss):
    """`TripletMarginLoss` with any distance, which may be a module with parameters."""

    def __init__(
        self,
        *,
        distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
        margin: float = 1.0,
        swap: bool = False,
        reduction: str = "mean",
    ) -> None:
        super().__init__(reduction=reduction)
        if not margin > 0:
            raise ValueError(f"{type(self).__name__}: margin must be positive, but is {margin}")
        distance = PairwiseDistance() if distance_function is None else distance_function
        self.distance_function, self.margin, self.swap = distance, margin, swap

    def forward(self, anchor: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        return F.triplet_margin_with_distance_loss(
            anchor,
            positive,
            negative,
            distance_function=self.distance_function,
            margin=self.margin,
            swap=self.swap,
            reduction=self.reduction,
        )


class CosineEmbeddingLoss(_PairLoss, function=F.cosine_embedding_loss):
    """1 - cos(input1, input2) where the target is 1, and max(0, cos - margin) where it is -1."""


class HingeEmbeddingLoss(_Loss, function=F.hinge_embedding_loss):
    """The input where the target is 1, and max(0, margin - input) where it is -1."""

    margin: float = 1.0
    size_average: bool | None = None
    reduce: bool | None = None
    reduction: str = "mean"


class SoftMarginLoss(_PlainLoss, function=F.soft_margin_loss):
    """log(1 + exp(-target * input))."""


class MultiMarginLoss(_Loss, function=F.multi_margin_loss):
    """max(0, margin - input[label] + input[i]) ** p for each other class i, over all classes."""

    p: int = 1
    margin: float = 1.0
    weight: Tensor | None = None
    size_average: bool | None = None
    reduce: bool | None = None
    reduction: str = "mean"


class MultiLabelMarginLoss(_PlainLoss, function=F.multilabel_margin_loss):
    """`MultiMarginLoss` for several labels a sample, which the target lists up to its first -1."""


class MultiLabelSoftMarginLoss(_BinaryLoss, function=F.multilabel_soft_margin_loss):
    """For each sample, the mean of `BCEWithLogitsLoss` over the classes."""


class PoissonNLLLoss(_Loss, function=F.poisson_nll_loss):
    """rate - target * log(rate), where the input is log(rate), or without `log_input` the rate."""

    log_input: bool = True
    full: bool = False
    size_average: bool | None = None
    eps: float = 1e-8
    reduce: bool | None = None
    reduction: str = "mean"

    def forward(self, log_input: Tensor, target: Tensor) -> Any:
        return super().forward(log_input, target)


class GaussianNLLLoss(_Loss, function=F.gaussian_nll_loss):
    """(log(var) + (input - target) ** 2 / var) / 2."""

    _: KW_ONLY
    full: bool = False
    eps: float = 1e-6
    reduction: str = "mean"

    def forward(self, input: Tensor, target: Tensor, var: Tensor | float) -> Any:
        return self._function(input, target, var, **self._keywords())


class CTCLoss(_Loss, function=F.ctc_loss):
    """Minus the log-chance that a path through log_probs [T, N, C] spells the target."""

    blank: int = 0
    reduction: str = "mean"
    zero_infinity: bool = False

    def forward(
        self,
        log_probs: Tensor,
        targets: Tensor,
        input_lengths: Tensor | Sequence[int],
        target_lengths: Tensor | Sequence[int],
    ) -> Any:
        return self._function(log_probs, targets, input_lengths, target_lengths, **self._keywords())


class LinearCrossEntropyLoss(_WeightedLoss):
    """`CrossEntropyLoss` of its own layer `linear`. With `options`, it goes chunk by chunk."""

    def __init__(
        self,
        in_features: int,
        num_classes: int,
        *,
        out_features: Sequence[int] = (),
        bias: bool = False,
        device: devices.DeviceLike | None = None,
        dtype: dtypes.dtype | None = None,
        reduction: str = "mean",
        weight: Tensor | None = None,
        ignore_index: int | None = None,
        label_smoothing: float = 0.0,
        options: LinearCrossEntropyOptions | None = None,
    ) -> None:
        super().__init__(weight, reduction=reduction)
        self.num_classes, self.out_features = num_classes, tuple(out_features)
        self.ignore_index, self.label_smoothing, self.options = (
            ignore_index,
            label_smoothing,
            options,
        )
        self.linear = Linear(
            in_features, num_classes * math.prod(out_features), bias, device, dtype
        )

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        classes, bias = (self.num_classes, *self.out_features), self.linear.bias
        return F.linear_cross_entropy(
            input,
            self.linear.weight.unflatten(0, classes),
            target,
            linear_bias=None if bias is None else bias.reshape(classes),
            weight=self.weight,
            reduction=self.reduction,
            ignore_index=self.ignore_index,
            label_smoothing=self.label_smoothing,
            options=self.options,
        )

    def extra_repr(self) -> str:
        return (
            f"in_features={self.linear.in_features}, num_classes={self.num_classes}, "
            f"out_features={self.out_features}, bias={self.linear.bias is not None}, "
            f"reduction={self.reduction}, ignore_index={self.ignore_index}, "
            f"label_smoothing={self.label_smoothing}, options={self.options}"
        )
