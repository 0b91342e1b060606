"""`summary`: a model's layers, with their outputs and their parameters."""

from __future__ import annotations

import contextlib
import copy
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import is_dataclass
from typing import Any

from minifw import random
from minifw._tensor import Tensor
from minifw.autograd.graph import tensors_in
from minifw.inspection.table import Table
from minifw.nn import Module, Parameter


def summary(model: Module, example_input: Any = (), /, **keywords: Any) -> Table:
    """A table of the model's layers: what each gives for the input, and how many parameters it has.

    A tuple stands for several inputs, and the keywords are passed on too. The model runs once, in
    evaluation mode, on copies of its tensors and of the inputs, so both are left as they were. A
    parameter that layers share counts for the first.
    """
    inputs = example_input if type(example_input) is tuple else (example_input,)
    with rehearsal("summary", model, [inputs, keywords]) as copies:
        return _table(model, _output_shapes(model, *copies))


@contextlib.contextmanager
def rehearsal(caller: str, model: Module, inputs: Any) -> Iterator[Any]:
    """A block for running a model in evaluation mode, on the copy of the inputs that it gives.

    Afterwards the model and the random generators are as they were.
    """
    if not isinstance(model, Module):
        raise TypeError(f"{caller}: expected a Module, but got {type(model).__name__}")
    with _on_copies(model), random.rewound(random.states_for(model.parameters())):
        model.eval()
        yield _copied(inputs, {})


def _copied(value: Any, memo: dict[int, Any]) -> Any:
    """Copies of the tensors in nested containers. Other objects may not bear copying."""
    if isinstance(value, Tensor):
        memo[id(value._grad)] = None  # leaves the gradient out
        return copy.deepcopy(value, memo) if value.is_leaf else value.clone()
    if type(value) in (dict, OrderedDict):
        return type(value)((key, _copied(item, memo)) for key, item in value.items())
    if type(value) in (list, set, tuple):
        return type(value)(_copied(item, memo) for item in value)
    return value


@contextlib.contextmanager
def _on_copies(model: Module) -> Iterator[None]:
    """A block after which each module has its attributes back, whatever was done to them."""
    originals = [(module, vars(module)) for module in model.modules()]
    memo: dict[int, Any] = {}
    try:
        for module, attributes in originals:
            object.__setattr__(module, "__dict__", _copied(attributes, memo))
        yield
    finally:
        for module, attributes in originals:
            object.__setattr__(module, "__dict__", attributes)


def _output_shapes(model: Module, inputs: Any, keywords: Any) -> dict[int, list[str]]:
    """For each module, by its id: the shapes that each of its calls gave."""
    shapes: dict[int, list[str]] = {id(module): [] for module in model.modules()}

    def note(module: Module, args: Any, output: Any) -> None:
        tensors = tensors_in(getattr(output, "__dict__", ()) if is_dataclass(output) else output)
        shapes[id(module)].append(", ".join(str(list(x.shape)) for x in tensors))

    for module in model.modules():
        module.register_forward_hook(note)
    try:
        model(*inputs, **keywords)
    except Exception as error:
        if not tensors_in([inputs, keywords]):
            error.add_note(
                "summary takes an example of the input, such as zeros(1, 3), not a shape"
            )
        raise
    return shapes


def _table(model: Module, outputs: dict[int, list[str]]) -> Table:
    params, rows = list(model.parameters()), []
    counted: set[Parameter] = set()
    for path, module in model.named_modules():
        own = set(module.parameters(recurse=False))
        frozen = {p for p in own if not p.requires_grad}
        count = f"{sum(p.numel() for p in own - counted):,}" if own else ""
        count += _remark("shared", own & counted, own) + _remark("frozen", frozen, own)
        counted |= own
        calls = outputs.get(id(module))  # None for one that was made during the run
        is_layer = own and type(module).forward is not Module.forward
        output = calls[-1] if calls else "(not called)" if is_layer and calls == [] else ""
        output += f" (last of {len(calls)} calls)" if calls and len(calls) > 1 else ""
        name = "  " * (path.count(".") + 1) + path if path else "(model)"
        rows.append([name, type(module).__name__, output, count])
    total, size = sum(p.numel() for p in params), sum(p.nbytes for p in params)
    trainable = sum(p.numel() for p in params if p.requires_grad)
    footer = f"{total:,} parameters, {trainable:,} trainable, {size / 1e6:,.2f} MB"
    return Table(["Layer", "Type", "Output", "Parameters"], rows, footer, left=3)


def _remark(word: str, some: set[Parameter], own: set[Parameter]) -> str:
    return f" ({'' if len(some) == len(own) else 'partly '}{word})" if some else ""
