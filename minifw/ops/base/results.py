"""Where an op's result goes: to the caller as its own, or into `out=`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd import views
from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import SparseValue, is_tensor, tensors_in
from minifw.backends import arrays
from minifw.backends.arrays import Array
from minifw.backends.pieces import is_large, pieces
from minifw.core import dtypes
from minifw.core.layout import Size
from minifw.core.slips import warn
from minifw.ops.base.aliasing import without_node
from minifw.ops.base.arguments import array_of
from minifw.ops.base.promotion import as_operand, is_operand
from minifw.ops.base.writing import Assign, write

if TYPE_CHECKING:
    from minifw._tensor import Tensor


def own(tensor: Tensor) -> Tensor:
    """A view of a temporary, as a tensor in its own right: it may be detached and written to."""
    tensor._node, tensor._view = views.history(tensor), None
    return tensor


def owned(result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """An op's result, of which a tensor stays a view only if it is on the memory of an argument."""
    first = getattr(args[0], "_counter", None) if args else None
    for tensor in result if isinstance(result, tuple) else (result,):
        if getattr(tensor, "_view", None) is not None and tensor._counter is not first:
            given = tensors_in([args, kwargs])
            if all(tensor._counter is not argument._counter for argument in given):
                own(tensor)
    return result


def check_fits(name: str, result: Tensor, target: Tensor) -> None:
    """Refuse to write a result into a tensor of another shape or device, or of a lower category."""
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


def write_out(name: str, result: Any, out: Any) -> Any:
    """The result itself, or `out` with the result written into it. It is resized to fit."""
    if out is None:
        return result
    if isinstance(result, tuple):
        if not isinstance(out, (tuple, list)) or len(out) != len(result):
            raise TypeError(f"{name}: out must be a tuple of {len(result)} tensors")
        return type(result)(*map(write_out, [name] * len(out), result, out))
    empty = array_of(name, out).size == 0
    if thread.recording and (result.requires_grad or out.requires_grad):
        raise RuntimeError(
            f"{name}: functions with out=... arguments don't support automatic differentiation, "
            "but one of the arguments requires grad"
        )
    if out.shape != result.shape and dtypes.can_cast(result.dtype, out.dtype):
        if not empty:
            warn(f"{name}: out has shape {list(out.shape)}, and is resized to {list(result.shape)}")
        _resize(out, result.shape)
    check_fits(name, result, out)
    return write(name, Assign, out, without_node(result), ...)


def _resize(tensor: Tensor, shape: Size) -> None:
    """It stays on its memory if that has room, as the tensors that share it expect."""
    if not tensor.numel():  # `resize_(0)` has left it its storage
        tensor.resize_(shape)
    elif tensor.is_contiguous() and shape.numel() <= tensor.numel():
        tensor._array = tensor.detach().view(-1)[: shape.numel()].view(shape)._array
    else:
        tensor.data = tensor.new_empty(shape)


def compute_into(
    name: str, compute: Callable[[list[Any]], Tensor], given: list[Any], out: Tensor
) -> Tensor:
    """`write_out` of an elementwise result, piece by piece, so that no temporary is full-size."""
    operands = [
        as_operand(name, x) if is_operand(x) or isinstance(x, SparseValue) else x for x in given
    ]
    spread = [is_tensor(operand) and operand.ndim > 0 for operand in operands]
    inputs = [x._array for x, has_axes in zip(operands, spread, strict=True) if has_axes]
    if not (is_tensor(out) and _can_go_by_pieces(inputs, out._array)):
        return write_out(name, compute(operands), out)
    # A 0-d operand stays one, as that decides the promotion, but it may be an element of `out`.
    whole = [
        x.expand(out.shape) if has_axes else x.clone() if is_tensor(x) else x
        for x, has_axes in zip(operands, spread, strict=True)
    ]
    for piece in pieces(out._array):
        parts = [x[piece] if has_axes else x for x, has_axes in zip(whole, spread, strict=True)]
        write_out(name, compute(parts), out[piece])
    return out


def _can_go_by_pieces(inputs: list[Array], out: Array) -> bool:
    if not is_large(out) or not inputs or not all(map(arrays.is_host, inputs)):
        return False
    try:
        fits = np.broadcast_shapes(*(array.shape for array in inputs)) == out.shape
    except ValueError:
        return False
    # Writing one piece must not change what a later one reads.
    place = (arrays.address(out), out.shape, out.strides)
    overlapping = (array for array in inputs if np.may_share_memory(array, out))
    in_step = all((arrays.address(a), a.shape, a.strides) == place for a in overlapping)
    return fits and in_step and not arrays.has_repeats(out)
