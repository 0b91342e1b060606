"""Steps on values, and the straight-line Python that runs them."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minifw.autograd import locks
from minifw.autograd.op import Op
from minifw.backends import arrays
from minifw.backends.arrays import Array, Shape
from minifw.core import devices, layout


@dataclasses.dataclass(eq=False)
class Value:
    """Stands for an array, or without a dtype for some other object, in every run of a program."""

    shape: Shape = ()
    strides: Shape = ()
    dtype: Any = None
    device: devices.device = devices.CPU
    is_dense: bool = False  # it is writable, and has neither gaps nor repeats
    base: Value | None = None  # the first value that was on its memory, if another
    is_given: bool = False  # no step makes it
    is_kept: bool = False  # it lives on from run to run
    held: Any = None  # the array or object, if it is the same one in every run

    @classmethod
    def of(cls, array: Array, **facts: Any) -> Value:
        """A value that is like the array."""
        is_dense = array.transpose(layout.axis_order(array)).flags.c_contiguous
        is_dense &= getattr(array.flags, "writeable", True)
        place = arrays.device_of(array)
        return cls(array.shape, array.strides, array.dtype, place, is_dense, **facts)

    @property
    def is_array(self) -> bool:
        """Whether it stands for an array."""
        return self.dtype is not None

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def memory(self) -> Value:
        """Values that may share elements have the same."""
        return self if self.base is None else self.base.memory

    @property
    def form(self) -> tuple[Any, ...]:
        """Values with the same can take each other's place."""
        return self.shape, self.strides, self.dtype, self.device

    def fills_own_memory(self) -> bool:
        """Whether it is all of an array that a step makes in each run."""
        is_new = not (self.memory.is_given or self.memory.is_kept)
        return self.is_dense and is_new and self.size == self.memory.size

    def twin(self) -> Value:
        """A value of the same form, on memory of its own."""
        return Value(self.shape, self.strides, self.dtype, self.device, self.is_dense)


@dataclasses.dataclass(eq=False)
class Step:
    """results = kernel(*args), where the arguments that are no `Value`s are constants."""

    title: str
    kernel: Callable[..., Any]
    args: list[Any]
    results: Sequence[Value | None] = ()
    unpacks: bool = False  # the kernel gives a sequence
    op: type[Op] | None = None  # if the arguments are that op's
    formula: str | None = None  # if they are that formula's
    writes: Sequence[Value] = ()
    draws: bool = False
    checks: bool = False  # it runs even if its results go unused
    may_fail: bool = False  # depending on values, it raises or gives `NotImplemented`
    keeps: bool = False  # its arrays live on in its result
    fuses: int = 1  # how many of the traced steps it stands for
    is_final: bool = False  # it changes more than arrays, and that cannot be undone
    is_update: bool = False  # of an optimizer

    @property
    def inputs(self) -> list[Value]:
        """The values among its arguments."""
        return [arg for arg in self.args if type(arg) is Value]

    @property
    def outputs(self) -> list[Value]:
        """Its results that are new."""
        return [result for result in self.results if result is not None]

    @property
    def is_kernel(self) -> bool:
        """Whether it computes arrays, and does not just look at them in another way."""
        is_new = any(x.is_array and x.memory is x and not x.is_given for x in self.outputs)
        return is_new or self.is_update or bool(self.writes)

    @property
    def has_effect(self) -> bool:
        """Whether it has to keep its place among the others that have."""
        return bool(self.writes or self.draws or self.checks or self.may_fail or self.is_final)

    def reading(self, others: dict[Value, Value]) -> Step:
        """The same step, with those values in the place of their keys."""
        args = [others.get(x, x) if type(x) is Value else x for x in self.args]
        return dataclasses.replace(self, args=args)


def on_device(place: devices.device, kernel: Callable[..., Any]) -> Callable[..., Any]:
    """The kernel, with that GPU as the current one."""
    return kernel if place is devices.CPU else functools.partial(_run_on, place, kernel)


def _run_on(place: devices.device, kernel: Callable[..., Any], *args: Any) -> Any:
    with arrays.making_on(place):
        return kernel(*args)


def needed(steps: list[Step]) -> list[Step]:
    """Those that have an effect, or that the last step depends on."""
    wanted: set[Value] = set()
    kept: list[Step] = []
    for step in reversed(steps):
        if not kept or step.has_effect or not wanted.isdisjoint(step.outputs):
            kept.append(step)
            wanted.update(step.inputs)
    return kept[::-1]


def last_uses(steps: Sequence[Step]) -> dict[Value, int]:
    """For each value, the position of the last step that reads it, or else of its own."""
    return {value: k for k, step in enumerate(steps) for value in step.outputs + step.inputs}


class Miss(Exception):
    """These values do not take the way that the traced ones took."""


def as_function(
    steps: Sequence[Step], given: Sequence[Value], undo: Step | None = None, sure_from: int = 0
) -> Callable[[list[Any]], Any]:
    """A function that empties a list of the given values, and returns the last step's result.

    If one of the steps before `sure_from` fails, it runs `undo` and gives `NotImplemented`.
    """
    scope: dict[str, Any] = {
        "as_array": np.asarray,
        "locks": locks,
        "Miss": Miss,
        "__name__": __name__,
    }
    numbers: dict[Value, int] = {}

    def name_of(x: Any) -> str:
        if type(x) is Value and x.held is None:
            return f"v{numbers.setdefault(x, len(numbers))}"
        scope[name := f"c{len(scope)}"] = x.held if type(x) is Value else x
        return name

    def call_of(step: Step) -> str:
        return f"{name_of(step.kernel)}({', '.join(map(name_of, step.args))})"

    def lines_of(k: int, step: Step) -> list[str]:
        lines = [f"r = {call_of(step)}"]
        if any(value.memory.is_given for value in step.writes):
            lines = [f"with locks.memory: {lines[0]}"]
        lines += ["if r is NotImplemented: raise Miss"] * step.may_fail
        for n, value in enumerate(step.results):
            if value is not None and ends[value] > k:
                item = f"r[{n}]" if step.unpacks else "r"
                is_scalar = value.is_array and not value.shape and value.device is devices.CPU
                lines.append(f"{name_of(value)} = {f'as_array({item})' if is_scalar else item}")
        dead = {name_of(x) for x in step.inputs if ends[x] == k and x.held is None}
        return [*lines, f"del {', '.join(['r', *sorted(dead)])}"]

    ends = last_uses(steps)
    ends |= {value: max(ends[value], sure_from) for value in undo.inputs} if undo else {}
    blocks = [lines_of(k, step) for k, step in enumerate(steps[:-1])]
    unused = [name_of(value) for value in given if value not in ends]
    body = [f"[{', '.join(map(name_of, given))}] = given", "given.clear()"]
    body += [f"del {name}" for name in unused]
    if sure_from:
        body += [f"{name_of(x)} = None" for x in undo.inputs if x.held is None] if undo else []
        body += ["try:", *(f" {line}" for line in itertools.chain(*blocks[:sure_from]))]
        body += ["except Exception:", f" {call_of(undo)}" if undo else "", " return NotImplemented"]
    body += [*itertools.chain(*blocks[sure_from:]), f"return {call_of(steps[-1])}"]
    exec(compile("\n ".join(["def replay(given):", *body]), "<replay>", "exec"), scope)
    function: Callable[[list[Any]], Any] = scope.pop("replay")  # or it would hold itself
    return function
