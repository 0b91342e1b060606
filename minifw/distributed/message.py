"""An array on its way from one rank to another, through the host."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from minifw.backends import arrays
from minifw.backends.arrays import Array
from minifw.distributed.channel import Channel
from minifw.distributed.job import MPI

# A message is counted in blocks, as Open MPI counts in 32 bits. The first says what the rest holds.
_BLOCK_BYTES = 256
_BLOCK = MPI.BYTE.Create_contiguous(_BLOCK_BYTES).Commit()


class Message:
    """Begins to send an array, or to receive one like it. Calling this waits, and gives the array.

    A send is done only once it is being received, so that none is lost unnoticed.
    """

    def __init__(
        self, channel: Channel, like: Array, sends: bool, peer: int | None, tag: int
    ) -> None:
        self.timeout: float | None = None  # in place of the channel's
        self._like, self._what = like, "send" if sends else "recv"
        self._contents = f"{like.size} elements of {like.dtype.name}"
        self._blocks = np.empty((1 - like.nbytes // -_BLOCK_BYTES, _BLOCK_BYTES), np.uint8)
        self._values = self._blocks[1:].ravel()[: like.nbytes].view(like.dtype).reshape(like.shape)
        if sends:
            header = json.dumps([channel.members[channel.rank], self._contents])
            self._blocks[0] = np.frombuffer(header.ljust(_BLOCK_BYTES).encode(), np.uint8)
            self._values[...] = arrays.to_host(like)
        begin = channel._comm.Issend if sends else channel._comm.Irecv
        self._request: Any = begin(
            [self._blocks, _BLOCK], MPI.ANY_SOURCE if peer is None else peer, tag
        )
        places = {*range(channel.size)} - {channel.rank} if peer is None else {peer}
        peers = [channel.members[place] for place in places]
        self._finish = channel._finisher(self._what, [self._request], self._blocks, peers=peers)

    def has_arrived(self) -> bool:
        """Whether a call would return without waiting."""
        return self._request.Get_status()

    def __call__(self) -> Array:
        try:
            self._finish(self.timeout)
        except MPI.Exception as error:
            raise RuntimeError(
                f"{self._what}: the tensor has {self._contents}; was a larger one sent? "
                f"MPI says: {error}"
            ) from None
        self.sender, contents = json.loads(self._blocks[0].tobytes())
        if contents != self._contents:
            raise RuntimeError(
                f"recv: the tensor has {self._contents}, but rank {self.sender} has sent {contents}"
            )
        return (
            self._like
            if self._what == "send"
            else arrays.to_device(self._values, arrays.device_of(self._like))
        )
