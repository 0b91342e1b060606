"""Takes a call, or its backward pass, through the checks that are wanted."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from minifw import autograd
from minifw._tensor import Tensor
from minifw.autograd.graph import tensors_in
from minifw.ops.array.creation import tensor
from minifw.testing.gradients import mapping
from minifw.testing.gradients.examination import examine
from minifw.testing.gradients.forward_mode import examine_forward
from minifw.testing.gradients.probing import Settings
from minifw.testing.gradients.report import Fault, GradcheckReport
from minifw.testing.gradients.subject import Subject

_SIGNS: tuple[Any, ...] = [-1, 1], [0.8 + 0.6j, 0.6 - 0.8j, -0.8 - 0.6j, -0.6 + 0.8j]


def subject_of(
    call: Callable[[], Any],
    tensors: list[tuple[str, Tensor]],
    order: int,
    seeds: list[Tensor] | None = None,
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


def outcome(rule: str, check: Callable[..., GradcheckReport], *args: Any) -> GradcheckReport:
    """What a check of that rule returns or raises."""
    try:
        return check(*args)
    except Fault as fault:
        return GradcheckReport(
            "failed" if fault.decided else "undecided", str(fault), culprit=fault.culprit, rule=rule
        )


def examine_all(subject: Subject, settings: Settings, describe: bool = False) -> GradcheckReport:
    """The report of the first check that does not pass, or else that of the very first."""
    stages: list[tuple[Any, ...]] = [
        (settings.check_backward_ad, "backward", examine, subject, settings, describe),
        (settings.check_forward_ad, "jvp", examine_forward, subject, settings),
        (settings.check_batched_grad, "backward", mapping.check_batched, subject, settings, False),
        (
            settings.check_batched_forward_grad,
            "jvp",
            mapping.check_batched,
            subject,
            settings,
            True,
        ),
    ]
    reports = (outcome(*stage) for wanted, *stage in stages if wanted)
    report = next(reports)
    report = next((later for later in reports if not later), report) if report else report
    if report and settings.eps and settings.atol is settings.rtol is None:
        # One fixed step sees only coarse faults. Choosing it is no request to let the others pass.
        strict = examine_all(subject, dataclasses.replace(settings, eps=None), describe)
        return strict if strict.status == "failed" else report
    return report
