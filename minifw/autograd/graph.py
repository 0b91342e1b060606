"""What the tape is made of: nodes, and the part of a tensor that points into them.

A tensor that requires grad has a node, which says how to pass a gradient on to the nodes of the
tensors that it was computed from. A node holds those parents and the arrays that it saved, and
never its result, so the tape has no cycles and is freed as soon as its results are.
"""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

from minifw.autograd.grad_mode import thread, under_casting
from minifw.autograd.hooks import Hooks, RemovableHandle, refuse_within_vmap
from minifw.backends import arrays, dispatch
from minifw.backends.arrays import Array, Shape
from minifw.backends.dispatch import quietly
from minifw.core import devices
from minifw.core.lazy import loader

if TYPE_CHECKING:
    from minifw._tensor import Tensor
    from minifw.autograd.views import ViewRecord

__getattr__ = loader(__name__, {"utils.saved_tensors": "save_on_cpu saved_tensors_hooks"})

# What a backward rule computes with: arrays, or Tensors if the pass is recorded or a mode asks.
Value: TypeAlias = Any

# What a node's turn gives: each parent that needs a gradient, with its share.
Shares: TypeAlias = Iterable[tuple[Any, Value]]

# [number of writes, name of the last op that wrote, any `views.Tie`s]. A base and its views share
# one.
Counter: TypeAlias = list[Any]

# Counts down, so that a min-heap of ranks gives the newest node first.
next_rank = itertools.count(0, -1).__next__


class TensorBase:
    """The fields of a Tensor. The layers below `Tensor` recognise one by this class."""

    __slots__ = (
        "__dict__", "__weakref__", "_array", "_counter", "_grad", "_leaf_node", "_node", "_view",
    )  # fmt: skip
    _array: Array
    _counter: Counter
    _grad: Tensor | None
    # Unset until it first requires grad. A leaf keeps its node while `requires_grad` is off, for
    # its hooks and for tapes that hold it.
    _leaf_node: AccumulateGrad | None
    _node: Node | None  # None unless it requires grad. A view's may be stale: see `history`.
    _view: ViewRecord | None


_tensor_class: type[Tensor]
_new = object.__new__


def register_tensor_class(cls: type[Tensor]) -> None:
    """Tell the layers below `Tensor` which class to make. This is their one late binding."""
    global _tensor_class
    _tensor_class = cls


def tensor_method(name: str, default: Any) -> Any:
    """Tensor's method of that name, whatever a subclass has in its place."""
    return getattr(_tensor_class, name, default)


def wrap(array: Array, node: Node | None = None, counter: Counter | None = None) -> Tensor:
    """A tensor around `array`. Pass the counter of any tensor that shares its memory."""
    tensor = _new(_tensor_class)
    tensor._array = array
    tensor._node = node
    tensor._counter = counter or [thread.first_version, None]
    tensor._view = tensor._grad = None
    return tensor


def is_tensor(obj: object) -> TypeGuard[Tensor]:
    """Whether the object is a Tensor."""
    return isinstance(obj, TensorBase)


def tensors_in(result: Any) -> list[Tensor]:
    """The tensors in nested tuples, lists and dicts."""
    if is_tensor(result):
        return [result]
    items = result.values() if isinstance(result, dict) else result
    is_nest = isinstance(result, (tuple, list, dict))
    return [tensor for item in items for tensor in tensors_in(item)] if is_nest else []


def unwrap(value: Value) -> Array:
    """The array of a value, whether or not it is a tensor."""
    return value._array if isinstance(value, TensorBase) else value


def as_tensor(value: Value) -> Any:
    """The tensor of a value, whether or not it is an array."""
    return value if isinstance(value, (TensorBase, SparseValue)) else wrap(value)


def copy_of(grad: Value) -> Any:
    """A gradient as a tensor that shares its memory with no other."""
    if isinstance(grad, SparseValue):
        return grad
    return grad.clone() if is_tensor(grad) else wrap(arrays.copy(grad))


def computed(function: Callable[..., Any], value: Value, *args: Any) -> Any:
    """A function of arrays that has no gradient. Given Tensors, it runs as an op."""
    if isinstance(value, TensorBase):
        return _tensor_class._computed(function, value, *args)
    return quietly(function, value, *args)


def constant(name: str, device: devices.device, build: Callable[[Any], Any]) -> Any:
    """A new tensor, or several, from `build(array module)`. It is an op without tensor inputs."""
    return _tensor_class._new(name, device, build)


class Walk:
    """The settings of one backward pass."""

    __slots__ = ("casting", "create_graph", "on_tensors", "retain_graph", "wanted")
    casting: Any  # the caller's `autocast`, which holds for users' code, but not for built-in rules
    create_graph: bool
    on_tensors: bool  # whether gradients are Tensors, and not arrays
    retain_graph: bool
    wanted: set[Node] | None  # the nodes whose gradient is needed, if not all

    def value_of(self, tensor: Tensor) -> Value:
        """A tensor in the form in which this pass computes."""
        return tensor if self.on_tensors else unwrap(tensor)

    def call_user(self, function: Callable[..., Any], *args: Any) -> Any:
        """Run a hook, or the rule of a user's Function."""
        outer = thread.switch(self.create_graph, thread.inference)
        try:
            return under_casting(self.casting, function, *args)
        finally:
            thread.switch(*outer)

    def needs(self, parents: Iterable[Node | None]) -> tuple[bool, ...]:
        """For each parent, whether its gradient is of any use."""
        wanted = self.wanted
        return tuple([p is not None and (wanted is None or p in wanted) for p in parents])


class Deferred:
    """A part of a gradient that is cheaper to combine with the others once all have arrived."""

    __slots__ = ()

    @staticmethod
    def combine(node: Node, dense: Value | None, parts: list[Any]) -> Value:
        """The node's whole gradient, in a new buffer, from its dense and its deferred parts."""
        raise NotImplementedError


class SparseValue:
    """The base of `SelectedRows` and sparse tensors, by which the layers below know them."""

    def to_dense(self) -> Tensor:
        raise NotImplementedError


class NeedsDense(NotImplementedError):
    """A sparse tensor was asked for its array. An op's wrapper then asks it for a stand-in."""

    def __init__(self, tensor: Any) -> None:
        super().__init__("this does not take a sparse tensor; use its .to_dense()")
        self.tensor = tensor


class Node:
    """One value on the tape. This is what `Tensor.grad_fn` gives."""

    __slots__ = ("dtype", "hooks", "origin", "parents", "rank", "shape")
    shape: Shape
    dtype: Any
    parents: Sequence[Node | None]
    rank: float
    hooks: Hooks | None
    origin: Any  # only `detect_anomaly` sets it

    # Whether an array from `backward` that owns its memory, and is not the gradient that went in,
    # is known to nobody else. The engine may then add into it, or keep it as a `.grad`.
    makes_private_gradients = False

    def __init__(self, parents: Sequence[Node | None], array: Array | None) -> None:
        self.parents, self.rank, self.hooks = parents, next_rank(), None
        if array is not None:
            self.shape, self.dtype = array.shape, array.dtype

    def backward(self, grad: Value, walk: Walk) -> Shares:
        """Pass `grad` on to the parents."""
        raise NotImplementedError

    def name(self) -> str:
        """The name of the backward step, such as `MulBackward0`."""
        return type(self).__name__

    def _shown(self) -> tuple[Node, int]:
        """The node that users see as this value's `grad_fn`, and which of its outputs this is."""
        return self, 0

    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]:
        """For each input: its node (None if it needs no gradient), and which output that is."""
        return tuple((None, 0) if parent is None else parent._shown() for parent in self.inputs())

    def inputs(self) -> Sequence[Node | None]:
        """The parents that stand for arguments which can have a gradient, in PyTorch's order."""
        return self.parents

    def register_prehook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(grad_outputs)` before the node's turn. It may return other gradients."""
        refuse_within_vmap("a hook on a grad_fn")
        return RemovableHandle(Hooks.of(self).before, hook)

    def register_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(grad_inputs, grad_outputs)` after its turn. It may return other inputs'."""
        refuse_within_vmap("a hook on a grad_fn")
        return RemovableHandle(Hooks.of(self).after, hook)

    def __repr__(self) -> str:
        return f"<{self.name()}>"


class AccumulateGrad(Node):
    """The node of a leaf: the end of the tape, from which a gradient goes into `.grad`."""

    __slots__ = ("tensor", "watchers")

    def __init__(self, tensor: Tensor) -> None:
        super().__init__((), tensor._array)
        self.tensor = weakref.ref(tensor)
        self.watchers: dict[int, Callable[[Tensor], Any]] = {}

    @property
    def variable(self) -> Tensor | None:
        """The leaf, if it is still alive."""
        return self.tensor()


def ancestry(roots: Iterable[Node | None], oldest: float = math.inf) -> list[Node]:
    """The roots and the nodes behind them, as far back as that rank; the newest first."""
    found: dict[float, Node] = {}
    pending = list(roots)
    while pending:
        node = pending.pop()
        if node is not None and node.rank <= oldest and node.rank not in found:
            found[node.rank] = node
            pending += node.parents
    return [found[rank] for rank in sorted(found)]


def widen(value: Any) -> Any:
    """A tensor or an array in float32, if it is of a half type. Anything else stays as it is."""
    if is_tensor(value):
        return value.float() if arrays.is_half(value._array) else value
    return dispatch.widen(value) if hasattr(value, "strides") else value
