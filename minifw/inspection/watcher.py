"""What the profiler and anomaly detection share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from minifw.autograd.modes import Mode


class Watcher(Mode):
    """A mode that changes nothing, not even how a backward pass runs."""

    sees_every_op = False
    is_within = False  # a block that counts as one op, such as a user's Function

    @contextmanager
    def taking_whole(self, wanted: bool = True) -> Iterator[None]:
        """A block, or a decorated function, whose own ops are not to be reported."""
        outer, self.is_within = self.is_within, wanted
        try:
            yield
        finally:
            self.is_within = outer
