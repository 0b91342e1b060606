"""Subclasses of Tensor, which survive ops, or take them over with `__torch_function__`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from minifw._tensor.copying import CopyableTensor
from minifw.autograd.graph import TensorBase
from minifw.core.trees import replaced
from minifw.ops.base import overrides
from minifw.ops.base.aliasing import Alias, detached_array

_Kind = TypeVar("_Kind", bound=CopyableTensor)

_SPECIAL = "array bool complex contains float format index int len repr reversed"


class SubclassableTensor(CopyableTensor):
    """The methods of a Tensor that are there for its subclasses."""

    __slots__ = ()

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        """Make the call, and give its results this class."""
        if not all(issubclass(cls, kind) for kind in types):
            return NotImplemented
        with overrides.DisableTorchFunctionSubclass():
            result = func(*args, **(kwargs or {}))
            if func == CopyableTensor.grad.__get__:
                return result
            return replaced([result], TensorBase, cls._converted)[0]

    @classmethod
    def _converted(cls, tensor: Any) -> Any:
        return tensor if isinstance(tensor, cls) or tensor.is_sparse else tensor.as_subclass(cls)

    def as_subclass(self, cls: type[_Kind]) -> _Kind:
        """A view of the whole tensor that is of that class. Gradients flow through it."""
        if not (isinstance(cls, type) and issubclass(cls, TensorBase)):
            raise TypeError(f"as_subclass: needs a subclass of Tensor, but got {cls!r}")
        return cls._adopt(Alias.apply(self))

    @staticmethod
    def _make_subclass(cls: type[_Kind], data: Any, require_grad: bool = False) -> _Kind:
        """A leaf of that class, on the memory of `data`."""
        leaf = cls._around(detached_array(data), require_grad)
        leaf._counter = data._counter
        return leaf


def enlist(subclass: type, tensor_class: type) -> None:
    """Have a new subclass's `__torch_function__` called."""
    overrides.watch(subclass)
    if not issubclass(subclass, offering := _offering(tensor_class)):
        bases = [offering if base is tensor_class else base for base in subclass.__bases__]
        subclass.__bases__ = (*bases, *[offering] * (offering not in bases))


@functools.cache
def _offering(tensor_class: type) -> type:
    """A base that offers a class the attributes and methods which are no ops, such as `shape`.

    Only their own tensor can override these, so a plain one is spared the test.
    """
    names = {name for name in dir(tensor_class) if name[0] != "_" and name != "as_subclass"}
    members: dict[str, Any] = {"__slots__": (), "__module__": __name__, "_survives_ops": True}
    for name in (*names, *(f"__{name}__" for name in _SPECIAL.split())):
        member = inspect.getattr_static(tensor_class, name)
        if isinstance(member, property):
            members[name] = property(_offered(member.__get__), member.fset, member.fdel)
        elif inspect.isfunction(member) and not hasattr(member, "__wrapped__"):
            members[name] = functools.wraps(member)(_offered(member))
    return type("Tensor", (tensor_class,), members, is_plain=True)


def _offered(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if overrides.has_torch_function((self,)):
            return overrides.handle_torch_function(function, (self,), self, *args, **kwargs)
        return function(self, *args, **kwargs)

    return method
