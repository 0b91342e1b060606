"""Copies: in another dtype, on another device, or in another memory format."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from minifw.autograd.graph import is_tensor, wrap
from minifw.backends import arrays
from minifw.core import devices, dtypes, layout
from minifw.core.dtypes import ANY
from minifw.core.layout import contiguous_format, preserve_format
from minifw.ops.base.aliasing import detached_array
from minifw.ops.base.arguments import Operand, array_of
from minifw.ops.base.casting import Clone, cast, move
from minifw.ops.base.promotion import as_operand, common_dtype
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


@op(method=True)
def detach(input: Tensor) -> Tensor:
    """A tensor on the same memory that is not on the tape."""
    array_of("detach", input)
    return wrap(detached_array(input), None, input._counter)


@op(ANY, method=True)
def clone(input: Tensor, *, memory_format: layout.memory_format = preserve_format) -> Tensor:
    """A copy, through which gradients flow."""
    array_of("clone", input)
    return Clone.apply(input, memory_format)


@op(home="Tensor")
def is_contiguous(input: Tensor, memory_format: layout.memory_format = contiguous_format) -> bool:
    """Whether the elements lie in memory without gaps, in the order of that format."""
    fits = memory_format is contiguous_format or layout.RANKS.get(memory_format) in (
        None,
        input.ndim,
    )
    return fits and arrays.has_format(input._array, memory_format)


@op(home="Tensor")
def contiguous(input: Tensor, memory_format: layout.memory_format = contiguous_format) -> Tensor:
    """The tensor itself if it is contiguous in that format, else a copy that is."""
    return input if is_contiguous(input, memory_format) else Clone.apply(input, memory_format)


def read_destination(
    args: tuple[Any, ...], device: Any, dtype: Any
) -> tuple[devices.device | None, dtypes.dtype | None]:
    """The device and the dtype that the arguments of `to` ask for."""
    for arg in args:
        if is_tensor(arg):
            device, dtype = arg.device, arg.dtype
        elif isinstance(arg, (dtypes.dtype, type)):
            if dtype is not None:
                raise TypeError(f"to: got two dtypes, {dtype} and {arg}")
            dtype = arg
        elif arg is not None and not isinstance(arg, bool):
            device = arg
    return (
        None if device is None else arrays.resolve_device(device),
        None if dtype is None else dtypes.resolve(dtype),
    )


@op(home="Tensor")
def to(
    input: Tensor,
    *args: Any,
    device: devices.DeviceLike | None = None,
    dtype: dtypes.dtype | None = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: layout.memory_format = preserve_format,
) -> Tensor:
    """The tensor on a device, in a dtype, or like another tensor; itself if nothing changes."""
    target, dtype = read_destination(args, device, dtype)
    result = input if target is None else move(input, target)
    result = result if dtype is None else cast(result, dtype)
    if memory_format is not preserve_format:
        result = contiguous(result, memory_format)
    # Positional flags are `non_blocking`, then `copy`.
    copy = copy or [arg for arg in args if isinstance(arg, bool)][1:] == [True]
    return clone(input) if copy and result is input else result


@op(home="Tensor")
def type_as(input: Tensor, other: Tensor) -> Tensor:
    """The tensor with the dtype and the device of `other`."""
    array_of("type_as", other)
    return to(input, other)


@op(home="Tensor")
def cpu(input: Tensor) -> Tensor:
    """The tensor on the CPU."""
    return move(input, devices.CPU)


@op(home="Tensor")
def cuda(
    input: Tensor, device: devices.DeviceLike | None = None, non_blocking: bool = False
) -> Tensor:
    """The tensor on a GPU: by default, the current one."""
    target = arrays.resolve_device("cuda" if device is None else device)
    if target.type != "cuda":
        raise RuntimeError(f"cuda: {target} is not a GPU")
    return move(input, target)


def _caster(name: str, dtype: dtypes.dtype) -> None:
    """Declare the method, such as `float()`, that converts to one dtype."""

    def method(input: Tensor, memory_format: layout.memory_format = preserve_format) -> Tensor:
        result = cast(input, dtype)
        return result if memory_format is preserve_format else contiguous(result, memory_format)

    method.__doc__ = f"The tensor in {dtype._name}."
    op(home="Tensor", name=name)(method)


_CASTS = {
    "double": "float64", "float": "float32", "half": "float16", "bfloat16": "bfloat16",
    "long": "int64", "int": "int32", "short": "int16", "char": "int8", "byte": "uint8",
    "bool": "bool", "cdouble": "complex128", "cfloat": "complex64",
}  # fmt: skip
for _method, _dtype in _CASTS.items():
    _caster(_method, dtypes.BY_NAME[_dtype])


@op()
def result_type(tensor1: Operand, tensor2: Operand) -> dtypes.dtype:
    """The dtype that an arithmetic op gives for these operands."""
    return common_dtype([as_operand("result_type", operand) for operand in (tensor1, tensor2)])
