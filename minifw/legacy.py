"""Spellings from PyTorch's early years, which many programs still use."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

from minifw import dtypes
from minifw.autograd.graph import is_tensor
from minifw.ops.arguments import array_of
from minifw.ops.tensor_types import NAMES, TensorType, read_type

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def _tensor_type(dtype: dtypes.dtype, is_cuda: bool = False) -> TensorType:
    place = "a GPU" if is_cuda else "the CPU"
    attributes = {
        "__module__": "minifw.cuda" if is_cuda else "minifw",
        "__doc__": f"Makes {dtype._name} tensors on {place}, from data or from sizes.",
        "dtype": dtype,
        "is_cuda": is_cuda,
    }
    return TensorType(NAMES[dtype], (), attributes)


DoubleTensor = _tensor_type(dtypes.float64)
FloatTensor = _tensor_type(dtypes.float32)
HalfTensor = _tensor_type(dtypes.float16)
BFloat16Tensor = _tensor_type(dtypes.bfloat16)
LongTensor = _tensor_type(dtypes.int64)
IntTensor = _tensor_type(dtypes.int32)
ShortTensor = _tensor_type(dtypes.int16)
CharTensor = _tensor_type(dtypes.int8)
ByteTensor = _tensor_type(dtypes.uint8)
BoolTensor = _tensor_type(dtypes.bool)
CUDA_TYPES = {name: _tensor_type(dtype, is_cuda=True) for dtype, name in NAMES.items()}


def set_default_tensor_type(t: TensorType | str) -> None:
    """`set_default_dtype`, given a CPU type such as `minifw.DoubleTensor`, or its name."""
    dtype, is_cuda = read_type("set_default_tensor_type", t)
    if is_cuda:
        raise TypeError(
            "set_default_tensor_type: new tensors are on the CPU by default, always; pass "
            'device="cuda" where they are made'
        )
    dtypes.set_default_dtype(dtype)


class _AnyTensor(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return is_tensor(value)


class Variable(metaclass=_AnyTensor):
    """Gives a leaf tensor on the memory of `data`. Every tensor counts as an instance."""

    def __new__(cls, data: Tensor, requires_grad: bool = False, volatile: bool = False) -> Any:
        array_of("Variable", data)
        if volatile:
            warnings.warn("volatile has no effect; use `with minifw.no_grad():`", stacklevel=2)
        return data.detach().requires_grad_(requires_grad)
