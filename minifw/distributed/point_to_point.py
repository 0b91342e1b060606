"""Tensors that go from one rank to one other. They are written unseen by autograd."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from minifw._tensor import Tensor
from minifw.distributed.membership import ProcessGroup, for_members, world
from minifw.distributed.sending import Post, Receive, packed, unpack

if TYPE_CHECKING:
    from minifw.distributed.message import Message

_Group = ProcessGroup | None

OWN_TAG = -1  # for minifw's own messages, which no program's `recv` can take


class Transfer:
    """What `isend` and `irecv` return. A received tensor has its values once this has finished."""

    def __init__(
        self, ranks: ProcessGroup, tensor: Tensor, sends: bool, peer: int | None, tag: int
    ) -> None:
        values, self._target = (
            packed("send" if sends else "recv", [tensor]),
            None if sends else tensor,
        )
        self._message: Message
        (self._message,) = Post.apply(values, ranks._channel, sends, peer, tag - OWN_TAG)
        self._is_done = False

    def wait(self, timeout: Any = None) -> bool:
        """Finish the transfer. It fails after `timeout`, a timedelta, or else the group's."""
        if not self._is_done:
            self._message.timeout = timeout.total_seconds() if timeout else None
            values, self._is_done = Receive.apply(self._message), True
            if self._target is not None:
                unpack(values, [self._target])
        return True

    def is_completed(self) -> bool:
        """Finish the transfer if that takes no waiting, and say whether it did."""
        return self._message.has_arrived() and self.wait()


def _begin(
    kind: str, tensor: Tensor, peer: int | None, group: _Group, tag: int, place: int | None
) -> Transfer:
    ranks, sends = world(kind, group), kind == "send"
    is_anyone = not sends and peer is None and place is None
    place = None if is_anyone else ranks._place_of(kind, peer, place)
    if place == ranks.rank() or ranks.size() == 1 or tag < 0:
        raise ValueError(
            f"{kind}: needs another rank than this one, and a tag >= 0, but got {peer} and {tag}"
        )
    return Transfer(ranks, tensor, sends, place, tag)


@for_members
def isend(
    tensor: Tensor,
    dst: int | None = None,
    group: _Group = None,
    tag: int = 0,
    group_dst: int | None = None,
) -> Transfer:
    """Begin a `send`. The tensor is copied at once, and may be changed."""
    return _begin("send", tensor, dst, group, tag, group_dst)


@for_members
def irecv(
    tensor: Tensor,
    src: int | None = None,
    group: _Group = None,
    tag: int = 0,
    group_src: int | None = None,
) -> Transfer:
    """Begin a `recv`."""
    return _begin("recv", tensor, src, group, tag, group_src)


@for_members
def send(
    tensor: Tensor,
    dst: int | None = None,
    group: _Group = None,
    tag: int = 0,
    group_dst: int | None = None,
) -> None:
    """Pass the tensor to rank `dst`, and wait until that receives it."""
    _begin("send", tensor, dst, group, tag, group_dst).wait()


def recv(
    tensor: Tensor,
    src: int | None = None,
    group: _Group = None,
    tag: int = 0,
    group_src: int | None = None,
) -> int:
    """Fill the tensor with what rank `src`, or any, sends next with that tag. Returns the sender.

    Outside the group, that is -1.
    """
    transfer = irecv(tensor, src, group, tag, group_src)
    return transfer._message.sender if transfer and transfer.wait() else -1
