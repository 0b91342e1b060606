"""In-place ops. Each runs its ordinary form, and leaves the result in its first argument."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from minifw.autograd import locks, views
from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import is_tensor, next_rank, wrap
from minifw.autograd.modes import Mode, may_fuse
from minifw.autograd.op import Op
from minifw.autograd.op_node import protect_saved
from minifw.backends import kernels, native
from minifw.backends.arrays import FLOAT32, Array
from minifw.ops.base.aliasing import is_transformed
from minifw.ops.base.arguments import array_of
from minifw.ops.base.casting import cast
from minifw.ops.base.results import check_fits
from minifw.ops.base.writing import Assign, are_alike, check_no_repeats, write

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class ApplyInPlace(Op):
    """x = op(x, *others), with no temporary if the op's native formula can write into x."""

    writes = True

    def forward(self, x: Array, op: type[Op], *others: Any) -> Array:
        if kernels.fused(op.name, x, *others, x) is NotImplemented:
            kernels.assign(x, op._forward(x, *others))
        return x

    @classmethod
    def title(cls, args: tuple[Any, ...]) -> str:
        return f"{args[1].name}_"


class _HoldingBack(Mode):
    """Puts off an op on the target, in case it is the only one: then its result needs no memory."""

    sees_every_op = False

    def __init__(self, target: Tensor) -> None:
        self.target, self.is_first = target, True
        self.held: Sequence[Any] = ()  # what stands for the result, the op, and its arguments

    def op(self, op: type[Op], args: tuple[Any, ...]) -> Any:
        is_first, self.is_first = self.is_first, False
        if is_first and op.minds_order and op.name in native.kernels and self._suits(args):
            self.held = wrap(self.target._array), op, args
            return self.held[0]
        self.catch_up()
        return op.apply(*args)

    def _suits(self, args: tuple[Any, ...]) -> bool:
        """Whether the result would be like the target, and have no history."""
        target = self.target._array
        return args[0] is self.target and all(
            are_alike(x._array, target)
            and target.shape[target.ndim - x._array.ndim :] == x._array.shape
            and not (thread.recording and x.requires_grad)
            for x in filter(is_tensor, args)
        )

    def catch_up(self) -> None:
        """Run the op after all."""
        if self.held:
            (result, op, args), self.held = self.held, ()
            result._array = op.apply(*args)._array

    def read(self, tensor: Tensor) -> None:
        self.catch_up()


def _may_hold_back(target: Tensor) -> bool:
    is_recorded = thread.recording and target.requires_grad
    return target._array.dtype is FLOAT32 and target.is_cpu and not is_recorded and may_fuse()


def overwrite(
    name: str, function: Callable[..., Tensor], input: Tensor, /, *args: Any, **kwargs: Any
) -> Tensor:
    """Call an op, and leave its result in its first argument."""
    array, start = array_of(name, input), next_rank()
    is_plain = not (thread.modes and is_transformed())  # else there are other tapes to think of
    # Hooks may keep what the op saves of its input as it is, and that is about to be overwritten.
    if not is_plain or (thread.on_save is not None and thread.recording):
        result = function(input.clone(), *args, **kwargs)
    elif _may_hold_back(input):
        with _HoldingBack(input) as mode:
            result = function(input, *args, **kwargs)
        if mode.held and result is mode.held[0]:
            check_no_repeats(name, input)
            views.check_writable(name, input, source_requires_grad=False)
            with locks.memory:
                ApplyInPlace.apply(input, mode.held[1], *mode.held[2][1:])
            views.mark_written(name, input)
            return input
        mode.catch_up()
    else:
        result = function(input, *args, **kwargs)
    if result is input:
        return input
    if result._array.shape != array.shape or not are_alike(result._array, array):
        check_fits(name, result, input)
        result = cast(result, input.dtype)
    if result._node is None or not is_plain:  # any history of the input must lead to zeros
        return write(name, Assign, input, result, ...)
    views.check_writable(name, input, source_requires_grad=True)
    check_no_repeats(name, input)
    protect_saved(result, input, start)
    with locks.memory:
        Assign.apply(input.detach(), result.detach(), ...)
    views.mark_written(name, input)
    views.rebase(input, result._node)
    return input
