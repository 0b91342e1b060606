"""Writing into existing tensors, and the numbers that they can hold."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd import locks, views
from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import Value, is_tensor
from minifw.autograd.op import LinearOp, Op
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array
from minifw.backends.cuda import runtime
from minifw.backends.dispatch import quietly
from minifw.core import dtypes
from minifw.core.dtypes import finfo
from minifw.core.layout import preserve_format
from minifw.ops.base.arguments import Operand, scalar_of
from minifw.ops.base.casting import Clone, Copying, cast, move
from minifw.ops.base.value_checks import Check

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Assign(Copying):
    """target[index] = value. It writes into its argument, so only `write` applies it."""

    writes = True

    def forward(self, target: Array, value: Array, *index: Any) -> Array:
        if index[-1] is ...:  # which only the index of a view has
            kernels.assign(target[index], value)
        else:
            kernels.assign_at(target, index, value)
        return target

    @classmethod
    def call_for(cls, args: Sequence[Any]) -> Sequence[Any]:
        target, value, *index = args
        is_apart = not (is_tensor(value) and arrays.overlap(target._array, value._array))
        if index[-1] is ... and is_apart and target._array.size < 1 << 12:
            if len(index) == 1 and not is_tensor(value):
                return np.ndarray.fill, target, value
            return operator.setitem, target, tuple(index), value
        return super().call_for(args)

    def backward_target(self, grad: Value, *index: Any) -> Value:
        return Assign.on(Clone.on(grad, preserve_format), 0, *index)

    def backward_value(self, grad: Value, *index: Any) -> Value:
        return grad[index]

    @classmethod
    def explain_failure(cls, target: Array, value: Array, *index: Any) -> None:
        raise RuntimeError(
            f"cannot assign a value of shape {list(np.shape(value))} to elements of shape "
            f"{list(target[index].shape)}"
        ) from None


class AddAt(LinearOp):
    """target[index] += values, counting repeats. Like `Assign`, it is applied by `write`."""

    writes = True

    def forward(self, target: Array, values: Array, *index: Any) -> Array:
        kernels.scatter_add(target, index, values)
        return target

    def backward_target(self, grad: Value) -> Value:
        return grad

    def backward_values(self, grad: Value, *index: Any) -> Value:
        return grad[index]


def write(name: str, op: type[Op], target: Tensor, value: Operand, *index: Any) -> Tensor:
    """Apply an op that writes `value` into `target`, and give the target its new history."""
    written = target
    if arrays.has_repeats(target._array):
        written, index = _part_of_expanded(name, target, value, index)
    views.check_writable(name, written, is_tensor(value) and value.requires_grad)
    if is_tensor(value) and not are_alike(value._array, target._array):
        value = move(cast(value, target.dtype), target.device)
    if index and index[-1] is not ...:  # one that is about to be overwritten has to outlive that
        own = target._counter
        index = tuple(i.clone() if is_tensor(i) and i._counter is own else i for i in index)
    with locks.memory:
        node = op.apply(written, value, *index)._node
    views.mark_written(name, written)
    if node is not None:
        views.rebase(written, node)
    return target


def are_alike(first: Array, second: Array) -> bool:
    """A quick test, which most calls pass: whether both are on the CPU and of one dtype."""
    return first.dtype is second.dtype and type(first) is type(second) is np.ndarray


class UpdateEach(Op):
    """Runs a kernel on a list of calls. In each, it writes to all but the first `reads` items."""

    writes = mixes_devices = takes_complex = True

    def forward(self, kernel: Callable[[Any], None], reads: int, width: int, *flat: Any) -> Any:
        with runtime.keeping_current_device():
            kernel([flat[start : start + width] for start in range(0, len(flat), width)])
        return ()

    @classmethod
    def targets(cls, args: tuple[Any, ...]) -> list[Tensor]:
        _, reads, width, *flat = args
        return [x for k in range(reads, width) for x in flat[k::width] if x is not None]

    @classmethod
    def title(cls, args: tuple[Any, ...]) -> str:
        return args[0].__name__.lstrip("_")


def update_each(name: str, kernel: Callable[[Any], None], reads: int, calls: list[Any]) -> None:
    """Apply `UpdateEach`. The tape does not record it, but notices the writes."""
    if calls:
        args = kernel, reads, len(calls[0]), *itertools.chain(*calls)
        with locks.memory:
            if thread.modes:
                UpdateEach.apply(*args)
            else:  # `apply` would look at each of the many arguments far more closely
                quietly(UpdateEach._forward, *map(getattr, args, itertools.repeat("_array"), args))
        for call in calls:
            for target in call[reads:]:
                if target is not None:
                    views.mark_written(name, target)


def _part_of_expanded(
    name: str, target: Tensor, value: Operand, index: tuple[Any, ...]
) -> tuple[Tensor, tuple[Any, ...]]:
    """The same write as one to a whole view, since a write to one copy reaches the others too."""
    by_tensors = any(hasattr(item, "shape") for item in index)
    if not by_tensors:
        target, index = target[index], (...,)
    if is_tensor(value) or (by_tensors and thread.recording and target.requires_grad):
        check_no_repeats(name, target)
    return target, index


def check_no_repeats(name: str, target: Tensor) -> None:
    """Refuse to write values to a tensor that has been expanded."""
    if arrays.has_repeats(target._array):
        raise RuntimeError(
            f"{name}: more than one element of the written-to tensor refers to a single memory "
            "location; clone() it first"
        )


def scalar_for(name: str, value: Any, dtype: dtypes.dtype) -> float:
    """A number that can be stored in that dtype."""
    number = scalar_of(name, "the value", value)
    if isinstance(number, complex) and not dtype.is_complex:
        if number.imag and dtype is not dtypes.bool:
            raise _overflow_error(name, number, dtype)
        number = abs(number) if number.imag else number.real
    if dtype.is_floating_point and abs(number) > 6e4 and finfo(dtype).max < abs(number) < math.inf:
        raise _overflow_error(name, number, dtype)
    if dtype._category is not dtypes.Category.INTEGER:
        return number
    limits = np.iinfo(dtype._numpy)
    # As in PyTorch, a negative number wraps round in uint8.
    if not (limits.min or -limits.max) <= number <= limits.max:
        raise _overflow_error(name, number, dtype)
    return int(number) if dtype.is_signed else int(number) & limits.max


def _overflow_error(name: str, number: complex, dtype: dtypes.dtype) -> RuntimeError:
    return RuntimeError(f"{name}: {number} cannot be converted to {dtype._name} without overflow")


def filler_for(name: str, value: Any, dtype: dtypes.dtype, count: int) -> float:
    """`scalar_for`, for that many elements. As in PyTorch, a single half may become infinite."""
    lenient = count == 1 and dtype.is_floating_point and dtype.itemsize == 2
    return scalar_for(name, value, dtypes.float64 if lenient else dtype)


def check_storable(name: str, value: Tensor, dtype: dtypes.dtype) -> None:
    """Refuse what `scalar_for` would, in a tensor of one element. A GPU is not made to wait."""
    if not value.is_cuda and value.dtype is not dtype:
        Check.apply(lambda array: scalar_for(name, array.item(), dtype), value)


def add_at(input: Tensor, index: tuple[Any, ...], values: Operand) -> Tensor:
    """input[index] += values, for an index that is known to be valid."""
    return write("add_at", AddAt, input, values, *index)
