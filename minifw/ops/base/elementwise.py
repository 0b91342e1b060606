"""What all elementwise ops share: broadcasting, promotion, and computing half types in float32."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import TensorBase, Value, constant, is_tensor, tensor_method, unwrap
from minifw.autograd.modes import may_fuse
from minifw.autograd.op import Op
from minifw.backends import arrays, native, shape_only
from minifw.backends.arrays import FLOAT32, FLOAT64, Array
from minifw.backends.dispatch import fused, in_table, widens_halves
from minifw.backends.formulas import FORMULAS
from minifw.core import devices, dtypes
from minifw.core.dtypes import REAL, DTypes
from minifw.core.layout import axis_order
from minifw.ops.base.arguments import array_of, check_tensors, stretches_to
from minifw.ops.base.casting import cast
from minifw.ops.base.overrides import WATCHED, hand_over, is_taken_over, meets_stranger
from minifw.ops.base.promotion import as_operand, common_dtype, convert, is_operand, scalar_tensor
from minifw.ops.base.recipes import recall
from minifw.ops.base.results import compute_into

if TYPE_CHECKING:
    from minifw._tensor import Tensor

_Operator = Callable[["Tensor", Any], "Tensor"]
_WIDENED_WHOLE = 1 << 20  # elements


class Elementwise(Op):
    """An op on each element of operands that broadcast. Call it through `unary` or `binary`."""

    minds_order = True
    # The real dtypes that `forward` takes. Others are refused, unless it `converts_to_float`.
    # A class that is declared as an op has them from its declaration.
    accepts: ClassVar[DTypes] = REAL
    converts_to_float: ClassVar[bool] = False
    takes_numbers_alone: ClassVar[bool] = False
    gives_floats: ClassVar[bool] = True  # it matters only if it is not `exact_in_half`
    # Whether forward and backward round only once on half types, and so need no widening.
    exact_in_half: ClassVar[bool] = False
    # Whether formulas.h has all of its arithmetic, for kernels that widen half types themselves.
    all_formulas: ClassVar[bool] = False
    _takes_floats: ClassVar[bool]

    def __init_subclass__(cls, forward: Any = None) -> None:
        """`forward=np.sin` is short for a method that only calls that, on `x` or on `x, y`."""
        if forward is not None:
            cls.forward = _as_method(forward)  # type: ignore[method-assign]
        super().__init_subclass__()
        if cls.name in FORMULAS:  # its reference is `forward`
            cls._forward = staticmethod(in_table(cls.name, cls._forward))
        cls._takes_floats = dtypes.float32 in cls.accepts
        cls.all_formulas = vars(cls).get("all_formulas", f"{cls.name}_x" in FORMULAS)

    @classmethod
    def as_function(cls, accepts: DTypes) -> Callable[..., Tensor]:
        """For a class that is itself declared: the function of `forward`'s one or two tensors."""

        def of_one(input: Tensor) -> Tensor:
            return unary(cls, input)

        def of_two(input: Tensor, other: Tensor) -> Tensor:
            check_tensors(cls.name, input, other)
            return binary(cls, input, other)

        cls.accepts, cls._takes_floats = accepts, dtypes.float32 in accepts
        function: Any = {2: of_one, 3: of_two}[cls.forward.__code__.co_argcount]
        function.__name__ = function.__qualname__ = cls.name
        function.__module__, function.__doc__ = cls.__module__, cls.__doc__
        return function

    @classmethod
    def _forward_in_order(cls, *values: Any) -> Any:
        result = fused(cls.name, *values)
        if result is NotImplemented:
            return arrays.in_order_of_operands(cls._forward, values)
        return result

    @classmethod
    def call_for(cls, args: Sequence[Any]) -> Sequence[Any]:
        is_served = fused(cls.name, *map(unwrap, args)) is not NotImplemented
        if is_served:
            return native.kernels[cls.name], *args
        kernel, *given = super().call_for(args)
        return getattr(kernel, "__wrapped__", kernel), *given  # the reference, without the table

    @classmethod
    def outline(cls, *values: Any) -> Any:
        return shape_only.of_each(cls._forward, *values)

    @classmethod
    def explain_failure(cls, *values: Any) -> None:
        shapes = [value.shape for value in values if hasattr(value, "shape")]
        try:
            np.broadcast_shapes(*shapes)
        except ValueError:
            raise RuntimeError(
                f"{cls.name}: shapes {' and '.join(str(list(shape)) for shape in shapes)} do not "
                "broadcast; counted from the last, their sizes must match or be 1"
            ) from None


def _as_method(function: Callable[..., Array]) -> Callable[..., Array]:
    """A `forward` whose parameters have names, by which the rules ask for them."""
    if isinstance(function, np.ufunc) and function.nin == 2:
        return lambda self, x, y: function(x, y)
    return lambda self, x: function(x)


def unary(op: type[Elementwise], input: Tensor, *static: Any) -> Tensor:
    """Apply an op to one tensor and any static arguments."""
    dtype = (input._array if isinstance(input, TensorBase) else array_of(op.name, input)).dtype
    if (dtype is FLOAT32 or dtype is FLOAT64) and op._takes_floats:
        return op.apply(input, *static)
    return promoted(op, [input], *static)


def binary(op: type[Elementwise], x: Any, y: Any, out: Tensor | None = None) -> Tensor:
    """Apply an op to two operands, each a tensor or a number."""
    ready = isinstance(x, TensorBase) and op._takes_floats and _needs_no_promotion(x._array, y)
    return op.apply(x, y) if ready and out is None else promoted(op, [x, y], out=out)


def _needs_no_promotion(array: Array, other: Any) -> bool:
    """Most calls need none, and this test is much cheaper than working that out."""
    dtype = array.dtype
    if dtype is not FLOAT32 and dtype is not FLOAT64:
        return False
    if type(other) is float or type(other) is int:
        return True
    return (
        isinstance(other, TensorBase)
        and other._array.dtype is dtype
        and type(other._array) is type(array)
    )


def promoted(
    op: type[Elementwise], given: list[Any], *static: Any, out: Tensor | None = None
) -> Tensor:
    """Apply an op to operands of any dtypes."""
    if out is not None:
        return compute_into(op.name, lambda parts: promoted(op, parts, *static), given, out)
    lead = given[0]
    may_be_ready = isinstance(lead, TensorBase) and op._takes_floats
    if may_be_ready and all([_needs_no_promotion(lead._array, operand) for operand in given]):
        return op.apply(*[float(x) if type(x) is int else x for x in given], *static)
    operands = [as_operand(op.name, operand) for operand in given]
    dtype = common_dtype(operands)
    if op.converts_to_float and not dtype._is_inexact:
        dtype = dtypes.get_default_dtype()
    if dtype in REAL and dtype not in op.accepts:  # `apply` judges the others
        raise RuntimeError(f"{op.name}: is not defined for {dtype._name}; convert it with .to()")
    if not any(map(is_tensor, operands)):
        if not op.takes_numbers_alone:
            raise TypeError(f"{op.name}: one of the operands must be a Tensor")
        operands[0] = scalar_tensor(operands[0], dtype, devices.CPU)
    if dtype.itemsize != 2 or not dtype.is_floating_point:
        return op.apply(*convert(operands, dtype), *static)
    # Half types also cannot hold every number that they may be multiplied by.
    working = dtype if _stays_half(op, operands, dtype) else dtypes.float32
    if working is not dtype and (room := _room_for_pieces(op, operands, dtype)) is not None:
        return promoted(op, operands, *static, out=room)
    result = op.apply(*convert(operands, working), *static)
    # Before ml_dtypes 0.7, a Python float widens bfloat16 in any case.
    return cast(result, dtype) if result.dtype.is_floating_point else result


def _room_for_pieces(
    op: type[Elementwise], operands: list[Any], dtype: dtypes.dtype
) -> Tensor | None:
    """An `out` for a large result without a history, so that only pieces are widened."""
    tensors = [operand for operand in operands if is_tensor(operand)]
    lead = max(tensors, key=lambda tensor: tensor._array.size)
    if lead._array.size < _WIDENED_WHOLE or not lead.is_cpu or not may_fuse():
        return None
    if not op.gives_floats or (thread.recording and any(t.requires_grad for t in tensors)):
        return None
    if not all(stretches_to(tensor.shape, lead.shape) for tensor in tensors):
        return None
    shape, order = lead._array.shape, axis_order(lead._array)
    return constant(
        "empty", lead.device, lambda xp: arrays.empty(xp.empty(0, dtype._numpy), shape, order)
    )


def _stays_half(op: type[Elementwise], operands: list[Any], dtype: dtypes.dtype) -> bool:
    """Whether the op rounds only once even if its operands are not widened first."""
    if op.exact_in_half or not is_tensor(operands[0]):
        return op.exact_in_half
    tensors = list(filter(is_tensor, operands))
    needs_rules = not may_fuse() or (thread.recording and any(x.requires_grad for x in tensors))
    alike = all(x.dtype is dtype for x in tensors) and (op.all_formulas or not needs_rules)
    return alike and widens_halves(op.name, operands[0]._array)


def operator_methods(op: type[Elementwise]) -> tuple[_Operator, _Operator]:
    """A pair such as `__add__` and `__radd__`. They leave unknown operands to their own class."""

    apply, takes_floats, recipes = op.apply, op._takes_floats, dict[bytes, Any]()
    commutes = op.name in ("add", "mul")  # then the tensor comes first in `next_functions`

    def method(self: Tensor, other: Any) -> Tensor:
        if WATCHED and is_taken_over(self, other):
            return hand_over(tensor_method(op.name, method), self, other)
        if (result := recall(method, recipes, (self, other), None)) is not NotImplemented:
            return result
        if takes_floats and _needs_no_promotion(self._array, other):
            return apply(self, other)
        if is_operand(other):
            return promoted(op, [self, other])
        return method(self, other) if meets_stranger(other) else NotImplemented

    def reflected(self: Tensor, other: Any) -> Tensor:
        if WATCHED and is_taken_over(self, other):
            return method(self, other) if commutes else hand_over(reflected, self, other)
        if takes_floats and _needs_no_promotion(self._array, other):
            return apply(self, other) if commutes else apply(other, self)
        return promoted(op, [other, self]) if is_operand(other) else NotImplemented

    method.__name__, reflected.__name__ = f"__{op.name}__", f"__r{op.name}__"
    return method, reflected


class Where(Elementwise):
    """Chooses, and never multiplies: an infinity or NaN on the side not taken stays out."""

    exact_in_half = takes_any_dtype = True

    def forward(self, x: Array, y: Array, condition: Array) -> Array:
        result: Array = np.where(condition, x, y)
        typed = x if hasattr(x, "dtype") else y
        return result.astype(typed.dtype, copy=False)  # CuPy widens bfloat16

    def backward_x(self, grad: Value, condition: Value) -> Value:
        return choose(condition, grad, 0)

    def backward_y(self, grad: Value, condition: Value) -> Value:
        return choose(condition, 0, grad)


def choose(condition: Value, x: Value, y: Value) -> Value:
    """`where` for backward rules. At most one of x and y is a number."""
    return Where.on(x, y, condition)
