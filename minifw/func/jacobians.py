"""Jacobians, Hessians and their products with vectors, which `autograd.functional` offers.

They need the tape, so they record even if they are called under `no_grad` or `inference_mode`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from minifw._tensor import Tensor
from minifw.autograd.engine import grad
from minifw.autograd.grad_mode import inference_mode
from minifw.autograd.graph import is_tensor
from minifw.core.pytree import tree_map
from minifw.core.trees import leaves, replaced
from minifw.func.derivatives import grad as gradient_of
from minifw.func.derivatives import jacfwd
from minifw.func.levels import tracked
from minifw.func.mapping import vmap
from minifw.ops.array.creation import eye, ones_like, zeros_like
from minifw.ops.array.joining import stack

Tensors: TypeAlias = Tensor | tuple[Tensor, ...]
Func: TypeAlias = Callable[..., Any]


def _as_tuple(op: str, what: str, given: Any) -> tuple[Tensor, ...]:
    tensors = given if isinstance(given, tuple) else (given,)
    for x in tensors:
        if not is_tensor(x):
            raise TypeError(
                f"{op}: {what} must be a Tensor or a tuple of them, but got {type(x).__name__}"
            )
    return tensors


def _like(model: Any, items: Sequence[Any]) -> Any:
    return tuple(items) if isinstance(model, tuple) else items[0]


def _results(model: Any, tensors: Sequence[Tensor], create_graph: bool) -> Any:
    return _like(model, [x if create_graph else x.detach() for x in tensors])


def _call(
    op: str, func: Func, inputs: Tensors, create_graph: bool
) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...], Any]:
    """The tracked inputs, the outputs as a tuple, and the outputs as they were returned."""
    # Each gets a node of its own, so that a tensor that is passed twice counts as two inputs.
    xs = tuple(tracked(x if create_graph else x.detach()) for x in _as_tuple(op, "inputs", inputs))
    returned = func(*xs)
    return xs, _as_tuple(op, "the result of func", returned), returned


def _vectors(op: str, v: Tensors | None, partners: Sequence[Tensor]) -> Sequence[Tensor]:
    if v is None:
        if len(partners) != 1 or partners[0].numel() != 1:
            raise RuntimeError(f"{op}: v can be left out only where it would have one element")
        return [ones_like(partners[0])]
    vectors = _as_tuple(op, "v", v)
    found, expected = ([list(x.shape) for x in group] for group in (vectors, partners))
    if found != expected:
        raise RuntimeError(f"{op}: v must have the shapes {expected}, but has {found}")
    return vectors


def _pull_back(
    op: str,
    ys: Sequence[Tensor],
    xs: Sequence[Tensor],
    vectors: Sequence[Tensor],
    create_graph: bool,
    strict: bool,
) -> list[Tensor]:
    """The sum of each vector times the Jacobian of its y, for each x."""
    live = [k for k, y in enumerate(ys) if y.requires_grad]
    grads = [None] * len(xs)
    if live:
        outputs, seeds = [ys[k] for k in live], [vectors[k] for k in live]
        grads = grad(outputs, xs, seeds, True, create_graph, allow_unused=True)
    if strict and (len(live) < len(ys) or any(g is None for g in grads)):
        raise RuntimeError(
            f"{op}: an output, or a gradient that is differentiated again, is independent of an "
            "input; with strict=False that derivative is zero"
        )
    return [zeros_like(x) if g is None else g for x, g in zip(xs, grads, strict=True)]


def _gradient(op: str, ys: Sequence[Tensor], xs: Sequence[Tensor], strict: bool) -> list[Tensor]:
    """The recorded gradient of a function's one number."""
    if len(ys) != 1 or ys[0].numel() != 1:
        raise RuntimeError(
            f"{op}: func must return one tensor with a single element, but its results have the "
            f"shapes {[list(y.shape) for y in ys]}"
        )
    return _pull_back(op, ys, xs, [ones_like(ys[0])], True, strict)


def _push_forward(
    op: str,
    ys: Sequence[Tensor],
    xs: Sequence[Tensor],
    vectors: Sequence[Tensor],
    create_graph: bool,
    strict: bool,
) -> list[Tensor]:
    """J @ v for each y. u @ J is linear in u, so pulling v back through it gives that."""
    probes = [zeros_like(y).requires_grad_(y.requires_grad) for y in ys]
    pulled = _pull_back(op, ys, xs, probes, True, strict)
    live = [u for u in probes if u.requires_grad]
    pushed = iter(_pull_back(op, pulled, live, vectors, create_graph, strict) if live else ())
    return [next(pushed) if u.requires_grad else u for u in probes]


def _blocks(
    op: str, y: Tensor, xs: Sequence[Tensor], create_graph: bool, strict: bool, vectorize: bool
) -> list[Tensor]:
    """The Jacobian of y for each x, from a backward pass for each element of y, or one for all."""
    flat, one = y.reshape(-1), [y.new_ones(())]
    if vectorize and len(flat):
        basis = eye(len(flat), dtype=y.dtype, device=y.device)
        blocks = vmap(lambda row: _pull_back(op, [flat], xs, [row], create_graph, strict))(basis)
        return [block.reshape((*y.shape, *block.shape[1:])) for block in blocks]
    rows = [_pull_back(op, [flat[k]], xs, one, create_graph, strict) for k in range(len(flat))]
    return [
        (stack([row[k] for row in rows]) if rows else x.new_zeros(0)).reshape((*y.shape, *x.shape))
        for k, x in enumerate(xs)
    ]


def _argnums(inputs: Tensors) -> Any:
    return tuple(range(len(inputs))) if isinstance(inputs, tuple) else 0


def _in_forward_mode(op: str, func: Func, inputs: Tensors, create_graph: bool) -> Any:
    xs = _as_tuple(op, "inputs", inputs)
    blocks = jacfwd(func, _argnums(inputs))(*xs)
    return blocks if create_graph else tree_map(Tensor.detach, blocks)


def for_each_row(run: Func, seeds: Any, options: Sequence[Any]) -> Any:
    """`autograd.grad` with `is_grads_batched`. An unused input's None stays None."""
    if seeds is None:
        raise RuntimeError("grad: is_grads_batched needs grad_outputs")
    found: list[Any] = []

    def given(row: Any) -> list[Tensor]:
        found.append(run(row, *options))
        return leaves(found[0], Tensor)

    stacked = iter(vmap(given, (tree_map(lambda x: None if x is None else 0, seeds),))(seeds))
    return replaced(found[0], Tensor, lambda _: next(stacked))


def _check_strategy(op: str, strategy: str, vectorize: bool, strict: bool) -> None:
    if strategy not in ("reverse-mode", "forward-mode"):
        raise ValueError(
            f"{op}: the strategy is 'reverse-mode' or 'forward-mode', not {strategy!r}"
        )
    if strict and (vectorize or strategy == "forward-mode"):
        raise RuntimeError(f"{op}: strict=True cannot be combined with vectorize or forward mode")


@inference_mode(False)
def vjp(
    func: Func,
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """`func(*inputs)`, and v times its Jacobian. v is shaped like the outputs."""
    xs, ys, returned = _call("vjp", func, inputs, create_graph)
    products = _pull_back("vjp", ys, xs, _vectors("vjp", v, ys), create_graph, strict)
    return _results(returned, ys, create_graph), _results(inputs, products, create_graph)


@inference_mode(False)
def jvp(
    func: Func,
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """`func(*inputs)`, and its Jacobian times v, which is shaped like the inputs."""
    xs, ys, returned = _call("jvp", func, inputs, create_graph)
    products = _push_forward("jvp", ys, xs, _vectors("jvp", v, xs), create_graph, strict)
    return _results(returned, ys, create_graph), _results(returned, products, create_graph)


@inference_mode(False)
def vhp(
    func: Func,
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """The number `func(*inputs)`, and v times its Hessian. v is shaped like the inputs."""
    xs, ys, returned = _call("vhp", func, inputs, create_graph)
    grads = _gradient("vhp", ys, xs, strict)
    products = _pull_back("vhp", grads, xs, _vectors("vhp", v, xs), create_graph, strict)
    return _results(returned, ys, create_graph), _results(inputs, products, create_graph)


@inference_mode(False)
def hvp(
    func: Func,
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """Like `vhp`, with v on the right. For a smooth function that is the same, and `vhp` faster."""
    xs, ys, returned = _call("hvp", func, inputs, create_graph)
    grads = _gradient("hvp", ys, xs, strict)
    products = _push_forward("hvp", grads, xs, _vectors("hvp", v, xs), create_graph, strict)
    return _results(returned, ys, create_graph), _results(inputs, products, create_graph)


@inference_mode(False)
def jacobian(
    func: Func,
    inputs: Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """The Jacobian. Block [i][j] has the shape of output i followed by that of input j.

    It takes a backward pass for each output element, or with `vectorize` one for all of them. The
    strategy "forward-mode" takes all columns at once, and is better for few inputs.
    """
    _check_strategy("jacobian", strategy, vectorize, strict)
    if strategy == "forward-mode":
        return _in_forward_mode("jacobian", func, inputs, create_graph)
    xs, ys, returned = _call("jacobian", func, inputs, create_graph)
    rows = [_blocks("jacobian", y, xs, create_graph, strict, vectorize) for y in ys]
    return _like(returned, [_like(inputs, row) for row in rows])


@inference_mode(False)
def hessian(
    func: Func,
    inputs: Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The `jacobian` of the gradient of a function that returns one number."""
    _check_strategy("hessian", outer_jacobian_strategy, vectorize, strict)
    if outer_jacobian_strategy == "forward-mode":
        gradient = gradient_of(lambda *xs: func(*xs).reshape(()), _argnums(inputs))
        return _in_forward_mode("hessian", gradient, inputs, create_graph)
    xs, ys, _ = _call("hessian", func, inputs, create_graph)
    grads = _gradient("hessian", ys, xs, strict)
    rows = [_blocks("hessian", g, xs, create_graph, strict, vectorize) for g in grads]
    return _like(inputs, [_like(inputs, row) for row in rows])
