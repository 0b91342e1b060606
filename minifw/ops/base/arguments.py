"""Reading and checking the arguments that many ops share."""

from __future__ import annotations

import operator
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import TensorBase
from minifw.backends import arrays
from minifw.backends.arrays import Array, Shape
from minifw.ops.base.aliasing import is_differentiated

if TYPE_CHECKING:
    from minifw._tensor import Tensor

Operand: TypeAlias = "Tensor | float"
Dims: TypeAlias = int | Sequence[int] | None
Ints: TypeAlias = int | Sequence[int]


def array_of(op: str, tensor: Any) -> Array:
    """The array of an argument that has to be a tensor."""
    if isinstance(tensor, TensorBase):
        return tensor._array
    hint = "; convert it with minifw.as_tensor" if isinstance(tensor, (np.ndarray, list)) else ""
    raise TypeError(f"{op}: expected a Tensor, but got {type(tensor).__name__}{hint}")


def check_tensors(op: str, *arguments: Any) -> None:
    """Refuse any argument that is not a tensor."""
    for argument in arguments:
        array_of(op, argument)


def floats_of(op: str, tensor: Any) -> Array:
    """The array of an argument that has to be a floating-point tensor."""
    array = array_of(op, tensor)
    if not arrays.is_float(array):
        raise RuntimeError(
            f"{op}: needs a floating-point tensor, but got {array.dtype}; convert it with "
            + (".real or .abs()" if arrays.is_complex(array) else ".float()")
        )
    return array


def inexact_of(op: str, tensor: Any) -> Array:
    """`floats_of`, for an op that takes complex tensors too."""
    return tensor._array if arrays.is_complex(array_of(op, tensor)) else floats_of(op, tensor)


def floating(op: str, tensor: Tensor) -> Tensor:
    """The argument itself, which has to be a floating-point tensor."""
    floats_of(op, tensor)
    return tensor


def check_numeric(op: str, tensor: Tensor) -> None:
    """Refuse a bool tensor."""
    if array_of(op, tensor).dtype.kind == "b":
        raise RuntimeError(f"{op}: is not defined for bool; convert it with .to()")


def check_real(op: str, tensor: Tensor) -> None:
    """Refuse a complex tensor."""
    if arrays.is_complex(array_of(op, tensor)):
        raise RuntimeError(
            f"{op}: is not defined for {tensor.dtype._name}; take its .real or .abs()"
        )


def check_same_dtype(op: str, **tensors: Tensor | None) -> None:
    """Refuse operands of different dtypes, for the ops that do not promote."""
    found = {name: array_of(op, t).dtype for name, t in tensors.items() if t is not None}
    if len(set(found.values())) > 1 and not (
        any(mode.casts_floats for mode in thread.modes)
        and all(dtype.kind in "fVc" for dtype in found.values())
    ):
        listed = ", ".join(f"{name} is {dtype}" for name, dtype in found.items())
        raise RuntimeError(f"{op}: needs operands of the same dtype, but {listed}; use .to(dtype)")


def check_choice(
    op: str, name: str, value: Any, choices: Collection[Any], error: type[Exception] = RuntimeError
) -> None:
    """Refuse a setting that is not among the choices."""
    if value not in choices:
        raise error(f"{op}: {name} must be one of {list(choices)}, not {value!r}")


def check_not_negative(op: str, name: str, number: float) -> None:
    """Refuse a setting that is below zero, or NaN."""
    if not number >= 0:
        raise RuntimeError(f"{op}: {name} must not be negative, but is {number}")


def check_least_rank(op: str, tensor: Tensor, least: int) -> None:
    """Refuse a tensor with fewer axes."""
    if array_of(op, tensor).ndim < least:
        raise RuntimeError(f"{op}: needs at least {least} dimensions, but got {list(tensor.shape)}")


def number_of(op: str, name: str, value: Any) -> float:
    """A static real number. A tensor is read, unless that would lose its gradient."""
    if isinstance(number := scalar_of(op, name, value), complex):
        raise RuntimeError(f"{op}: {name} must be a real number, but is {number}")
    return number


def scalar_of(op: str, name: str, value: Any) -> Any:
    """`number_of`, where the number may be complex."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, (int, float, complex)):
        return value
    tensor: Any = value
    if isinstance(value, TensorBase) and value._array.size == 1 and not is_differentiated(tensor):
        return tensor.item()
    kind = "a tensor with several elements or a gradient" if isinstance(value, TensorBase) else None
    raise TypeError(f"{op}: {name} must be a number, but is {kind or type(value).__name__}")


def axis_of(op: str, dim: int, ndim: int) -> int:
    """`dim` counted from the front. A 0-d tensor accepts 0 and -1, as if it had one axis."""
    rank = ndim or 1
    dim = operator.index(dim)
    if not -rank <= dim < rank:
        raise IndexError(
            f"{op}: dimension out of range (expected to be in range of [{-rank}, {rank - 1}], "
            f"but got {dim})"
        )
    return dim % rank


def axes_of(op: str, dims: Dims, ndim: int) -> tuple[int, ...]:
    """The distinct axes that `dims` names. None, or an empty list, names them all."""
    if dims is None:
        return tuple(range(ndim))
    listed = dims if isinstance(dims, Iterable) else (dims,)
    axes = tuple([axis_of(op, dim, ndim) for dim in listed])
    if len(set(axes)) < len(axes):
        raise RuntimeError(f"{op}: dims {list(listed)} name one dimension several times")
    return axes if axes and ndim else tuple(range(ndim))


def ints_of(op: str, given: Sequence[Any]) -> Shape:
    """Integers that were passed either one by one or as a single sequence."""
    if len(given) == 1 and isinstance(given[0], (tuple, list)):
        given = given[0]
    try:
        return tuple(map(operator.index, given))
    except TypeError:
        raise TypeError(f"{op}: expected integers, but got {list(given)}") from None


def common_shape(op: str, *shapes: Sequence[int]) -> Shape:
    """The shape that all of these broadcast to."""
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(str(list(shape)) for shape in shapes)
        raise RuntimeError(f"{op}: shapes {listed} do not broadcast") from None


def stretches_to(shape: Sequence[int], target: Sequence[int]) -> bool:
    """Whether the shape broadcasts to the target, without changing that."""
    sizes = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (1, full) for size, full in sizes)


def per_axis(op: str, name: str, given: Ints, count: int, least: int) -> tuple[int, ...]:
    """A setting for each of `count` axes, from one that may be given once for all."""
    values = ints_of(op, (given,))
    if len(values) not in (1, count) or min(values) < least:
        raise RuntimeError(
            f"{op}: {name} must be one or {count} integers of at least {least}, but is {given}"
        )
    return values * count if len(values) == 1 else values
