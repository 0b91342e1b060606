"""Sharing memory with any library that speaks DLPack."""

from __future__ import annotations

import ctypes
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd.graph import is_tensor, wrap
from minifw.autograd.modes import handed_out
from minifw.backends import arrays
from minifw.backends.cuda import runtime
from minifw.core import devices, dtypes
from minifw.ops.array.conversion import clone
from minifw.ops.base.casting import move

if TYPE_CHECKING:
    from minifw._tensor import Tensor

_CPU, _CUDA = 1, 2  # kinds of device
_UNSIGNED, _BFLOAT = 1, 4  # kinds of number
_HEADER_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}  # by the capsule's name


class _Header(ctypes.Structure):
    """The first fields of a DLTensor."""

    _fields_ = [
        ("data", ctypes.c_void_p),
        *((name, ctypes.c_int32) for name in ("device_kind", "device_index", "ndim")),
        *((name, ctypes.c_uint8) for name in ("number_kind", "bits")),
    ]


def _name(capsule: Any) -> bytes:
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    return name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)


def _header(capsule: Any) -> _Header:
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    if (name := _name(capsule)) not in _HEADER_OFFSETS:
        raise RuntimeError("from_dlpack: the capsule has been used already, or is not DLPack's")
    address = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    return _Header.from_address(address + _HEADER_OFFSETS[name])


def export(tensor: Tensor, **options: Any) -> Any:
    """`__dlpack__`: a capsule on the tensor's memory, or on a copy if it has negative strides."""
    if tensor.requires_grad:
        raise BufferError("can't export a tensor that requires grad; detach() it first")
    if target := options.pop("dl_device", None):
        if target[0] not in (_CPU, _CUDA):
            raise BufferError(f"can't export to DLPack's kind of device {target[0]}")
        device = arrays.resolve_device("cpu" if target[0] == _CPU else target[1])
        tensor = _moved(tensor, device, options.get("copy") is not False)
    array = handed_out(tensor)
    with arrays.making_on(tensor.device):
        if min(array.strides, default=0) < 0:  # importing one aborts PyTorch
            if options.get("copy") is False:
                raise BufferError("a tensor with negative strides can't be exported without a copy")
            array = arrays.copy(array)
        if options.pop("copy", None):
            array = arrays.copy(array)
        if tensor.dtype is not dtypes.bfloat16:
            return array.__dlpack__(**options)
        capsule = array.view(np.uint16).__dlpack__(**options)  # NumPy knows no bfloat16
    _header(capsule).number_kind = _BFLOAT
    return capsule


def to_dlpack(tensor: Tensor) -> Any:
    """A DLPack capsule on the tensor's memory, which one call of a `from_dlpack` can use."""
    return export(tensor.detach())


def _moved(tensor: Tensor, device: devices.device, may_copy: bool) -> Tensor:
    if device != tensor.device and not may_copy:
        raise ValueError(f"DLPack: going from {tensor.device} to {device} needs a copy")
    return move(tensor, device)


class _Offer:
    """A capsule, in the form in which NumPy and CuPy take one."""

    def __init__(self, capsule: Any) -> None:
        self.capsule, self.header = capsule, _header(capsule)
        self.has_no_flags = _name(capsule) == b"dltensor"  # so it cannot ask to be read-only

    def __dlpack__(self, **options: Any) -> Any:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.header.device_kind, self.header.device_index


def _writable(array: Any) -> Any:
    interface = array.__array_interface__ | {"data": (arrays.address(array), False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, base=array))


def _capsule_of(source: Any) -> Any:
    if type(source).__name__ == "PyCapsule":
        return source
    if not hasattr(source, "__dlpack__"):
        raise TypeError(f"from_dlpack: {type(source).__name__} has no __dlpack__ method")
    kind, index = source.__dlpack_device__()
    # Stream 1 is CUDA's default one. The source makes it wait for its own work.
    stream = runtime.cupy().cuda.get_current_stream(index).ptr or 1 if kind == _CUDA else None
    try:
        return source.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # it is from before DLPack 1.0
        return source.__dlpack__(stream=stream)


def from_dlpack(
    ext_tensor: Any, *, device: devices.DeviceLike | None = None, copy: bool | None = None
) -> Tensor:
    """A tensor on the memory of another library's array, or of a DLPack capsule.

    It is a copy if `copy` is True or `device` is another; `copy=False` refuses to make one.
    """
    offer = _Offer(_capsule_of(ext_tensor))
    kind, index = offer.__dlpack_device__()
    if is_bfloat16 := (offer.header.number_kind, offer.header.bits) == (_BFLOAT, 16):
        offer.header.number_kind = _UNSIGNED
    with arrays.making_on(arrays.resolve_device(index if kind == _CUDA else "cpu")) as xp:
        array = xp.from_dlpack(offer)
        if xp is np and not array.flags.writeable and offer.has_no_flags:
            array = _writable(array)
        array = array.view(dtypes.bfloat16._numpy) if is_bfloat16 else array
    dtypes.of_array(array)
    shared = wrap(array, None, ext_tensor._counter if is_tensor(ext_tensor) else None)
    moved = _moved(shared, arrays.resolve_device(device, shared.device), copy is not False)
    return clone(shared) if copy and moved is shared else moved
