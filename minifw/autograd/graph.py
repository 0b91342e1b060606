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

from minifw.autograd.grad_mode import mode
from minifw.backends import arrays
from minifw.backends.arrays import Array, Shape

if TYPE_CHECKING:
    from minifw._tensor import Tensor
    from minifw.autograd.views import View

# What a backward rule computes with: arrays, or Tensors when the backward pass is itself recorded.
Value: TypeAlias = Any

# [number of writes, name of the last op that wrote]. A base and its views share one.
Counter: TypeAlias = list[Any]

# Counts down, so that a min-heap of ranks gives the newest node first.
next_rank = itertools.count(0, -1).__next__


class TensorBase:
    """The fields of a Tensor. The layers below `Tensor` recognise one by this class."""

    __slots__ = ("__dict__", "__weakref__", "_array", "_counter", "_grad", "_node", "_view")
    _array: Array
    _counter: Counter
    _grad: Tensor | None
    _node: Node | None  # None unless it requires grad. A view's may be stale: see `history`.
    _view: View | None


_tensor_class: type[Tensor]
_new = object.__new__


def register_tensor_class(cls: type[Tensor]) -> None:
    """Tell the layers below `Tensor` which class to make. This is their one late binding."""
    global _tensor_class
    _tensor_class = cls


def wrap(array: Array, node: Node | None = None, counter: Counter | None = None) -> Tensor:
    """A tensor around `array`. Pass the counter of any tensor that shares its memory."""
    tensor = _new(_tensor_class)
    tensor._array = array
    tensor._node = node
    tensor._counter = counter or [mode.first_version, None]
    tensor._view = tensor._grad = None
    return tensor


def is_tensor(obj: object) -> TypeGuard[Tensor]:
    """Whether the object is a Tensor."""
    return isinstance(obj, TensorBase)


def tensors_in(result: Any) -> list[Tensor]:
    """The tensors in nested tuples, lists and dicts."""
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, (tuple, list)):
        return [tensor for item in result for tensor in tensors_in(item)]
    return [result] if is_tensor(result) else []


def unwrap(value: Value) -> Array:
    """The array of a value, whether or not it is a tensor."""
    return value._array if isinstance(value, TensorBase) else value


class Walk:
    """The settings of one backward pass."""

    __slots__ = ("create_graph", "retain_graph", "wanted")

    def __init__(self, create_graph: bool, retain_graph: bool, wanted: set[Node] | None) -> None:
        self.create_graph = create_graph
        self.retain_graph = retain_graph
        self.wanted = wanted  # the nodes whose gradient is needed, if not all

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
    """The base of `SelectedRows`, by which the layers below it know a sparse gradient."""

    def to_dense(self) -> Tensor:
        raise NotImplementedError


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

    def backward(self, grad: Value, walk: Walk) -> Iterable[tuple[Node, Value]]:
        """Each parent that needs a gradient, with its share of `grad`."""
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
        return tuple((None, 0) if parent is None else parent._shown() for parent in self.parents)

    def __repr__(self) -> str:
        return f"<{self.name()}>"


class AccumulateGrad(Node):
    """The node of a leaf: the end of the tape, from which a gradient goes into `.grad`."""

    __slots__ = ("tensor", "watchers")

    def __init__(self, tensor: Tensor) -> None:
        super().__init__((), tensor._array)
        self.tensor = weakref.ref(tensor)
        self.watchers: dict[int, Callable[[Tensor], None]] = {}

    @property
    def variable(self) -> Tensor | None:
        """The leaf, if it is still alive."""
        return self.tensor()

    def backward(self, grad: Value, walk: Walk) -> Iterable[tuple[Node, Value]]:
        return ()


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


class Hooks:
    """What watches the gradient of one node."""

    def __init__(self) -> None:
        self.functions: dict[int, Callable[[Tensor], Tensor | None]] = {}
        self.retainer: weakref.ref[Tensor] | None = None  # the tensor that asked to `retain_grad`

    @staticmethod
    def of(node: Node) -> Hooks:
        """The node's hooks, which it gets when they are first asked for."""
        if node.hooks is None:
            node.hooks = Hooks()
        return node.hooks

    def run(self, grad: Value, walk: Walk) -> Value:
        """The gradient, as the hooks leave it."""
        if not self.functions:
            return grad
        if isinstance(grad, SparseValue):
            return self._run_on_sparse(grad, walk)
        # Other nodes may hold the same buffer, and a hook is free to write into what it gets.
        tensor = grad.clone() if walk.create_graph else wrap(arrays.copy(grad))
        for hook in list(self.functions.values()):
            result = hook(tensor)
            if result is not None:
                check_like(result, tensor, "a hook's result", "the gradient")
                tensor = result
        return tensor if walk.create_graph else tensor._array

    def _run_on_sparse(self, grad: Any, walk: Walk) -> Value:
        for hook in list(self.functions.values()):
            if (result := hook(grad)) is not None:
                check_like(result, grad, "a hook's result", "the gradient")
                grad = result
        return grad if walk.create_graph else unwrap(grad)


class RemovableHandle:
    """Takes a hook off again: by `remove()`, or at the end of a `with` block."""

    _ids = itertools.count()

    def __init__(self, hooks: dict[int, Any], hook: Any) -> None:
        self._hooks, self.id = hooks, next(self._ids)
        hooks[self.id] = hook

    def remove(self) -> None:
        """Stop calling the hook."""
        self._hooks.pop(self.id, None)

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def describe(tensor: Tensor) -> str:
    """A tensor's dtype, shape and device, for an error message."""
    return f"{tensor.dtype._name} {list(tensor.shape)} on {tensor.device}"


def check_like(value: Any, model: Tensor, role: str, model_role: str) -> None:
    """Refuse a value that is not a tensor with the dtype, shape and device of `model`."""
    if not isinstance(value, (TensorBase, SparseValue)):
        raise TypeError(f"{role} must be a Tensor or None, but is {type(value).__name__}")
    given: Any = value
    if (given.shape, given.dtype, given.device) != (model.shape, model.dtype, model.device):
        raise RuntimeError(f"{role} is {describe(given)}, but {model_role} is {describe(model)}")


def inference_error(op: str) -> RuntimeError:
    """The error for saving a tensor whose version is negative."""
    return RuntimeError(
        f"{op}: inference tensors cannot be saved for backward; clone the tensor outside "
        "inference_mode, or make it under no_grad instead"
    )


def overwritten_error(op: str, array: Array, counter: Counter, version: int) -> RuntimeError:
    """The error for a saved value whose version has moved on."""
    return RuntimeError(
        f"one of the variables needed for gradient computation has been modified by an inplace "
        f"operation: {op} saved {array.dtype.name} {list(array.shape)} at version {version}, and "
        f"{counter[1]} left it at version {counter[0]}; clone the tensor before writing into it"
    )


def freed_error(op: str) -> RuntimeError:
    """The error for a second backward pass through a node that has let go of its saved values."""
    return RuntimeError(
        f"trying to backward through the graph a second time, but the values that {op} saved were "
        "freed by the first pass; give that pass retain_graph=True, or detach() the tensors that "
        "you carry from one step to the next"
    )
