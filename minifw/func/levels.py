"""What the modes of `vmap` and of forward differentiation have in common."""

from __future__ import annotations

from contextlib import AbstractContextManager

from minifw.autograd.grad_mode import thread
from minifw.autograd.modes import Mode
from minifw.core.temporary import swapped


class Level(Mode):
    """One call of a transform. An inner one stands higher, and works through those beneath it."""

    transforms, keeps_fused_kernels = True, False

    def beneath(self) -> AbstractContextManager[None]:
        """A block in which only the modes beneath this one are on the stack, as in `op`."""
        return swapped(thread, "modes", thread.modes[: thread.modes.index(self)])
