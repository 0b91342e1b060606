"""The mode of `vmap`. A function sees one example, and each of its ops runs on all of them.

A batched tensor has a `StandIn` for its array, which holds the *whole*: a tensor with the examples
along axis 0. Both are on a tape. The wholes' is the ordinary one, for a backward pass after the
vmap. The examples' is for one within it, which gives each example a gradient of its own.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from minifw._tensor import Tensor
from minifw.autograd import views
from minifw.autograd.function import Function, FunctionCtx
from minifw.autograd.grad_mode import inference_mode, thread
from minifw.autograd.graph import Node, is_tensor, tensors_in, wrap
from minifw.autograd.hooks import RemovableHandle
from minifw.autograd.op import New, Op
from minifw.backends.stand_in import StandIn
from minifw.core import pytree
from minifw.core.temporary import swapped
from minifw.func import batching_rules
from minifw.func.levels import Level, tracked, untape
from minifw.ops.base.aliasing import Unbatched, batched_like
from minifw.ops.base.fusion import Fused


class Outside(Node):
    """Where the examples' tape ends, for a tensor whose whole requires grad."""

    __slots__ = ()


class Batching(Level):
    """One call of `vmap`."""

    batches = True

    def __init__(self, size: int, randomness: str) -> None:
        self.size, self.randomness = size, randomness
        self._shares_nothing = False
        self.first_states: dict[Any, Any] = {}  # of the streams that gave all the same draws

    def owns(self, value: Any) -> bool:
        """Whether the value is a tensor that this vmap maps over."""
        array = value._array if is_tensor(value) else None
        return type(array) is StandIn and array.level is self

    def reaches(self, tensor: Tensor) -> bool:
        """Whether it maps over the tensor, or over one of its wholes."""
        array = tensor._array
        return type(array) is StandIn and (array.level is self or self.reaches(array.whole))

    def example(self, whole: Tensor) -> Tensor:
        """The tensor that stands for each slice of the whole along axis 0."""
        array = StandIn(self, whole)
        return wrap(array, Outside((), array) if whole.requires_grad else None)

    def whole(self, tensor: Tensor) -> Tensor:
        """The inverse of `example`. A tensor that the examples share is repeated, as a view."""
        return tensor._array.whole if self.owns(tensor) else tensor.expand(self.size, *tensor.shape)

    def model(self) -> Tensor:
        """Any tensor that this vmap maps over, for `batched_like`."""
        return self.example(wrap(np.empty(self.size)))

    def relay(self, whole: Tensor, handle: RemovableHandle, hook: Callable[..., Any]) -> None:
        """Have the hook of an example run, mapped, in a backward pass of the wholes too."""

        def on_whole(grad: Tensor) -> Tensor | None:
            with self:
                result = hook(self.example(grad)) if handle.id in handle._hooks else None
                return self.whole(result) if is_tensor(result) else result

        if whole.requires_grad:
            whole.register_hook(on_whole)

    def op(self, op: type[Op], args: tuple[Any, ...]) -> Any:
        if op.draws and self.randomness == "error":
            raise RuntimeError(
                "vmap: the function draws random numbers; pass randomness='different' for each "
                "example to get its own, or 'same' for all to get the same"
            )
        if op.draws and self.randomness == "same":
            stream = batching_rules.stream_of(op, args)
            self.first_states.setdefault(stream, stream.get_state())
        if not (any(map(self.owns, args)) or (op.draws and self.randomness == "different")):
            result = op.apply(*args)
            return self._unshared(result) if op is New and self._shares_nothing else result
        if issubclass(op, Fused):
            return NotImplemented
        results = batching_rules.apply(self, op, args)
        stand_ins = [StandIn(self, x) if is_tensor(x) else x for x in results]
        outputs = op.record(args, [args[0]._array] if op.writes else stand_ins)
        return outputs[0] if len(outputs) == 1 and is_tensor(outputs[0]) else outputs

    def _unshared(self, new: Any) -> Any:
        return pytree.tree_map(lambda x: self.example(self.whole(x).clone()), new)

    def retry(self, function: Callable[..., Any], error: Unbatched, args: Any, kwargs: Any) -> Any:
        """Call an op again, with every tensor that it is given or makes mapped over."""
        if self._shares_nothing:
            raise error
        spread = functools.partial(batched_like, model=self.model())
        args, kwargs = pytree.tree_map_only(Tensor, spread, (args, kwargs))
        with swapped(self, "_shares_nothing", True):
            return function(*args, **kwargs)

    def read(self, tensor: Tensor) -> None:
        if self.owns(tensor):
            raise RuntimeError(
                "vmap: the function reads the values of a tensor, by .item(), .numpy() or a branch "
                "on it, but they differ among the examples; use where() to choose by a value"
            )

    def function(self, function: type[Function], args: Any, run: Callable[[], Any]) -> Any:
        if not any(map(self.owns, args)) or self.is_overtaken(args):
            return run()
        if function.jvp is Function.jvp and any(marks := list(map(_lacks_node, args))):
            with inference_mode(False):  # the tangent is going to come from `backward`
                outputs = function.apply(*map(tracked, args, marks))
            if not (thread.recording and any(x.requires_grad for x in tensors_in(args))):
                untape(outputs)
            return outputs
        if function.vmap is Function.vmap or getattr(function, "_level", None) is self:
            outputs = run()
        else:
            return self._with_rule(function, args).apply(*args)
        self._connect_wholes(function, args, outputs if type(outputs) is tuple else (outputs,))
        return outputs

    def _with_rule(self, function: type[Function], call: Any) -> type[Function]:
        """The Function, with its own `vmap` in the place of `forward`."""
        if function.setup_context is Function.setup_context:
            raise RuntimeError(f"{function.__name__}: a Function with a vmap needs a setup_context")

        def forward(*args: Any) -> Any:
            in_dims = pytree.tree_map(lambda x: 0 if self.owns(x) else None, args)
            info = SimpleNamespace(batch_size=self.size, randomness=self.randomness)
            with self.beneath():
                wholes = pytree.tree_map(lambda x: self.whole(x) if self.owns(x) else x, args)
                results, out_dims = function.vmap(info, in_dims, *wholes)
                leaves, spec = pytree.tree_flatten(results)
                dims = spread_over(f"{function.__name__}.vmap", "out_dims", out_dims, spec)
                return spec.unflatten(
                    [
                        x if dim is None else self.example(x.movedim(dim, 0))
                        for x, dim in zip(leaves, dims, strict=True)
                    ]
                )

        def setup_context(ctx: FunctionCtx, *rest: Any) -> None:
            call.ctx = ctx  # the levels above look for it in the call that this one replaces
            function.setup_context(ctx, *rest)

        members = {"forward": staticmethod(forward), "setup_context": staticmethod(setup_context)}
        return type(function.__name__, (function,), members | {"_level": self})

    def _connect_wholes(self, function: type[Function], args: Any, outputs: Any) -> None:
        """Show the call to the wholes' tape, and to the levels beneath, as one of a Function."""
        ctx: FunctionCtx = args.ctx
        node, level = ctx._function_node(), self  # holding the node keeps what `forward` saved
        places = [k for k, y in enumerate(outputs) if self.owns(y) and y.dtype._is_inexact]
        places = [k for k in places if node is None or outputs[k].requires_grad]
        wholes = [self.whole(outputs[k]) for k in places]
        are_batched, shapes = list(map(self.owns, args)), [getattr(x, "shape", ()) for x in args]

        class Whole(Function):
            @staticmethod
            def forward(own_ctx: Any, *inputs: Any) -> Any:
                own_ctx.set_materialize_grads(ctx._materialize_grads)
                return tuple(wholes)

            @staticmethod
            def backward(own_ctx: Any, *grads: Any) -> Any:
                given = dict(zip(places, grads, strict=True))
                assert node is not None  # an input that requires grad or has a tangent gave it one
                seeds = [
                    node._output_grad(None, spec)
                    if given.get(k) is None
                    else level.example(given[k])
                    for k, spec in enumerate(node._outputs.specs)
                ]
                with level:
                    pairs = zip(node.shares(seeds), shapes, strict=True)
                    shares = [None if x is None else x.sum_to_size(shape) for x, shape in pairs]
                # The pass sums the examples' shares for an input that they have in common.
                return tuple(None if x is None else level.whole(x) for x in shares)

            @staticmethod
            def jvp(own_ctx: Any, *tangents: Any) -> Any:
                pairs = zip(tangents, are_batched, strict=True)
                seeds = [level.example(t) if is_tensor(t) and own else t for t, own in pairs]
                with level:
                    found = function._tangents(ctx, seeds)
                return tuple(None if found[k] is None else level.whole(found[k]) for k in places)

        if function.jvp is Function.jvp:
            del Whole.jvp
        Whole.__name__ = function.__name__
        with self.beneath():
            inputs = [self.whole(x) if self.owns(x) else x for x in args]
            for k, whole in zip(places, Whole.apply(*inputs), strict=True):
                _take_place(outputs[k], whole, args)


def _lacks_node(value: Any) -> bool:
    """Whether it, or one of its wholes, has a tangent, and yet a call would not be recorded."""
    if not is_tensor(value) or (value.requires_grad and thread.recording):
        return False
    while not any(mode.has_tangent(value) for mode in thread.modes):
        if (value := getattr(value._array, "whole", None)) is None:
            return False
    return True


def _take_place(output: Tensor, whole: Tensor, args: Any) -> None:
    """Give a Function's result a whole that has its history. What was saved of it follows."""
    stand_in = output._array
    if any(output is arg for arg in args):  # it was marked dirty
        if whole._node is not None:
            views.rebase(stand_in.whole, whole._node)
    elif any(is_tensor(arg) and arg._array is stand_in for arg in args):
        output._array = StandIn(stand_in.level, whole)
    else:
        stand_in.whole = whole


def spread_over(caller: str, name: str, dims: Any, spec: pytree.TreeSpec) -> list[int | None]:
    """An axis for each leaf of a tree, from one for all of it, or for each of its branches."""
    flat = pytree._broadcast_to_and_flatten(dims, spec)
    if flat is None or not all(dim is None or isinstance(dim, int) for dim in flat):
        example = spec.unflatten([0] * spec.num_leaves)
        raise ValueError(
            f"{caller}: {name} must be ints and None, nested like {example}, but is {dims!r}"
        )
    return flat
