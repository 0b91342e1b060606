"""A softmax over many classes that spends little on the rare ones."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from minifw._tensor import Tensor
from minifw.core import devices, dtypes
from minifw.nn import functional as F
from minifw.nn.containers import ModuleList, Sequential
from minifw.nn.linear import Linear
from minifw.nn.module import Module
from minifw.ops.array.joining import cat
from minifw.ops.base.value_checks import require


class _ASMoutput(NamedTuple):
    output: Tensor
    loss: Tensor


class AdaptiveLogSoftmaxWithLoss(Module):
    """The log-probability of each target, and the mean of their negatives.

    Classes are numbered from the most frequent. `head` scores those below the first of `cutoffs`,
    and each later cluster as a whole. `tail` scores the classes within each cluster, through a
    layer that is `div_value` times narrower than the one before.
    """

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: devices.DeviceLike | None = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        self.cutoffs = [*map(int, cutoffs), n_classes]
        sizes = [end - start for start, end in itertools.pairwise([0, *self.cutoffs])]
        if len(sizes) < 2 or min(sizes) < 1 or self.cutoffs[:-1] != list(cutoffs):
            raise ValueError(
                "AdaptiveLogSoftmaxWithLoss: cutoffs must be rising integers from 1 to "
                f"{n_classes - 1}, but are {list(cutoffs)}"
            )
        self.in_features, self.n_classes = in_features, n_classes
        self.div_value, self.head_bias = div_value, head_bias
        self.shortlist_size, self.n_clusters = sizes[0], len(sizes) - 1
        self.head_size = self.shortlist_size + self.n_clusters
        self.head = Linear(in_features, self.head_size, head_bias, device, dtype)
        self.tail = ModuleList()
        for depth, size in enumerate(sizes[1:], 1):
            width = int(in_features // div_value**depth)
            narrowing = Linear(in_features, width, False, device, dtype)
            self.tail.append(Sequential(narrowing, Linear(width, size, False, device, dtype)))

    def reset_parameters(self) -> None:
        """Draw all the weights afresh."""
        for layer in (self.head, *itertools.chain(*self.tail)):
            layer.reset_parameters()

    def forward(self, input_: Tensor, target_: Tensor) -> _ASMoutput:
        if input_.ndim not in (1, 2) or target_.shape != input_.shape[:-1]:
            raise RuntimeError(
                "AdaptiveLogSoftmaxWithLoss: needs an input [N, features] and a target [N], or "
                f"[features] and [], but got {list(input_.shape)} and {list(target_.shape)}"
            )
        x, target = input_.reshape(-1, input_.shape[-1]), target_.reshape(-1).long()
        complaint = f"AdaptiveLogSoftmaxWithLoss: targets must be in [0, {self.n_classes - 1}]"
        require((target >= 0) & (target < self.n_classes), complaint)
        in_head, within = target, x.new_zeros(len(x))
        for cluster, (start, end) in enumerate(itertools.pairwise(self.cutoffs)):
            member = (target >= start) & (target < end)
            if len(rows := member.nonzero()[:, 0]):  # an unused cluster gets no gradient at all
                losses = F.cross_entropy(
                    self.tail[cluster](x[rows]), target[rows] - start, reduction="none"
                )
                within = within.to(losses.dtype).index_copy(0, rows, losses)
                in_head = in_head.masked_fill(member, self.shortlist_size + cluster)
        losses = F.cross_entropy(self.head(x), in_head, reduction="none") + within
        return _ASMoutput(-losses.reshape(target_.shape), losses.mean())

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probabilities [N, n_classes] of all the classes."""
        head, first = self.head(input).log_softmax(-1), self.shortlist_size
        tails = (
            tail(input).log_softmax(-1) + head[..., place, None]
            for place, tail in enumerate(self.tail, first)
        )
        return cat([head[..., :first], *tails], -1)

    def predict(self, input: Tensor) -> Tensor:
        """The likeliest class of each sample. The tail runs only where a cluster leads the head."""
        best: Tensor = self.head(input).argmax(-1)
        undecided = best >= self.shortlist_size
        best[undecided] = self.log_prob(input[undecided]).argmax(-1)
        return best
