"""Runs a user's function many times: in float64, on the same random draws, leaving no trace."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np

from minifw._tensor import Tensor
from minifw.autograd.function import Function, FunctionCtx
from minifw.autograd.function_node import FunctionNode
from minifw.autograd.grad_mode import enable_grad, inference_mode, thread
from minifw.autograd.graph import is_tensor, tensors_in, wrap
from minifw.autograd.modes import Mode
from minifw.autograd.op import New, Op
from minifw.backends import arrays, kernels
from minifw.backends.arrays import Array
from minifw.backends.dispatch import quietly
from minifw.backends.precision import without_tf32
from minifw.core import dtypes
from minifw.ops.base.casting import ToCopy
from minifw.ops.random import RandomDraw
from minifw.testing.gradients.report import Fault

_FIELDS = ("_array", "_counter", "_grad", "_leaf_node", "_node", "_view")


class Call(NamedTuple):
    """One op on the tape, with copies of its arguments."""

    function: type[Function]
    args: tuple[Any, ...]


def same_values(first: Array, second: Array) -> bool:
    """Whether two arrays are equal, counting NaN as equal to itself."""
    with arrays.making_on(arrays.device_of(first)):
        return first.shape == second.shape and bool(((first == second) | (first != first)).all())


class Sandbox(Mode):
    """The mode for one run of a function and of its backward pass.

    `draws` holds the random tensors of the first run, which later runs get in the same order. With
    `widen`, every float is float64 from when an op first sees it: captured weights and new tensors
    too. `disturb` may alter each op's result in place, and the gradient that comes back for it.
    """

    # Each op is checked by itself, and the backward pass is the very one that users get.
    keeps_fused_kernels = sees_every_op = False

    def __init__(
        self, draws: list[Array], widen: bool, disturb: Callable[[Array], None] | None = None
    ) -> None:
        self.calls: list[Call] | None = None  # a list here collects the differentiable calls
        self.float_types: set[dtypes.dtype] = set()
        self._draws, self._drawn = draws, 0
        self.casts_floats, self._disturb = widen, disturb
        self._undo = ExitStack()
        self._widened: dict[int, tuple[Array, Array, list[Any]]] = {}
        self._protected: set[int] = set()

    @contextmanager
    def active(self) -> Iterator[None]:
        """Intercept the ops of a block, and afterwards undo what it did to existing tensors."""
        with (
            self._undo,
            inference_mode(False),
            enable_grad(),
            np.errstate(all="ignore"),
            without_tf32(),
            self,
        ):
            yield

    def _remember(self, tensor: Tensor) -> None:
        for field in _FIELDS:
            self._undo.callback(setattr, tensor, field, getattr(tensor, field, None))

    def protect(self, array: Array) -> None:
        """Put the array's present values back at the end."""
        writable = not arrays.is_host(array) or array.flags.writeable
        if writable and id(array) not in self._protected:
            self._protected.add(id(array))
            self._undo.callback(quietly, kernels.assign, array, quietly(arrays.copy, array))

    def lend(self, tensor: Tensor, array: Array, requires_grad: bool) -> None:
        """Make the tensor a new leaf on `array`. Whatever refers to it sees the change."""
        self._remember(tensor)
        tensor._array, tensor._counter = array, [0, None]
        tensor._grad = tensor._leaf_node = tensor._node = tensor._view = None
        tensor.requires_grad_(requires_grad)

    def _adopt(self, tensor: Tensor) -> None:
        array = tensor._array
        if not arrays.is_inexact(array) or array.dtype == (wide := arrays.widest(array)):
            return
        if id(array) not in self._widened:  # `detach` gives several tensors the same array
            with arrays.making_on(tensor.device):
                self._widened[id(array)] = array, arrays.copy(array, dtype=wide), [0, None]
        self._remember(tensor)
        _, tensor._array, tensor._counter = self._widened[id(array)]
        tensor._view = None

    def op(self, op: type[Op], args: tuple[Any, ...]) -> Any:
        if op is New:
            return op.apply(*args)
        if self.casts_floats and op is ToCopy and args[1]._is_inexact:
            args = args[0], dtypes.complex128 if args[1].is_complex else dtypes.float64
        self._prepare(args)
        for target in op.targets(args):
            self.protect(target._array)
        if op is RandomDraw:
            return self._replay(*args)
        return self._noted(op, args, lambda: op.apply(*args))

    def function(
        self, function: type[Function], args: tuple[Any, ...], run: Callable[[], Any]
    ) -> Any:
        self._prepare(args)
        outputs = tensors_in(result := self._noted(function, args, run))
        for node in (output.grad_fn for output in outputs):
            if isinstance(node, FunctionNode) and node.function is function:
                node.function = _watched(function, args, outputs, not self.casts_floats)
        return result

    def _prepare(self, args: tuple[Any, ...]) -> None:
        for tensor in filter(is_tensor, args):
            if tensor.dtype._is_inexact:
                self.float_types.add(tensor.dtype)
            if self.casts_floats:
                self._adopt(tensor)

    def _noted(
        self, function: type[Function], args: tuple[Any, ...], run: Callable[[], Any]
    ) -> Any:
        """Make a call, keep it if it is differentiable, and disturb its results."""
        tensors = [arg for arg in args if is_tensor(arg)]
        recorded = (
            self.calls is not None and thread.recording and any(t.requires_grad for t in tensors)
        )
        call = Call(function, tuple(map(_snapshot, args))) if recorded else None
        outputs = tensors_in(result := run())
        if call and self.calls is not None and any(output.requires_grad for output in outputs):
            self.calls.append(call)
        if self._disturb:
            for output in outputs:
                aliased = any(arrays.shares_memory(output._array, t._array) for t in tensors)
                if output.dtype._is_inexact and not aliased:
                    quietly(self._disturb, output._array)
                    if output.requires_grad:
                        output.register_hook(self._disturbed)
        return result

    def _disturbed(self, grad: Tensor) -> Tensor:
        assert self._disturb is not None
        self._disturb(array := arrays.copy(grad._array))
        return wrap(array)

    def _replay(self, blank: Tensor, stream: Any, draw: Any) -> Tensor:
        if self._drawn == len(self._draws):
            self._undo.callback(stream.set_state, stream.get_state())
            self._draws.append(RandomDraw.apply(blank, stream, draw)._array)
        values = self._draws[self._drawn]
        self._drawn += 1
        if values.shape != blank._array.shape:
            raise Fault.undecided("the function's random draws change shape from run to run")
        with arrays.making_on(blank.device):
            return wrap(values.astype(blank._array.dtype))


def _snapshot(arg: Any) -> Any:
    if not is_tensor(arg):
        return arg
    return wrap(quietly(arrays.copy, arg._array)).requires_grad_(arg.requires_grad)


def _watched(
    function: type[Function], args: tuple[Any, ...], outputs: list[Tensor], typed: bool
) -> Any:
    """A stand-in for the Function that reports the slips which the engine would smooth over."""
    name = function.__name__
    expected = [
        (arg.shape, arg.dtype) if is_tensor(arg) and arg.requires_grad else None for arg in args
    ]
    # A rule may leave broadcasting and promotion for the engine to undo.
    known_dtypes = {tensor.dtype for tensor in (*tensors_in(args), *outputs)}
    known_shapes = {output.shape for output in outputs}

    def backward(ctx: FunctionCtx, *grads: Tensor | None) -> Any:
        given = {"its incoming gradient": grads, "a tensor that it saved": ctx.saved_tensors}
        before = [
            (role, t._array, quietly(arrays.copy, t._array))
            for role, ts in given.items()
            for t in tensors_in(ts)
        ]
        result = function.backward(ctx, *([list(grads)] if function.boxed_grads_call else grads))
        for role, array, copy in before:
            if not same_values(copy, array):
                raise Fault(f"{name}.backward changes {role} in place", culprit=name)
        shares = result if isinstance(result, (tuple, list)) else (result,)
        for position, (share, wanted) in enumerate(zip(shares, expected, strict=False)):
            if wanted is None or not is_tensor(share):
                continue
            shape, dtype = wanted
            got = f"{name}.backward returns a gradient for argument {position} of"
            if typed and share.dtype not in known_dtypes:
                raise Fault(f"{got} dtype {share.dtype._name}, not {dtype._name}", culprit=name)
            if share.shape not in (shape, *known_shapes) and share.numel() == shape.numel():
                raise Fault(f"{got} shape {list(share.shape)}, not {list(shape)}", culprit=name)
        return result

    return type(name, (Function,), {"backward": staticmethod(backward)})
