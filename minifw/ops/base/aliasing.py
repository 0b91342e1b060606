"""Other tensors on the same memory, and what ops have to know of the function transforms."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import Value, wrap
from minifw.autograd.op import Op, ViewOp
from minifw.backends.arrays import Array
from minifw.backends.stand_in import StandIn

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Alias(ViewOp):
    def forward(self, x: Array) -> Array:
        return x[...]

    def backward(self, grad: Value) -> Value:
        return grad


class Detach(Op):
    """Under a transform, a tensor has more to lose than its node: a tangent, or a whole's node."""

    takes_any_dtype = True

    def forward(self, x: Array) -> Array:
        return x[...]


class BatchedLike(Alias):
    """x, repeated for the examples of each vmap that the model belongs to."""

    mixes_devices = True

    def forward(self, x: Array, model: Array) -> Array:
        return x[...]


def without_node(tensor: Tensor) -> Tensor:
    """`detach` for the tape alone. To a transform, it is the same tensor."""
    return wrap(tensor._array, None, tensor._counter)


def batched_like(tensor: Tensor, model: Any) -> Tensor:
    """A view that each vmap of the model maps over too. It cannot be written to."""
    is_batched = type(getattr(model, "_array", None)) is StandIn
    return BatchedLike.apply(tensor, without_node(model)) if is_batched else tensor


def is_transformed() -> bool:
    """Whether a vmap or the forward mode is active."""
    return any(mode.transforms for mode in thread.modes)


def detached_array(tensor: Tensor) -> Array:
    """The array for a tensor on the same memory that no derivative passes through."""
    return (Detach.apply(tensor) if thread.modes and is_transformed() else tensor)._array


def is_differentiated(tensor: Tensor) -> bool:
    """Whether the tensor requires grad, or has a tangent."""
    return tensor.requires_grad or any(mode.has_tangent(tensor) for mode in thread.modes)


class Unbatched(RuntimeError):
    """Values that differ among a vmap's examples were bound for a tensor that those share.

    An op that made that tensor itself is given another try, in which nothing is shared.
    """

    def __init__(self, level: Any, message: str) -> None:
        super().__init__(message)
        self.level = level
