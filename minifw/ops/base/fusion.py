"""Compositions of ops that have one kernel for their value and one for their gradients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from minifw.autograd import engine
from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import Value, as_tensor, is_tensor, unwrap, wrap
from minifw.autograd.modes import may_fuse
from minifw.autograd.op import Op
from minifw.backends import kernels
from minifw.backends.arrays import Array

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Fused(Op):
    """An op that `composed` defines, in terms of other ops.

    The kernel of the op's name gives the value and a memo, and `<name>_gradients` takes the
    gradient, `needs`, the memo and the arguments. Where they do not serve, and for derivatives of
    higher order, the composition runs instead. So the calculus is never written for Tensors.
    """

    outputs, may_decline = ("output", "memo"), True

    @staticmethod
    def composed(*args: Any) -> Tensor:
        """The op's meaning, and its kernels' reference."""
        raise NotImplementedError

    @classmethod
    def attempt(cls, *args: Any) -> Tensor | None:
        """The result from the kernel, or None."""
        result = cls.apply(*args) if may_fuse() else NotImplemented
        return None if result is NotImplemented else result[0]

    @classmethod
    def run(cls, *args: Any) -> Tensor:
        """The result, by the faster way that serves these arguments."""
        result = cls.attempt(*args)
        return cls.composed(*args) if result is None else result

    def forward(self, *args: Any) -> Any:
        return kernels.fused(self.name, *args)

    @classmethod
    def outline(cls, *values: Any) -> Any:
        return NotImplemented

    def fused_backward(self, grad: Array, needs: Sequence[bool], *saved: Any) -> Any:
        return kernels.fused(f"{self.name}_gradients", grad, needs, *saved)

    def backward(self, grad: Value, needs: Sequence[bool], memo: Any, *args: Any) -> Any:
        recorded = thread.recording
        outer = thread.switch(True, False)
        try:
            inputs = [_own_node(*pair, recorded) for pair in zip(args, needs, strict=True)]
            wanted = [x for x, needed in zip(inputs, needs, strict=True) if needed]
            grads = engine.grad(
                self.composed(*inputs), wanted, as_tensor(grad), create_graph=recorded
            )
        finally:
            thread.switch(*outer)
        found = iter(grads if is_tensor(grad) else map(unwrap, grads))
        return [next(found) if needed else None for needed in needs]


def _own_node(argument: Any, needed: bool, recorded: bool) -> Any:
    """A tensor whose gradient is this argument's share alone, even if it is given twice."""
    if not recorded and hasattr(array := unwrap(argument), "strides"):
        return wrap(array).requires_grad_(needed)
    return argument.reshape(argument.shape) if needed else argument
