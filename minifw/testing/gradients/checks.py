"""The gradient checks that users call. docs/gradcheck.md explains the method."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict, Unpack

import numpy as np

from minifw._tensor import Tensor
from minifw.autograd.graph import tensors_in
from minifw.backends.precision import without_tf32
from minifw.testing.gradients import culprits, hints
from minifw.testing.gradients.probing import Settings
from minifw.testing.gradients.report import GradcheckError, GradcheckReport
from minifw.testing.gradients.stages import examine_all, subject_of
from minifw.testing.gradients.subject import Subject, bind

_Tensors = list[tuple[str, Tensor]]
_KNOWN = {field.name for field in dataclasses.fields(Settings)}


class Options(TypedDict, total=False):
    """The keywords of all three checks: `kwargs` for the function, and the rest as in PyTorch."""

    kwargs: Mapping[str, Any] | None
    eps: float | None
    atol: float | None
    rtol: float | None
    nondet_tol: float
    check_undefined_grad: bool
    fast_mode: bool
    check_batched_grad: bool
    # Of the first derivative only.
    check_backward_ad: bool
    check_batched_forward_grad: bool
    check_forward_ad: bool
    # Of the second only.
    check_fwd_over_rev: bool
    check_rev_over_rev: bool
    # These ask for what is checked anyway.
    check_grad_dtypes: bool
    gen_non_contig_grad_outputs: bool
    masked: bool | None


# What the two modes are called in a check of each order.
_MODES = {
    1: ("check_backward_ad", "check_forward_ad"),
    2: ("check_rev_over_rev", "check_fwd_over_rev"),
}


def _settings(options: Mapping[str, Any], order: int = 1) -> Settings:
    foreign = _MODES[2] if order == 1 else (*_MODES[1], "check_batched_forward_grad")
    for name, value in options.items():
        if name not in Options.__optional_keys__ or name in foreign:
            raise TypeError(
                f"gradcheck: unexpected keyword {name!r}; the function's own go in kwargs="
            )
        if (
            name in ("eps", "atol", "rtol")
            and value is not None
            and not (value > 0 if name == "eps" else value >= 0)
        ):
            raise ValueError(f"gradcheck: {name}={value} is out of range")
    backward, forward = _MODES[order]
    given = {
        "check_backward_ad": options.get(backward, True),
        "check_forward_ad": options.get(forward),
    }
    settings = Settings(**{k: v for k, v in options.items() if k in _KNOWN} | given)
    if not (settings.check_backward_ad or settings.check_forward_ad):
        raise ValueError(f"gradcheck: {backward}=False leaves nothing to check; add {forward}=True")
    if settings.check_batched_grad and not settings.check_backward_ad:
        raise ValueError(f"gradcheck: check_batched_grad=True needs {backward}=True")
    if settings.check_batched_forward_grad and not settings.check_forward_ad:
        raise ValueError(f"gradcheck: check_batched_forward_grad=True needs {forward}=True")
    return settings


def gradcheck_report(
    func: Callable[..., Any], inputs: Any, **options: Unpack[Options]
) -> GradcheckReport:
    """What `gradcheck` finds, as an object that prints well and that a notebook draws."""
    return _check(*bind(func, inputs, options.get("kwargs")), _settings(options))


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    raise_exception: bool = True,
    **options: Unpack[Options],
) -> bool:
    """Check the gradient of `func(*inputs)` for every tensor among the inputs that requires grad.

    The inputs may be nested, floating-point or complex, and on any device; a dict gives keyword
    arguments. If `func` or an input is a Module, its parameters are checked too. Steps and
    tolerances are chosen for each element, unless `atol` or `rtol` is given. `eps` alone adds a
    central difference with that step.

    A Function's own `jvp` and `vmap` are checked too. `check_forward_ad` checks the whole call in
    forward mode. `check_batched_grad` and `check_batched_forward_grad` run each mode under `vmap`.

    Returns True. If the gradient is wrong, or the check cannot decide, it raises `GradcheckError`,
    or returns False with `raise_exception=False`.
    """
    call, tensors = bind(func, inputs, options.get("kwargs"))
    return _verdict(
        _check(call, tensors, _settings(options), describe=raise_exception), raise_exception
    )


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Tensor | Sequence[Tensor] | None = None,
    *,
    raise_exception: bool = True,
    **options: Unpack[Options],
) -> bool:
    """`gradcheck` for the backward pass of `func`, as a function of the inputs and of its seeds.

    `grad_outputs` has a seed for each output that requires grad. By default they are random.
    `check_fwd_over_rev` also differentiates the backward pass in forward mode.
    """
    call, tensors = bind(func, inputs, options.get("kwargs"))
    seeds = None if grad_outputs is None else tensors_in(grad_outputs)
    return _verdict(
        _check(call, tensors, _settings(options, 2), 2, seeds, raise_exception), raise_exception
    )


def _verdict(report: GradcheckReport, raise_exception: bool) -> bool:
    if raise_exception and not report:
        raise GradcheckError(report)
    return report.passed


@np.errstate(all="ignore")
@without_tf32()
def _check(
    call: Callable[[], Any],
    tensors: _Tensors,
    settings: Settings,
    order: int = 1,
    seeds: list[Tensor] | None = None,
    describe: bool = True,
) -> GradcheckReport:
    subject = subject_of(call, tensors, order, seeds)
    report = examine_all(subject, settings, describe)
    if describe and report.status == "failed" and report.culprit is None:
        report = culprits.with_culprit(report, Subject(call, tensors), settings, order)
    if order == 2:
        hint = report.hint and report.hint.replace(hints.NO_GRADIENT, hints.NOT_RECORDED)
        return dataclasses.replace(report, order=2, hint=hint)
    fault = culprits.fault_in_own_rules(subject, settings) if report else None
    return report if fault is None else fault
