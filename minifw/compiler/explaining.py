"""`explain`: what a compiled function has replayed and fused, and why the rest runs in Python."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from minifw.compiler.compiled import Compiled, CompiledModule, Unit
from minifw.compiler.steps import Step, Value
from minifw.core import dtypes
from minifw.inspection.picture import Box
from minifw.inspection.tape import Graph

_MOST_SHOWN = 60  # steps


class Explanation:
    """What has become of the calls so far. A terminal prints it, and Jupyter draws the program.

    `replays` and `python_calls` count the calls, and `reason` says why the last attempt to trace
    one failed, if it did. `kernels` names the steps of the newest program, and `backward` those of
    its backward pass. `parts` explains each module that was tried by itself.
    """

    def __init__(self, name: str, unit: Unit, parts: list[Explanation]) -> None:
        self.name, self.replays, self.python_calls = name, unit.replays, unit.python_calls
        self.parts, self.reason = parts, str(unit.lesson.obstacle or "") or None
        programs = [program for each in unit.programs.values() for program in each]
        self.programs, newest = len(programs), next(reversed(unit.programs.values()), [])[:1]
        self._steps = _kernels(newest[0].steps) if newest else []
        passes = newest[0].tape.programs.values() if newest and newest[0].tape else ()
        self.kernels = [step.title for step in self._steps]
        self.backward = [step.title for step in _kernels(next(filter(None, passes), (0, ()))[1])]

    def _lines(self) -> Iterator[str]:
        calls = self.replays + self.python_calls
        yield f"{self.name}: {self.replays} of {calls} calls replayed"
        if self.reason:
            yield f"  runs in Python: {self.reason}"
        for label, titles in ("kernels", self.kernels), ("backward", self.backward):
            if titles:
                listed = "; ".join(
                    textwrap.shorten(title, 70, placeholder=" ...") for title in titles
                )
                yield f"  {len(titles)} {label}: {textwrap.shorten(listed, 600, placeholder=' ...')}"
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
        boxes = [
            Box(
                [
                    textwrap.shorten(step.title, 44, placeholder=" ..."),
                    *map(_described, step.outputs[:1]),
                ],
                "more" if step.fuses > 1 or "+" in step.title else "op",
                sorted(
                    {
                        makers[x.memory if x not in makers else x]
                        for x in step.inputs
                        if x in makers or x.memory in makers
                    }
                ),
            )
            for step in steps
        ]
        return Graph(boxes)

    def _repr_html_(self) -> str:
        graph = self.graph()
        return f"<pre>{html.escape(repr(self))}</pre>{graph.to_svg() if graph else ''}"


def _kernels(steps: Sequence[Step]) -> list[Step]:
    """Without the views, and the steps that only keep the books."""
    return [step for step in steps if step.is_kernel or step.title.endswith(".step")]


def _described(value: Value) -> str:
    return "" if value.dtype is None else f"{dtypes.of_array(value)._name}{list(value.shape)}"


def explain(compiled: Any) -> Explanation:
    """What has become of the calls of something that `compile` gave, or of a `Module.compile`d one."""
    call = (
        compiled._call
        if type(compiled) is CompiledModule
        else vars(compiled).get("forward", compiled)
    )
    call = getattr(call, "__func__", call)
    if not isinstance(call, Compiled):
        raise TypeError("explain: needs what compile gave, after that has been called a few times")
    parts = [
        Explanation(type(module).__name__, unit, [])
        for module, unit in zip(call.modules, call.parts.values(), strict=True)
        if unit is not None
    ]
    name = getattr(call, "__name__", type(call.__wrapped__).__name__)
    return Explanation(name, call.whole, parts)
