"""`summary`: a model's layers, with their outputs and their parameters."""

from __future__ import annotations

import contextlib
from typing import Any

from minifw import random
from minifw.autograd.grad_mode import no_grad
from minifw.autograd.graph import tensors_in
from minifw.inspection.table import Table
from minifw.nn import Module, Parameter


def summary(model: Module, example_input: Any, /, **keywords: Any) -> Table:
    """A table of the model's layers: what each gives for the input, and how many parameters it has.

    A tuple stands for several inputs, and the keywords are passed on too. The model runs once, in
    evaluation mode, and is left as it was. A parameter that layers share counts for the first.
    """
    if not isinstance(model, Module):
        raise TypeError(f"summary: expected a Module, but got {type(model).__name__}")
    inputs = example_input if type(example_input) is tuple else (example_input,)
    outputs = _output_shapes(model, inputs, keywords)
    params, rows = list(model.parameters()), []
    counted: set[Parameter] = set()
    for path, module in model.named_modules():
        own, calls = set(module.parameters(recurse=False)), outputs[id(module)]
        count = f"{sum(p.numel() for p in own - counted):,}" if own else ""
        count += " (shared)" if own & counted else ""
        count += "" if all(p.requires_grad for p in own) else " (frozen)"
        counted |= own
        output = calls[-1] if calls else "(not called)" if own else ""
        output += f" (last of {len(calls)} calls)" if len(calls) > 1 else ""
        name = "  " * (path.count(".") + 1) + path if path else "(model)"
        rows.append([name, type(module).__name__, output, count])
    total, size = sum(p.numel() for p in params), sum(p.nbytes for p in params)
    trainable = sum(p.numel() for p in params if p.requires_grad)
    footer = f"{total:,} parameters, {trainable:,} trainable, {size / 1e6:,.2f} MB"
    return Table(["Layer", "Type", "Output", "Parameters"], rows, footer, left=3)


def _output_shapes(model: Module, inputs: Any, keywords: Any) -> dict[int, list[str]]:
    """For each module, by its id: the shapes that each of its calls gave."""
    shapes: dict[int, list[str]] = {id(module): [] for module in model.modules()}

    def note(module: Module, args: Any, output: Any) -> None:
        shapes[id(module)].append(", ".join(str(list(x.shape)) for x in tensors_in(output)))

    states = random.states_for(model.parameters())
    with contextlib.ExitStack() as undo, no_grad(), random.rewound(states):
        for module in model.modules():
            undo.callback(vars(module).update, training=module.training, _hooked=module._hooked)
            undo.enter_context(module.register_forward_hook(note))
            module.training = False
        model(*inputs, **keywords)
    return shapes
