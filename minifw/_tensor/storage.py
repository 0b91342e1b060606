"""The block of memory in which a tensor and its views lie, as an object."""

from __future__ import annotations

from typing import Any, Self

from minifw._tensor import Tensor
from minifw.autograd.graph import computed, wrap
from minifw.backends import allocations
from minifw.core import devices, dtypes
from minifw.ops.array.creation import as_tensor, empty
from minifw.ops.array.memory import from_file, storage_bytes
from minifw.ops.registry import op


class UntypedStorage:
    """Bytes on a device: that many, not initialised, or those given. `Tensor.set_` takes one."""

    def __init__(self, contents: Any = 0, *, device: devices.DeviceLike | None = None) -> None:
        if isinstance(contents, int):
            contents = empty(contents, dtype=dtypes.uint8)
        self._elements = as_tensor(contents, dtypes.uint8, device)

    @classmethod
    def _of(cls, elements: Tensor) -> Self:
        storage = object.__new__(cls)
        storage._elements = elements
        return storage

    @classmethod
    def from_file(cls, filename: str, shared: bool = False, nbytes: int = 0) -> Self:
        """The first bytes of a file, mapped. Writes reach the file only if `shared`."""
        return cls._of(from_file(filename, shared, nbytes, dtype=dtypes.uint8))

    def _as_tensor(self, dtype: dtypes.dtype) -> Tensor:
        raw = self._elements.view(dtypes.uint8)
        return raw[: len(raw) - len(raw) % dtype.itemsize].view(dtype)

    def __getattr__(self, name: str) -> Any:
        if name not in _AS_FOR_A_TENSOR:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return getattr(self._elements, name)

    def untyped(self) -> UntypedStorage:
        """The same memory, as bytes."""
        return UntypedStorage._of(self._as_tensor(dtypes.uint8))

    def nbytes(self) -> int:
        """The number of bytes."""
        return self._elements.nbytes

    def size(self) -> int:
        """The number of elements."""
        return len(self._elements)

    __len__ = size

    def __getitem__(self, index: int | slice) -> Any:
        part = self._elements[index]
        if part.ndim and part.is_cpu and part.numel():  # a storage in its own right
            part = wrap(allocations.borrowed(part._array), None, part._counter)
        return self._of(part) if part.ndim else part.item()

    def __setitem__(self, index: int | slice, value: float) -> None:
        self._elements[index] = value

    def clone(self) -> Self:
        """A copy."""
        return self._of(self._elements.clone())

    def copy_(self, source: UntypedStorage, non_blocking: bool = False) -> Self:
        """Overwrite the elements with those of a storage of the same size."""
        self._elements.copy_(source._elements.view_as(self._elements))
        return self

    def fill_(self, value: float) -> Self:
        """Set every element."""
        self._elements.fill_(value)
        return self


_AS_FOR_A_TENSOR = "data_ptr", "device", "dtype", "element_size", "is_cuda", "is_shared", "tolist"


class TypedStorage(UntypedStorage):
    """A storage whose elements have the dtype of the tensor that it came from."""


@op(home="Tensor")
def untyped_storage(self: Tensor) -> UntypedStorage:
    """The whole block of memory that the tensor looks at a part of."""
    raw = computed(storage_bytes, self)
    raw._counter = self._counter
    return UntypedStorage._of(raw)


@op(home="Tensor")
def storage(self: Tensor) -> TypedStorage:
    """`untyped_storage`, in elements of the tensor's dtype."""
    return TypedStorage._of(untyped_storage(self)._as_tensor(self.dtype))


@op()
def is_storage(obj: Any) -> bool:
    """Whether the object is a storage."""
    return isinstance(obj, UntypedStorage)
