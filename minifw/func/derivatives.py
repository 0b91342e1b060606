"""Transforms from a function to its derivatives. Arguments and results may be trees of tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from minifw._tensor import Tensor
from minifw.autograd import engine
from minifw.autograd.grad_mode import inference_mode, no_grad, thread
from minifw.autograd.graph import ancestry, is_tensor
from minifw.autograd.views import history
from minifw.core import pytree
from minifw.func.levels import tracked
from minifw.func.mapping import vmap
from minifw.func.tangents import Tangents, transposed
from minifw.ops.array.creation import eye
from minifw.ops.base.aliasing import Alias
from minifw.ops.base.results import own

_Function = Callable[..., Any]
_Argnums = int | tuple[int, ...]


def _leaves(caller: str, what: str, tree: Any) -> tuple[list[Tensor], pytree.TreeSpec]:
    leaves, spec = pytree.tree_flatten(tree)
    for leaf in leaves or [tree]:
        if not is_tensor(leaf):
            raise RuntimeError(f"{caller}: {what} must be tensors, but got {type(leaf).__name__}")
    return leaves, spec


def _like(caller: str, what: str, tree: Any, models: list[Tensor], spec: pytree.TreeSpec) -> Any:
    """The leaves of a tree that has to match other tensors."""
    leaves, own_spec = _leaves(caller, what, tree)
    got, wanted = ([list(x.shape) for x in group] for group in (leaves, models))
    if own_spec != spec or got != wanted:
        raise RuntimeError(
            f"{caller}: {what} must be nested and shaped as {spec.unflatten(wanted)}, but are "
            f"{own_spec.unflatten(got)}"
        )
    return leaves


def _with_aux(caller: str, result: Any, has_aux: bool) -> tuple[Any, tuple[Any, ...]]:
    if has_aux and not (isinstance(result, tuple) and len(result) == 2):
        raise RuntimeError(f"{caller}: with has_aux, the function must return (output, aux)")
    return (result[0], result[1:]) if has_aux else (result, ())


def _of_chosen(
    caller: str, func: _Function, argnums: _Argnums, args: Any, kwargs: Any
) -> tuple[_Function, Any]:
    """The function of just the arguments that `argnums` names, and those arguments."""
    given = (argnums,) if isinstance(argnums, int) else argnums
    places = [k % len(args) for k in given if -len(args) <= k < len(args)]
    if not places or len(set(places)) != len(given):
        raise RuntimeError(
            f"{caller}: argnums={argnums} must name distinct ones of the {len(args)} positional "
            "arguments"
        )

    def call(chosen: Any) -> Any:
        new = dict(zip(places, (chosen,) if isinstance(argnums, int) else chosen, strict=True))
        return func(*(new.get(k, arg) for k, arg in enumerate(args)), **kwargs)

    return call, args[argnums] if isinstance(argnums, int) else tuple(args[k] for k in places)


class _Recording:
    """One call of a function, on the tape, from inputs that have nodes of their own."""

    def __init__(self, caller: str, func: _Function, primals: Any, has_aux: bool = False) -> None:
        self.caller, is_recorded = caller, thread.recording
        leaves, self.in_spec = _leaves(caller, "the inputs to differentiate", primals)
        with inference_mode(False):
            # These keep their nodes, whatever the function writes into its arguments.
            self.xs = list(map(tracked, leaves))
            given = [
                Alias.apply(x) if leaf.requires_grad else own(Alias.apply(x))
                for leaf, x in zip(leaves, self.xs, strict=True)
            ]
            result, self.aux = _with_aux(caller, func(self.in_spec.unflatten(given)), has_aux)
        self.ys, self.out_spec = _leaves(caller, "the function's results", result)
        # The results stay on the tape only if they depend on something else that is on it.
        ours = {x._node for x in self.xs}
        roots = map(history, filter(is_tensor, pytree.tree_leaves((self.ys, self.aux))))
        ends = (node for node in ancestry(roots) if not node.parents and node not in ours)
        # The leaves that an inner transform made are newer than ours, and gone by now.
        start = self.xs[-1]._node.rank
        is_nested = any(n.rank > start or getattr(n, "variable", n) is not None for n in ends)
        self.is_nested = is_recorded and (is_nested or any(m.needs_tape for m in thread.modes))

    def values(self) -> tuple[Any, ...]:
        """The function's result, and any aux."""
        values = self.out_spec.unflatten(self.ys), *self.aux
        if self.is_nested:
            return values
        with no_grad():  # `detach` would also lose an outer transform's tangents
            return pytree.tree_map_only(
                Tensor, lambda y: y.clone() if y.requires_grad else y, values
            )

    def pull_back(self, seeds: Sequence[Tensor], retain: bool, create_graph: Any = None) -> Any:
        """The gradient for the inputs, nested as they are."""
        if create_graph is None:
            create_graph = thread.recording and (
                self.is_nested or any(s.requires_grad for s in seeds)
            )
        live = [(y, seed) for y, seed in zip(self.ys, seeds, strict=True) if y.requires_grad]
        ys, seeds = [y for y, _ in live], [seed for _, seed in live]
        grads = engine.grad(ys, self.xs, seeds, retain or create_graph, create_graph, True, True)
        return self.in_spec.unflatten(_or_zeros(grads, self.xs))


def _or_zeros(found: Sequence[Tensor | None], models: Sequence[Tensor]) -> list[Tensor]:
    pairs = zip(found, models, strict=True)
    return [model.new_zeros(model.shape) if x is None else x.to_dense() for x, model in pairs]


def grad_and_value(func: _Function, argnums: _Argnums = 0, has_aux: bool = False) -> _Function:
    """Like `grad`, but the function that it gives returns (gradient, what `func` returned)."""

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        call = _Recording("grad", *_of_chosen("grad", func, argnums, args, kwargs), has_aux)
        if not call.out_spec.is_leaf() or call.ys[0].ndim or call.ys[0].is_complex():
            raise RuntimeError(
                "grad: the function must return one real 0-d tensor, but returned the shapes "
                f"{[list(y.shape) for y in call.ys]}; use vjp or jacrev, or has_aux for the rest"
            )
        values = call.values()
        return call.pull_back([call.ys[0].new_ones(())], False), values if has_aux else values[0]

    return differentiated


def grad(func: _Function, argnums: _Argnums = 0, has_aux: bool = False) -> _Function:
    """The function that gives the gradient of `func`, for the arguments that `argnums` names.

    With `has_aux`, `func` returns (number, anything), and the new function (gradient, that).
    """

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        gradient, value = grad_and_value(func, argnums, has_aux)(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return differentiated


def vjp(func: _Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`func(*primals)`, a function from its gradient to a tuple of theirs, and any aux."""
    call = _Recording("vjp", lambda given: func(*given), primals, has_aux)

    def pull_back(cotangents: Any, retain_graph: bool = True, create_graph: Any = None) -> Any:
        seeds = _like("vjp", "the cotangents", cotangents, call.ys, call.out_spec)
        return call.pull_back(seeds, retain_graph, create_graph)

    output, *aux = call.values()
    return output, pull_back, *aux


def jvp(
    func: _Function, primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False
) -> tuple[Any, ...]:
    """`func(*primals)`, its derivative along the tangents, and any aux. It needs no tape.

    With `strict`, a result that does not depend on the inputs is an error, and else gives zeros.
    """
    if not isinstance(primals, tuple):
        raise RuntimeError(f"jvp: primals must be a tuple, but is {type(primals).__name__}")
    xs, spec = _leaves("jvp", "the primals", primals)
    if not all(x.dtype._is_inexact for x in xs):
        raise RuntimeError("jvp: only floating-point and complex tensors can have tangents")
    with Tangents() as level:
        duals = map(level.dual, xs, _like("jvp", "the tangents", tangents, xs, spec))
        result, aux = _with_aux("jvp", func(*spec.unflatten(list(duals))), has_aux)
        ys, out_spec = _leaves("jvp", "the function's results", result)
        with level.beneath():
            found = list(map(level.tangent_of, ys))
    if strict and any(tangent is None for tangent in found):
        raise RuntimeError("jvp: a result is independent of the inputs, and strict=True")
    return result, out_spec.unflatten(_or_zeros(found, ys)), *aux


def linearize(func: _Function, *primals: Any) -> tuple[Any, _Function]:
    """`func(*primals)`, and a function from tangents to its derivative, with no further call."""
    call = _Recording("linearize", lambda given: func(*given), primals)
    with inference_mode(False):
        push = transposed(call.ys, call.xs)

    def push_forward(*tangents: Any) -> Any:
        seeds = _like("linearize", "the tangents", tangents, call.xs, call.in_spec)
        is_recorded = thread.recording and (call.is_nested or any(s.requires_grad for s in seeds))
        return call.out_spec.unflatten(_or_zeros(push(seeds, is_recorded), call.ys))

    return call.values()[0], push_forward


def _bases(caller: str, tensors: Sequence[Tensor], others: Sequence[Tensor] = ()) -> list[Tensor]:
    """For each element of the tensors a row of seeds, in which it is 1 and all others are 0."""
    if any(x.is_complex() for x in (*tensors, *others)):
        raise RuntimeError(f"{caller}: takes and gives real tensors only; use view_as_real")
    sizes = [x.numel() for x in tensors]
    # Without elements, `vmap` still needs one row, which `_cut` leaves out.
    rows = eye(sum(sizes) or 1, sum(sizes), dtype=tensors[0].dtype, device=tensors[0].device)
    return [
        b.reshape(len(b), *x.shape).to(x.device, x.dtype)
        for b, x in zip(rows.split(sizes, 1), tensors, strict=True)
    ]


def _cut(stacked: Tensor, axis: int, tensors: Sequence[Tensor]) -> list[Tensor]:
    """The blocks of an axis that runs through the elements of those tensors, in their shapes."""
    sizes, shape = [x.numel() for x in tensors], stacked.shape
    parts = stacked.narrow(axis, 0, sum(sizes)).split(sizes, axis)
    return [
        part.reshape((*x.shape, *shape[1:]) if axis == 0 else (*shape[:-1], *x.shape))
        for part, x in zip(parts, tensors, strict=True)
    ]


def jacrev(
    func: _Function, argnums: _Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> _Function:
    """The function that gives the Jacobian of `func`, by backward passes: best for few outputs.

    It is nested as the results are, and within each of those as the arguments are. With
    `chunk_size`, that many rows are computed at a time.
    """

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        call = _Recording("jacrev", *_of_chosen("jacrev", func, argnums, args, kwargs), has_aux)
        bases = _bases("jacrev", call.ys, call.xs)
        rows = vmap(lambda seeds: call.pull_back(seeds, True), chunk_size=chunk_size)(bases)
        columns = [_cut(stacked, 0, call.ys) for stacked in pytree.tree_leaves(rows)]
        jacobian = call.out_spec.unflatten(
            list(map(call.in_spec.unflatten, zip(*columns, strict=True)))
        )
        return (jacobian, call.values()[1]) if has_aux else jacobian

    return differentiated


def jacfwd(
    func: _Function, argnums: _Argnums = 0, has_aux: bool = False, *, randomness: str = "error"
) -> _Function:
    """`jacrev`, in forward mode: best for few inputs. `randomness` is as for `vmap`."""

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        call, primals = _of_chosen("jacfwd", func, argnums, args, kwargs)
        xs, in_spec = _leaves("jacfwd", "the inputs to differentiate", primals)

        def column(seeds: list[Tensor]) -> Any:
            return jvp(call, (primals,), (in_spec.unflatten(seeds),), has_aux=has_aux)[1:]

        columns, *aux = vmap(column, 0, -1, randomness)(_bases("jacfwd", xs))
        jacobian = pytree.tree_map(lambda y: in_spec.unflatten(_cut(y, -1, xs)), columns)
        return (jacobian, pytree.tree_map(lambda y: y[..., 0], aux[0])) if has_aux else jacobian

    return differentiated


def hessian(func: _Function, argnums: _Argnums = 0) -> _Function:
    """The function that gives the Jacobian of the Jacobian of `func`."""
    return jacrev(jacrev(func, argnums), argnums)
