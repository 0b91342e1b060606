"""Handing tensors to Python, NumPy and other array libraries, and taking them back."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from minifw import devices, dtypes
from minifw.autograd.grad_mode import mode
from minifw.autograd.graph import wrap
from minifw.backends import arrays
from minifw.backends.cuda import runtime
from minifw.backends.dispatch import quietly
from minifw.ops.creation import from_numpy

if TYPE_CHECKING:
    from minifw._tensor import Tensor

_DLPACK_CUDA = 2


def item(tensor: Tensor) -> Any:
    """The one element, as a Python number."""
    if tensor._array.size != 1:
        raise RuntimeError(
            f"a Tensor with {tensor._array.size} elements cannot be converted to Scalar"
        )
    return arrays.to_host(tensor._array).item()


def tolist(tensor: Tensor) -> Any:
    """The elements as nested lists of Python numbers."""
    return arrays.to_host(tensor._array).tolist()


def _refuse_to_lose_gradient(action: str, tensor: Tensor) -> None:
    if mode.recording and tensor.requires_grad:
        raise RuntimeError(
            f"can't call {action} on a Tensor that requires grad, as the result would be off the "
            "tape; use minifw's own ops, or detach() the tensor first"
        )


def numpy(tensor: Tensor, *, force: bool = False) -> np.ndarray[Any, Any]:
    """A NumPy array on the tensor's memory. `force` detaches it and copies it from a GPU first."""
    if not force:
        _refuse_to_lose_gradient("numpy()", tensor)
        if tensor.is_cuda:
            raise TypeError(f"can't convert a {tensor.device} tensor to numpy; use .cpu() first")
    return arrays.to_host(tensor._array).view()


def to_array(tensor: Tensor, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
    """What `np.asarray(tensor)` gives."""
    return np.array(numpy(tensor), dtype, copy=copy)


def from_ufunc(
    tensor: Tensor, array: Any, context: Any = None, return_scalar: bool = False
) -> Tensor:
    """What a NumPy ufunc gives for a tensor: a tensor."""
    return from_numpy(np.asarray(array))


def cuda_array_interface(tensor: Tensor) -> dict[str, Any]:
    """What lets CuPy and others use the memory of a tensor on a GPU."""
    if not tensor.is_cuda:
        raise AttributeError("a tensor on the CPU has no __cuda_array_interface__")
    _refuse_to_lose_gradient("__cuda_array_interface__", tensor)
    return tensor._array.__cuda_array_interface__


def to_dlpack(tensor: Tensor, **options: Any) -> Any:
    """A DLPack capsule on the tensor's memory, or on a copy if it has negative strides."""
    array = tensor._array
    if tensor.requires_grad:
        raise BufferError("can't export a tensor that requires grad; detach() it first")
    if tensor.dtype is dtypes.bfloat16 and not tensor.is_cuda:
        raise BufferError("NumPy can't export bfloat16 through DLPack; use .float() first")
    if min(array.strides, default=0) < 0:  # importing one aborts PyTorch
        if options.get("copy") is False:
            raise BufferError("a tensor with negative strides can't be exported without a copy")
        array = quietly(arrays.copy, array)
    with arrays.making_on(tensor.device):
        return array.__dlpack__(**options)


def from_dlpack(ext_tensor: Any) -> Tensor:
    """A tensor on the memory of an array from any library that speaks DLPack."""
    if not hasattr(ext_tensor, "__dlpack__"):
        raise TypeError(f"from_dlpack: {type(ext_tensor).__name__} has no __dlpack__ method")
    kind, index = ext_tensor.__dlpack_device__()
    with arrays.making_on(runtime.device(index) if kind == _DLPACK_CUDA else devices.CPU) as xp:
        array = xp.from_dlpack(ext_tensor)
    dtypes.of_array(array)
    return wrap(array, None, getattr(ext_tensor, "_counter", None))
