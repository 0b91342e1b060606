"""Layers that pad their input."""

from __future__ import annotations

from typing import Any, ClassVar

from minifw._tensor import Tensor
from minifw.nn import functional as F
from minifw.nn.stateless import Stateless
from minifw.nn.tuples import _ntuple
from minifw.ops.base.arguments import Ints


class _Pad(Stateless):
    """`padding` is one amount for all sides, or a (before, after) pair an axis, the last first."""

    _rank: ClassVar[int]
    _mode: ClassVar[str]
    padding: Ints

    def __init_subclass__(cls, rank: int = 0, mode: str = "constant", **options: Any) -> None:
        super().__init_subclass__(**options)
        if rank:
            cls._rank, cls._mode = rank, mode

    def __post_init__(self) -> None:
        super().__post_init__()
        self.padding = _ntuple(2 * self._rank)(self.padding)

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self._mode, getattr(self, "value", None))  # type: ignore[arg-type]

    def extra_repr(self) -> str:
        return str(self.padding)


class _ConstantPad(_Pad):
    value: float

    def extra_repr(self) -> str:
        return f"padding={self.padding}, value={self.value}"


class ZeroPad1d(_Pad, rank=1):
    """Pads the last axis of the input with zeros."""


class ZeroPad2d(_Pad, rank=2):
    """Pads the last two axes of the input with zeros."""


class ZeroPad3d(_Pad, rank=3):
    """Pads the last three axes of the input with zeros."""


class ConstantPad1d(_ConstantPad, rank=1):
    """Pads the last axis of the input with `value`."""


class ConstantPad2d(_ConstantPad, rank=2):
    """Pads the last two axes of the input with `value`."""


class ConstantPad3d(_ConstantPad, rank=3):
    """Pads the last three axes of the input with `value`."""


class ReflectionPad1d(_Pad, rank=1, mode="reflect"):
    """Pads the last axis of the input with its mirror image."""


class ReflectionPad2d(_Pad, rank=2, mode="reflect"):
    """Pads the last two axes of the input with its mirror image."""


class ReflectionPad3d(_Pad, rank=3, mode="reflect"):
    """Pads the last three axes of the input with its mirror image."""


class ReplicationPad1d(_Pad, rank=1, mode="replicate"):
    """Pads the last axis of the input with its edges."""


class ReplicationPad2d(_Pad, rank=2, mode="replicate"):
    """Pads the last two axes of the input with its edges."""


class ReplicationPad3d(_Pad, rank=3, mode="replicate"):
    """Pads the last three axes of the input with its edges."""


class CircularPad1d(_Pad, rank=1, mode="circular"):
    """Pads the last axis of the input with its other end."""


class CircularPad2d(_Pad, rank=2, mode="circular"):
    """Pads the last two axes of the input with its other end."""


class CircularPad3d(_Pad, rank=3, mode="circular"):
    """Pads the last three axes of the input with its other end."""
