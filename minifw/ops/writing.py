"""Writing into existing tensors: assignment, in-place ops and `out=`."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

import numpy as np

from minifw import dtypes
from minifw.autograd import locks, views
from minifw.autograd.grad_mode import mode
from minifw.autograd.graph import Value, is_tensor, next_rank
from minifw.autograd.op import Op, protect_saved
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array
from minifw.backends.dispatch import quietly
from minifw.layout import Size, preserve_format
from minifw.limits import finfo
from minifw.ops.arguments import Operand, array_of, number_of
from minifw.ops.conversion import Clone, cast, detach, move
from minifw.slips import warn

if TYPE_CHECKING:
    from minifw._tensor import Tensor

_Arguments = ParamSpec("_Arguments")


class Assign(Op):
    """target[index] = value. It writes into its argument, so only `write` applies it."""

    def forward(self, target: Array, value: Array, *index: Any) -> Array:
        if index[-1] is ...:  # which only the index of a view has
            kernels.assign(target[index], value)
        else:
            kernels.assign_at(target, index, value)
        return target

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


class AddAt(Op):
    """target[index] += values, counting repeats. Like `Assign`, it is applied by `write`."""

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
    if is_tensor(value):
        value = move(cast(value, target.dtype), target.device)
    # An index that is about to be overwritten has to outlive the write.
    index = tuple(i.clone() if is_tensor(i) and i._counter is target._counter else i for i in index)
    with locks.memory:
        node = op.apply(written, value, *index)._node
    views.mark_written(name, written)
    if node is not None:
        views.rebase(written, node)
    return target


def _part_of_expanded(
    name: str, target: Tensor, value: Operand, index: tuple[Any, ...]
) -> tuple[Tensor, tuple[Any, ...]]:
    """The same write as one to a whole view, since a write to one copy reaches the others too."""
    by_tensors = any(hasattr(item, "shape") for item in index)
    if not by_tensors:
        target, index = target[index], (...,)
    if is_tensor(value) or (by_tensors and mode.recording and target.requires_grad):
        _check_no_repeats(name, target)
    return target, index


def _check_no_repeats(name: str, target: Tensor) -> None:
    if arrays.has_repeats(target._array):
        raise RuntimeError(
            f"{name}: more than one element of the written-to tensor refers to a single memory "
            "location; clone() it first"
        )


def scalar_for(name: str, value: Any, dtype: dtypes.dtype) -> float:
    """A number that can be stored in that dtype."""
    number = number_of(name, "the value", value)
    if dtype.is_floating_point and abs(number) > 6e4 and finfo(dtype).max < abs(number) < math.inf:
        raise _overflow_error(name, number, dtype)
    if dtype._category is not dtypes.Category.INTEGER:
        return number
    limits = np.iinfo(dtype._numpy)
    # As in PyTorch, a negative number wraps round in uint8.
    if not (limits.min or -limits.max) <= number <= limits.max:
        raise _overflow_error(name, number, dtype)
    return int(number) if dtype.is_signed else int(number) & limits.max


def _overflow_error(name: str, number: float, dtype: dtypes.dtype) -> RuntimeError:
    return RuntimeError(f"{name}: {number} cannot be converted to {dtype._name} without overflow")


def filler_for(name: str, value: Any, dtype: dtypes.dtype, count: int) -> float:
    """`scalar_for`, for that many elements. As in PyTorch, a single half may become infinite."""
    lenient = count == 1 and dtype.is_floating_point and dtype.itemsize == 2
    return scalar_for(name, value, dtypes.float64 if lenient else dtype)


def add_at(input: Tensor, index: tuple[Any, ...], values: Operand) -> Tensor:
    """input[index] += values, for an index that is known to be valid."""
    return write("add_at", AddAt, input, values, *index)


def copy_(input: Tensor, src: Operand, non_blocking: bool = False) -> Tensor:
    """Overwrite the elements with those of `src`: broadcast, cast and moved as needed."""
    if not is_tensor(src):
        return fill_(input, src)
    if src._array.ndim > input._array.ndim:
        Assign.explain_failure(input._array, src._array, ...)
    return write("copy_", Assign, input, src, ...)


def fill_(input: Tensor, value: Operand) -> Tensor:
    """Set every element to a number, or to a 0-d tensor."""
    if not is_tensor(value):
        value = filler_for("fill_", value, input.dtype, input._array.size)
    elif value._array.ndim:
        raise RuntimeError(f"fill_: the value must be 0-d, but has shape {list(value.shape)}")
    return write("fill_", Assign, input, value, ...)


def zero_(input: Tensor) -> Tensor:
    """Set every element to zero."""
    return write("zero_", Assign, input, 0, ...)


def _check_fits(name: str, result: Tensor, target: Tensor) -> None:
    if not dtypes.can_cast(result.dtype, target.dtype):
        raise RuntimeError(
            f"{name}: result type {result.dtype._name} can't be cast to the desired output type "
            f"{target.dtype._name}"
        )
    if result.device != target.device:
        raise RuntimeError(f"{name}: cannot write a result on {result.device} to {target.device}")
    if result._array.shape != target._array.shape:
        raise RuntimeError(
            f"{name}: the result's shape {list(result.shape)} doesn't match the shape "
            f"{list(target.shape)} of the tensor that it is written to"
        )


def in_place(
    function: Callable[Concatenate[Tensor, _Arguments], Tensor],
) -> Callable[Concatenate[Tensor, _Arguments], Tensor]:
    """The form of an op, such as `add_`, that leaves its result in its first argument."""
    name = f"{function.__name__}_"

    @functools.wraps(function)
    def method(input: Tensor, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Tensor:
        array_of(name, input)
        start = next_rank()
        result = function(input, *args, **kwargs)
        if result is input:
            return input
        _check_fits(name, result, input)
        result = cast(result, input.dtype)
        if result._node is None:  # if the input has a history, it must now lead to zeros
            return write(name, Assign, input, result, ...)
        views.check_writable(name, input, source_requires_grad=True)
        _check_no_repeats(name, input)
        protect_saved(result, input, start)
        with locks.memory:
            quietly(kernels.assign, input._array, result._array)
        views.mark_written(name, input)
        views.rebase(input, result._node)
        return input

    method.__name__ = method.__qualname__ = name
    method.__doc__ = f"`{function.__name__}`, in place."
    return method


def deliver(name: str, result: Tensor, out: Tensor | None) -> Tensor:
    """The result itself, or `out` with the result written into it. It is resized to fit."""
    if out is None:
        return result
    empty = array_of(name, out).size == 0
    if mode.recording and (result.requires_grad or out.requires_grad):
        raise RuntimeError(
            f"{name}: functions with out=... arguments don't support automatic differentiation, "
            "but one of the arguments requires grad"
        )
    if out.shape != result.shape and dtypes.can_cast(result.dtype, out.dtype):
        if not empty:
            warn(f"{name}: out has shape {list(out.shape)}, and is resized to {list(result.shape)}")
        _resize(out, result.shape)
    _check_fits(name, result, out)
    return write(name, Assign, out, detach(result), ...)


def _resize(tensor: Tensor, shape: Size) -> None:
    """It stays on its memory if that has room, as the tensors that share it expect."""
    if tensor.is_contiguous() and shape.numel() <= tensor.numel():
        tensor._array = tensor._array.reshape(-1)[: shape.numel()].reshape(shape)
    else:
        tensor.data = tensor.new_empty(shape)
