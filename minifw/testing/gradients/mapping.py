"""Sets `vmap` against a loop: over a derivative's seeds, and over the arguments of a Function."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import numpy as np

from minifw._tensor import Tensor
from minifw.autograd.graph import is_tensor, tensors_in
from minifw.core import dtypes, pytree
from minifw.func.batching import spread_over
from minifw.func.mapping import vmap
from minifw.ops.array.joining import stack
from minifw.testing.gradients.forward_mode import push
from minifw.testing.gradients.probing import RELATIVE_TOLERANCE, Settings, peak
from minifw.testing.gradients.report import Fault, GradcheckReport, faults_of
from minifw.testing.gradients.sandbox import Call, Sandbox
from minifw.testing.gradients.subject import Subject, flatten, shaped_like

_Dims = tuple[int | None, ...]
_AGREES = GradcheckReport("passed", "vmap agrees with a loop")


def choices_of_dims(count: int) -> list[_Dims]:
    """`in_dims` for that many tensors: all first, all last, and each alone at either end."""
    alone = [
        tuple(dim if k == chosen else None for k in range(count))
        for dim in (-1, 0)
        for chosen in range(count)
    ]
    return list(dict.fromkeys([(0,) * count, *alone, (-1,) * count]))


def _examples_of(x: Tensor) -> list[Tensor]:
    """The tensor and two like it. They stay near its range, and positive definite if it is."""
    turned = x.flip(list(range(x.ndim)))
    if not x.dtype._is_inexact:
        return [x, turned, x]
    other = 0.9 * x if x.equal(turned) else turned
    return [x, 0.25 * x + 0.75 * other, 0.625 * x + 0.375 * other]


def in_a_loop(
    function: Callable[..., Sequence[Tensor]], tensors: Sequence[Tensor], dims: _Dims
) -> tuple[list[Tensor], list[Tensor]]:
    """Arguments with three examples along `dims`, and the stacked results of a loop over those."""
    columns = [
        [x] * 3 if d is None else _examples_of(x) for x, d in zip(tensors, dims, strict=True)
    ]
    try:
        rows = list(map(function, *columns))
    except Exception:  # the other examples are outside its domain
        columns = [[x] * 3 for x in tensors]
        rows = list(map(function, *columns))
    wholes = [c[0] if d is None else stack(c, d) for c, d in zip(columns, dims, strict=True)]
    return wholes, list(map(stack, zip(*rows, strict=True)))


def check_batched(subject: Subject, settings: Settings, forward: bool) -> GradcheckReport:
    """One mapped pass, backward or forward, gives for each seed what a pass of its own does."""

    def derive(*seeds: Tensor, is_mapped: bool = False) -> list[Tensor]:
        with subject.sandbox(widen=True) as sandbox:
            subject.place(sandbox, subject.point)
            one = functools.partial(push, subject, sandbox) if forward else subject.run().pull
            found = (vmap(one, randomness="same") if is_mapped else one)(seeds)
            return [x.clone() for x in found]  # the sandbox undoes the writes that filled them

    with subject.running(subject.point) as run:
        models = subject.tensors if forward else run.outputs
        seeds = shaped_like(np.random.default_rng(0).normal(size=flatten(models).size), models)
    with faults_of(what := f"vmap over {'forward mode' if forward else 'the backward pass'}"):
        wholes, looped = in_a_loop(derive, seeds, (0,) * len(seeds)) if run.outputs else ([], [])
        _compare(what, derive(*wholes, is_mapped=True) if looped else [], looped, wholes, settings)
    return _AGREES


def check_rule(call: Call, settings: Settings) -> GradcheckReport:
    """A Function's own `vmap` gives what a loop over its `forward` does, widened and as written."""
    function, (leaves, spec) = call.function, pytree.tree_flatten(call.args)
    tensors, draws = [x.detach() for x in leaves if is_tensor(x)], list[Any]()

    def arguments(given: Sequence[Any], other: Callable[[Any], Any] = lambda x: x) -> Any:
        rest = iter(given)
        return spec.unflatten([next(rest) if is_tensor(x) else other(x) for x in leaves])

    def run(work: Callable[..., Any], widen: bool, *given: Tensor) -> list[Tensor]:
        with Sandbox(draws, widen):  # on copies, as it may write into its arguments
            return [y.clone() for y in tensors_in(work(*arguments([x.clone() for x in given])))]

    def by_rule(dims: _Dims, *args: Any) -> list[Tensor]:
        info = SimpleNamespace(batch_size=3, randomness="same")
        results, out_dims = function.vmap(info, arguments(dims, lambda _: None), *args)
        ys, structure = pytree.tree_flatten(results)
        places = zip(ys, spread_over("vmap", "out_dims", out_dims, structure), strict=True)
        return [stack([y] * 3) if d is None else y.movedim(d, 0) for y, d in places if is_tensor(y)]

    for ends, widen in itertools.product(choices_of_dims(len(tensors)), (True, False)):
        dims = tuple(d and x.ndim for d, x in zip(ends, tensors, strict=True))
        wholes, looped = in_a_loop(functools.partial(run, function.apply, widen), tensors, dims)
        what = f"with in_dims={arguments(dims, lambda _: None)}, the vmap rule"
        # A rule may say that it does not serve these in_dims, or this kind of randomness.
        refusals = (AssertionError, RuntimeError, ValueError) if draws else (NotImplementedError,)
        with faults_of(what), suppress(*refusals):
            mapped = run(functools.partial(by_rule, dims), widen, *wholes)
            _compare(what, mapped, looped, wholes, settings)
    return _AGREES


def _compare(
    what: str,
    mapped: Sequence[Tensor],
    expected: list[Tensor],
    given: list[Tensor],
    settings: Settings,
) -> None:
    kinds = [[(list(y.shape), y.dtype._name) for y in ys] for ys in (mapped, expected)]
    if kinds[0] != kinds[1]:
        raise Fault(f"{what} gives {kinds[0]}, but a loop gives {kinds[1]}")
    # Cancellation leaves a small result with the rounding error of its larger inputs.
    least = peak(flatten(x for x in given if x.dtype._is_inexact)) / 100
    for k, (y, wanted) in enumerate(zip(mapped, expected, strict=True)):
        found, values = flatten([y]), flatten([wanted])
        gap = dtypes.finfo(y.dtype).eps if y.dtype._is_inexact else 0
        rounding = min(4096 * gap, gap**0.5) * max(peak(values), least)
        atol, rtol = settings.tolerances or (0, RELATIVE_TOLERANCE * bool(gap))
        wrong = ~np.isclose(found, values, rtol, atol + rounding + settings.nondet_tol, True)
        if wrong.any():
            raise Fault(
                f"{what} disagrees with a loop in {wrong.sum()} of {wrong.size} elements of result "
                f"{k}. The first is {found[wrong][0]:.8g}, and the loop's {values[wrong][0]:.8g}"
            )
