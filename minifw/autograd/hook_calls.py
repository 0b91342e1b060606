"""Calling a node's hooks as a gradient passes it.

Other nodes may hold the same buffer, and a hook is free to write into what it gets: it gets copies.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from minifw.autograd.errors import check_like
from minifw.autograd.graph import Deferred, Node, Shares, Value, Walk, copy_of
from minifw.autograd.hooks import Hooks


def through_tensor_hooks(hooks: Hooks, grad: Value, walk: Walk) -> Value:
    """The gradient, as the hooks of the node's tensor leave it."""
    if not hooks.functions:
        return grad
    grad = copy_of(grad)
    for hook in list(hooks.functions.values()):
        if (result := walk.call_user(hook, grad)) is not None:
            check_like(result, grad, "a hook's result", "the gradient")
            grad = result
    return walk.value_of(grad)


def _through(
    hooks: dict[int, Any], grads: Iterable[Value], walk: Walk, *more: Any
) -> tuple[Any, ...]:
    """Gradients as Tensors, and as hooks that take a tuple of them leave them."""
    current = tuple(grad if grad is None else copy_of(grad) for grad in grads)
    for hook in list(hooks.values()):
        if (result := walk.call_user(hook, current, *more)) is None:
            continue
        if len(result) != len(current):
            raise RuntimeError(f"a hook returned {len(result)} gradients, but got {len(current)}")
        for new, old in zip(result, current, strict=True):
            if old is not None and new is not None:
                check_like(new, old, "a hook's result", "the gradient")
        current = tuple(
            None if old is None else new for new, old in zip(result, current, strict=True)
        )
    return current


def hooked_turn(
    node: Node, hooks: Hooks, grad: Value, walk: Walk, turn: Callable[[Value], Shares]
) -> Shares:
    """A node's turn, between the hooks of its `grad_fn`."""
    is_one = not isinstance(grad, list)
    outputs = _through(hooks.before, [grad] if is_one else grad, walk)
    values = [output if output is None else walk.value_of(output) for output in outputs]
    shares = [] if all(x is None for x in values) else list(turn(values[0] if is_one else values))
    return _after(node.inputs(), shares, hooks, outputs, walk) if hooks.after else shares


def _after(parents: Any, shares: list[Any], hooks: Hooks, outputs: Any, walk: Walk) -> Shares:
    """The shares, as the hooks that see them in the order of `next_functions` leave them."""
    given, shown = [], []
    for parent in parents:  # one parent may stand for several arguments
        position = next((k for k, pair in enumerate(shares) if pair[0] is parent), None)
        given.append(share := None if position is None else shares.pop(position)[1])
        shown.append(share.combine(parent, None, [share]) if isinstance(share, Deferred) else share)
    final = _through(hooks.after, shown, walk, outputs)
    for parent, share, old, new in zip(parents, given, shown, final, strict=True):
        if new is not None:  # only a sparse gradient is not copied, and so can be the same
            yield parent, share if new is old else walk.value_of(new.to_dense())
