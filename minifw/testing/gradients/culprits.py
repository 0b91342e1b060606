"""Checks the ops of a call one at a time: after a failure, and for Functions' further rules."""

from __future__ import annotations

import dataclasses
from collections import Counter
from typing import Any

from minifw.autograd.function import Function
from minifw.autograd.graph import is_tensor, tensors_in
from minifw.autograd.op import Op
from minifw.testing.gradients import hints, mapping
from minifw.testing.gradients.probing import Settings
from minifw.testing.gradients.report import GradcheckReport
from minifw.testing.gradients.sandbox import Call, has_own_rules
from minifw.testing.gradients.stages import examine_all, outcome, subject_of
from minifw.testing.gradients.subject import Subject, bind

_CALLS_RECHECKED = 8  # of each op
_FORWARD_ONLY: dict[str, Any] = {
    "check_backward_ad": False,
    "check_batched_grad": False,
    "check_forward_ad": True,
}


def _calls(subject: Subject) -> tuple[list[Call], bool]:
    """The first calls of each op, users' Functions first; and whether a value leaves the tape."""
    sandbox, seen, kept = subject.sandbox(widen=False), Counter[Any](), []
    sandbox.keeps_fused_kernels = False  # each op is checked by itself
    calls = sandbox.calls = list[Call]()
    with subject.running(None, sandbox) as run:
        is_cut = sandbox.cuts_tape or not any(y.requires_grad for y in run.outputs)
    for call in sorted(calls, key=lambda call: issubclass(call.function, Op)):
        seen[call.function] += 1
        if seen[call.function] <= _CALLS_RECHECKED * (1 if issubclass(call.function, Op) else 8):
            kept.append(call)
    return kept, is_cut


def _alone(call: Call, order: int, later: Call | None = None) -> Subject:
    """One op as a subject. Between it and its backward pass, there may be a later call."""

    def apply(function: Any, *args: Any) -> Any:
        # On copies, as it may write into its arguments. An Op's further results are auxiliary.
        result = function.apply(*(arg.clone() if is_tensor(arg) else arg for arg in args))
        return tensors_in(result)[:1] if issubclass(function, Op) else result

    def both(*args: Any) -> Any:
        result = apply(call.function, *args)
        if later:
            apply(later.function, *later.args)
        return result

    return subject_of(*bind(both, call.args, None), order)


def with_culprit(
    report: GradcheckReport, subject: Subject, settings: Settings, order: int
) -> GradcheckReport:
    """Check the ops on the tape one at a time, until one fails."""
    calls, cuts_tape = _calls(subject)
    calls = [call for call in calls if any(x.requires_grad for x in tensors_in(call.args))]
    quick = dataclasses.replace(settings, fast_mode=True)
    last = {call.function: call for call in calls if not issubclass(call.function, Op)}
    for call in calls:
        function, later = call.function, last.get(call.function, call)
        own = examine_all(_alone(call, order), quick, len(calls) > 1)
        hint = f"in {function.__name__}, {own.hint}" if own.hint and len(calls) > 1 else report.hint
        if own and later is not call:
            own, hint = examine_all(_alone(call, order, later), quick), hints.OVERWRITTEN
        if own.status == "failed":
            # Without a jvp, forward mode goes through backward, as any second derivative does.
            rule = "backward" if function.jvp is Function.jvp else own.rule
            return dataclasses.replace(report, culprit=function.__name__, hint=hint, rule=rule)
    at_kink = report.summary.startswith("the point is at a kink")
    cause = hints.CUT_OFF if cuts_tape else hints.KINKS_MEET if at_kink else None
    return dataclasses.replace(report, hint="; ".join(filter(None, [report.hint, cause])) or None)


def fault_in_own_rules(subject: Subject, settings: Settings) -> GradcheckReport | None:
    """The first failure of a `jvp` or a `vmap` that a Function defines, if it is not turned off."""
    calls = _calls(subject)[0] if any(map(has_own_rules, subject.functions)) else []
    if sum(has_own_rules(call.function) for call in calls) > _CALLS_RECHECKED:
        settings = dataclasses.replace(settings, fast_mode=True)
    for call in calls:
        function, reports = call.function, []
        is_tracked = any(x.requires_grad for x in tensors_in(call.args))
        if function.jvp is not Function.jvp and settings.check_forward_ad is None and is_tracked:
            reports += [
                examine_all(_alone(call, 1), dataclasses.replace(settings, **_FORWARD_ONLY))
            ]
        if function.vmap is not Function.vmap and settings.check_batched_grad is not False:
            reports += [outcome("vmap", mapping.check_rule, call, settings)]
        if failures := [report for report in reports if report.status == "failed"]:
            return dataclasses.replace(failures[0], culprit=function.__name__)
    return None
