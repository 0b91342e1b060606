"""How the ops take part in `autocast`: each that does declares its rule for each type of device.

A rule converts the arguments where a program calls an op. It is not applied in `Op.apply`, as
PyTorch's rules are for public functions, and most of those are compositions here.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import is_tensor, tensors_in
from minifw.core import dtypes
from minifw.ops.base.casting import cast

if TYPE_CHECKING:
    from minifw._tensor import Tensor

# Gives the dtype to compute in, if any, from the chosen half type, the tensors that may be
# converted, and the op's positional arguments.
Rule = Callable[[dtypes.dtype, "list[Tensor]", Any], dtypes.dtype | None]


def to_half(half: dtypes.dtype, tensors: list[Tensor], args: Any) -> dtypes.dtype:
    """For products, which are much faster in a half type."""
    return half


def to_float32(half: dtypes.dtype, tensors: list[Tensor], args: Any) -> dtypes.dtype:
    """For what needs the range or the digits of float32."""
    return dtypes.float32


def to_widest(half: dtypes.dtype, tensors: list[Tensor], args: Any) -> dtypes.dtype:
    """For what merely needs its operands to agree."""
    return functools.reduce(dtypes.promote_types, (tensor.dtype for tensor in tensors))


class Rules(NamedTuple):
    """An op's rule for each type of device. Without one, it follows its inputs."""

    cpu: Rule | None = None
    cuda: Rule | None = None


HALF, HALF_ON_GPU = Rules(to_half, to_half), Rules(cuda=to_half)
FULL = Rules(to_float32, to_float32)
FULL_ON_CPU, FULL_ON_GPU = Rules(cpu=to_float32), Rules(cuda=to_float32)
WIDEST_ON_CPU, WIDEST_ON_GPU = Rules(cpu=to_widest), Rules(cuda=to_widest)


class Casting(NamedTuple):
    """The settings of an `autocast` block, which `thread.casting` holds."""

    halves: dict[str, dtypes.dtype]  # for each type of device
    enabled: frozenset[str]
    # By the id of a parameter: the parameter, its state when it was converted, and the result.
    cache: dict[int, tuple[Tensor, Any, Tensor]] | None
    outer: Casting | None

    def applies_to(self, tensor: Tensor) -> bool:
        """Whether the tensor may be converted. float64 never is."""
        floats = tensor.dtype in dtypes.FLOATS and tensor.dtype is not dtypes.float64
        return floats and tensor.device.type in self.enabled

    def apply(self, rules: Rules, *arguments: Any) -> Any:
        """A call's positional and keyword arguments, as the op's rules have them."""
        tensors = tensors_in(arguments)
        place = "cuda" if any(tensor.is_cuda for tensor in tensors) else "cpu"
        tensors = [tensor for tensor in tensors if self.applies_to(tensor)]
        rule = getattr(rules, place) if tensors and place in self.enabled else None
        dtype = rule and rule(self.halves[place], tensors, arguments[0])
        return self.convert(arguments, dtype) if dtype else arguments

    def convert(self, value: Any, dtype: dtypes.dtype) -> Any:
        """An argument, with the tensors in it in that dtype."""
        if type(value) in (list, tuple):
            return type(value)(self.convert(item, dtype) for item in value)
        if type(value) is dict:
            return {key: self.convert(item, dtype) for key, item in value.items()}
        if not is_tensor(value) or value.dtype is dtype or not self.applies_to(value):
            return value
        if self.cache is None or not (value.is_leaf and value.requires_grad) or value.is_sparse:
            return value.to(dtype)
        # A layer that is called at each step of a sequence then keeps one copy of its weight.
        state = dtype, value._version, id(value._array), thread.recording, thread.inference
        if self.cache.get(id(value), (None, None))[1] != state:
            self.cache[id(value)] = value, state, cast(value, dtype)
        return self.cache[id(value)][2]
