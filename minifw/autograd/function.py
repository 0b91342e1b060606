"""Functions that users write, on Tensors."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from minifw.autograd import views
from minifw.autograd.function_node import FunctionNode, among, off_tape
from minifw.autograd.grad_mode import no_grad, thread
from minifw.autograd.graph import Node, Shares, TensorBase, Value, Walk, is_tensor, wrap
from minifw.autograd.modes import surrounded
from minifw.backends.arrays import Array
from minifw.backends.stand_in import StandIn

if TYPE_CHECKING:
    from minifw._tensor import Tensor

__all__ = ["Function", "FunctionCtx", "once_differentiable"]


class FunctionCtx:
    """Carries what `backward` needs from `forward`. Any attribute may be set on it."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._to_save: tuple[Tensor | None, ...] = ()
        self._for_forward: tuple[Tensor | None, ...] = ()
        self._dirty: tuple[Tensor, ...] = ()
        self._non_differentiable: tuple[Tensor, ...] = ()
        self._materialize_grads = True
        self._function_node: Callable[[], FunctionNode | None] = lambda: None

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `saved_tensors`, which notices if one of them has been written to."""
        for position, tensor in enumerate(tensors):
            if tensor is not None and not isinstance(tensor, TensorBase):
                raise TypeError(
                    f"save_for_backward: argument {position} is {type(tensor).__name__}, but only "
                    "tensors can be saved; keep other values as attributes of ctx"
                )
        self._to_save = tensors

    @property
    def saved_tensors(self) -> tuple[Tensor | None, ...]:
        """What `forward` passed to `save_for_backward`."""
        node = self._function_node()
        return self._to_save if node is None else node.unpack()

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `jvp`, to which they are the `saved_tensors`."""
        self._for_forward = tensors

    def mark_dirty(self, *args: Tensor) -> None:
        """Declare the inputs that `forward` changed in place. It must return each of them."""
        self._dirty = args

    def mark_non_differentiable(self, *args: Tensor) -> None:
        """Declare the outputs that do not require grad."""
        self._non_differentiable = args

    def set_materialize_grads(self, value: bool) -> None:
        """Choose whether `backward` gets zeros (the default) or None for an unused output."""
        self._materialize_grads = value


class Function:
    """An op with a backward rule of its own. Subclass it, and call it through `apply`.

    Define the static methods `forward(ctx, *inputs)` and `backward(ctx, *output_grads)`, which
    returns a gradient or None for each input. Alternatively, `forward(*inputs)` leaves out `ctx`,
    and `setup_context(ctx, inputs, output)` saves what is needed.
    """

    generate_vmap_rule = False  # whatever it says, `vmap` maps over the ops of one with no rule
    boxed_grads_call = False  # whether `backward` takes the gradients as one list, to empty
    clear_saved_tensors_on_access = False  # whether reading `saved_tensors` frees them

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "vjp" in vars(cls):
            if "backward" in vars(cls):
                raise RuntimeError(f"{cls.__name__}: define backward or vjp, which are the same")
            cls.backward = vars(cls)["vjp"]  # type: ignore[method-assign]

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Compute the outputs. Nothing in here is recorded."""
        raise NotImplementedError("a Function subclass must define forward")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        """Fill `ctx`, for a `forward` that does not take it."""

    @staticmethod
    def backward(*args: Any, **kwargs: Any) -> Any:
        """Turn the gradients of the outputs into the gradients of the inputs."""
        raise NotImplementedError("a Function subclass must define backward to be differentiated")

    @staticmethod
    def jvp(*args: Any, **kwargs: Any) -> Any:
        """`jvp(ctx, *input_tangents)` gives the outputs' tangents. By default, `backward` does."""
        raise NotImplementedError("this Function defines no jvp")

    @staticmethod
    def vmap(*args: Any, **kwargs: Any) -> Any:
        """`vmap(info, in_dims, *inputs)` gives (outputs, out_dims), for inputs with examples."""
        raise NotImplementedError("this Function defines no vmap")

    @classmethod
    def _tangents(cls, ctx: FunctionCtx, tangents: list[Any]) -> tuple[Any, ...]:
        """What `jvp` gives, as a tuple."""
        own = copy.copy(ctx)
        own._to_save, own._function_node = ctx._for_forward, lambda: None
        found = cls.jvp(own, *tangents)
        return found if isinstance(found, tuple) else (found,)

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and record it if a gradient may be wanted."""
        takes_ctx = cls.setup_context is Function.setup_context
        if kwargs or not takes_ctx:
            args = _positional(cls.forward, takes_ctx, args, kwargs)
        if not thread.modes:
            return _call(cls, args)
        return surrounded("function", _call, cls, Arguments(args))


class Arguments(tuple[Any, ...]):
    """Those of a Function's call, as a mode gets them. Once it has run, they lead to its `ctx`."""

    ctx: FunctionCtx


def _call(function: type[Function], args: tuple[Any, ...]) -> Any:
    takes_ctx = function.setup_context is Function.setup_context
    parents = [views.history(arg) if isinstance(arg, TensorBase) else None for arg in args]
    ctx = FunctionCtx(tuple([parent is not None for parent in parents]))
    if type(args) is Arguments:
        args.ctx = ctx
    outer = thread.switch(False, thread.inference)
    try:
        result = function.forward(ctx, *args) if takes_ctx else function.forward(*args)
        function.setup_context(ctx, args, result)
    finally:
        thread.switch(*outer)
    if not thread.modes:
        ctx._for_forward = ()  # an output among them would keep its own node alive
    results = result if isinstance(result, tuple) else (result,)
    for tensor in ctx._dirty:
        if not (among(tensor, args) and among(tensor, results)):
            raise RuntimeError(f"{function.__name__}: mark_dirty takes inputs that forward returns")
        views.mark_written(function.__name__, tensor)
    if thread.recording and any(parents):
        outputs = FunctionNode(function, ctx, parents, args).connect(args, results)
    else:
        outputs = tuple([r if among(r, ctx._dirty) else off_tape(r) for r in results])
    return outputs if isinstance(result, tuple) else outputs[0]


def _positional(
    forward: Callable[..., Any], takes_ctx: bool, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, ...]:
    ctx = (None,) if takes_ctx else ()
    bound = inspect.signature(forward).bind(*ctx, *args, **kwargs)
    bound.apply_defaults()
    if bound.kwargs:
        raise TypeError(f"{forward.__qualname__}: keyword-only arguments are not supported")
    return bound.args[len(ctx) :]


def once_differentiable(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a `backward` that is not itself differentiable, so that a second derivative raises."""

    @functools.wraps(fn)
    def backward(ctx: FunctionCtx, *grads: Tensor | None) -> Any:
        with no_grad():
            result = fn(ctx, *grads)
        node = ctx._function_node()
        if node is None or not thread.recording:
            return result
        # Its results depend on the Function's inputs as well as on the incoming gradients.
        sources = [*node.parents, *(views.history(grad) for grad in grads if grad is not None)]
        return tuple(
            _barred(share, fn.__qualname__, sources) if is_tensor(share) else share
            for share in (result if isinstance(result, (tuple, list)) else (result,))
        )

    return backward


def _barred(share: Tensor, rule: str, sources: list[Node | None]) -> Tensor:
    if type(array := share._array) is StandIn:  # the batch has a tape of its own
        array = StandIn(array.level, _barred(array.whole, rule, sources))
    return wrap(array, _Barrier(rule, sources, array), share._counter)


class _Barrier(Node):
    """The result of a rule that is marked `once_differentiable`."""

    __slots__ = ("rule",)

    def __init__(self, rule: str, parents: list[Node | None], array: Array) -> None:
        super().__init__(parents, array)
        self.rule = rule

    def backward(self, grad: Value, walk: Walk) -> Shares:
        raise RuntimeError(
            f"trying to differentiate twice through {self.rule}, which is marked "
            "@once_differentiable"
        )
