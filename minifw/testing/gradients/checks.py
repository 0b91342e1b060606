"""The gradient checks that users call. docs/gradcheck.md explains the method."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict, Unpack

import numpy as np

from minifw import autograd
from minifw._tensor import Tensor
from minifw.autograd.graph import is_tensor, tensors_in
from minifw.autograd.op import Op
from minifw.backends.precision import without_tf32
from minifw.ops.array.creation import tensor
from minifw.testing.gradients import hints
from minifw.testing.gradients.examination import examine
from minifw.testing.gradients.probing import Settings
from minifw.testing.gradients.report import GradcheckError, GradcheckReport
from minifw.testing.gradients.sandbox import Call
from minifw.testing.gradients.subject import Subject, bind

_Tensors = list[tuple[str, Tensor]]
_CALLS_RECHECKED = 8  # of each op, in the search for a culprit
_SIGNS: tuple[Any, ...] = [-1, 1], [0.8 + 0.6j, 0.6 - 0.8j, -0.8 - 0.6j, -0.6 + 0.8j]


class Options(TypedDict, total=False):
    """The keywords of all three checks: `kwargs` for the function, and the rest as in PyTorch."""

    kwargs: Mapping[str, Any] | None
    eps: float | None
    atol: float | None
    rtol: float | None
    nondet_tol: float
    check_undefined_grad: bool
    fast_mode: bool
    # These ask for what is checked anyway.
    check_backward_ad: bool
    check_grad_dtypes: bool
    check_rev_over_rev: bool
    gen_non_contig_grad_outputs: bool
    masked: bool | None
    # These must be False, since minifw has neither forward-mode derivatives nor vmap.
    check_batched_forward_grad: bool
    check_batched_grad: bool
    check_forward_ad: bool
    check_fwd_over_rev: bool


_UNSUPPORTED = (
    "check_batched_forward_grad",
    "check_batched_grad",
    "check_forward_ad",
    "check_fwd_over_rev",
)


def _settings(options: Mapping[str, Any]) -> Settings:
    for name, value in options.items():
        if name not in Options.__optional_keys__:
            raise TypeError(
                f"gradcheck: unexpected keyword {name!r}; the function's own go in kwargs="
            )
        if name in _UNSUPPORTED and value:
            raise NotImplementedError(
                f"gradcheck: {name}=True needs forward mode or vmap, which minifw lacks"
            )
        if name in ("check_backward_ad", "check_rev_over_rev") and not value:
            raise ValueError(f"gradcheck: {name}=False leaves nothing to check")
        if (
            name in ("eps", "atol", "rtol")
            and value is not None
            and not (value > 0 if name == "eps" else value >= 0)
        ):
            raise ValueError(f"gradcheck: {name}={value} is out of range")
    known = {field.name for field in dataclasses.fields(Settings)}
    return Settings(**{name: value for name, value in options.items() if name in known})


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
    """
    call, tensors = bind(func, inputs, options.get("kwargs"))
    seeds = None if grad_outputs is None else tensors_in(grad_outputs)
    return _verdict(
        _check(call, tensors, _settings(options), 2, seeds, raise_exception), raise_exception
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
    report = examine(_subject(call, tensors, order, seeds), settings, describe)
    if report and settings.eps and settings.atol is settings.rtol is None:
        # One fixed step sees only coarse faults. Choosing it is no request to let the others pass.
        settings = dataclasses.replace(settings, eps=None)
        strict = examine(_subject(call, tensors, order, seeds), settings, describe)
        report = strict if strict.status == "failed" else report
    if describe and report.status == "failed" and report.culprit is None:
        return _with_culprit(report, Subject(call, tensors), settings, order)
    return report


def _subject(
    call: Callable[[], Any], tensors: _Tensors, order: int, seeds: list[Tensor] | None
) -> Subject:
    """The call itself, or for the second order its backward pass."""
    subject = Subject(call, tensors)
    if order == 1:
        return subject
    wanted, rng = [item.tensor for item in subject.inputs], np.random.default_rng(1)
    if seeds is None:
        with subject.running() as run:
            kinds = [(y.shape, y.dtype, y.device) for y in run.outputs if y.requires_grad]
        seeds = [
            tensor(
                rng.uniform(0.5, 1.5, shape) * rng.choice(_SIGNS[dtype.is_complex], shape),
                dtype=dtype,
                device=device,
                requires_grad=True,
            )
            for shape, dtype, device in kinds
        ]

    def backward() -> Any:
        outputs = [output for output in tensors_in(call()) if output.requires_grad]
        if not outputs:
            return [0 * x for x in wanted]
        grads = autograd.grad(outputs, wanted, seeds, create_graph=True, materialize_grads=True)
        return [grad.to_dense() for grad in grads]

    return Subject(backward, tensors + [(f"grad_output {k}", seed) for k, seed in enumerate(seeds)])


def _with_culprit(
    report: GradcheckReport, subject: Subject, settings: Settings, order: int
) -> GradcheckReport:
    """Check the ops on the tape one at a time, users' Functions first, until one fails."""
    sandbox = subject.sandbox(widen=False)
    calls = sandbox.calls = list[Call]()
    with subject.running(None, sandbox):
        pass
    quick, seen = dataclasses.replace(settings, fast_mode=True), Counter[Any]()
    for function, args in sorted(calls, key=lambda call: issubclass(call.function, Op)):
        seen[function] += 1
        if seen[function] > _CALLS_RECHECKED * (1 if issubclass(function, Op) else 8):
            continue

        def alone(*given: Any, function: Any = function) -> Any:
            # On copies, as it may write into its arguments. An Op's further results are auxiliary.
            result = function.apply(*(arg.clone() if is_tensor(arg) else arg for arg in given))
            return tensors_in(result)[:1] if issubclass(function, Op) else result

        own = examine(_subject(*bind(alone, args, None), order, None), quick, len(calls) > 1)
        if own.status == "failed":
            hint = f"in {function.__name__}, {own.hint}" if own.hint and len(calls) > 1 else None
            return dataclasses.replace(report, culprit=function.__name__, hint=hint or report.hint)
    if "detach" in (report.hint or ""):
        return report
    found = [report.hint, hints.KINKS_MEET if report.kinks else hints.CUT_OFF]
    return dataclasses.replace(report, hint="; ".join(filter(None, found)))
