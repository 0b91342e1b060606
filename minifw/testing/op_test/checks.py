"""The checks behind `OpTest`. Each takes a case and one variant, and knows nothing of pytest."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Any

from minifw import autograd
from minifw._tensor import Tensor
from minifw.autograd.graph import tensors_in
from minifw.backends import native
from minifw.core.dtypes import float32
from minifw.func.mapping import vmap
from minifw.ops.base.aliasing import Unbatched
from minifw.random import fork_rng
from minifw.testing.gradients.checks import gradcheck, gradgradcheck
from minifw.testing.gradients.mapping import choices_of_dims, in_a_loop
from minifw.testing.inputs import non_contiguous
from minifw.testing.op_test.case import Inputs, OpCase, Variant, gradients_of, has_floats, mapped
from minifw.testing.op_test.results import (
    Tolerance,
    check_placement,
    check_unchanged,
    compare,
    finest,
    gradient_tolerances,
    require,
)


class Inapplicable(Exception):
    """There is nothing to check, for the reason given. It counts as a skip, never as a pass."""


def output(
    case: OpCase, variant: Variant, rtol: float | None = None, atol: float | None = None
) -> None:
    """The op gives the expected result or raises the expected error."""
    if "error" in case._expectations():
        _check_error(case, case.make_inputs(variant))
    else:
        _check_result(case, variant, case.make_inputs(variant), rtol, atol)


def gradient(
    case: OpCase,
    variant: Variant,
    checked: Collection[str],
    excluded: Collection[str],
    max_relative_error: float | None,
) -> None:
    """`gradcheck` the `checked` inputs, while the `excluded` ones get no gradient."""
    if variant.is_integral:
        raise Inapplicable(f"{variant.dtype} has no gradients")
    inputs = case._tracked(variant, checked)
    if not checked or not all(has_floats(inputs[name]) for name in checked):
        raise ValueError(f"check_grad: needs floating-point inputs to check, not {list(checked)}")
    _run_checker(gradcheck, case, inputs, max_relative_error)
    for y in tensors_in(case.call(*inputs.values())) if excluded else ():
        if y.requires_grad:
            y.backward(y.new_ones(y.shape), retain_graph=True)
    for name in excluded:
        require(all(x.grad is None for x in tensors_in(inputs[name])), f"{name!r} got a gradient")


def all_gradients(case: OpCase, variant: Variant) -> None:
    """The gradients are right together, and each is the same when it alone is wanted."""
    names, inputs = _differentiable(case, variant)
    if not _matches_precise(case, variant, inputs, case._gradients):
        gradient(case, variant, names, as_names(case.no_grad_set), case.max_relative_error)
    if len(names) > 1:
        together = iter(case._gradients(inputs))
        for name in names:
            alone = case._gradients(case._tracked(variant, [name]))
            own = [next(together) for _ in alone]
            compare(alone, own, inputs, what=f"with only {name!r} requiring grad, gradient")


def second_derivative(case: OpCase, variant: Variant) -> None:
    """A recorded backward pass gives what a plain one does, and has the right gradient itself."""
    _, inputs = _differentiable(case, variant, case.skip_second_derivative)
    recorded = case._gradients(inputs, create_graph=True)
    compare(recorded, case._gradients(inputs), inputs, what="with create_graph, gradient")
    # The checker works in float64 whatever it is given, so the finest dtype speaks for all.
    if variant.dtype is not finest(case._dtypes(), variant.dtype):
        return

    def second(given: Inputs) -> list[Tensor]:
        total: Any = sum(
            (grad * grad).real.sum() for grad in case._gradients(given, create_graph=True)
        )
        wanted = [x for x in tensors_in(given) if x.requires_grad]
        found = autograd.grad(total, wanted, materialize_grads=True) if total.requires_grad else ()
        return [grad.to_dense() for grad in found]

    if not _matches_precise(case, variant, inputs, second):
        _run_checker(gradgradcheck, case, inputs, case.max_relative_error)


def _matches_precise(
    case: OpCase, variant: Variant, inputs: Inputs, derive: Callable[[Inputs], list[Tensor]]
) -> bool:
    """Whether this variant's derivatives are, to its precision, those of the most precise one.

    That one always faces the checker, which takes a hundred runs. The others need to only if they
    differ from it, as they may where rounding meets a kink or a cancellation.
    """
    precise = Variant("reference", finest(case._dtypes(), variant.dtype))
    if variant == precise:
        return False
    rounded = iter(tensors_in(inputs))

    def widened(x: Tensor) -> Tensor:
        source = next(rounded)
        return x.copy_(source.detach()).requires_grad_(source.requires_grad)

    try:
        with precise.kernels():
            expected = derive(mapped(widened, case.make_inputs(precise)))
        compare(derive(inputs), expected, inputs)
    except (AssertionError, RuntimeError):  # the checker will say what is wrong
        return False
    return True


def forward_mode(case: OpCase, variant: Variant) -> None:
    """The tangents are right, also if just one input has one, and under `vmap`."""
    _, inputs = _differentiable(case, variant, case.skip_forward_mode or unusual(case, variant))
    is_mapped = not (case.skip_vmap or case.size_from_values)
    options: Any = {"check_backward_ad": False, "check_batched_forward_grad": is_mapped}
    checker = partial(gradcheck, check_forward_ad=True, **options)
    _run_checker(checker, case, inputs, case.max_relative_error)


def mapping(case: OpCase, variant: Variant) -> None:
    """`vmap` gives what a loop does: the outputs, their gradients, and each example's gradients."""
    _skip_for(case, case.skip_vmap, unusual(case, variant))
    inputs = case._tracked(variant, () if case.skip_gradient else _not_excluded(case))
    if not (tensors := tensors_in(inputs)):
        raise Inapplicable("the op takes no tensor")

    def one(*given: Tensor) -> list[Tensor]:
        rest = iter(given)
        with fork_rng():  # so that each example gets the same draws
            outputs = tensors_in(case.call(*mapped(lambda _: next(rest), inputs).values()))
        return [*outputs, *gradients_of(outputs, given)]

    if case.size_from_values:
        try:
            vmap(one, randomness="same")(*(x[None] for x in tensors))
        except RuntimeError:
            return
        raise AssertionError("vmap did not refuse the op, although size_from_values is set")
    for dims in choices_of_dims(len(tensors))[: len(tensors) + 1]:
        wholes, looped = in_a_loop(one, tensors, dims)
        with suppress(*[Unbatched] * (None in dims)):  # an op cannot write into what is shared
            found = vmap(one, dims, randomness="same")(*wholes)
            found, looped = ([*ys, *gradients_of(ys, tensors)] for ys in (found, looped))
            what = f"with in_dims={dims}, vmap's output or gradient"
            compare(found, looped, inputs, what=what, same_kind=True)


def unusual(case: OpCase, variant: Variant) -> str | None:
    """The reason to skip all variants of a device but one: float32, on the kernels users get."""
    usual = float32 if float32 in case._dtypes() else case._dtypes()[0]
    is_spare = variant.target == "reference" and native.is_available()
    return (
        "it runs in one variant for each device" if is_spare or variant.dtype is not usual else None
    )


def layout(case: OpCase, variant: Variant) -> None:
    """The outputs and the gradients are the same for inputs that are transposed and strided."""
    _skip_for(case)
    _check_result(case, variant, mapped(non_contiguous, case.make_inputs(variant)))
    if not (case.skip_gradient or variant.is_integral):
        inputs = case._tracked(variant, _not_excluded(case))
        # The leaves stay row-major, so that the pass is one on arrays, as that of `backward` is.
        copies = mapped(lambda x: non_contiguous(x).detach().copy_(x), inputs)
        strided = gradients_of(case.call(*copies.values()), inputs)
        compare(strided, case._gradients(inputs), inputs, what="if not contiguous, gradient")


def empty(case: OpCase, variant: Variant) -> None:
    """With no rows in the inputs, the op does what the reference does, and its backward runs."""
    _skip_for(case, case.skip_empty)
    inputs = case._tracked(variant, () if case.skip_gradient else _not_excluded(case))
    rows = next((x.shape[:1] for x in tensors_in(inputs) if x.ndim), None)
    if rows is None:
        raise Inapplicable("no input has an axis")

    def emptied(x: Tensor) -> Tensor:
        return x[:0].detach().requires_grad_(x.requires_grad) if x.shape[:1] == rows else x

    inputs, has_reference = mapped(emptied, inputs), "reference" in case._expectations()
    expected = _reference_unless_it_refuses(case, inputs) if has_reference else None
    try:
        results = case.call(*inputs.values())
    except (IndexError, RuntimeError, ValueError) as error:
        if expected is not None:
            raise
        if has_reference:  # which refuses too
            return
        raise Inapplicable(f"only a reference can tell if the op should refuse: {error}") from error
    if expected is not None:
        compare(results, expected, inputs, _tolerance(case, variant))
    check_placement(results, inputs, case.keeps_dtype)
    case._gradients(inputs)  # the engine checks their shapes


def as_names(names: Collection[str]) -> list[str]:
    """A list of names, from a collection of them or from a single one."""
    return [names] if isinstance(names, str) else list(names)


def _not_excluded(case: OpCase) -> list[str]:
    return [name for name in case.inputs if name not in as_names(case.no_grad_set)]


def _skip_for(case: OpCase, *reasons: str | None) -> None:
    if "error" in case._expectations():
        raise Inapplicable("the case expects an error")
    if reason := next(filter(None, reasons), None):
        raise Inapplicable(reason)


def _differentiable(
    case: OpCase, variant: Variant, reason: str | None = None
) -> tuple[list[str], Inputs]:
    """The names of the inputs that have a gradient, and inputs in which those require it."""
    _skip_for(case, case.skip_gradient, reason)
    inputs = case._tracked(variant, _not_excluded(case))
    names = [name for name in _not_excluded(case) if has_floats(inputs[name])]
    if not (names and has_floats(case.call(*inputs.values()))):
        raise Inapplicable("the op has no floating-point input, or no floating-point output")
    return names, inputs


def _run_checker(
    checker: Callable[..., bool], case: OpCase, inputs: Inputs, max_relative_error: float | None
) -> None:
    rtol = atol = None
    if max_relative_error is not None:
        rtol, atol = gradient_tolerances(case._gradients(inputs), max_relative_error)
    checker(
        lambda **named: case.call(*named.values()), inputs, rtol=rtol, atol=atol, fast_mode=True
    )


def _reference_unless_it_refuses(case: OpCase, inputs: Inputs) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            return case._run_reference(inputs)
    except (ArithmeticError, IndexError, ValueError):
        return None


def _tolerance(
    case: OpCase, variant: Variant, rtol: float | None = None, atol: float | None = None
) -> Tolerance:
    """The author's tolerances stand alone in the finest dtype. The others add their rounding."""
    rtol, atol = case.rtol if rtol is None else rtol, case.atol if atol is None else atol
    if rtol is None and atol is None:
        return Tolerance()
    return Tolerance(
        rtol or 0, atol or 0, rounding=variant.dtype is not finest(case._dtypes(), variant.dtype)
    )


def _check_error(case: OpCase, inputs: Inputs) -> None:
    kind, pattern = case.error if isinstance(case.error, tuple) else (case.error, "")
    try:
        for y in tensors_in(case.call(*inputs.values())):
            y.cpu()  # a GPU reports at the next read
    except kind as error:
        require(bool(re.search(pattern, str(error))), f"{error!r} does not match {pattern!r}")
    else:
        raise AssertionError(f"the op did not raise {kind.__name__}")


def _check_result(
    case: OpCase,
    variant: Variant,
    inputs: Inputs,
    rtol: float | None = None,
    atol: float | None = None,
) -> None:
    expectations = case._expectations()
    if not expectations:
        raise TypeError(f"{type(case).__name__} needs one of outputs, reference and error")
    before = mapped(Tensor.clone, inputs)
    results = case.call(*inputs.values())
    check_unchanged(inputs, before)
    check_placement(results, inputs, case.keeps_dtype)

    def check(found: Any, expected: Any, ran_on: Variant) -> None:
        # NumPy promotes integers and booleans in its own way, so there it has no say in the kind.
        same_kind = case.keeps_dtype and not ran_on.is_integral
        compare(found, expected, inputs, _tolerance(case, ran_on, rtol, atol), same_kind=same_kind)

    if "reference" in expectations:
        check(results, case._run_reference(inputs), variant)
    if "outputs" not in expectations:
        return
    precise = Variant("reference", finest(case._dtypes(), variant.dtype))
    if variant.dtype is precise.dtype:
        check(results, case.outputs, variant)
        return
    # Rounding the inputs changes the outputs. So the declared ones vouch for the op in its finest
    # dtype, and the op in that dtype, given the rounded inputs, vouches for this one.
    with precise.kernels():
        declared = case.make_inputs(precise)
        check(case.call(*declared.values()), case.outputs, precise)
        rounded = iter(tensors_in(inputs))
        widened = mapped(lambda x: x.new_empty(x.shape).copy_(next(rounded)), declared)
        check(results, case.call(*widened.values()), variant)
