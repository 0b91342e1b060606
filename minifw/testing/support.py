"""Which dtypes each op takes. The test suite holds this table to the ops, in both directions."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import minifw
from minifw import devices, dtypes

ALL = tuple(dtypes.BY_NAME.values())
FLOATS = tuple(dtype for dtype in ALL if dtype.is_floating_point)
FULL_FLOATS = (dtypes.float64, dtypes.float32)
NUMBERS = tuple(dtype for dtype in ALL if dtype is not dtypes.bool)
BITS = tuple(dtype for dtype in ALL if dtype not in FLOATS)
INTEGERS = tuple(dtype for dtype in BITS if dtype is not dtypes.bool)

# `F.` stands for `nn.functional.`. Every device takes the same dtypes.
_OPS = {
    ALL: """
        F.pad Tensor.__getitem__ Tensor.__setitem__ Tensor.repeat acos add addcmul all amax amin any
        argmax argmin argsort asin atan broadcast_to cat chunk clamp clamp_max clamp_min clone cos
        cosh cumsum div eq erf exp expm1 flatten flip gather ge gt index_select isclose isfinite
        isinf isnan le log log10 log1p log2 logical_and logical_not logical_or logical_xor logsumexp
        lt masked_fill max maximum min minimum movedim mul narrow ne nonzero outer permute
        reciprocal reshape rsqrt select sigmoid sign sin sinh sort split sqrt square squeeze stack
        sum t tan tanh topk transpose unbind unflatten unsqueeze where
    """,
    NUMBERS: """
        F.conv2d F.hardtanh F.linear F.max_pool2d F.relu6 abs bmm ceil dot floor floor_divide matmul
        mm mv neg pow relu remainder round sub trunc
    """,
    FLOATS: """
        F.batch_norm F.cross_entropy F.elu F.gelu F.leaky_relu F.logsigmoid F.mse_loss F.nll_loss
        F.silu F.softplus addcdiv lerp log_softmax mean norm softmax std var
    """,
    BITS: """
        bitwise_and bitwise_not bitwise_or bitwise_xor
    """,
    INTEGERS: """
        bitwise_left_shift bitwise_right_shift
    """,
}
_TABLE = {name: supported for supported, names in _OPS.items() for name in names.split()}


def resolve(name: str) -> Callable[..., Any]:
    """The function that a name in the table stands for."""
    return operator.attrgetter(name.replace("F.", "nn.functional."))(minifw)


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
