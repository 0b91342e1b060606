"""The tensors that a module registers when they are assigned to it."""

from __future__ import annotations

from typing import Any

from minifw._tensor import Tensor
from minifw.ops.arguments import array_of
from minifw.ops.creation import empty

__all__ = ["Buffer", "Parameter"]


class Parameter(Tensor):
    """A leaf on the memory of `data`. A module that is given one as an attribute registers it."""

    __slots__ = ()

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Any:
        source = empty(0) if data is None else data
        parameter = cls._around(array_of("Parameter", source), requires_grad)
        parameter._counter = source._counter
        return parameter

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
