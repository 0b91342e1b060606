"""Functions that are called with a gradient as it passes a node."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from minifw.autograd.errors import check_like
from minifw.autograd.graph import Node, Value, Walk, copy_of

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Hooks:
    """What watches the gradient of one node."""

    def __init__(self) -> None:
        self.functions: dict[int, Callable[[Tensor], Tensor | None]] = {}
        self.retainer: weakref.ref[Tensor] | None = None  # the tensor that asked to `retain_grad`

    @staticmethod
    def of(node: Node) -> Hooks:
        """The node's hooks, which it gets when they are first asked for."""
        if node.hooks is None:
            node.hooks = Hooks()
        return node.hooks

    def run(self, grad: Value, walk: Walk) -> Value:
        """The gradient, as the hooks leave it."""
        if not self.functions:
            return grad
        # Other nodes may hold the same buffer, and a hook is free to write into what it gets.
        grad = copy_of(grad)
        for hook in list(self.functions.values()):
            if (result := walk.call_user(hook, grad)) is not None:
                check_like(result, grad, "a hook's result", "the gradient")
                grad = result
        return walk.value_of(grad)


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
