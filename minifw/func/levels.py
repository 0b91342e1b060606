"""What the modes of `vmap` and of forward differentiation have in common."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import is_tensor, tensors_in, unwrap, wrap
from minifw.autograd.modes import Mode
from minifw.core.temporary import swapped
from minifw.ops.base.aliasing import Alias, without_node


class Level(Mode):
    """One call of a transform. An inner one stands higher, and works through those beneath it."""

    transforms, keeps_fused_kernels = True, False

    def beneath(self) -> AbstractContextManager[None]:
        """A block in which only the modes beneath this one are on the stack, as in `op`."""
        return swapped(thread, "modes", thread.modes[: thread.modes.index(self)])

    def is_overtaken(self, values: Iterable[Any]) -> bool:
        """Whether an inner vmap maps over any of them. This level then sees only their wholes."""
        inner = thread.modes[thread.modes.index(self) + 1 :]
        return any(getattr(unwrap(x), "level", None) in inner for x in values)


def tracked(value: Any, wanted: bool = True) -> Any:
    """An argument that the tape can save, with the same tangents, and if wanted its own node."""
    value = value.clone() if is_tensor(value) and value.is_inference() else value
    if not wanted:
        return value
    if not value.requires_grad:
        return without_node(value).requires_grad_()
    return wrap(value._array, Alias.apply(value)._node, value._counter)


def untape(result: Any) -> None:
    """Take new tensors off the tape, and their wholes off theirs. Their tangents stay."""
    for tensor in tensors_in(result):
        tensor._node = tensor._view = None
        untape(getattr(tensor._array, "whole", None))
