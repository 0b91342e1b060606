"""Averaging a model's gradients over the ranks, while the backward pass is still going on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from minifw._tensor import Tensor
from minifw.autograd.grad_mode import no_grad
from minifw.autograd.graph import is_tensor
from minifw.distributed.channel import make_progress
from minifw.distributed.collectives import all_reduce
from minifw.distributed.membership import ProcessGroup
from minifw.distributed.sending import Receipt, Receive, Send, packed, unpack
from minifw.ops.array.creation import zeros_like
from minifw.ops.array.sparse import SelectedRows

_FIRST_BUCKET_BYTES = 1 << 20  # small, so that the ranks begin to talk soon

_Bucket = list[int]  # the positions of some parameters of one dtype and one device


class Averager:
    """What lasts from one backward pass to the next.

    Every rank has to send the same buckets in the same order, whichever parameters it has used. So
    the buckets hold those that had a dense gradient on some rank in the last pass.
    """

    def __init__(self, name: str, ranks: ProcessGroup, limit: float) -> None:
        self.name, self.ranks, self._limit = name, ranks, limit
        ranks._channel.announce(f"the start of {name}")()
        self.channel = ranks._channel.twin()
        self.params: Sequence[Tensor] = ()
        self.buckets: list[_Bucket] = []
        self.unfinished: Round | None = None

    def into_buckets(self, positions: Iterable[int]) -> list[_Bucket]:
        """The parameters from the last to the first, as their gradients tend to arrive."""
        buckets: list[_Bucket] = []
        filling: dict[Any, tuple[_Bucket, int]] = {}
        for position in sorted(positions, reverse=True):
            param = self.params[position]
            bucket, size = filling.pop((param.dtype, param.device), ([], 0))
            bucket, size = [*bucket, position], size + param.nbytes
            if size < (self._limit if buckets else min(self._limit, _FIRST_BUCKET_BYTES)):
                filling[param.dtype, param.device] = bucket, size
            else:
                buckets.append(bucket)
        return buckets + [bucket for bucket, _ in filling.values()]


def _dense_grad(param: Tensor) -> Tensor:
    return param._grad if isinstance(param._grad, Tensor) else zeros_like(param)


class Round:
    """The averaging of one backward pass. It leaves `.grad` alone until it is called."""

    def __init__(self, averager: Averager) -> None:
        self._averager, self._params, averager.unfinished = averager, averager.params, self
        self._check_step = averager.ranks._channel.announce(f"a backward pass of {averager.name}")
        self._arrived: set[int] = set()
        self._repeated: set[int] = set()  # as they are by a backward pass within another
        self._sent: list[tuple[_Bucket, Receipt]] = []

    def note(self, position: int) -> None:
        """Take note of a parameter's gradient, and send the buckets that are now complete."""
        (self._repeated if position in self._arrived else self._arrived).add(position)
        buckets = self._averager.buckets
        while len(self._sent) < len(buckets) and self._arrived.issuperset(buckets[len(self._sent)]):
            self._send(buckets[len(self._sent)])
        make_progress()

    def _send(self, bucket: _Bucket) -> None:
        params = [self._params[position] for position in bucket]
        flat = packed("all_reduce", [_dense_grad(param) for param in params])
        shares = flat / self._averager.ranks.size()  # a sum of halves might overflow
        (receipt,) = Send.apply(shares, self._averager.channel, "all_reduce", "SUM", None)
        self._sent.append((bucket, receipt))

    @no_grad()
    def __call__(self) -> None:
        """Send the rest, and put the averages in place. A gradient that no rank has stays None."""
        averager = self._averager
        dense, sparse, repeated, abandoned = self._send_rest(abandons=False)
        if abandoned:
            raise RuntimeError(f"{averager.name}: this backward pass has failed on another rank")
        planned = {position for bucket in averager.buckets for position in bucket}
        for bucket in averager.into_buckets(dense - (planned - repeated)):
            self._send(bucket)
        rows = {position: self._average_rows(self._params[position]) for position in sorted(sparse)}

        for bucket, receipt in self._sent:
            grads = [_dense_grad(self._params[position]) for position in bucket]
            unpack(Receive.apply(receipt), grads)
            for position, grad in zip(bucket, grads, strict=True):
                if position in dense:
                    self._params[position]._grad = grad
        for position, average in rows.items():
            param = self._params[position]
            param._grad = param.grad + average if position in dense else average  # type: ignore[assignment]
        if dense != planned:
            averager.buckets = averager.into_buckets(dense)

    def abandon(self) -> None:
        """After an error that the program has caught: get back in step, and tell the others."""
        self._send_rest(abandons=True)

    def _send_rest(self, abandons: bool) -> list[set[int]]:
        """Gives the parameters whose gradient, on any rank, is dense, sparse, repeated or lost."""
        averager = self._averager
        averager.unfinished = None
        self._check_step()
        for bucket in averager.buckets[len(self._sent) :]:
            self._send(bucket)
        own = [
            (is_tensor(p.grad), isinstance(p.grad, SelectedRows), k in self._repeated, abandons)
            for k, p in enumerate(self._params)
        ]
        facts = averager.channel.start("all_reduce", np.ravel(own), "MAX")().reshape(-1, 4)
        for _, receipt in self._sent if facts[:, 3].any() else ():
            Receive.apply(receipt)  # which lets go of the buffers
        return [set(np.flatnonzero(column).tolist()) for column in facts.T]

    def _average_rows(self, param: Tensor) -> SelectedRows:
        own: Any = param.grad
        if not isinstance(own, SelectedRows):
            own = SelectedRows([], param.new_zeros(0, *param.shape[1:]), len(param))
        share = own._like(own.values / self._averager.ranks.size())
        all_reduce(share, group=self._averager.ranks)
        return share
