"""Spellings from PyTorch's early years, which many programs still use."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

from minifw.autograd.graph import is_tensor
from minifw.backends import arrays
from minifw.core import devices, dtypes
from minifw.core.layout import Size, memory_format, preserve_format
from minifw.ops.array.conversion import to
from minifw.ops.array.creation import as_tensor, empty
from minifw.ops.base.arguments import array_of
from minifw.ops.registry import op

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
# These have a name for `type()`, but no class.
_NAMED = NAMES | {
    d: f"{d._name.capitalize().replace('Ui', 'UI')}Tensor" for d in dtypes.FOR_STORAGE
}
_NAMED |= {dtypes.complex64: "ComplexFloatTensor", dtypes.complex128: "ComplexDoubleTensor"}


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
    return f"torch.{'cuda.' if is_cuda else ''}{_NAMED[dtype]}"


def read_type(op: str, given: Any) -> tuple[dtypes.dtype, bool]:
    """The dtype of a tensor type or of its name, and whether it is one for GPUs."""
    if isinstance(given, TensorType):
        return given.dtype, given.is_cuda
    if given == "torch.Tensor" or (isinstance(given, type) and given.__name__ == "Tensor"):
        return dtypes.get_default_dtype(), False
    if not isinstance(given, str):
        raise TypeError(f"{op}: expected a type such as minifw.FloatTensor, but got {given!r}")
    for dtype in _NAMED:
        for is_cuda in (False, True):
            if given.replace("minifw.", "torch.") == _name(dtype, is_cuda):
                return dtype, is_cuda
    raise ValueError(f"{op}: invalid type {given!r}; a valid one is 'torch.FloatTensor'")


@op(home="Tensor", name="type")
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


@op(home="Tensor")
def new(self: Tensor, *args: Any, device: devices.DeviceLike | None = None) -> Tensor:
    """A tensor of this dtype and device: uninitialised if given sizes, else holding the data."""
    return _construct("new", args, self.dtype, arrays.resolve_device(device, self.device))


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


def typename(obj: Any) -> str:
    """A tensor's legacy type, such as "torch.FloatTensor", or the full name of any other class."""
    if is_tensor(obj):
        return obj.type()
    named = obj if hasattr(obj, "__qualname__") else type(obj)
    return f"{named.__module__}.{named.__qualname__}".removeprefix("builtins.")
