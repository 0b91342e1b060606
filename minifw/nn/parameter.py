"""The tensors that a module registers when they are assigned to it."""

from __future__ import annotations

import copy
from typing import Any, Self

from minifw._tensor import Tensor
from minifw.ops.array.creation import empty
from minifw.ops.base.arguments import array_of

__all__ = ["Buffer", "Parameter"]


class Parameter(Tensor):
    """A leaf on the memory of `data`. A module that is given one as an attribute registers it."""

    __slots__ = ()

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Any:
        source = empty(0) if data is None else data
        parameter = cls._around(array_of("Parameter", source), requires_grad)
        parameter._counter = source._counter
        return parameter

    def __deepcopy__(self, memo: dict[Any, Any]) -> Self:
        # A copy of a model in training starts without gradients, and on memory of its own.
        duplicate = memo[id(self)] = self._around(self.detach().clone()._array, self.requires_grad)
        duplicate.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return duplicate

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class Buffer(Tensor):
    """State that is not learned, on the memory of `data`. See `Module.register_buffer`."""

    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Any:
        source = empty(0) if data is None else data
        buffer = cls._around(array_of("Buffer", source), source.requires_grad)
        buffer._counter, buffer.persistent = source._counter, persistent
        return buffer
