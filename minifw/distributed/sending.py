"""A call among ranks as two ops, between which other work may go on, and its flat tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from minifw._tensor import Tensor
from minifw.autograd.op import Op
from minifw.backends.arrays import Array
from minifw.ops.array.joining import cat
from minifw.ops.base.arguments import array_of

if TYPE_CHECKING:  # importing it starts MPI
    from minifw.distributed.channel import Channel

Receipt = Callable[[], Array]


class Send(Op):
    """Begins a collective. Its one result is the memo for `Receive`."""

    has_effect = takes_any_dtype = True

    def forward(
        self, values: Array, channel: Channel, kind: str, op: str | None, root: int | None
    ) -> tuple[Receipt]:
        return (channel.start(kind, values, op, root),)


class Post(Op):
    """Begins to send an array to one rank, or to receive one like it. It gives a memo too."""

    has_effect = takes_any_dtype = True

    def forward(
        self, values: Array, channel: Channel, sends: bool, peer: int | None, tag: int
    ) -> tuple[Receipt]:
        from minifw.distributed.message import Message  # importing it starts MPI

        return (Message(channel, values, sends, peer, tag),)


class Receive(Op):
    """Waits for the result of a `Send` or a `Post`."""

    has_effect = True

    def forward(self, receipt: Receipt) -> Array:
        return receipt()


def packed(kind: str, tensors: Sequence[Tensor]) -> Tensor:
    """The elements of the tensors, one after another, and off the tape."""
    for tensor in tensors:
        array_of(kind, tensor)
    parts = [tensor.detach().reshape(-1) for tensor in tensors]
    return parts[0] if len(parts) == 1 else cat(parts)


def unpack(flat: Tensor, targets: Sequence[Tensor]) -> None:
    """Undo `packed`, into existing tensors."""
    for target, part in zip(targets, flat.split([x.numel() for x in targets]), strict=True):
        target.detach().copy_(part.view(target.shape))
