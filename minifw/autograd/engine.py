"""The backward pass."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from minifw import dtypes
from minifw.autograd import locks
from minifw.autograd.accumulation import add_to_grad, as_own_tensor, receiver, with_watchers
from minifw.autograd.errors import describe
from minifw.autograd.grad_mode import mode
from minifw.autograd.graph import (
    Deferred,
    Node,
    TensorBase,
    Value,
    Walk,
    ancestry,
    is_tensor,
    unwrap,
    wrap,
)
from minifw.autograd.observing import Shares, observed, observed_call
from minifw.autograd.views import history
from minifw.backends import arrays, kernels
from minifw.backends.cuda import runtime
from minifw.backends.dispatch import kernel_context, quietly
from minifw.backends.kernels import add, add_into

if TYPE_CHECKING:
    from minifw._tensor import Tensor

Tensors: TypeAlias = "Tensor | Iterable[Tensor]"
Seeds: TypeAlias = "Tensor | Sequence[Tensor | None] | None"

_ndarray = np.ndarray


def backward(
    tensors: Tensors,
    grad_tensors: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensors | None = None,
) -> None:
    """Add the gradient of `tensors` to the `.grad` of every leaf, or only of `inputs`.

    A result with more than one element needs its own gradient, in `grad_tensors`.
    """
    seeds = _seeds("backward", _listed(tensors), grad_tensors, create_graph)
    receivers = {} if inputs is None else _by_node("backward", _listed(inputs))

    def deliver(node: Node, grad: Value, private: bool) -> None:
        add_to_grad(receivers[node] if node in receivers else receiver(node), grad, private)

    with_watchers(
        [node for node, _ in seeds],
        lambda: _run(seeds, set(receivers) or None, deliver, retain_graph, create_graph),
    )


def grad(
    outputs: Tensors,
    inputs: Tensors | Mapping[str, Tensor],
    grad_outputs: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    *,
    materialize_grads: bool = False,
) -> Any:
    """The gradient of `outputs` for each of `inputs`, as a tuple. No leaf's `.grad` changes.

    With `create_graph=True` the gradients can be differentiated in turn. An input that the outputs
    do not depend on is an error; it gives None with `allow_unused`, or zeros with
    `materialize_grads`. A dict of inputs gives a dict of gradients.
    """
    if materialize_grads and allow_unused is False:
        raise ValueError("grad: materialize_grads=True contradicts allow_unused=False")
    if not only_inputs:
        raise ValueError("grad: only_inputs=False is not supported; use backward() to fill .grad")
    tensors = _listed(inputs)
    targets = set(_by_node("grad", tensors))
    found: dict[Node | None, Tensor] = {}

    def deliver(node: Node, grad: Value, private: bool) -> None:
        if node in targets:
            found[node] = as_own_tensor(grad, private)
        if node.parents:
            add_to_grad(receiver(node), grad, False)

    seeds = _seeds("grad", _listed(outputs), grad_outputs, create_graph)
    _run(seeds, targets, deliver, retain_graph, create_graph)
    grads = [found.get(tensor._node) for tensor in tensors]
    for position, tensor in enumerate(tensors):
        if grads[position] is None and materialize_grads:
            zeros = quietly(np.zeros_like, tensor._array)
            grads[position] = wrap(zeros).requires_grad_(create_graph)
        elif grads[position] is None and not allow_unused:
            raise RuntimeError(
                f"grad: input {position} appears to not have been used in the graph; pass "
                "allow_unused=True if that is intended"
            )
    return dict(zip(inputs, grads, strict=True)) if isinstance(inputs, Mapping) else tuple(grads)


def _run(
    seeds: list[tuple[Node, Value]],
    targets: set[Node] | None,
    deliver: Callable[[Node, Value, bool], None],
    retain_graph: bool | None,
    create_graph: bool,
) -> None:
    """Walk the tape, and `deliver` the gradient of each leaf, target and hooked node on the way."""
    wanted = None if targets is None else _leading_to(targets, [node for node, _ in seeds])
    walk = Walk(create_graph, create_graph if retain_graph is None else retain_graph, wanted)
    seeds = [seed for seed in seeds if wanted is None or seed[0] in wanted]
    if mode.interceptor is observed_call:
        deliver = observed("deliver", deliver)

    def run() -> None:
        for node, grad, private in _finished_gradients(seeds, walk, targets or ()):
            with locks.gradients:
                deliver(node, grad, private)

    outer = mode.switch(create_graph, mode.inference)
    try:
        with runtime.keeping_current_device():
            kernel_context().run(run)
    finally:
        mode.switch(*outer)


def _finished_gradients(
    shares: Iterable[tuple[Node, Value]], walk: Walk, targets: Iterable[Node]
) -> Iterator[tuple[Node, Value, bool]]:
    """Pass gradients back through the tape, and yield those of leaves, targets and hooked nodes.

    A node is always newer than its parents. So when the newest waiting node is taken from the heap,
    all of its gradient has arrived. A gradient is *private* if nothing else holds its buffer.
    """
    heap: list[float] = []
    waiting: dict[float, list[Any]] = {}  # by rank: [node, dense gradient, private, deferred parts]
    node = grad = None
    on_arrays, wanted = not walk.create_graph, walk.wanted
    makes_private = False
    watched = observed("backward", _conformed) if mode.interceptor is observed_call else None
    while True:
        for parent, share in shares:
            rank = parent.rank
            entry = waiting.get(rank)
            if entry is None:
                entry = waiting[rank] = [parent, None, False, ()]
                heappush(heap, rank)
            if (
                type(share) is not _ndarray
                or share.dtype is not parent.dtype
                or share.shape != parent.shape
            ):
                if isinstance(share, Deferred):
                    entry[3] = entry[3] or []
                    entry[3].append(share)
                    continue
                runtime.follow(unwrap(share))
                share = _conform(share, parent, node)
            if entry[1] is None:
                entry[1] = share
                entry[2] = makes_private and share is not grad and share.base is None
            elif entry[2]:
                add_into(entry[1], share)
            else:
                # Addition hands one array to both its inputs, so only a new one may be added into.
                total = add(entry[1], share) if on_arrays else entry[1] + share
                entry[1] = total if type(total) is _ndarray else _conform(total, parent, node)
                entry[2] = on_arrays
        if not heap:
            return

        node, grad, private, deferred = waiting.pop(heappop(heap))
        if deferred:
            grad, private = deferred[0].combine(node, grad, deferred), on_arrays
        if type(grad) is not _ndarray:
            runtime.follow(unwrap(grad))
        if node.hooks is not None:
            grad = node.hooks.run(grad, walk)
            yield node, grad, False
        elif not node.parents:
            yield node, grad, private
        elif node in targets:
            yield node, grad, False  # it is about to be passed on
        if wanted is not None and wanted.isdisjoint(node.parents):
            shares = ()
            continue
        makes_private = on_arrays and node.makes_private_gradients
        shares = watched(node, grad, walk) if watched else node.backward(grad, walk)


def _conformed(node: Node, grad: Value, walk: Walk) -> Shares:
    """A node's whole turn, for observers: the sums and casts of its shares are its work too."""
    return [
        (parent, share if isinstance(share, Deferred) else _conform(share, parent, node))
        for parent, share in node.backward(grad, walk)
    ]


def _conform(share: Value, parent: Node, source: Node | None) -> Value:
    """Sum a gradient back over the axes that were broadcast, and give it its input's dtype."""
    array, shape = unwrap(share), parent.shape
    if array.shape != shape:
        extra = array.ndim - len(shape)
        if extra < 0 or any(
            n not in (1, m) for n, m in zip(shape, array.shape[extra:], strict=True)
        ):
            raise RuntimeError(
                f"{source and source.name()} returned an invalid gradient: its shape is "
                f"{list(array.shape)}, but the input's is {list(shape)}"
            )
        axes = (*range(extra), *(extra + k for k, size in enumerate(shape) if size == 1))
        if is_tensor(share):
            share = share.sum(axes, keepdim=extra == 0)
        else:
            share = kernels.total(share, axes, extra == 0)
        if share.shape != shape:
            share = share.reshape(shape)
    if is_tensor(share):
        same = share._array.dtype == parent.dtype
        return share if same else share.to(dtypes.of_array(parent))
    if isinstance(share, np.generic):
        share = np.asarray(share)
    return share.astype(parent.dtype, copy=False)


def _leading_to(targets: set[Node], roots: list[Node]) -> set[Node]:
    """The nodes between the roots and the targets. No gradient is computed for any other."""
    wanted = set(targets)
    for node in reversed(ancestry(roots, max(target.rank for target in targets))):
        if not wanted.isdisjoint(node.parents):
            wanted.add(node)
    return wanted


def _listed(tensors: Any) -> list[Any]:
    if isinstance(tensors, Mapping):
        return list(tensors.values())
    return [tensors] if isinstance(tensors, TensorBase) else list(tensors)


def _node_of(caller: str, role: str, position: int, tensor: Tensor) -> Node:
    if not isinstance(tensor, TensorBase):
        raise TypeError(f"{caller}: {role} {position} is {type(tensor).__name__}, not a Tensor")
    node = history(tensor)
    if node is None:
        raise RuntimeError(
            f"{caller}: {role} {position} does not require grad and does not have a grad_fn; it "
            "comes from no tensor with requires_grad=True, or from under no_grad or detach()"
        )
    return node


def _by_node(caller: str, inputs: list[Tensor]) -> dict[Node, Tensor]:
    if not inputs:
        raise RuntimeError(f"{caller}: inputs cannot be empty")
    return {_node_of(caller, "input", k, tensor): tensor for k, tensor in enumerate(inputs)}


def _seeds(
    caller: str, outputs: list[Tensor], grads: Seeds, create_graph: bool
) -> list[tuple[Node, Value]]:
    """The node of each output, with the gradient that starts there."""
    given = [None] * len(outputs) if grads is None else _listed(grads)
    if len(given) != len(outputs):
        raise RuntimeError(f"{caller}: got {len(outputs)} outputs but {len(given)} gradients")
    seeds = []
    for position, (output, seed) in enumerate(zip(outputs, given, strict=True)):
        node = _node_of(caller, "output", position, output)
        if seed is None:
            if output._array.size != 1:
                raise RuntimeError(
                    f"{caller}: grad can be implicitly created only for scalar outputs, but output "
                    f"{position} has shape {list(output.shape)}; reduce it, or pass its gradient"
                )
            with arrays.making_on(output.device) as xp:
                seed = wrap(xp.ones(node.shape, node.dtype))
        elif not is_tensor(seed):
            raise TypeError(f"{caller}: gradient {position} is {type(seed).__name__}, not a Tensor")
        elif (seed.shape, seed.device) != (output.shape, output.device):
            raise RuntimeError(
                f"{caller}: gradient {position} is {describe(seed)}, but its output is "
                f"{describe(output)}"
            )
        seeds.append((node, seed if create_graph else seed._array))
    return seeds
