"""Which dtypes each op takes, as it declares them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from minifw._tensor import Tensor
from minifw.core import devices, dtypes
from minifw.ops import families
from minifw.ops.registry import DECLARED, EXPORTS

families.load_all()

# `F.` stands for `nn.functional.`. Every device takes the same dtypes.
_TABLE = {op.paths[0].removeprefix("minifw."): op.dtypes for op in DECLARED if op.dtypes}
_TABLE |= dict.fromkeys(["Tensor.__getitem__", "Tensor.__setitem__"], dtypes.ANY)


def resolve(name: str) -> Callable[..., Any]:
    """The op that a name such as `"add"`, `"F.gelu"` or `"Tensor.repeat"` stands for."""
    namespace, _, own = name.replace("nn.functional.", "F.").rpartition(".")
    if namespace == "Tensor":
        return getattr(Tensor, own)
    if own not in EXPORTS.get(namespace or "minifw", ()):
        raise AttributeError(f"{name!r} is not one of minifw's ops; supported_ops() lists them")
    return EXPORTS[namespace or "minifw"][own]


def supported_ops() -> list[str]:
    """The names of the ops in the table, such as `"add"`, `"F.gelu"` and `"Tensor.repeat"`."""
    return sorted(_TABLE)


def supported_dtypes(
    op: str | Callable[..., Any], device: devices.DeviceLike = "cpu"
) -> tuple[dtypes.dtype, ...]:
    """The dtypes that a built-in op, given by its name or as itself, takes on a device."""
    devices.device(device)  # it must exist, though all take the same
    names = (op, f"F.{op}", f"Tensor.{op}") if isinstance(op, str) else _TABLE
    for name in names:
        if name in _TABLE and (isinstance(op, str) or resolve(name) is op):
            return _TABLE[name]
    raise KeyError(f"{op!r} is not one of minifw's ops; supported_ops() lists them")
