"""What `compile` gives for a Module: the same module, which is only called in another way."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from minifw.nn import Module


class CompiledModule(Module):
    """Stands for a module in everything but being called."""

    __slots__ = ("__wrapped__", "_call")
    __wrapped__: Module
    _call: Callable[..., Any]

    def __init__(self, module: Module, call: Callable[..., Any]) -> None:
        object.__setattr__(self, "__wrapped__", module)
        object.__setattr__(self, "_call", call)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __getattribute__(self, name: str) -> Any:
        if name in ("__call__", "__reduce_ex__", "__wrapped__", "_call"):
            return object.__getattribute__(self, name)
        module = object.__getattribute__(self, "__wrapped__")
        found = module if name == "_orig_mod" else getattr(module, name)
        if getattr(vars(Module).get(name), "__annotations__", {}).get("return") != "Self":
            return found
        # So that `compile(model).to(device)` is still compiled.
        return lambda *args, **kwargs: self if (x := found(*args, **kwargs)) is module else x

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)  # it raises the module's own error

    def __reduce_ex__(self, protocol: Any) -> Any:
        return CompiledModule, (self.__wrapped__, self._call)


def _pass_on(name: str) -> None:
    """Python looks a special method up in the class, and so does not come by `__getattribute__`."""

    def method(self: CompiledModule, *args: Any) -> Any:
        if name in ("__bool__", "__contains__"):  # these have defaults
            return getattr(operator, name, bool)(self.__wrapped__, *args)
        if not hasattr(self.__wrapped__, name):
            raise TypeError(f"{type(self.__wrapped__).__name__} has no {name}")
        if name == "__add__" and type(args[0]) is CompiledModule:
            args = (args[0].__wrapped__,)
        return getattr(self.__wrapped__, name)(*args)

    setattr(CompiledModule, name, method)


for _name in (
    "add", "bool", "contains", "delattr", "delitem", "dir", "getitem", "iter", "len", "mul", "repr",
    "rmul", "setattr", "setitem",
):  # fmt: skip
    _pass_on(f"__{_name}__")


def in_place_of(original: Any, call: Callable[..., Any]) -> Any:
    """What a program can use wherever it used the original."""
    return CompiledModule(original, call) if isinstance(original, Module) else call
