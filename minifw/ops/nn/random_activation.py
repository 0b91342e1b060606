"""Activations that draw random numbers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd.graph import widen
from minifw.backends import arrays
from minifw.backends.arrays import FLOAT64, Array
from minifw.core.dtypes import FLOATS
from minifw.core.slips import warn
from minifw.ops.base.arguments import axis_of, floating
from minifw.ops.base.casting import cast
from minifw.ops.base.elementwise import binary
from minifw.ops.base.overwriting import overwrite
from minifw.ops.nn.activation import LeakyRelu, leaky_relu
from minifw.ops.random import RandomDraw
from minifw.ops.registry import op
from minifw.random import Generator, stream_for

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class RandomSlopes(RandomDraw):
    """A uniform number for each element that is not positive. The others' mean nothing."""

    def forward(self, x: Array, stream: Any, lower: float, upper: float) -> Array:
        if arrays.is_host(x):  # PyTorch's stream has none for the others
            units = np.zeros(x.shape)
            units[x <= 0] = stream.uniform(int(np.count_nonzero(x <= 0)), FLOAT64)
        else:  # to count them would be to wait
            units = stream.uniform(x.size, FLOAT64).reshape(x.shape)
        return (units * (upper - lower) + lower).astype(x.dtype)


@op(FLOATS, aliases="F.rrelu_", in_place=True)
def rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    generator: Generator | None = None,
) -> Tensor:
    """`leaky_relu` with slopes that are uniform in [lower, upper] in training, else their mean."""
    if not lower <= upper:
        raise RuntimeError(f"rrelu: the lower bound {lower} is above the upper bound {upper}")
    floating("rrelu", input)
    if not training:
        return leaky_relu(input, (lower + upper) / 2)
    stream = stream_for("rrelu", input.device, generator)
    return binary(LeakyRelu, input, RandomSlopes.apply(input.detach(), stream, lower, upper))


@op(home="F", name="rrelu")
def functional_rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Tensor:
    """`minifw.rrelu`, with `inplace` for `generator`."""
    arguments = input, lower, upper, training
    return overwrite("rrelu_", rrelu, *arguments) if inplace else rrelu(*arguments)


@op(FLOATS, home="F")
def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """softmax((logits + Gumbel noise) / tau): a differentiable draw of a category.

    With `hard` the result is one-hot, and still has the gradient of the soft one.
    """
    if eps != 1e-10:
        warn("gumbel_softmax: eps is deprecated, and has no effect")
    x = widen(floating("gumbel_softmax", logits))
    axis = axis_of("gumbel_softmax", dim, x.ndim)
    y = ((x - x.new_empty(x.shape).exponential_().log()) / tau).softmax(axis)
    if hard:
        y = y.new_zeros(y.shape).scatter_(axis, y.argmax(axis, True), 1) + (y - y.detach())
    return cast(y, logits.dtype)
