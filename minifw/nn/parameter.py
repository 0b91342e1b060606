"""The tensors that a module registers when they are assigned to it."""

from __future__ import annotations

import copy
from typing import Any, ClassVar, Self, TypeGuard

from minifw._tensor import Tensor
from minifw.core import devices, dtypes
from minifw.core.temporary import swapped
from minifw.ops.array.creation import empty
from minifw.ops.base.arguments import Ints, array_of
from minifw.ops.base.overrides import WATCHED, _disabled_torch_function_impl

__all__ = [
    "Buffer",
    "Parameter",
    "UninitializedBuffer",
    "UninitializedParameter",
    "UninitializedTensorMixin",
    "is_lazy",
]


class _Marking(type):
    """A tensor of another subclass keeps that, and counts as one of these by a mark."""

    def __instancecheck__(cls, instance: Any) -> bool:
        if super().__instancecheck__(instance):
            return True
        return isinstance(instance, Tensor) and vars(instance).get("_role") is cls


class _Registered(Tensor, metaclass=_Marking):
    __slots__ = ()
    __torch_function__: Any = _disabled_torch_function_impl

    @classmethod
    def _of(cls, data: Tensor | None, requires_grad: bool) -> Any:
        """A leaf on the memory of `data`."""
        source = empty(0) if data is None else data
        array_of(cls.__name__, source)
        if type(source) not in WATCHED or cls not in (Parameter, Buffer):
            return cls._make_subclass(cls, source, requires_grad)
        leaf = cls._make_subclass(type(source), source, requires_grad)
        vars(leaf).update(vars(source), _role=cls)
        return leaf


class Parameter(_Registered):
    """A leaf on the memory of `data`. A module that is given one as an attribute registers it."""

    __slots__ = ()

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Any:
        return cls._of(data, requires_grad)

    def __deepcopy__(self, memo: dict[Any, Any]) -> Self:
        # A copy of a model in training starts without gradients, and on memory of its own.
        duplicate = memo[id(self)] = self._around(self.detach().clone()._array, self.requires_grad)
        duplicate.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return duplicate

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class Buffer(_Registered):
    """State that is not learned, on the memory of `data`. See `Module.register_buffer`."""

    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Any:
        buffer = cls._of(data, getattr(data, "requires_grad", False))
        buffer.persistent = persistent
        return buffer


class _Allowed:
    """An attribute or a method that an uninitialized tensor has, as the empty tensor within it."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, tensor: UninitializedTensorMixin | None, kind: type) -> Any:
        if tensor is None:
            return self
        with tensor._unguarded():
            value = getattr(tensor, self.name)
        return tensor._unguarded()(value) if callable(value) else value

    def __set__(self, tensor: UninitializedTensorMixin, value: Any) -> None:
        with tensor._unguarded():
            setattr(tensor, self.name, value)


class UninitializedTensorMixin(_Registered):
    """A tensor with a dtype and a device, but no shape yet. Computing with it is an error."""

    __slots__ = ()
    cls_to_become: ClassVar[type[Tensor]]

    @property
    def _array(self) -> Any:
        """Every op reads this, so that none has to check."""
        raise ValueError(
            f"an {type(self).__name__} has no shape or values yet; call its lazy module on a batch "
            "first, or load a state_dict"
        )

    def _unguarded(self) -> Any:
        """A block, or a decorated function, in which this is a plain tensor."""
        return swapped(self, "__class__", Tensor)

    def materialize(
        self,
        shape: Ints,
        device: devices.DeviceLike | None = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        """Become an ordinary tensor of that shape, in place. The values are arbitrary."""
        self.data = self.data.new_empty(shape, device=device, dtype=dtype)
        self.__class__ = self.cls_to_become  # type: ignore[assignment]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.requires_grad, self.device, self.dtype), self.__getstate__()

    __deepcopy__: Any = None  # so that `copy` goes by `__reduce__`

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


for _name in [
    "bfloat16",
    "cpu",
    "cuda",
    "data",
    "device",
    "double",
    "dtype",
    "float",
    "half",
    "is_complex",
    "is_cpu",
    "is_cuda",
    "is_floating_point",
    "is_meta",
    "ndim",
    "requires_grad_",
    "size",
    "to",
    "type",
]:
    setattr(UninitializedTensorMixin, _name, _Allowed(_name))


def is_lazy(param: Any) -> TypeGuard[UninitializedTensorMixin]:
    """Whether a parameter or a buffer still waits for its shape."""
    return isinstance(param, UninitializedTensorMixin)


class UninitializedParameter(UninitializedTensorMixin, Parameter):
    """A parameter whose shape is not known yet. An optimizer may take it already."""

    __slots__ = ()
    cls_to_become = Parameter

    def __new__(
        cls,
        requires_grad: bool = True,
        device: devices.DeviceLike | None = None,
        dtype: dtypes.dtype | None = None,
    ) -> Any:
        return cls._adopt(empty(0, device=device, dtype=dtype, requires_grad=requires_grad))


class UninitializedBuffer(UninitializedTensorMixin, Buffer):
    """A buffer whose shape is not known yet."""

    cls_to_become = Tensor

    def __new__(
        cls,
        requires_grad: bool = False,
        device: devices.DeviceLike | None = None,
        dtype: dtypes.dtype | None = None,
        persistent: bool = True,
    ) -> Any:
        buffer = cls._adopt(empty(0, device=device, dtype=dtype, requires_grad=requires_grad))
        buffer.persistent = persistent
        return buffer
