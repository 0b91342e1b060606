"""How the ops take part in `autocast`: each that does is decorated with its rule for each device.

A rule converts the arguments where a program calls an op. The calls that ops make among themselves
are left alone, so that the products inside a determinant, say, keep their precision.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from minifw import dtypes
from minifw.autograd.grad_mode import mode
from minifw.autograd.graph import is_tensor, tensors_in
from minifw.ops.conversion import cast

if TYPE_CHECKING:
    from minifw._tensor import Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Gives the dtype to compute in, if any, from the chosen half type, the tensors that may be
# converted, and the op's positional arguments.
Rule = Callable[[dtypes.dtype, "list[Tensor]", Any], dtypes.dtype | None]


def low(half: dtypes.dtype, tensors: list[Tensor], args: Any) -> dtypes.dtype:
    """For products, which are much faster in a half type."""
    return half


def full(half: dtypes.dtype, tensors: list[Tensor], args: Any) -> dtypes.dtype:
    """For what needs the range or the digits of float32."""
    return dtypes.float32


def widest(half: dtypes.dtype, tensors: list[Tensor], args: Any) -> dtypes.dtype:
    """For what merely needs its operands to agree."""
    return functools.reduce(dtypes.promote_types, (tensor.dtype for tensor in tensors))


class Casting(NamedTuple):
    """The settings of an `autocast` block, which `mode.casting` holds."""

    halves: dict[str, dtypes.dtype]  # for each type of device
    enabled: frozenset[str]
    # By the id of a parameter: the parameter, its state when it was converted, and the result.
    cache: dict[int, tuple[Tensor, Any, Tensor]] | None
    outer: Casting | None

    def applies_to(self, tensor: Tensor) -> bool:
        """Whether the tensor may be converted. float64 never is."""
        floats = tensor.is_floating_point() and tensor.dtype is not dtypes.float64
        return floats and tensor.device.type in self.enabled

    def convert(self, value: Any, dtype: dtypes.dtype) -> Any:
        """An argument, with the tensors in it in that dtype."""
        if type(value) in (list, tuple):
            return type(value)(self.convert(item, dtype) for item in value)
        if type(value) is dict:
            return {key: self.convert(item, dtype) for key, item in value.items()}
        if not is_tensor(value) or value.dtype is dtype or not self.applies_to(value):
            return value
        if self.cache is None or not (value.is_leaf and value.requires_grad):
            return cast(value, dtype)
        # A layer that is called at each step of a sequence then keeps one copy of its weight.
        state = dtype, value._version, id(value._array), mode.recording, mode.inference
        if self.cache.get(id(value), (None, None))[1] != state:
            self.cache[id(value)] = value, state, cast(value, dtype)
        return self.cache[id(value)][2]


def _is_in_an_op(caller: Any) -> bool:
    if caller.f_globals.get("__name__") == "minifw._tensor":  # an operator, which only passes it on
        caller = caller.f_back
    return caller.f_globals.get("__package__") == __package__


def autocasts(
    cpu: Rule | None = None, cuda: Rule | None = None
) -> Callable[[_Function], _Function]:
    """A decorator, to stand above any others, with the op's rule for each type of device."""
    rules = {"cpu": cpu, "cuda": cuda}

    def decorate(function: _Function) -> _Function:
        @functools.wraps(function)
        def converting(*args: Any, **kwargs: Any) -> Any:
            casting = mode.casting
            if casting is None or kwargs.get("out") is not None:
                return function(*args, **kwargs)
            tensors = [] if _is_in_an_op(sys._getframe(1)) else tensors_in([args, kwargs])
            place = "cuda" if any(tensor.is_cuda for tensor in tensors) else "cpu"
            tensors = [tensor for tensor in tensors if casting.applies_to(tensor)]
            rule = rules[place] if tensors and place in casting.enabled else None
            if rule and (dtype := rule(casting.halves[place], tensors, args)):
                args, kwargs = casting.convert((args, kwargs), dtype)
            return function(*args, **kwargs)

        return converting  # type: ignore[return-value]

    return decorate
