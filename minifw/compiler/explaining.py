"""`explain`: what a compiled function has replayed and fused, and why the rest runs in Python."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Iterator
from typing import Any

from minifw.compiler.compiled import Compiled
from minifw.compiler.standing_in import CompiledModule
from minifw.compiler.steps import Step, Value
from minifw.compiler.unit import Unit
from minifw.core import dtypes
from minifw.inspection.picture import Box
from minifw.inspection.tape import Graph

_MOST_SHOWN = 24  # steps


class Explanation:
    """What has become of the calls so far. A terminal prints it, and Jupyter draws the program.

    `replays` and `python_calls` count the calls, and `reason` says why the last attempt to trace
    one failed, if it did. `kernels` names the steps of the newest program, and `backward` those of
    its backward pass. `parts` explains each module that was tried by itself.
    """

    def __init__(
        self, name: str, unit: Unit, parts: list[Explanation], why_idle: str | None = None
    ) -> None:
        self.name, self.replays, self.python_calls = name, unit.replays, unit.python_calls
        self.parts = parts
        self.reason = "; ".join(str(x) for x in (unit.lesson.obstacle, why_idle) if x) or None
        self.programs = sum(map(len, unit.programs.values()))
        newest = next((each[0] for each in reversed(unit.programs.values()) if each), None)
        self._steps = [step for step in newest.steps if step.is_kernel] if newest else []
        passes = list(filter(None, newest.tape.programs.values())) if newest and newest.tape else []
        self.kernels = [step.title for step in self._steps]
        self.backward = [step.title for each in passes[:1] for step in each.steps if step.is_kernel]

    def _lines(self) -> Iterator[str]:
        yield f"{self.name}: {self.replays} of {self.replays + self.python_calls} calls replayed"
        if self.reason:
            yield f"  runs in Python: {self.reason}"
        for label, titles in ("kernels", self.kernels), ("backward", self.backward):
            if titles:
                listed = "; ".join(_shortened(title, 70) for title in titles)
                yield f"  {label} ({len(titles)}): {_shortened(listed, 600)}"
        for part in self.parts:
            yield from (f"  {line}" for line in part._lines())

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    def graph(self) -> Graph | None:
        """The first steps of the newest program, or else of the first part's that has one."""
        if not self._steps:
            return next(filter(None, (part.graph() for part in self.parts)), None)
        steps = self._steps[:_MOST_SHOWN][::-1]
        makers = {value: k for k, step in enumerate(steps) for value in step.outputs}

        def box(step: Step) -> Box:
            sources = {makers.get(x, makers.get(x.memory, -1)) for x in step.inputs} - {-1}
            lines = [_shortened(step.title, 44), *map(_described, step.outputs[:1])]
            is_fused = step.fuses > 1 or "+" in step.title
            return Box(lines, "more" if is_fused else "op", sorted(sources))

        return Graph(list(map(box, steps)))

    def _repr_html_(self) -> str:
        graph = self.graph()
        return f"<pre>{html.escape(repr(self))}</pre>{graph.to_svg() if graph else ''}"


def _shortened(text: str, width: int) -> str:
    return textwrap.shorten(text, width, placeholder=" ...")


def _described(value: Value) -> str:
    return "" if value.dtype is None else f"{dtypes.of_array(value)._name}{list(value.shape)}"


def explain(compiled: Any) -> Explanation:
    """What has become of the calls of a compiled function or module."""
    if type(compiled) is CompiledModule:
        call = compiled._call
    else:  # `Module.compile` replaces `forward`
        call = getattr(compiled, "forward", compiled)
    call = getattr(call, "__func__", call)
    if not isinstance(call, Compiled):
        raise TypeError("explain: needs what compile gave, after that has been called a few times")
    parts = [Explanation(name, x, [], call.parts.why_idle(x)) for name, x in call.parts.named()]
    name = getattr(call, "__name__", type(call.__wrapped__).__name__)
    return Explanation(name, call.whole, parts)
