"""`activation`: one entry point for many functions. Each is a single op, so `out=` is cheap."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from minifw.autograd.graph import Value, is_tensor
from minifw.backends.arrays import Array
from minifw.core.dtypes import REAL
from minifw.ops.base.arguments import Operand, check_real, number_of
from minifw.ops.base.elementwise import Elementwise, promoted, unary
from minifw.ops.base.results import compute_into
from minifw.ops.math import trigonometry
from minifw.ops.math.arithmetic import square
from minifw.ops.math.clamping import clamp
from minifw.ops.math.unary import Abs, Exp, Identity, Log, Log2, Sqrt, Stepwise
from minifw.ops.nn.activation import (
    Celu,
    Elu,
    LeakyRelu,
    Relu,
    Sigmoid,
    Softplus,
    Tanh,
    per_channel,
)
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Affine(Elementwise):
    def forward(self, x: Array, scale: Array, shift: Array) -> Array:
        return x * scale + shift

    def backward_x(self, grad: Value, scale: Value) -> Value:
        return grad * scale

    def backward_scale(self, grad: Value, x: Value) -> Value:
        return grad * x

    def backward_shift(self, grad: Value) -> Value:
        return grad


class Not(Stepwise):
    def forward(self, x: Array) -> Array:
        return (x == 0).astype(x.dtype)


def _leaky_relu(x: Tensor, slope: Operand) -> Tensor:
    if is_tensor(slope):
        return promoted(LeakyRelu, [x, slope])
    return unary(LeakyRelu, x, slope)


def _elu(x: Tensor, alpha: Operand) -> Tensor:
    if is_tensor(alpha):
        return promoted(Celu, [x, alpha], 1)
    return unary(Elu, x, alpha)


def _plain(op: type[Elementwise], *static: float) -> tuple[Callable[..., Tensor], tuple[()]]:
    return lambda x: unary(op, x, *static), ()


# For each name: the function, and the default of each parameter that it takes.
_FUNCTIONS: dict[str, tuple[Callable[..., Tensor], tuple[float | None, ...]]] = {
    "identity": _plain(Identity),
    "sigmoid": _plain(Sigmoid),
    "tanh": _plain(Tanh),
    "relu": _plain(Relu),
    "leaky_relu": (_leaky_relu, (0.01,)),
    "clamp": (clamp, (None, None)),
    "softplus": _plain(Softplus, 1.0, 20.0),
    "abs": _plain(Abs),
    "linear": (lambda x, a, b: promoted(Affine, [x, a, b]), (1, 0)),
    "square": (square, ()),
    "sqrt": _plain(Sqrt),
    "elu": (_elu, (1.0,)),
    "sin": _plain(trigonometry.Sin),
    "sinh": _plain(trigonometry.Sinh),
    "cos": _plain(trigonometry.Cos),
    "cosh": _plain(trigonometry.Cosh),
    "exp": _plain(Exp),
    "log": _plain(Log),
    "log2": _plain(Log2),
    "asin": _plain(trigonometry.Asin),
    "acos": _plain(trigonometry.Acos),
    "not": _plain(Not),
}


def _parameter(
    name: str, given: Operand | None, default: float | None, x: Tensor
) -> Operand | None:
    if is_tensor(given):
        return per_channel("activation", name, given, x)
    return default if given is None else number_of("activation", name, given)


@op(REAL, home="F")
def activation(
    x: Tensor,
    name: str,
    a: Operand | None = None,
    b: Operand | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The named function of each element.

    Four take parameters, each a number or a tensor with one value for each channel (axis 1):
    `leaky_relu` (slope a, 0.01 by default), `elu` (alpha a, 1 by default), `clamp` (from a to b,
    of which one may be left out) and `linear` (a * x + b, with 1 and 0 by default).

    The others disregard a and b: `identity`, `sigmoid`, `tanh`, `relu`, `softplus`, `abs`,
    `square`, `sqrt`, `sin`, `sinh`, `cos`, `cosh`, `exp`, `log`, `log2`, `asin`, `acos`, and `not`
    (1 where x is 0, else 0, in the dtype of x).
    """
    check_real("activation", x)
    if name not in _FUNCTIONS:
        raise ValueError(f"activation: {name!r} is not one of {', '.join(_FUNCTIONS)}")
    function, defaults = _FUNCTIONS[name]
    parameters = [_parameter(*parts, x) for parts in zip("ab", (a, b), defaults, strict=False)]
    if out is None:
        return function(x, *parameters)
    return compute_into("activation", lambda parts: function(*parts), [x, *parameters], out)
