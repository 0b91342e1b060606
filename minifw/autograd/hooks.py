"""The hooks on a node. `hook_calls.py` runs them."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from minifw.autograd.grad_mode import thread

if TYPE_CHECKING:
    from minifw._tensor import Tensor
    from minifw.autograd.graph import Node, Walk


def refuse_within_vmap(action: str) -> None:
    """For what would watch only the examples' tape, and so miss a backward pass after the vmap."""
    if any(mode.batches for mode in thread.modes):
        raise RuntimeError(f"vmap: {action} cannot be used within it; use Tensor.register_hook")


class Hooks:
    """What watches one node: `functions` its tensor's gradient, `before` and `after` its turn."""

    def __init__(self) -> None:
        self.functions: dict[int, Callable[[Tensor], Tensor | None]] = {}
        self.before: dict[int, Callable[..., Any]] = {}
        self.after: dict[int, Callable[..., Any]] = {}
        self.retainer: weakref.ref[Tensor] | None = None  # the tensor that asked to `retain_grad`

    @staticmethod
    def of(node: Node) -> Hooks:
        """The node's hooks, which it gets when they are first asked for."""
        if node.hooks is None:
            node.hooks = Hooks()
        return node.hooks

    def prepare(self, walk: Walk) -> None:
        """Called before the node's turn, for subclasses that have taken what it saved."""


class RemovableHandle:
    """Takes a hook off again: by `remove()`, or at the end of a `with` block."""

    _ids = itertools.count()

    def __init__(self, hooks: dict[int, Any], hook: Any) -> None:
        self._hooks, self.id = hooks, next(self._ids)
        hooks[self.id] = hook

    def remove(self) -> None:
        """Stop calling the hook."""
        self._hooks.pop(self.id, None)

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()
