"""Reads from an op's backward rules what has to be saved for them.

After `grad`, each parameter of a rule is one of:

- an argument of `forward`, by its name there (`*rest` too);
- a result of `forward`, by its name in `Op.outputs`;
- `<argument>_shape`, which keeps the shape and lets the array go.

So `Mul.backward_x(grad, y)` keeps `y` alive, and minds a write to it, only if `x` requires grad.

Gradients that share work come from a single `backward(grad, needs, ...)`, which returns one for
each leading argument of `forward`; `needs` says which of them will be used. An op may also have a
`fused_backward`, with the same arguments as `backward`: it is tried first on arrays, and returns
`NotImplemented` where there is no fused kernel. An elementwise op needs none: if `formulas.h` has
`<op>_<argument>`, that is tried first, and also sums the gradient back to the argument's shape.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from minifw.autograd.function import Function
from minifw.autograd.graph import Value
from minifw.autograd.modes import by_kernel
from minifw.backends.dispatch import in_table
from minifw.backends.formulas import FORMULAS

if TYPE_CHECKING:
    from minifw.autograd.op import Op

Rule = Callable[..., Value]


class Plan:
    """What one op saves and runs, given which of its arguments require grad.

    A node's saved list holds the values at the positions `kept` (forward's arguments, followed
    by its results), and after them the shapes of the arguments at `measured`.
    """

    __slots__ = ("inputs", "kept", "measured", "op", "rules", "saves")

    def __init__(self, op: Op, needs: list[bool], conjugates: bool) -> None:
        positions = _positions(op, len(needs))
        reads = {
            position: (rule, [read for name in names for read in positions[name]])
            for position, rule, names in _needed_rules(op, needs)
        }
        everything = sorted({read for _, items in reads.values() for read in items})
        self.op, self.inputs = op, _inputs(op, needs)
        self.saves = bool(everything)
        self.kept = [position for is_shape, position in everything if not is_shape]
        self.measured = [position for is_shape, position in everything if is_shape]
        slots = {read: slot for slot, read in enumerate(everything)}
        self.rules = [
            (
                position,
                _conjugated(rule) if conjugates else _fused_first(op, rule),
                _picker([slots[read] for read in items]),
                _formula(op, position),
            )
            for position, (rule, items) in reads.items()
        ]


Plans = Callable[[int], Plan | None]


def plans_of(op: Op, conjugates: bool) -> Plans:
    """Gives the plan for the bits that `Op.apply` gathers, or None if nothing is to be recorded."""

    @functools.lru_cache(maxsize=64)
    def plan(tracked: int) -> Plan | None:
        needs = [bit == "1" for bit in f"{tracked:b}"[1:]]
        differentiable = type(op).backward is not Function.backward or any(
            name.startswith("backward_") for name in dir(op)
        )
        return Plan(op, needs, conjugates) if differentiable and any(needs) else None

    return plan


def _parameters(function: Rule) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [f"*{p.name}" if p.kind is p.VAR_POSITIONAL else p.name for p in parameters]


def _positions(op: Op, count: int) -> dict[str, list[tuple[bool, int]]]:
    """For each name that a rule may ask for: whether just the shape is meant, and of what."""
    positions = {name: [(False, count + k)] for k, name in enumerate(op.outputs)}
    for k, name in enumerate(_parameters(op.forward)):
        positions[name] = [(False, p) for p in range(k, count if name[0] == "*" else k + 1)]
        positions[f"{name}_shape"] = [(True, k)]
    return positions


def _needed_rules(op: Op, needs: list[bool]) -> list[tuple[int | None, Rule, list[str]]]:
    """Each rule to run: the argument that it serves (None for all), and the names it asks for."""
    if _parameters(op.backward)[1:2] == ["needs"]:
        return [(None, op.backward, _parameters(op.backward)[2:])]
    rules: list[tuple[int | None, Rule, list[str]]] = []
    for position, name in enumerate(_parameters(op.forward)[: len(needs)]):
        if needs[position]:
            rule = getattr(op, f"backward_{name}", op.backward if position == 0 else None)
            if rule is None:
                raise RuntimeError(f"{op.name}: is not differentiable with respect to {name}")
            rules.append((position, rule, _parameters(rule)[1:]))
    return rules


def _inputs(op: Op, needs: list[bool]) -> list[int]:
    """The positions of the arguments that can have a gradient, in the order that PyTorch has."""
    names = _parameters(op.forward)
    if _parameters(op.backward)[1:2] == ["needs"]:
        hints = [str(p.annotation) for p in inspect.signature(op.forward).parameters.values()]
        return [
            k
            for k, needed in enumerate(needs)
            if needed or "Array" in hints[min(k, len(hints) - 1)]
        ]
    ruled = [name for name in names[: len(needs)] if hasattr(op, f"backward_{name}")]
    return [names.index(name) for name in op.shown_order or ruled or names[:1]]


def _formula(op: Op, position: int | None) -> Rule | None:
    name = "" if position is None else f"{op.name}_{_parameters(op.forward)[position]}"

    def formula(*values: Any) -> Any:
        return NotImplemented  # the rule is its reference

    vars(formula)["formula"] = name
    return in_table(name, formula) if name in FORMULAS else None


def _fused_first(op: Op, rule: Rule) -> Rule:
    kernel = getattr(op, "fused_backward", None)
    if kernel is None:
        return rule

    def fastest(grad: Value, *saved: Any) -> Value:
        result = by_kernel(kernel, grad, *saved)
        return rule(grad, *saved) if result is NotImplemented else result

    return fastest


def _conjugated(rule: Rule) -> Rule:
    def conj(grad: Value) -> Value:
        if isinstance(grad, (tuple, list)):
            return list(map(conj, grad))
        return None if grad is None else grad.conj()

    return lambda grad, *saved: conj(rule(conj(grad), *saved))


def _picker(slots: list[int]) -> Callable[[list[Any]], Sequence[Any]]:
    """A function that takes those items out of a list, as a sequence even if it is only one."""
    if len(slots) > 1:
        return itemgetter(*slots)
    return itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))
