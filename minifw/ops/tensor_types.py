"""A dtype and a kind of device under one name, such as `FloatTensor`, as in older programs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from minifw import devices, dtypes
from minifw.autograd.graph import is_tensor
from minifw.backends import arrays
from minifw.layout import Size, memory_format, preserve_format
from minifw.ops.conversion import to
from minifw.ops.creation import as_tensor, empty

if TYPE_CHECKING:
    from minifw._tensor import Tensor

NAMES = {
    dtypes.float64: "DoubleTensor",
    dtypes.float32: "FloatTensor",
    dtypes.float16: "HalfTensor",
    dtypes.bfloat16: "BFloat16Tensor",
    dtypes.int64: "LongTensor",
    dtypes.int32: "IntTensor",
    dtypes.int16: "ShortTensor",
    dtypes.int8: "CharTensor",
    dtypes.uint8: "ByteTensor",
    dtypes.bool: "BoolTensor",
}


class TensorType(type):
    """The class of `FloatTensor` and its kin, which make and recognise plain Tensors."""

    dtype: dtypes.dtype
    is_cuda: bool

    def __call__(cls, *args: Any, device: devices.DeviceLike | None = None) -> Tensor:
        place = arrays.resolve_device("cuda" if device is None and cls.is_cuda else device)
        if (place.type == "cuda") != cls.is_cuda:
            raise RuntimeError(f"{cls.__module__}.{cls.__name__}: cannot be made on {place}")
        return _construct(cls.__name__, args, cls.dtype, place)

    def __instancecheck__(cls, value: Any) -> bool:
        return is_tensor(value) and value.dtype is cls.dtype and value.is_cuda == cls.is_cuda


def _construct(
    op: str, args: tuple[Any, ...], dtype: dtypes.dtype, device: devices.device
) -> Tensor:
    """Integers or a Size give a shape. Anything else, a tuple included, is data."""
    if len(args) == 1 and is_tensor(given := args[0]):
        if given.dtype is not dtype or given.device.type != device.type:
            raise TypeError(
                f"{op}: expected {dtype._name} on {device}, but got {given.dtype._name} on "
                f"{given.device}; convert it with .to()"
            )
        return given[...]
    if len(args) == 1 and hasattr(args[0], "__len__") and not isinstance(args[0], Size):
        return as_tensor(args[0], dtype, device)
    return empty(*args or (0,), dtype=dtype, device=device)


def _name(dtype: dtypes.dtype, is_cuda: bool) -> str:
    # Programs compare these strings with literals, so they have to be PyTorch's.
    return f"torch.{'cuda.' if is_cuda else ''}{NAMES[dtype]}"


def read_type(op: str, given: Any) -> tuple[dtypes.dtype, bool]:
    """The dtype of a tensor type or of its name, and whether it is one for GPUs."""
    if isinstance(given, TensorType):
        return given.dtype, given.is_cuda
    if given == "torch.Tensor" or (isinstance(given, type) and given.__name__ == "Tensor"):
        return dtypes.get_default_dtype(), False
    if not isinstance(given, str):
        raise TypeError(f"{op}: expected a type such as minifw.FloatTensor, but got {given!r}")
    for dtype in NAMES:
        for is_cuda in (False, True):
            if given.replace("minifw.", "torch.") == _name(dtype, is_cuda):
                return dtype, is_cuda
    raise ValueError(f"{op}: invalid type {given!r}; a valid one is 'torch.FloatTensor'")


def with_type(
    self: Tensor,
    dtype: Any = None,
    non_blocking: bool = False,
    *,
    memory_format: memory_format = preserve_format,
) -> Any:
    """The tensor in a dtype or tensor type. Without one, its type's name: `"torch.FloatTensor"`."""
    if dtype is None:
        return _name(self.dtype, self.is_cuda)
    device = None
    if not isinstance(dtype, dtypes.dtype):
        dtype, is_cuda = read_type("type", dtype)
        if is_cuda != self.is_cuda:
            device = "cuda" if is_cuda else "cpu"
    return to(self, device=device, dtype=dtype, memory_format=memory_format)


def new(self: Tensor, *args: Any, device: devices.DeviceLike | None = None) -> Tensor:
    """A tensor of this dtype and device: uninitialised if given sizes, else holding the data."""
    return _construct("new", args, self.dtype, arrays.resolve_device(device, self.device))
