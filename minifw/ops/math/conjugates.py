"""Complex conjugates. `conj` is a view, but no array can be one: it is a copy kept in step."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING

import numpy as np

from minifw.autograd import views
from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import Value, wrap
from minifw.autograd.op import LinearOp
from minifw.backends import allocations, arrays
from minifw.backends.arrays import Array
from minifw.core.dtypes import ANY
from minifw.ops.array.reshaping import transpose_matrices
from minifw.ops.base.arguments import array_of
from minifw.ops.base.writing import Assign
from minifw.ops.registry import elementwise_op, op

if TYPE_CHECKING:
    from minifw._tensor import Tensor


class Conj(LinearOp):
    def forward(self, x: Array, keeps_strides: bool) -> Array:
        if not keeps_strides or x.flags.forc:
            return np.conj(x)
        # So `reshape` and `contiguous` copy just where they would for a view.
        low, high = allocations.bounds(x)
        block = arrays.namespace(x).empty(high - low, np.uint8)
        return np.conj(x, out=allocations.placed(block, *allocations.placement(x, low)))

    def backward(self, grad: Value) -> Value:
        return Conj.on(grad, False)


class _Mirror(views.Tie):
    """Ties a conjugate to its original. The conjugate's counter holds it, and the other weakly."""

    def __init__(self, original: Tensor, conjugate: Tensor) -> None:
        self.original, self.is_conj = original[...], not is_conj(original)
        self.array, self._conjugate = conjugate._array, weakref.ref(conjugate)
        self.is_recorded, self.is_busy = thread.recording, False
        conjugate._counter.append(self)
        others = [tie for tie in original._counter[2:] if tie.is_alive()]
        original._counter[2:] = [*others, _Original(self)]

    def check(self, op: str, source_requires_grad: bool) -> None:
        views.check_writable(op, self.original, source_requires_grad)

    def follow(self, op: str | None) -> None:
        conjugate = self.conjugate()
        self.carry(op, wrap(self.array) if conjugate is None else conjugate, self.original)

    def conjugate(self) -> Tensor | None:
        """None if it has died, or been given another shape or other memory."""
        tensor = self._conjugate()
        return tensor if getattr(tensor, "_array", None) is self.array else None

    def carry(self, op: str | None, source: Tensor, target: Tensor) -> None:
        """Give one side the other's values, which `op` has changed, or else its history."""
        if self.is_busy:
            return
        self.is_busy = True
        try:
            if op is not None:
                Assign.apply(target.detach(), Conj.apply(source.detach(), False), ...)
                views.mark_written(op, target)
            elif self.is_recorded and source.requires_grad:
                views.rebase(target, Conj.apply(source, False)._node)
        finally:
            self.is_busy = False


class _Original(views.Tie):
    def __init__(self, mirror: _Mirror) -> None:
        self.mirror = weakref.ref(mirror)

    def is_alive(self) -> bool:
        return self.mirror() is not None

    def follow(self, op: str | None) -> None:
        if (mirror := self.mirror()) and (conjugate := mirror.conjugate()) is not None:
            mirror.carry(op, mirror.original, conjugate)


@elementwise_op(ANY)
def conj_physical(input: Tensor) -> Tensor:
    """The complex conjugates, as a copy. A real tensor is returned itself."""
    return Conj.apply(input, False) if arrays.is_complex(array_of("conj", input)) else input


@op(ANY, method=True)
def conj(input: Tensor) -> Tensor:
    """A view of the complex conjugates. A real tensor is returned itself."""
    if not arrays.is_complex(array_of("conj", input)):
        return input
    _Mirror(input, conjugate := Conj.apply(input, True))
    return conjugate


@op(method=True)
def is_conj(input: Tensor) -> bool:
    """Whether the tensor is a conjugated view of another."""
    array_of("is_conj", input)
    ties = input._counter[2:] if input.is_complex() else ()
    return any(isinstance(tie, _Mirror) and tie.is_conj for tie in ties)


@op(method=True)
def resolve_conj(input: Tensor) -> Tensor:
    """A copy of a conjugated view. Any other tensor is returned itself."""
    return input.clone() if is_conj(input) else input


@op(method=True)
def is_neg(input: Tensor) -> bool:
    """Whether the tensor is the imaginary part of a conjugated view."""
    parts_of = None if input._view is None or input.is_complex() else input._view.base
    return parts_of is not None and is_conj(parts_of) and bool(input.storage_offset() % 2)


@op(method=True)
def resolve_neg(input: Tensor) -> Tensor:
    """A copy if `is_neg`. Any other tensor is returned itself."""
    return input.clone() if is_neg(input) else input


@op(ANY, method=True)
def adjoint(input: Tensor) -> Tensor:
    """The conjugate transpose of each matrix. It is also the attribute `mH`, and for one `H`."""
    array_of("adjoint", input)
    return conj(transpose_matrices(input))
