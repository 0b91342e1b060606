"""Brings the operands of an elementwise op to one dtype and one device, by PyTorch's rules."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd.graph import SparseValue, TensorBase, constant, is_tensor
from minifw.backends import arrays
from minifw.backends.cuda.runtime import holds
from minifw.core import devices, dtypes
from minifw.ops.base.arguments import Operand, array_of, check_numeric, common_shape, floats_of
from minifw.ops.base.casting import cast, move

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def is_operand(value: Any) -> bool:
    """Whether the value is a tensor, a number, or an array."""
    return isinstance(value, (TensorBase, int, float, complex, np.ndarray, np.generic)) or holds(
        value
    )


def as_operand(op: str, value: Any) -> Any:
    """A tensor or a Python number. NumPy's scalars count as numbers, and arrays as tensors."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, SparseValue):
        return value.to_dense()
    if isinstance(value, np.ndarray) or holds(value):
        dtypes.of_array(value)
        # A copy, as a later write to the array would go unnoticed.
        return constant("tensor", arrays.device_of(value), lambda xp: xp.array(value))
    if not is_operand(value):
        raise TypeError(f"{op}: expected a Tensor or a number, but got {type(value).__name__}")
    return value


def common_dtype(operands: Sequence[Operand]) -> dtypes.dtype:
    """Tensors with axes decide; 0-d tensors, and then numbers, count if of a higher category."""
    tiers: tuple[list[dtypes.dtype], ...] = ([], [], [])
    for operand in operands:
        if is_tensor(operand):
            tiers[operand._array.ndim == 0].append(operand.dtype)
        else:
            tiers[2].append(dtypes.of_number(operand))  # type: ignore[arg-type]
    result, *weaker = (functools.reduce(dtypes.promote_types, tier) for tier in tiers if tier)
    for dtype in weaker:
        if dtype._category > result._category:
            result = result.to_complex() if result.is_floating_point else dtype
    return result


def convert(operands: Sequence[Operand], dtype: dtypes.dtype) -> list[Operand]:
    """The operands in `dtype`. A 0-d tensor on the CPU joins the others on their GPU."""
    places = [operand.device for operand in operands if is_tensor(operand)]
    gpu = next((device for device in places if device is not devices.CPU), None)
    converted: list[Operand] = []
    for operand in operands:
        if not is_tensor(operand):
            converted.append(_number_in(operand, dtype))  # type: ignore[arg-type]
        elif gpu is not None and operand._array.ndim == 0 and arrays.is_host(operand._array):
            converted.append(move(cast(operand, dtype), gpu))
        else:
            converted.append(cast(operand, dtype))
    return converted


def _number_in(number: float, dtype: dtypes.dtype) -> float:
    if dtype.is_floating_point:
        return float(number)
    return np.asarray(number).astype(dtype._numpy).item()  # wraps round, as PyTorch does


def scalar_tensor(value: Operand, dtype: dtypes.dtype, device: devices.device) -> Tensor:
    """A number as a 0-d tensor; a tensor as it is."""
    if is_tensor(value):
        return value
    return constant("full", device, lambda xp: xp.full((), value, dtype._numpy))


def promote_floats(
    op: str, *tensors: Tensor, takes_integers: bool = False, takes_complex: bool = False
) -> tuple[list[Tensor], dtypes.dtype]:
    """Operands that broadcast, in the dtype to compute in; and the dtype of the result."""
    shapes = [array_of(op, tensor).shape for tensor in tensors]
    if len(set(shapes)) > 1:
        common_shape(op, *shapes)
    dtype = common_dtype(list(tensors))
    if dtype.is_complex and not takes_complex:
        raise RuntimeError(f"{op}: is not defined for {dtype._name}; take the .real or .abs()")
    if not dtype._is_inexact:
        (check_numeric if takes_integers else floats_of)(op, tensors[0])
        dtype = dtypes.get_default_dtype()
    working = dtypes.float32 if dtype.itemsize == 2 else dtype
    return [cast(tensor, working) for tensor in tensors], dtype
