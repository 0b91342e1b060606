"""Losses as modules. `reduction` is `"mean"`, `"sum"` or `"none"`."""

from __future__ import annotations

from typing import Any, ClassVar

from minifw._tensor import Tensor
from minifw.nn import functional as F
from minifw.nn.module import Module
from minifw.nn.stateless import Stateless
from minifw.ops.nn.losses import reduction_of


class _Loss(Stateless):
    _more_reductions: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self, size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean"
    ) -> None:
        """For a program's own losses: each one here declares its settings."""
        Module.__init__(self)
        self.reduction = reduction_of(size_average, reduce, reduction)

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


class L1Loss(_Loss, function=F.l1_loss):
    """|input - target|."""

    size_average: bool | None = None
    reduce: bool | None = None
    reduction: str = "mean"


class MSELoss(_Loss, function=F.mse_loss):
    """(input - target) ** 2."""

    size_average: bool | None = None
    reduce: bool | None = None
    reduction: str = "mean"


class SmoothL1Loss(_Loss, function=F.smooth_l1_loss):
    """The absolute difference, rounded off to a square below `beta`."""

    size_average: bool | None = None
    reduce: bool | None = None
    reduction: str = "mean"
    beta: float = 1.0


class HuberLoss(_Loss, function=F.huber_loss):
    """Half the squared difference up to `delta`, and linear beyond it."""

    reduction: str = "mean"
    delta: float = 1.0


class KLDivLoss(_Loss, function=F.kl_div):
    """target * (log(target) - input), for an input of log-probabilities."""

    _more_reductions = ("batchmean",)
    size_average: bool | None = None
    reduce: bool | None = None
    reduction: str = "mean"
    log_target: bool = False


class BCELoss(_Loss, function=F.binary_cross_entropy):
    """The cross-entropy of probabilities against targets in [0, 1]."""

    weight: Tensor | None = None
    size_average: bool | None = None
    reduce: bool | None = None
    reduction: str = "mean"


class BCEWithLogitsLoss(_Loss, function=F.binary_cross_entropy_with_logits):
    """`BCELoss` of sigmoid(input), without its overflow."""

    weight: Tensor | None = None
    size_average: bool | None = None
    reduce: bool | None = None
    reduction: str = "mean"
    pos_weight: Tensor | None = None


class NLLLoss(_Loss, function=F.nll_loss):
    """-weight[label] * input[label], for an input of log-probabilities."""

    weight: Tensor | None = None
    size_average: bool | None = None
    ignore_index: int = -100
    reduce: bool | None = None
    reduction: str = "mean"


class CrossEntropyLoss(_Loss, function=F.cross_entropy):
    """-weight[label] * log_softmax(input)[label]. The target may also be probabilities."""

    weight: Tensor | None = None
    size_average: bool | None = None
    ignore_index: int = -100
    reduce: bool | None = None
    reduction: str = "mean"
    label_smoothing: float = 0.0


class MarginRankingLoss(_Loss, function=F.margin_ranking_loss):
    """max(0, margin - target * (input1 - input2))."""

    margin: float = 0.0
    size_average: bool | None = None
    reduce: bool | None = None
    reduction: str = "mean"

    def forward(self, input1: Tensor, input2: Tensor, target: Tensor) -> Any:
        return self._function(input1, input2, target, **self._keywords())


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
