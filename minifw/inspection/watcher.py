"""What the profiler and anomaly detection share."""

from __future__ import annotations

from typing import Any

from minifw.autograd.modes import Mode
from minifw.core.temporary import swapped


class Watcher(Mode):
    """A mode that changes nothing, not even how a backward pass runs."""

    sees_every_op = False
    is_within = False  # a block that counts as one op, such as a user's Function

    def taking_whole(self, wanted: bool = True) -> Any:
        """A block, or a decorated function, whose own ops are not to be reported."""
        return swapped(self, "is_within", wanted)
