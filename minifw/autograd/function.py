"""Functions that users write, on Tensors, and their place on the tape."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from minifw import devices
from minifw.autograd import views
from minifw.autograd.grad_mode import mode, no_grad
from minifw.autograd.graph import (
    AccumulateGrad,
    Counter,
    Deferred,
    Node,
    TensorBase,
    Value,
    Walk,
    freed_error,
    inference_error,
    is_tensor,
    overwritten_error,
    wrap,
)
from minifw.backends import arrays
from minifw.backends.arrays import Array

if TYPE_CHECKING:
    from minifw._tensor import Tensor

__all__ = ["Function", "FunctionCtx", "once_differentiable"]


class FunctionCtx:
    """Carries what `backward` needs from `forward`. Any attribute may be set on it."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._to_save: tuple[Tensor | None, ...] = ()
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

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and record it if a gradient may be wanted."""
        takes_ctx = cls.setup_context is Function.setup_context
        if kwargs or not takes_ctx:
            args = _positional(cls.forward, takes_ctx, args, kwargs)
        return cls._call(args) if mode.interceptor is None else intercept(cls, args)

    @classmethod
    def _call(cls, args: tuple[Any, ...]) -> Any:
        takes_ctx = cls.setup_context is Function.setup_context
        parents = [views.history(arg) if isinstance(arg, TensorBase) else None for arg in args]
        ctx = FunctionCtx(tuple(parent is not None for parent in parents))
        outer = mode.switch(False, mode.inference)
        try:
            result = cls.forward(ctx, *args) if takes_ctx else cls.forward(*args)
            cls.setup_context(ctx, args, result)
        finally:
            mode.switch(*outer)
        results = result if isinstance(result, tuple) else (result,)
        for tensor in ctx._dirty:
            if not (_among(tensor, args) and _among(tensor, results)):
                raise RuntimeError(f"{cls.__name__}: mark_dirty takes inputs that forward returns")
            views.mark_written(cls.__name__, tensor)
        if mode.recording and any(parents):
            outputs = FunctionNode(cls, ctx, parents, args).connect(args, results)
        else:
            outputs = tuple(r if _among(r, ctx._dirty) else _off_tape(r) for r in results)
        return outputs if isinstance(result, tuple) else outputs[0]


def intercept(function: type[Function], args: tuple[Any, ...]) -> Any:
    """Hand a call to the interceptor, which is off meanwhile so that it can call `apply`."""
    interceptor, mode.interceptor = mode.interceptor, None
    assert interceptor is not None
    try:
        return interceptor(function, args)
    finally:
        mode.interceptor = interceptor


def _positional(
    forward: Callable[..., Any], takes_ctx: bool, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, ...]:
    ctx = (None,) if takes_ctx else ()
    bound = inspect.signature(forward).bind(*ctx, *args, **kwargs)
    bound.apply_defaults()
    if bound.kwargs:
        raise TypeError(f"{forward.__qualname__}: keyword-only arguments are not supported")
    return bound.args[len(ctx) :]


def _among(tensor: object, items: Iterable[object]) -> bool:
    return any(tensor is item for item in items)


def _off_tape(result: Any) -> Any:
    """A result without a history: forward may return an input, or record a tape of its own."""
    return result.detach() if is_tensor(result) and result._node is not None else result


class _Saved(NamedTuple):
    array: Array
    counter: Counter
    version: int
    origin: Node | int | None  # its node; for an output of the Function itself, the index
    # Keeps alive a leaf that `forward` made. An input is not held: its `.grad` may lead back here.
    own_leaf: Tensor | None


class _Spec(NamedTuple):
    """What it takes to make zeros for the gradient of an output."""

    shape: arrays.Shape
    dtype: Any
    device: devices.device


class FunctionNode(Node):
    """One call of a user's Function. Each of its outputs has an `OutputNode` that leads here."""

    __slots__ = ("__weakref__", "ctx", "devices", "function", "output_nodes", "saved", "specs")

    def __init__(
        self,
        function: type[Function],
        ctx: FunctionCtx,
        parents: list[Node | None],
        args: tuple[Any, ...],
    ) -> None:
        super().__init__(parents, None)
        self.function, self.ctx = function, ctx
        self.devices = [arg.device if is_tensor(arg) else None for arg in args]
        self.output_nodes: dict[int, weakref.ref[OutputNode]] = {}
        self.specs: list[_Spec | None] = []
        self.saved: list[_Saved | None] | None = []
        ctx._function_node = weakref.ref(self)

    def name(self) -> str:
        return f"{self.function.__name__}Backward"

    def __getattr__(self, name: str) -> Any:
        return getattr(self.ctx, name)  # in PyTorch, `grad_fn` is the ctx

    def connect(self, args: tuple[Any, ...], results: tuple[Any, ...]) -> tuple[Any, ...]:
        """Put forward's results on the tape, and take over what it asked to save."""
        ctx = self.ctx
        self.specs = [
            _Spec(r._array.shape, r._array.dtype, r.device) if is_tensor(r) else None
            for r in results
        ]
        outputs: list[Any] = []
        for index, result in enumerate(results):
            outputs.append(
                self._connect(index, result, args, outputs) if is_tensor(result) else result
            )
        own = {
            id(result): index
            for index, result in enumerate(results)
            if index in self.output_nodes
            and (_among(result, ctx._dirty) or not _among(result, args))
        }
        self.saved = [
            None if tensor is None else self._pack(tensor, own.get(id(tensor)), args)
            for tensor in ctx._to_save
        ]
        ctx._to_save = ctx._dirty = ctx._non_differentiable = ()
        return tuple(outputs)

    def _connect(
        self, index: int, result: Tensor, args: tuple[Any, ...], earlier: list[Any]
    ) -> Tensor:
        name = self.function.__name__
        if _among(result, self.ctx._non_differentiable) or not arrays.is_float(result._array):
            return _off_tape(result)
        if _among(result, self.ctx._dirty):
            views.check_writable(name, result, source_requires_grad=True)
            views.rebase(result, self._output_node(index))
            return result
        output = wrap(result._array, self._output_node(index), result._counter)
        # A write to an input or an output that shares this memory would go round `backward`.
        # A detached input is exempt, as `detach` is everywhere.
        may_be_input = result._view is not None or _among(result, args)
        for other in (*args, *earlier) if may_be_input else earlier:
            if output._view is None and is_tensor(other) and other._counter is result._counter:
                views.link(output, other, cut_off=f"by the custom Function {name}")
        return output

    def _output_node(self, index: int) -> OutputNode:
        node = self.output_nodes[index]() if index in self.output_nodes else None
        if node is None:
            node = OutputNode(self, index)
            self.output_nodes[index] = weakref.ref(node)
        return node

    def _pack(self, tensor: Tensor, output_index: int | None, args: tuple[Any, ...]) -> _Saved:
        if tensor.is_inference():
            raise inference_error(self.function.__name__)
        origin = views.history(tensor) if output_index is None else output_index
        leaf = tensor if isinstance(origin, AccumulateGrad) and not _among(tensor, args) else None
        return _Saved(tensor._array, tensor._counter, tensor._version, origin, leaf)

    def unpack(self) -> tuple[Tensor | None, ...]:
        """The saved tensors, each in its place on the tape."""
        if self.saved is None:
            raise freed_error(self.function.__name__)
        return tuple(None if saved is None else self._unpack(saved) for saved in self.saved)

    def _unpack(self, saved: _Saved) -> Tensor:
        array, counter, version, origin, _ = saved
        if counter[0] != version:
            raise overwritten_error(self.function.__name__, array, counter, version)
        # A leaf comes back as itself, so that its `.grad` and its attributes can be read.
        leaf = origin.tensor() if isinstance(origin, AccumulateGrad) else None
        if leaf is not None and leaf._array is array and leaf._node is origin:
            return leaf
        node = self._output_node(origin) if isinstance(origin, int) else origin
        return wrap(array, node, counter)

    def backward(self, grad: dict[int, Value], walk: Walk) -> Iterable[tuple[Any, Value]]:
        needs = walk.needs(self.parents)
        grads = [self._output_grad(grad.get(k), spec, walk) for k, spec in enumerate(self.specs)]
        outer = mode.switch(walk.create_graph, mode.inference)
        try:
            result = self.function.backward(self.ctx, *grads)
        finally:
            mode.switch(*outer)
        if self.saved and not walk.retain_graph:
            self.saved = None
        shares = self._checked(list(result) if isinstance(result, (tuple, list)) else [result])
        return [
            (parent, share if walk.create_graph else share._array)
            for parent, share, needed in zip(self.parents, shares, needs, strict=True)
            if needed and share is not None
        ]

    def _output_grad(self, grad: Value | None, spec: _Spec | None, walk: Walk) -> Tensor | None:
        if grad is not None:
            # Other nodes may hold the same buffer, and users' rules do write into their gradient.
            return grad.clone() if walk.create_graph else wrap(arrays.copy(grad))
        if spec is None or not self.ctx._materialize_grads:
            return None
        with arrays.making_on(spec.device) as xp:
            return wrap(xp.zeros(spec.shape, spec.dtype))

    def _checked(self, shares: list[Any]) -> list[Any]:
        """Backward's results, one for each input. The engine checks their shapes."""
        where, count = f"{self.function.__name__}.backward", len(self.parents)
        if len(shares) < count or any(extra is not None for extra in shares[count:]):
            raise RuntimeError(
                f"{where} returned an incorrect number of gradients: {len(shares)}, but forward "
                f"took {count} arguments; return None for those that need no gradient"
            )
        for position, (share, device) in enumerate(zip(shares, self.devices, strict=False)):
            if share is None or (is_tensor(share) and share.device is device):
                continue
            got = f"{where} returned {type(share).__name__} for argument {position}"
            if not is_tensor(share):
                raise TypeError(f"{got}, but a gradient must be a Tensor or None")
            if device is None:
                raise RuntimeError(f"{got}, which was not a Tensor; return None for it")
            if share.device != device:
                raise RuntimeError(f"{got} on {share.device}, but the argument was on {device}")
        return shares[:count]


class OutputNode(Node):
    """One output of a user's Function."""

    __slots__ = ("__weakref__", "function_node", "index")

    def __init__(self, function_node: FunctionNode, index: int) -> None:
        super().__init__([function_node], function_node.specs[index])
        self.function_node, self.index = function_node, index

    def _shown(self) -> tuple[Node, int]:
        return self.function_node, self.index

    def backward(self, grad: Value, walk: Walk) -> Iterable[tuple[Node, Value]]:
        return [(self.function_node, _OutputGradient(self.index, grad))]


class _OutputGradient(Deferred):
    """The gradient of one output, waiting for those of the others."""

    __slots__ = ("index", "values")

    def __init__(self, index: int, values: Value) -> None:
        self.index, self.values = index, values

    @staticmethod
    def combine(node: Node, dense: None, parts: list[_OutputGradient]) -> dict[int, Value]:
        return {part.index: part.values for part in parts}


def once_differentiable(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a `backward` that is not itself differentiable, so that a second derivative raises."""

    @functools.wraps(fn)
    def backward(ctx: FunctionCtx, *grads: Tensor | None) -> Any:
        with no_grad():
            result = fn(ctx, *grads)
        node = ctx._function_node()
        if node is None or not mode.recording:
            return result
        # Its results depend on the Function's inputs as well as on the incoming gradients.
        sources = [*node.parents, *(views.history(grad) for grad in grads if grad is not None)]
        return tuple(
            wrap(share._array, _Barrier(fn.__qualname__, sources, share._array), share._counter)
            if is_tensor(share)
            else share
            for share in (result if isinstance(result, (tuple, list)) else (result,))
        )

    return backward


class _Barrier(Node):
    """The result of a rule that is marked `once_differentiable`."""

    __slots__ = ("rule",)

    def __init__(self, rule: str, parents: list[Node | None], array: Array) -> None:
        super().__init__(parents, array)
        self.rule = rule

    def backward(self, grad: Value, walk: Walk) -> Iterable[tuple[Node, Value]]:
        raise RuntimeError(
            f"trying to differentiate twice through {self.rule}, which is marked "
            "@once_differentiable"
        )
