"""Runs a user's function many times: in float64, on the same random draws, leaving no trace."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np

from minifw import dtypes
from minifw._tensor import Tensor
from minifw.autograd.function import Function, FunctionCtx
from minifw.autograd.function_node import FunctionNode
from minifw.autograd.grad_mode import enable_grad, inference_mode, mode
from minifw.autograd.graph import is_tensor, tensors_in, wrap
from minifw.autograd.op import Op
from minifw.backends import arrays, kernels
from minifw.backends.arrays import FLOAT64, Array
from minifw.backends.dispatch import quietly
from minifw.backends.precision import without_tf32
from minifw.ops.conversion import ToCopy
from minifw.ops.sampling import RandomDraw
from minifw.ops.writing import AddAt, Assign
from minifw.testing.report import Fault

_FIELDS = ("_array", "_counter", "_grad", "_leaf_node", "_node", "_view")


class Call(NamedTuple):
    """One op on the tape, with copies of its arguments."""

    function: type[Function]
    args: tuple[Any, ...]


def same_values(first: Array, second: Array) -> bool:
    """Whether two arrays are equal, counting NaN as equal to itself."""
    with arrays.making_on(arrays.device_of(first)):
        return first.shape == second.shape and bool(((first == second) | (first != first)).all())


class Sandbox:
    """The interceptor for one run of a function and of its backward pass.

    `draws` holds the random tensors of the first run, which later runs get in the same order. With
    `widen`, every float is float64 from when an op first sees it: captured weights and new tensors
    too. `disturb` may alter each op's result in place, and the gradient that comes back for it.
    """

    def __init__(
        self, draws: list[Array], widen: bool, disturb: Callable[[Array], None] | None = None
    ) -> None:
        self.calls: list[Call] | None = None  # a list here collects the differentiable calls
        self.float_types: set[dtypes.dtype] = set()
        self._draws, self._drawn = draws, 0
        self._widen, self._disturb = widen, disturb
        self._undo = ExitStack()
        self._widened: dict[int, tuple[Array, Array, list[Any]]] = {}
        self._protected: set[int] = set()

    @contextmanager
    def active(self) -> Iterator[None]:
        """Intercept the ops of a block, and afterwards undo what it did to existing tensors."""
        outer = mode.interceptor, mode.mixes_floats
        with (
            self._undo,
            inference_mode(False),
            enable_grad(),
            np.errstate(all="ignore"),
            without_tf32(),
        ):
            mode.interceptor, mode.mixes_floats = self, self._widen
            try:
                yield
            finally:
                mode.interceptor, mode.mixes_floats = outer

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
        if not arrays.is_float(array) or array.dtype == FLOAT64:
            return
        if id(array) not in self._widened:  # `detach` gives several tensors the same array
            with arrays.making_on(tensor.device):
                self._widened[id(array)] = array, arrays.copy(array, dtype=FLOAT64), [0, None]
        self._remember(tensor)
        _, tensor._array, tensor._counter = self._widened[id(array)]
        tensor._view = None

    def __call__(self, function: type[Function], args: tuple[Any, ...]) -> Any:
        tensors = [arg for arg in args if is_tensor(arg)]
        self.float_types.update(t.dtype for t in tensors if t.is_floating_point())
        if self._widen:
            for tensor in tensors:
                self._adopt(tensor)
            if function is ToCopy and args[1].is_floating_point:
                args = args[0], dtypes.float64
        if issubclass(function, (Assign, AddAt)):
            self.protect(args[0]._array)
        if function is RandomDraw:
            return self._replay(*args)
        recorded = (
            self.calls is not None and mode.recording and any(t.requires_grad for t in tensors)
        )
        call = Call(function, tuple(map(_snapshot, args))) if recorded else None
        result = function.apply(*args) if issubclass(function, Op) else self._run(function, args)
        outputs = tensors_in(result)
        if call and self.calls is not None and any(output.requires_grad for output in outputs):
            self.calls.append(call)
        if self._disturb:
            for output in outputs:
                aliased = any(arrays.shares_memory(output._array, t._array) for t in tensors)
                if output.is_floating_point() and not aliased:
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

    def _run(self, function: type[Function], args: tuple[Any, ...]) -> Any:
        """Call a user's Function, with the ops inside it intercepted and its backward watched."""
        mode.interceptor = self
        try:
            result = function._call(args)
        finally:
            mode.interceptor = None
        for output in tensors_in(result):
            node = output.grad_fn
            if isinstance(node, FunctionNode) and node.function is function:
                node.function = _watched(function, args, tensors_in(result), not self._widen)
        return result


def _snapshot(arg: Any) -> Any:
    return arg.detach().clone().requires_grad_(arg.requires_grad) if is_tensor(arg) else arg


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
