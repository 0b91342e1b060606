"""`backward` and `grad`: where a backward pass starts, and where its gradients go."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from minifw.autograd.accumulation import add_to_grad, as_own_tensor, receiver, with_watchers
from minifw.autograd.backward_pass import BackwardPass
from minifw.autograd.errors import describe
from minifw.autograd.function_node import among
from minifw.autograd.graph import (
    Node,
    SparseValue,
    TensorBase,
    Value,
    as_tensor,
    computed,
    is_tensor,
    unwrap,
)
from minifw.autograd.modes import every_op_is_seen
from minifw.autograd.views import history
from minifw.backends import arrays
from minifw.backends.stand_in import StandIn

if TYPE_CHECKING:
    from minifw._tensor import Tensor

Tensors: TypeAlias = "Tensor | Iterable[Tensor]"
Seeds: TypeAlias = "Tensor | Sequence[Tensor | None] | None"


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
    seeds = _seeds("backward", _listed(tensors), grad_tensors)
    if any(type(seed._array) is StandIn for _, seed in seeds):
        raise RuntimeError("backward: each example of a vmap has its own gradient; use func.grad")
    receivers = {} if inputs is None else _by_node("backward", _recorded(inputs))

    def deliver(node: Node, grad: Value, private: bool) -> None:
        add_to_grad(receivers[node] if node in receivers else receiver(node), grad, private)

    walk = BackwardPass(seeds, set(receivers), deliver, retain_graph, create_graph)
    with_watchers([node for node, _ in seeds], walk.run)


def grad(
    outputs: Tensors,
    inputs: Tensors | Mapping[str, Tensor],
    grad_outputs: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> Any:
    """The gradient of `outputs` for each of `inputs`, as a tuple. No leaf's `.grad` changes.

    With `create_graph=True` the gradients can be differentiated in turn. An input that the outputs
    do not depend on is an error; it gives None with `allow_unused`, or zeros with
    `materialize_grads`. A dict of inputs gives a dict of gradients. With `is_grads_batched`,
    axis 0 of `grad_outputs` holds several, and that of each result the gradients for them.
    """
    if materialize_grads and allow_unused is False:
        raise ValueError("grad: materialize_grads=True contradicts allow_unused=False")
    if not only_inputs:
        raise ValueError("grad: only_inputs=False is not supported; use backward() to fill .grad")
    if is_grads_batched:
        options = retain_graph, create_graph, True, allow_unused, False, materialize_grads
        run = functools.partial(grad, outputs, inputs)
        return importlib.import_module("minifw.func.jacobians").for_each_row(
            run, grad_outputs, options
        )
    given = _listed(inputs)
    tensors = _recorded(given)
    targets = set(_by_node("grad", tensors))
    found: dict[Node | None, Tensor] = {}
    # A trace runs the rules on tensors, whose results may have other strides than on arrays. So
    # that `compile` changes none, a pass either gives row-major gradients, which suits row-major
    # inputs, or is on tensors in any case.
    gives_row_major = not create_graph and all(map(_is_row_major, tensors))

    def deliver(node: Node, grad: Value, private: bool) -> None:
        if node in targets:
            if type(array := unwrap(grad)) is StandIn:  # these are large, and mostly new
                taken = (other._counter for other in (*found.values(), *(s for _, s in seeds)))
                private = array.whole.is_contiguous() and not among(grad._counter, taken)
            elif gives_row_major and not _is_row_major(grad):
                grad, private = as_tensor(grad).contiguous(), True
            found[node] = as_own_tensor(grad, private)
        if node.parents:
            add_to_grad(receiver(node), grad, False)

    seeds = _seeds("grad", _listed(outputs), grad_outputs)
    BackwardPass(seeds, targets, deliver, retain_graph, create_graph, not gives_row_major).run()
    grads = [found.get(tensor._node) for tensor in tensors]
    for position, tensor in enumerate(tensors):
        if grads[position] is None and materialize_grads:
            grads[position] = computed(np.zeros_like, tensor).requires_grad_(create_graph)
        elif grads[position] is None and not allow_unused:
            raise RuntimeError(
                f"grad: input {position} appears to not have been used in the graph; pass "
                "allow_unused=True if that is intended"
            )
        if grads[position] is not None and tensor is not given[position]:
            grads[position] = given[position]._as_gradient(grads[position])
    return dict(zip(inputs, grads, strict=True)) if isinstance(inputs, Mapping) else tuple(grads)


def _is_row_major(value: Value) -> bool:
    return isinstance(value, SparseValue) or unwrap(value).flags.c_contiguous


def _listed(tensors: Any) -> list[Any]:
    if isinstance(tensors, Mapping):
        return list(tensors.values())
    return [tensors] if isinstance(tensors, TensorBase) else list(tensors)


def _recorded(tensors: Any) -> list[Any]:
    """A sparse tensor is on the tape through its values."""
    return [
        getattr(x, "_entries", x) if isinstance(x, SparseValue) else x for x in _listed(tensors)
    ]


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


def _ones(like: arrays.Array) -> arrays.Array:
    return arrays.namespace(like).ones(like.shape, like.dtype)


def _seeds(caller: str, outputs: list[Tensor], grads: Seeds) -> list[tuple[Node, Tensor]]:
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
            if output.is_complex():
                raise RuntimeError(
                    f"{caller}: grad can be implicitly created only for real scalar outputs, but "
                    f"output {position} is {output.dtype._name}; take its .real or its .abs()"
                )
            seed = as_tensor(computed(_ones, output if every_op_is_seen() else output._array))
        elif not is_tensor(seed):
            raise TypeError(f"{caller}: gradient {position} is {type(seed).__name__}, not a Tensor")
        elif (seed.shape, seed.device) != (output.shape, output.device) or (
            seed.is_complex() != output.is_complex()
        ):
            raise RuntimeError(
                f"{caller}: gradient {position} is {describe(seed)}, but its output is "
                f"{describe(output)}"
            )
        seeds.append((node, seed._batched_like(output)))
    return seeds
