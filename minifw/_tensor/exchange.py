"""Handing tensors to Python, NumPy and other array libraries, and taking them back."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd.grad_mode import thread
from minifw.autograd.modes import handed_out
from minifw.backends import arrays
from minifw.ops.array.creation import from_numpy

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def item(tensor: Tensor) -> Any:
    """The one element, as a Python number."""
    if tensor._array.size != 1:
        raise RuntimeError(
            f"a Tensor with {tensor._array.size} elements cannot be converted to Scalar"
        )
    return arrays.to_host(handed_out(tensor)).item()


def tolist(tensor: Tensor) -> Any:
    """The elements as nested lists of Python numbers."""
    return arrays.to_host(handed_out(tensor)).tolist()


def _refuse_to_lose_gradient(action: str, tensor: Tensor) -> None:
    has_tangent = thread.modes and any(mode.has_tangent(tensor) for mode in thread.modes)
    if has_tangent or (thread.recording and tensor.requires_grad):
        raise RuntimeError(
            f"can't call {action} on a Tensor that requires grad or has a tangent, as the result "
            "would lose its derivative; use minifw's own ops, or detach() the tensor first"
        )


def numpy(tensor: Tensor, *, force: bool = False) -> np.ndarray[Any, Any]:
    """A NumPy array on the tensor's memory. `force` detaches it and copies it from a GPU first."""
    if not force:
        _refuse_to_lose_gradient("numpy()", tensor)
        if tensor.is_cuda:
            raise TypeError(f"can't convert a {tensor.device} tensor to numpy; use .cpu() first")
    return arrays.to_host(handed_out(tensor)).view()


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
    return handed_out(tensor).__cuda_array_interface__
