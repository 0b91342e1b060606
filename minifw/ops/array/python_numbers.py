"""Tensors from Python's numbers, and Python's functions of their elements."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Unpack

from minifw.autograd.errors import describe
from minifw.core import dtypes
from minifw.core.slips import warn
from minifw.ops.array.creation import Options, create, full
from minifw.ops.base.arguments import Operand, array_of, check_tensors, number_of
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


@op()
def scalar_tensor(s: Operand, **options: Unpack[Options]) -> Tensor:
    """A 0-d tensor with that value. Whatever its type, the dtype defaults to the default one."""
    options["dtype"] = dtypes.resolve(options.get("dtype"), None)
    return full((), s, **options)


@op(name="range")
def closed_range(start: float, end: float, step: float = 1, **options: Unpack[Options]) -> Tensor:
    """Like `arange`, but it includes `end`, and gives floats by default. It is deprecated."""
    warn("range: is deprecated, as it includes its end and Python's does not; use minifw.arange")
    first, last, stride = (number_of("range", "a bound", number) for number in (start, end, step))
    if not (stride and 0 <= (last - first) / stride < math.inf):
        raise RuntimeError(f"range: cannot get from {first} to {last} in steps of {stride}")
    count = int((last - first) / stride) + 1
    return create(
        "range", lambda xp, dtype: (first + stride * xp.arange(count)).astype(dtype._numpy), options
    )


@op(method=True)
def is_nonzero(input: Tensor) -> bool:
    """Whether a tensor's one element is not zero."""
    if array_of("is_nonzero", input).size != 1:
        raise RuntimeError(f"is_nonzero: needs one element, but got {list(input.shape)}")
    return bool(input)


def _map(op: str, function: Callable[..., Any], *tensors: Tensor) -> Tensor:
    target = tensors[0]
    for given in tensors:
        if given.is_cuda or given.dtype is not target.dtype:
            raise TypeError(f"{op}: needs {target.dtype._name} on the CPU, not {describe(given)}")
        if given.requires_grad:
            raise RuntimeError(f"{op}: has no derivative; call it on a detached tensor")
    values = list(map(function, *(x.expand_as(target).flatten().tolist() for x in tensors)))
    return target.copy_(target.new_tensor(values).view(target.shape))


@op(home="Tensor")
def apply_(input: Tensor, callable: Callable[[Any], Any]) -> Tensor:
    """Replace each element of a CPU tensor by a Python function of it. This is slow."""
    return _map("apply_", callable, input)


@op(home="Tensor")
def map_(input: Tensor, tensor: Tensor, callable: Callable[[Any, Any], Any]) -> Tensor:
    """Like `apply_`, for a function of each element and the matching one of `tensor`."""
    check_tensors("map_", tensor)
    return _map("map_", callable, input, tensor)
