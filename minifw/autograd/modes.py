"""The stack of modes: what watches a thread's ops, or takes them over.

Every value that is computed from a tensor comes from an op, and every op passes the modes. So a
mode sees the whole of a computation, and is told wherever a value leaves it for the host.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import TYPE_CHECKING, Any, Self

from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import Node, Shares, TensorBase, Value, computed
from minifw.backends.arrays import Array, is_meta

if TYPE_CHECKING:
    from minifw._tensor import Tensor
    from minifw.autograd.function import Function
    from minifw.autograd.op import Op


class Mode:
    """Stands on the stack within a `with` block, or between `start` and `stop`."""

    # If not, a fused op runs as the ops that define it, and a gradient kernel as its rule.
    keeps_fused_kernels = True
    # If so, a backward pass computes with Tensors. If not, the mode sees only the turns of its
    # nodes, and the pass stays on arrays, just as it runs when nothing watches.
    sees_every_op = True
    casts_floats = False  # if so, an op that needs one dtype may be given several floating ones
    transforms = False  # if so, tensors stand for batches or have tangents: see `func/`
    batches = False  # whether it is a vmap
    needs_tape = False  # whether what it keeps beside the tensors, such as a tangent, requires grad
    lowest = False  # one that measures time must not count that of the others

    def op(self, op: type[Op], args: tuple[Any, ...]) -> Any:
        """A call of a built-in op. Meanwhile only the modes beneath this one are on the stack."""
        return op.apply(*args)

    def function(
        self, function: type[Function], args: tuple[Any, ...], run: Callable[[], Any]
    ) -> Any:
        """A call of a user's Function. Here and below, the ops within `run` pass all the modes."""
        return run()

    def backward(self, node: Node, grad: Value, run: Callable[[], Shares]) -> Shares:
        """A node's turn in a backward pass."""
        return run()

    def deliver(self, node: Node, grad: Value, run: Callable[[], None]) -> None:
        """A finished gradient going into `.grad`, or to the caller of `autograd.grad`."""
        run()

    def span(self, name: str, phase: str, written: Any = ()) -> AbstractContextManager[Any]:
        """A context around a named block, which changes the tensors within `written`."""
        return nullcontext()

    def read(self, tensor: Tensor) -> None:
        """The tensor's values, or its memory, are about to be handed to something that is no op."""

    def has_tangent(self, tensor: Tensor) -> bool:
        """Whether the mode differentiates the tensor in forward mode."""
        return False

    def start(self) -> Self:
        """Go on the stack."""
        thread.modes = (self, *thread.modes) if self.lowest else (*thread.modes, self)
        return self

    def stop(self) -> None:
        """Leave the stack, from wherever in it."""
        thread.modes = tuple(other for other in thread.modes if other is not self)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()


def intercept(op: type[Op], args: tuple[Any, ...]) -> Any:
    """Hand a call to the topmost mode."""
    stack = thread.modes
    thread.modes = stack[:-1]
    try:
        return stack[-1].op(op, args)
    finally:
        thread.modes = stack


def surrounded(event: str, work: Callable[..., Any], *args: Any) -> Any:
    """`work(*args)`, within each mode's method of that name, which gets the first two arguments."""
    run = functools.partial(work, *args)
    for mode in thread.modes:
        run = functools.partial(getattr(mode, event), *args[:2], run)
    return run()


def marked(name: str, phase: str = "", written: Any = ()) -> AbstractContextManager[Any]:
    """A block that the modes get to know under that name."""
    if not thread.modes:
        return nullcontext()
    spans = ExitStack()
    for mode in reversed(thread.modes):
        spans.enter_context(mode.span(name, phase, written))
    return spans


def handed_out(tensor: Any) -> Array:
    """The array of a tensor, for a reader that is no op: Python, a file, or another library."""
    for mode in thread.modes:
        mode.read(tensor)
    return tensor._array


def every_op_is_seen() -> bool:
    """Whether some mode has to be shown even the work that could be done on arrays."""
    return bool(thread.modes) and any(mode.sees_every_op for mode in thread.modes)


def may_fuse() -> bool:
    """Whether all the modes keep the fused kernels."""
    return not thread.modes or all(mode.keeps_fused_kernels for mode in thread.modes)


def by_kernel(kernel: Callable[..., Any], grad: Value, *saved: Any) -> Any:
    """What a gradient kernel gives, or `NotImplemented`, as always in a recorded pass."""
    if not isinstance(grad, TensorBase):
        return kernel(grad, *saved)
    serves = may_fuse() and not thread.recording and not is_meta(grad._array)
    return computed(kernel, grad, *saved) if serves else NotImplemented
