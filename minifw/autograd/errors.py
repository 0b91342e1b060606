"""The tape's errors, which built-in ops and users' Functions share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from minifw.autograd.graph import Counter, SparseValue, TensorBase
from minifw.backends.arrays import Array

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def describe(tensor: Tensor) -> str:
    """A tensor's dtype, shape and device, for an error message."""
    return f"{tensor.dtype._name} {list(tensor.shape)} on {tensor.device}"


def check_like(value: Any, model: Tensor, role: str, model_role: str) -> None:
    """Refuse a value that is not a tensor with the dtype, shape and device of `model`."""
    if not isinstance(value, (TensorBase, SparseValue)):
        raise TypeError(f"{role} must be a Tensor or None, but is {type(value).__name__}")
    given: Any = value
    if (given.shape, given.dtype, given.device) != (model.shape, model.dtype, model.device):
        raise RuntimeError(f"{role} is {describe(given)}, but {model_role} is {describe(model)}")


def inference_error(op: str) -> RuntimeError:
    """The error for saving a tensor whose version is negative."""
    return RuntimeError(
        f"{op}: inference tensors cannot be saved for backward; clone the tensor outside "
        "inference_mode, or make it under no_grad instead"
    )


def overwritten_error(op: str, array: Array, counter: Counter, version: int) -> RuntimeError:
    """The error for a saved value whose version has moved on."""
    return RuntimeError(
        f"one of the variables needed for gradient computation has been modified by an inplace "
        f"operation: {op} saved {array.dtype.name} {list(array.shape)} at version {version}, and "
        f"{counter[1]} left it at version {counter[0]}; clone the tensor before writing into it"
    )


def freed_error(op: str) -> RuntimeError:
    """The error for a second backward pass through a node that has let go of its saved values."""
    return RuntimeError(
        f"trying to backward through the graph a second time, but the values that {op} saved were "
        "freed by the first pass; give that pass retain_graph=True, or detach() the tensors that "
        "you carry from one step to the next"
    )
