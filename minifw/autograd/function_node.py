"""A call of a user's Function on the tape, with what it saved and each of its outputs."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from minifw.autograd import views
from minifw.autograd.errors import freed_error, inference_error, overwritten_error
from minifw.autograd.grad_mode import thread
from minifw.autograd.graph import (
    AccumulateGrad,
    Counter,
    Node,
    Shares,
    Value,
    Walk,
    constant,
    copy_of,
    is_tensor,
    wrap,
)
from minifw.autograd.outputs import Outputs, Spec
from minifw.backends import arrays
from minifw.backends.arrays import Array

if TYPE_CHECKING:
    from minifw._tensor import Tensor
    from minifw.autograd.function import Function, FunctionCtx


def among(tensor: object, items: Iterable[object]) -> bool:
    """`in`, by identity, since `==` compares a tensor's elements."""
    return id(tensor) in map(id, items)


def off_tape(result: Any) -> Any:
    """A result without a history: forward may return an input, or record a tape of its own."""
    return result.detach() if is_tensor(result) and result._node is not None else result


class _Origin(NamedTuple):
    """Where a saved tensor stands on the tape."""

    node: Node | int | None  # for an output of the Function itself, its index
    # Keeps alive a leaf that `forward` made. An input is not held: its `.grad` may lead back here.
    own_leaf: Tensor | None


class FunctionNode(Node):
    """One call of a user's Function. The nodes of its outputs lead here."""

    __slots__ = (
        "__weakref__",
        "_outputs",
        "ctx",
        "devices",
        "function",
        "origins",
        "saved",
        "versions",
    )  # fmt: skip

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
        # As in an `OpNode`: the arrays, None once freed; and each one's slot, counter and version.
        self.saved: list[Array | None] | None = []
        self.versions: list[tuple[int, Counter, int]] = []
        self.origins: dict[int, _Origin] = {}
        ctx._function_node = weakref.ref(self)

    def name(self) -> str:
        return f"{self.function.__name__}Backward"

    def inputs(self) -> list[Node | None]:
        return [parent for parent, device in zip(self.parents, self.devices, strict=True) if device]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.ctx, name)  # in PyTorch, `grad_fn` is the ctx

    def connect(self, args: tuple[Any, ...], results: tuple[Any, ...]) -> tuple[Any, ...]:
        """Put forward's results on the tape, and take over what it asked to save."""
        ctx = self.ctx
        self._outputs = Outputs(results)
        outputs: list[Any] = []
        for index, result in enumerate(results):
            others = [y for y, r in zip(outputs, results, strict=False) if r is not result]
            outputs.append(
                self._connect(index, result, args, others) if is_tensor(result) else result
            )
        # A new tensor that is returned twice stays one, and has its gradient in the last place.
        last = {id(r): y for r, y in zip(results, outputs, strict=True) if not among(r, args)}
        outputs = [last.get(id(r), y) for r, y in zip(results, outputs, strict=True)]
        own = {
            id(result): index
            for index, result in enumerate(results)
            if index in self._outputs.nodes
            and (among(result, ctx._dirty) or not among(result, args))
        }
        self.saved = list(ctx._to_save)
        for slot, tensor in enumerate(ctx._to_save):
            if tensor is not None and not tensor.is_sparse:
                self.saved[slot] = tensor._array
                self._note_saved(slot, tensor, own.get(id(tensor)), args)
        ctx._to_save = ctx._dirty = ctx._non_differentiable = ()
        if self.versions and thread.on_save:
            thread.on_save(self)
        return tuple(outputs)

    def _connect(
        self, index: int, result: Tensor, args: tuple[Any, ...], earlier: list[Any]
    ) -> Tensor:
        name = self.function.__name__
        if among(result, self.ctx._non_differentiable) or not arrays.is_inexact(result._array):
            return off_tape(result)
        if among(result, self.ctx._dirty):
            views.check_writable(name, result, source_requires_grad=True)
            views.rebase(result, self._outputs.node(self, index))
            return result
        output = wrap(result._array, self._outputs.node(self, index), result._counter)
        if getattr(result, "_survives_ops", False):
            output.__class__ = type(result)
            vars(output).update(vars(result))
        # A write to an input or an output that shares this memory would go round `backward`.
        # A detached input is exempt, as `detach` is everywhere.
        may_be_input = result._view is not None or among(result, args)
        for other in (*args, *earlier) if may_be_input else earlier:
            if output._view is None and is_tensor(other) and other._counter is result._counter:
                views.link(output, other, cut_off=f"by the custom Function {name}")
        return output

    def _note_saved(
        self, slot: int, tensor: Tensor, output_index: int | None, args: tuple[Any, ...]
    ) -> None:
        if tensor.is_inference():
            raise inference_error(self.function.__name__)
        node = views.history(tensor) if output_index is None else output_index
        leaf = tensor if isinstance(node, AccumulateGrad) and not among(tensor, args) else None
        self.origins[slot] = _Origin(node, leaf)
        self.versions.append((slot, tensor._counter, tensor._version))

    def unpack(self) -> tuple[Tensor | None, ...]:
        """The saved tensors, each in its place on the tape."""
        if self.saved is None:
            raise freed_error(self.function.__name__)
        for slot, counter, version in self.versions:
            if counter[0] != version:
                raise overwritten_error(self.function.__name__, self.saved[slot], counter, version)
        tensors = self.as_tensors(self.saved)
        if self.function.clear_saved_tensors_on_access:
            self.saved = None
        return tuple(tensors)

    def as_tensors(self, saved: list[Any]) -> list[Any]:
        """The saved values, with their places on the tape."""
        tensors = saved.copy()
        for slot, counter, _ in self.versions:
            tensors[slot] = self._on_tape(saved[slot], counter, self.origins[slot].node)
        return tensors

    def _on_tape(self, array: Array, counter: Counter, origin: Node | int | None) -> Tensor:
        # A leaf comes back as itself, so that its `.grad` and its attributes can be read.
        leaf = origin.tensor() if isinstance(origin, AccumulateGrad) else None
        if leaf is not None and leaf._array is array and leaf._node is origin:
            return leaf
        node = self._outputs.node(self, origin) if isinstance(origin, int) else origin
        return wrap(array, node, counter)

    def backward(self, grad: list[Value | None], walk: Walk) -> Shares:
        needs = walk.needs(self.parents)
        grads = list(map(self._output_grad, grad, self._outputs.specs))
        shares = walk.call_user(self.shares, grads)
        if self.saved and not walk.retain_graph:
            self.saved, self.origins = None, {}
        return [
            (parent, walk.value_of(share))
            for parent, share, needed in zip(self.parents, shares, needs, strict=True)
            if needed and share is not None
        ]

    def shares(self, grads: list[Any]) -> list[Any]:
        """What the Function's `backward` makes of those gradients: one for each input."""
        boxed = self.function.boxed_grads_call
        result = self.function.backward(self.ctx, *([grads] if boxed else grads))
        return self._checked(list(result) if isinstance(result, (tuple, list)) else [result])

    def _output_grad(self, grad: Value | None, spec: Spec | None) -> Tensor | None:
        if grad is not None:
            # Other nodes may hold the same buffer, and users' rules do write into their gradient.
            return copy_of(grad)
        if spec is None or not self.ctx._materialize_grads:
            return None
        return constant("zeros", spec.device, lambda xp: xp.zeros(spec.shape, spec.dtype))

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
