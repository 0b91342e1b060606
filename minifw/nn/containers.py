"""Modules that hold other modules, or parameters."""

from __future__ import annotations

import itertools
import operator
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from minifw._tensor import Tensor
from minifw.nn.module import Module
from minifw.nn.parameter import Parameter


class _ModuleSequence(Module):
    """Children that are used like a list. Adding or deleting any but the last renumbers them."""

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._modules.values())

    def _name_at(self, index: int) -> str:
        if not -len(self) <= index < len(self):
            raise IndexError(f"index {index} is out of range for {len(self)} modules")
        return list(self._modules)[index]

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(self._name_at(index), module)

    def __delitem__(self, index: int | slice) -> None:
        modules = list(self)
        del modules[index]
        self._renumber(modules)

    def _renumber(self, modules: list[Module]) -> None:
        self._modules = {str(position): module for position, module in enumerate(modules)}

    def append(self, module: Module) -> Self:
        """Add a module at the end."""
        name = next(str(k) for k in itertools.count(len(self)) if str(k) not in self._modules)
        self.add_module(name, module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        """Add several modules at the end."""
        for module in list(modules):
            self.append(module)
        return self

    __iadd__ = extend

    def insert(self, index: int, module: Module) -> Self:
        """Add a module before that position."""
        *modules, added = self.append(module)
        self._renumber([*modules[:index], added, *modules[index:]])
        return self

    def pop(self, key: int) -> Module:
        """Remove the module at that position, and return it."""
        module = self._modules[self._name_at(key)]
        del self[key]
        return module


class Sequential(_ModuleSequence):
    """Calls its children in turn, each on the last one's output. Pass them, or a dict of them."""

    def __init__(self, *args: Any) -> None:
        super().__init__()
        named = len(args) == 1 and isinstance(args[0], Mapping)
        for name, module in args[0].items() if named else enumerate(args):
            self.add_module(str(name), module)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return type(self)(OrderedDict(list(self._modules.items())[index]))
        return self._modules[self._name_at(index)]

    def __add__(self, other: Sequential) -> Sequential:
        if not isinstance(other, Sequential):
            raise ValueError(f"only a Sequential adds to a Sequential, not {type(other).__name__}")
        return Sequential(*self, *other)

    def _repeated(self, count: int) -> list[Module]:
        if operator.index(count) < 1:
            raise ValueError(f"a Sequential repeats a positive number of times, not {count}")
        return list(self) * count

    def __mul__(self, count: int) -> Sequential:
        return Sequential(*self._repeated(count))

    __rmul__ = __mul__

    def __imul__(self, count: int) -> Self:
        return self.extend(self._repeated(count)[len(self) :])

    def insert(self, index: int, module: Module) -> Self:
        if abs(index) > len(self):
            raise IndexError(f"index {index} is out of range for {len(self)} modules")
        return super().insert(index, module)

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


class ModuleList(_ModuleSequence):
    """A list whose modules are registered as children."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        if modules is not None:  # else an override of `extend` need not be ready
            self.extend(modules)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return type(self)(list(self)[index])
        return self._modules[self._name_at(index)]

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])

    def _children_repr(self) -> Iterator[str]:
        start = 0
        for text, run in itertools.groupby(map(repr, self)):
            count = len(list(run))
            end = start + count - 1
            yield f"({start}): {text}" if count == 1 else f"({start}-{end}): {count} x {text}"
            start += count


class _Mapping(Module):
    """Children or parameters that are used like a dict, in the order of their insertion."""

    def _entries(self) -> dict[str, Any]:
        raise NotImplementedError

    def __setitem__(self, key: str, value: Any) -> None:
        raise NotImplementedError

    def __getitem__(self, key: str) -> Any:
        return self._entries()[key]

    def __delitem__(self, key: str) -> None:
        del self._entries()[key]

    def __len__(self) -> int:
        return len(self._entries())

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries())

    def __contains__(self, key: str) -> bool:
        return key in self._entries()

    def keys(self) -> Iterable[str]:
        """The names."""
        return self._entries().keys()

    def values(self) -> Iterable[Any]:
        """The entries."""
        return self._entries().values()

    def items(self) -> Iterable[tuple[str, Any]]:
        """The names, each with its entry."""
        return self._entries().items()

    def pop(self, key: str) -> Any:
        """Remove an entry, and return it."""
        return self._entries().pop(key)

    def clear(self) -> None:
        """Remove all entries."""
        self._entries().clear()

    def update(self, entries: Any) -> None:
        """Add the entries of a mapping, or of (name, entry) pairs."""
        for key, value in entries.items() if hasattr(entries, "items") else entries:
            self[key] = value


class ModuleDict(_Mapping):
    """A dict whose modules are registered as children."""

    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        if modules is not None:
            self.update(modules)

    def _entries(self) -> dict[str, Any]:
        return self._modules

    def __setitem__(self, key: str, module: Module) -> None:
        self.add_module(key, module)


def _as_parameter(value: Any) -> Any:
    return Parameter(value) if type(value) is Tensor else value


def _list_parameters(module: Module) -> str:
    """Each parameter's name, dtype and size."""
    return "\n".join(
        f"  ({name}): Parameter containing: [{p.dtype} of size {'x'.join(map(str, p.shape))}]"
        for name, p in module.named_parameters(recurse=False, remove_duplicate=False)
    )


class ParameterDict(_Mapping):
    """A dict of parameters. A plain tensor becomes one. A plain dict is taken in sorted order."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        if parameters is not None:
            self.update(parameters)

    def _entries(self) -> dict[str, Any]:
        return self._parameters

    def __setitem__(self, key: str, value: Tensor | None) -> None:
        self.register_parameter(key, _as_parameter(value))

    def get(self, key: str, default: Any = None) -> Any:
        """The entry, or the default if there is none."""
        return self._parameters.get(key, default)

    def setdefault(self, key: str, default: Any = None) -> Any:
        """The entry, which is first set to the default if there is none."""
        if key not in self:
            self[key] = default
        return self[key]

    def popitem(self) -> tuple[str, Any]:
        """Remove the last entry, and return it with its key."""
        key = next(reversed(self._parameters))
        return key, self.pop(key)

    def copy(self) -> ParameterDict:
        """Another dict of the same parameters, in the same order."""
        return ParameterDict(list(self.items()))

    def update(self, entries: Any) -> None:
        super().update(sorted(entries.items()) if type(entries) is dict else entries)

    extra_repr = _list_parameters


class ParameterList(Module):
    """A list of parameters. A plain tensor becomes one."""

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        super().__init__()
        if values is not None:
            self.extend(values)

    def __len__(self) -> int:
        return len(self._parameters)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._parameters.values())

    def __getitem__(self, index: int | slice) -> Any:
        return ParameterList(list(self)[index]) if isinstance(index, slice) else list(self)[index]

    def __setitem__(self, index: int, value: Tensor) -> None:
        self.register_parameter(list(self._parameters)[index], _as_parameter(value))

    def append(self, value: Tensor) -> Self:
        """Add a parameter at the end."""
        self.register_parameter(str(len(self)), _as_parameter(value))
        return self

    def extend(self, values: Iterable[Tensor]) -> Self:
        """Add several parameters at the end."""
        for value in list(values):
            self.append(value)
        return self

    __iadd__ = extend
    extra_repr = _list_parameters
