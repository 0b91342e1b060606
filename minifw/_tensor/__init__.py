"""Tensor. Its methods are the ops' own functions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from minifw._tensor import dlpack, exchange
from minifw._tensor.methods import Methods
from minifw._tensor.printing import format_tensor
from minifw._tensor.subclassing import SubclassableTensor, enlist
from minifw.autograd.graph import is_tensor, register_tensor_class
from minifw.autograd.op import Computed, New
from minifw.core import devices, dtypes
from minifw.core.layout import Size
from minifw.core.missing import explains_missing
from minifw.ops.array import creation, indexing, masking, reshaping, splitting
from minifw.ops.base import aliasing, overrides, writing
from minifw.ops.base.arguments import Ints, Operand
from minifw.ops.base.autocast import FULL_ON_GPU
from minifw.ops.base.elementwise import operator_methods
from minifw.ops.base.promotion import as_operand, is_operand
from minifw.ops.math import arithmetic, complex_numbers, conjugates, logic
from minifw.ops.registry import op

_full_on_gpu = op(home=None, autocast=FULL_ON_GPU)


def _part(view: Callable[[Tensor], Tensor]) -> Any:
    return property(view, lambda tensor, value: view(tensor).__setitem__(..., value))


@explains_missing("Tensor")
class Tensor(Methods, SubclassableTensor):
    """An array on a device, which records the ops applied to it if it requires grad.

    Make one with `minifw.tensor`, `minifw.zeros` and the like. `Tensor(data)` and `Tensor(*sizes)`
    also work, and give the default dtype.
    """

    __slots__ = ()

    def __init_subclass__(cls, is_plain: bool = False, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not is_plain and overrides.overrides(cls):
            enlist(cls, Tensor)

    def __new__(cls, *args: Any, device: devices.DeviceLike | None = None) -> Any:
        place = devices.CPU if device is None else device  # as in PyTorch, whatever the default
        if len(args) == 1 and is_tensor(args[0]):
            tensor = args[0][...]
        elif args and (isinstance(args[0], Size) or not hasattr(args[0], "__len__")):
            tensor = creation.empty(*args, device=place)
        else:
            (data,) = args or ([],)
            tensor = creation.as_tensor(data, dtypes.get_default_dtype(), place)
        return cls._adopt(tensor)

    item = exchange.item
    numpy = exchange.numpy
    tolist = exchange.tolist
    T = property(reshaping.reverse_axes)
    mT = property(reshaping.transpose_matrices)
    mH = property(conjugates.adjoint)
    real = _part(complex_numbers.real)
    imag = _part(complex_numbers.imag)
    nelement = SubclassableTensor.numel
    ndimension = SubclassableTensor.dim

    # For the layers below, which can reach an op only through a tensor.
    _add_at, _batched_like = writing.add_at, aliasing.batched_like
    _computed, _new = staticmethod(Computed.apply), staticmethod(New.apply)

    def _swap_parts(self) -> Tensor:
        """Complex numbers as pairs, or pairs as complex numbers."""
        swap = complex_numbers.view_as_real if self.is_complex() else complex_numbers.from_pairs
        return swap(self)

    @property
    def H(self) -> Tensor:
        """The conjugate transpose of a matrix."""
        if self.ndim not in (0, 2):
            raise RuntimeError(f"H: needs a matrix, but got {list(self.shape)}; a batch has mH")
        return self.mH

    def where(self, condition: Tensor, other: Operand) -> Tensor:
        """This tensor where the condition holds, else `other`."""
        return masking.where(condition, self, other)

    def split(self, split_size: Ints, dim: int = 0) -> tuple[Tensor, ...]:
        """Views of consecutive parts: of one size, or of the listed sizes."""
        return splitting.split(self, split_size, dim)

    __add__, __radd__ = operator_methods(arithmetic.Add)
    __iadd__ = Methods.add_
    __sub__, __rsub__ = operator_methods(arithmetic.Sub)
    __isub__ = Methods.sub_
    __mul__, __rmul__ = operator_methods(arithmetic.Mul)
    __imul__ = Methods.mul_
    __truediv__, __rtruediv__ = operator_methods(arithmetic.Div)
    __rtruediv__ = _full_on_gpu(__rtruediv__)  # as `reciprocal` does
    __itruediv__ = Methods.div_
    __floordiv__, __rfloordiv__ = operator_methods(arithmetic.FloorDivide)
    __ifloordiv__ = Methods.floor_divide_
    __mod__, __rmod__ = operator_methods(arithmetic.Remainder)
    __imod__ = Methods.remainder_
    __pow__, __rpow__ = map(_full_on_gpu, operator_methods(arithmetic.Pow))
    __ipow__ = Methods.pow_
    __and__, __rand__ = operator_methods(logic.BitwiseAnd)
    __iand__ = Methods.bitwise_and_
    __or__, __ror__ = operator_methods(logic.BitwiseOr)
    __ior__ = Methods.bitwise_or_
    __xor__, __rxor__ = operator_methods(logic.BitwiseXor)
    __ixor__ = Methods.bitwise_xor_
    __lshift__, __rlshift__ = operator_methods(logic.LeftShift)
    __ilshift__ = Methods.bitwise_left_shift_
    __rshift__, __rrshift__ = operator_methods(logic.RightShift)
    __irshift__ = Methods.bitwise_right_shift_
    __lt__, __gt__ = operator_methods(logic.Lt)[0], operator_methods(logic.Gt)[0]
    __le__, __ge__ = operator_methods(logic.Le)[0], operator_methods(logic.Ge)[0]
    __eq__: Any = operator_methods(logic.Eq)[0]
    __ne__: Any = operator_methods(logic.Ne)[0]
    __hash__ = object.__hash__
    __neg__ = Methods.neg
    __abs__ = Methods.abs
    __invert__ = Methods.bitwise_not
    __getitem__ = indexing.getitem
    __setitem__ = indexing.setitem
    __repr__ = format_tensor

    # With this, `ndarray * tensor` is left to `__rmul__`, and stays on the tape.
    __array_priority__ = 1000
    __array__ = exchange.to_array
    __array_wrap__ = exchange.from_ufunc
    __cuda_array_interface__ = property(exchange.cuda_array_interface)
    __dlpack__ = dlpack.export

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()

    def __pos__(self) -> Tensor:
        return self

    def __matmul__(self, other: Any) -> Tensor:
        known = is_operand(other)
        if not known and overrides.has_torch_function((other,)):
            return Methods.matmul(self, other)
        return Methods.matmul(self, as_operand("matmul", other)) if known else NotImplemented

    def __rmatmul__(self, other: Any) -> Tensor:
        known = is_operand(other)
        return Methods.matmul(as_operand("matmul", other), self) if known else NotImplemented

    def __len__(self) -> int:
        if not self._array.ndim:
            raise TypeError("len() of a 0-d tensor")
        return len(self._array)

    def __iter__(self) -> Iterator[Tensor]:
        if not self._array.ndim:
            raise TypeError("iteration over a 0-d tensor")
        return (self[position] for position in range(len(self)))

    def __reversed__(self) -> Tensor:
        return self.flip(0)

    def __contains__(self, element: Operand) -> bool:
        if not is_operand(element):
            raise RuntimeError(f"`in` takes a Tensor or a number, not {type(element).__name__}")
        return (self == element).any().item()

    def __bool__(self) -> bool:
        if self._array.size != 1:
            raise RuntimeError(
                f"Boolean value of Tensor with {self._array.size} elements is ambiguous; use "
                ".any() or .all()"
            )
        return bool(self.item())

    def _sole_element(self) -> Any:
        if self._array.size != 1:
            raise ValueError(f"a Tensor of shape {list(self.shape)} is not one Python number")
        return self.item()

    def _real_element(self) -> Any:
        if (value := self._sole_element()).imag:
            raise RuntimeError(f"{value} is not a real number; take its .real or its .abs()")
        return value.real

    def __int__(self) -> int:
        return int(self._real_element())

    def __float__(self) -> float:
        return float(self._real_element())

    def __complex__(self) -> complex:
        return complex(self._sole_element())

    def __index__(self) -> int:
        if self.dtype._is_inexact or self._array.size != 1:
            raise TypeError("only integer tensors of a single element can be converted to an index")
        return int(self.item())

    def __format__(self, spec: str) -> str:
        return (
            format(self.item(), spec)
            if self._array.ndim == 0 and not self.is_meta
            else object.__format__(self, spec)
        )


register_tensor_class(Tensor)
