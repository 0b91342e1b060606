"""Forward differentiation by hand: dual tensors, which carry a tangent through the ops."""

from __future__ import annotations

from typing import NamedTuple

from minifw._tensor import Tensor
from minifw.autograd.grad_mode import thread
from minifw.func.tangents import Tangents
from minifw.ops.base.arguments import inexact_of

__all__ = [
    "UnpackedDualTensor",
    "dual_level",
    "enter_dual_level",
    "exit_dual_level",
    "make_dual",
    "unpack_dual",
]


class UnpackedDualTensor(NamedTuple):
    """A dual tensor's value, and its tangent, if any."""

    primal: Tensor
    tangent: Tensor | None


def _levels() -> list[Tangents]:
    return [mode for mode in thread.modes if isinstance(mode, Tangents)]


def _level_for(caller: str, level: int | None, *tensors: Tensor) -> Tangents:
    if (level or 0) not in range(len(levels := _levels())):
        raise RuntimeError(f"{caller}: level {level or 0} is not open; use `with dual_level():`")
    if (chosen := levels[-1 if level is None else level]).is_overtaken(tensors):
        raise RuntimeError(f"{caller}: open the dual_level within the vmap, or use func.jvp")
    return chosen


def enter_dual_level() -> int:
    """Begin a level of forward differentiation, and return its number."""
    Tangents().start()
    return len(_levels()) - 1


def exit_dual_level(*, level: int | None = None) -> None:
    """End the innermost level. Its tensors become ordinary ones."""
    if not (levels := _levels()) or level not in (None, len(levels) - 1):
        raise RuntimeError("exit_dual_level: only the innermost open level can be left")
    levels[-1].stop()


class dual_level:
    """A block within which tensors can have tangents."""

    def __enter__(self) -> int:
        return enter_dual_level()

    def __exit__(self, *exception: object) -> None:
        exit_dual_level()


def make_dual(tensor: Tensor, tangent: Tensor, *, level: int | None = None) -> Tensor:
    """A view of the tensor that has that tangent."""
    if inexact_of("make_dual", tensor).shape != inexact_of("make_dual", tangent).shape:
        raise RuntimeError(
            f"make_dual: the tangent is {list(tangent.shape)}, but the tensor {list(tensor.shape)}"
        )
    return _level_for("make_dual", level, tensor, tangent).dual(tensor, tangent)


def unpack_dual(tensor: Tensor, *, level: int | None = None) -> UnpackedDualTensor:
    """A view of the tensor without its tangent, and that tangent."""
    if not _levels():
        return UnpackedDualTensor(tensor, None)
    with (chosen := _level_for("unpack_dual", level, tensor)).beneath():
        tangent = chosen.tangent_of(tensor)
    return UnpackedDualTensor(chosen.primal(tensor), tangent)
