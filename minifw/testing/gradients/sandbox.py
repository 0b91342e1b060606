"""Runs a user's function many times: in float64, on the same random draws, leaving no trace."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

import numpy as np

from minifw._tensor import Tensor
from minifw.autograd.function import Function, FunctionCtx
from minifw.autograd.function_node import FunctionNode
from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import AccumulateGrad, Node, Shares, Value, is_tensor, tensors_in, wrap
from minifw.autograd.modes import Mode, every_op_is_seen
from minifw.autograd.op import New, Op
from minifw.backends import arrays, kernels
from minifw.backends.arrays import FLOAT64, Array
from minifw.backends.dispatch import quietly
from minifw.backends.stand_in import StandIn
from minifw.core import dtypes
from minifw.ops.base.casting import ToCopy
from minifw.testing.gradients.report import Fault

_WIDE = dtypes.float64, dtypes.complex128


class Call(NamedTuple):
    """One op on the tape, with copies of its arguments."""

    function: type[Function]
    args: tuple[Any, ...]


def same_values(first: Array, second: Array) -> bool:
    """Whether two arrays are equal, counting NaN as equal to itself."""
    if type(first) is type(second) is np.ndarray and first.tobytes() == second.tobytes():
        return first.shape == second.shape
    with arrays.making_on(arrays.device_of(first)):
        return first.shape == second.shape and bool(((first == second) | (first != first)).all())


def has_own_rules(function: type[Function]) -> bool:
    """Whether the Function defines a `jvp` or a `vmap`."""
    return function.jvp is not Function.jvp or function.vmap is not Function.vmap


class Sandbox(Mode):
    """The mode for one run of a function and of its backward pass.

    `draws` holds the random tensors of the first run, which later runs get in the same order. With
    `widen`, every float is float64 from when an op first sees it: captured weights and new tensors
    too. `disturb` may alter each op's result in place, and the gradient that comes back for it.
    The users' Functions that are called are added to `functions`.
    """

    sees_every_op = False  # so the backward pass is the very one that users get

    def __init__(
        self,
        draws: list[Array],
        widen: bool,
        disturb: Callable[[Array], None] | None = None,
        functions: set[type[Function]] | None = None,
    ) -> None:
        self.calls: list[Call] | None = None  # a list here collects the calls that have a rule
        self.cuts_tape = False  # then this tells if a value leaves the tape, outside any Function
        self._functions, self._depth = set() if functions is None else functions, 0
        self.watches_rules = True  # it takes time, and is of no use where only values are wanted
        self.carries_tangents = False
        self.differentiates = False  # whether a backward pass has run
        self.keeps_fused_kernels = disturb is None  # noise has to follow every op
        self.float_types: set[dtypes.dtype] = set()  # those met that are not wide
        self._draws, self._drawn = draws, 0
        self.casts_floats, self._disturb = widen, disturb
        self._undo: list[tuple[Any, ...]] = []  # each a function and its arguments
        self._kept = 0
        self._widened: dict[int, tuple[Array, Array, list[Any]]] = {}
        self._on_tape: dict[int, Array] = {}  # `detach` keeps the array, and is no op
        self._protected: set[int] = set()

    def __enter__(self) -> Self:
        self._undo.append((thread.switch, *thread.switch(True, False)))
        if casting := thread.casting:  # one run's converted weights must not serve another
            self._undo.append((setattr, thread, "casting", casting))
            thread.casting = casting._replace(cache=None)
        return self.start()

    def __exit__(self, *exception: object) -> None:
        """Undo what the block did to existing tensors."""
        self.stop()
        self._kept = 0
        self.rewind()

    def mark(self) -> None:
        """Make this the state that `rewind` goes back to."""
        self._kept = len(self._undo)

    def rewind(self) -> None:
        """Get ready for another run."""
        while len(self._undo) > self._kept:
            undo, *args = self._undo.pop()
            undo(*args)
        self._drawn = self._depth = 0
        self._widened, self._on_tape, self._protected = {}, {}, set()

    def _remember(self, x: Tensor) -> None:
        fields = x._array, x._counter, x._grad, getattr(x, "_leaf_node", None), x._node, x._view
        self._undo.append((_restore, x, fields))

    def protect(self, array: Array) -> None:
        """Put the array's present values back at the end."""
        writable = not arrays.is_host(array) or array.flags.writeable
        if writable and id(array) not in self._protected:
            self._protected.add(id(array))
            self._undo.append((quietly, kernels.assign, array, quietly(arrays.copy, array)))

    def lend(self, tensor: Tensor, array: Array, requires_grad: bool) -> None:
        """Make the tensor a new leaf on `array`. Whatever refers to it sees the change."""
        self._remember(tensor)
        tensor._array, tensor._counter, tensor._grad, tensor._view = array, [0, None], None, None
        tensor._leaf_node = tensor._node = AccumulateGrad(tensor) if requires_grad else None
        if requires_grad:
            self._on_tape[id(array)] = array

    def _adopt(self, tensor: Tensor) -> None:
        array = tensor._array
        if id(array) not in self._widened:  # `detach` gives several tensors the same array
            with arrays.making_on(tensor.device):
                wide = arrays.copy(array, dtype=arrays.widest(array))
            self._widened[id(array)] = array, wide, [0, None]
        self._remember(tensor)
        _, tensor._array, tensor._counter = self._widened[id(array)]
        tensor._view = None

    def op(self, op: type[Op], args: tuple[Any, ...]) -> Any:
        if op is New:
            return self._widened_early(op.apply(*args))
        if self.casts_floats and op is ToCopy and args[1]._is_inexact:
            args = args[0], dtypes.complex128 if args[1].is_complex else dtypes.float64
        self._prepare(args)
        for target in op.targets(args):
            self.protect(target._array)
        # A variate with a gradient moves with its parameters, and so cannot be held still.
        if op.draws and not _is_differentiated(op, args):
            return self._replay(op, args)
        if self.calls is None and self._disturb is None:
            return op.apply(*args)
        return self._noted(op, args, lambda: op.apply(*args))

    def function(
        self, function: type[Function], args: tuple[Any, ...], run: Callable[[], Any]
    ) -> Any:
        self._prepare(args)
        written = function
        # vmap calls a Function through classes of its own, which mean nothing outside it.
        while written.__module__.startswith("minifw.func."):
            written = written.__mro__[1]
        self._functions.add(written)
        self._depth += 1
        result = self._noted(written, args, run)
        self._depth -= 1
        for output in (outputs := tensors_in(result) if self.watches_rules else []):
            if isinstance(node := output.grad_fn, FunctionNode) and node.function is function:
                node.function = _watched(function, args, outputs, not self.casts_floats)
        return self._widened_early(result)

    def backward(self, node: Node, grad: Value, run: Callable[[], Shares]) -> Shares:
        self.differentiates = True
        return run()

    def read(self, tensor: Tensor) -> None:
        self.cuts_tape |= tensor.requires_grad and not self._depth

    def _widened_early(self, result: Any) -> Any:
        """A tangent belongs to an array, so a new tensor must be widened before it gets one."""
        if self.carries_tangents and self.casts_floats:
            self._prepare(tuple(tensors_in(result)))
        return result

    def _prepare(self, args: tuple[Any, ...]) -> None:
        for tensor in args:
            if not is_tensor(tensor) or tensor._array.dtype is FLOAT64:
                continue
            if (dtype := tensor.dtype) not in _WIDE and dtype._is_inexact:
                self.float_types.add(dtype)
                if self.casts_floats and type(tensor._array) is not StandIn:
                    self._adopt(tensor)

    def _noted(
        self, function: type[Function], args: tuple[Any, ...], run: Callable[[], Any]
    ) -> Any:
        """Make a call, keep it if it is differentiable, and disturb its results."""
        if self.calls is None and self._disturb is None:
            return run()
        tensors = [arg for arg in args if is_tensor(arg)]
        tracked = any(tensor.requires_grad for tensor in tensors)
        is_cut = any(
            id(x._array) in self._on_tape and not (x.requires_grad and thread.recording)
            for x in tensors
        )
        wanted = self.calls is not None and (
            has_own_rules(function) or (tracked and thread.recording)
        )
        call = Call(function, tuple(map(_snapshot, args))) if wanted else None
        outputs = tensors_in(result := run())
        # A mask or an index that is made of a detached value has no derivative to lose.
        self.cuts_tape |= is_cut and not self._depth and any(y.dtype._is_inexact for y in outputs)
        has_rule = has_own_rules(function) or any(output.requires_grad for output in outputs)
        self._on_tape |= {id(y._array): y._array for y in outputs if y.requires_grad}
        if call and self.calls is not None and has_rule and function is not Function:
            self.calls.append(call)
        if self._disturb:
            for output in outputs:
                aliased = any(arrays.shares_memory(output._array, t._array) for t in tensors)
                if output.dtype._is_inexact and not aliased:
                    quietly(self._disturb, arrays.real(output._array))
                    if output.requires_grad:
                        output.register_hook(self._disturbed)
        return result

    def _disturbed(self, grad: Tensor) -> Tensor:
        assert self._disturb is not None
        if thread.recording or every_op_is_seen():  # then the pass's own ops are disturbed
            return grad
        self._disturb(array := arrays.copy(grad._array))
        return wrap(array)

    def _replay(self, op: type[Op], args: tuple[Any, ...]) -> Tensor:
        blank = next(filter(is_tensor, args))
        if self._drawn == len(self._draws):
            stream = next(arg for arg in args if hasattr(arg, "set_state"))
            self._undo.append((stream.set_state, stream.get_state()))
            self._draws.append(op.apply(*args)._array)
        values = self._draws[self._drawn]
        self._drawn += 1
        if values.shape != blank._array.shape:
            raise Fault.undecided("the function's random draws change shape from run to run")
        with arrays.making_on(blank.device):
            return wrap(values.astype(blank._array.dtype))


def _restore(x: Tensor, fields: tuple[Any, ...]) -> None:
    x._array, x._counter, x._grad, x._leaf_node, x._node, x._view = fields


def _is_differentiated(op: type[Op], args: tuple[Any, ...]) -> bool:
    return op.plan_for(args, [getattr(arg, "_node", None) for arg in args]) is not None


def _snapshot(arg: Any) -> Any:
    if not is_tensor(arg):
        return arg
    return wrap(quietly(arrays.copy, arrays.real(arg._array))).requires_grad_(arg.requires_grad)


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
            (role, arrays.real(t._array), quietly(arrays.copy, arrays.real(t._array)))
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

    return SimpleNamespace(
        __name__=name,
        backward=backward,
        boxed_grads_call=False,
        clear_saved_tensors_on_access=False,
    )
