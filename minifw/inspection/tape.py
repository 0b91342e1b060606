"""`draw_graph`: the tape behind a tensor, as a picture and as text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from minifw._tensor import Tensor
from minifw.autograd.function_node import FunctionNode
from minifw.autograd.graph import AccumulateGrad, Node, ancestry, tensors_in
from minifw.autograd.op_node import ForkNode
from minifw.autograd.views import history
from minifw.inspection.picture import COLOURS, Box, to_svg
from minifw.inspection.table import printable
from minifw.nn import Module

_DOT_ESCAPES = str.maketrans({'"': r"\"", "\\": r"\\", "&": "&amp;"})
_MERMAID_SPECIAL = re.compile(r"[^\w .,\[\]]|\b_+|_+\b|__")  # a label may hold HTML or Markdown


def _entities(match: re.Match[str]) -> str:
    return "".join(f"#{ord(character)};" for character in match[0])


class Graph:
    """A tape's nodes, the newest first. Jupyter draws it, and a terminal lists it."""

    def __init__(self, boxes: list[Box]) -> None:
        self._boxes = boxes

    def _edges(self) -> list[tuple[int, int]]:
        return [(source, k) for k, box in enumerate(self._boxes) for source in box.sources]

    def to_dot(self) -> str:
        """The graph in the language of Graphviz."""
        lines = ["digraph tape {", '  node [shape=box, style="rounded,filled"];']
        for k, box in enumerate(self._boxes):
            label = r"\n".join(line.translate(_DOT_ESCAPES) for line in box.lines)
            lines.append(f'  n{k} [label="{label}", fillcolor="{COLOURS[box.kind]}"];')
        return "\n".join([*lines, *(f"  n{a} -> n{b};" for a, b in self._edges()), "}"])

    def to_mermaid(self) -> str:
        """The graph as a Mermaid flowchart, which many Markdown viewers draw."""
        lines = ["flowchart TD"]
        for k, box in enumerate(self._boxes):
            label = "<br>".join(_MERMAID_SPECIAL.sub(_entities, line) for line in box.lines)
            lines.append(f'  n{k}["{label}"]')
        return "\n".join([*lines, *(f"  n{a} --> n{b}" for a, b in self._edges())])

    def to_svg(self) -> str:
        """The picture, with the leaves at the top."""
        return to_svg(self._boxes)

    _repr_svg_ = to_svg

    def __repr__(self) -> str:
        last, lines = len(self._boxes) - 1, []
        for k, box in enumerate(self._boxes):
            sources = ", ".join(f"%{last - source}" for source in box.sources)
            call = f"{box.lines[0]}({sources})" if sources else box.lines[0]
            lines.append("  ".join([f"%{last - k:<2}", call, *box.lines[1:]]))
        return "\n".join(reversed(lines))


def draw_graph(tensor: Tensor | Any, names: Any = None, max_nodes: int = 100) -> Graph:
    """The tape that a backward pass from the tensor, or from several, would walk.

    `names` labels tensors: a model, or a dict of tensors and models such as `locals()`. Beyond
    the `max_nodes` nearest to the result, nodes are only counted.
    """
    roots = [node for x in tensors_in(tensor) if (node := history(x))]
    if not roots or max_nodes < 1:
        raise ValueError("draw_graph: needs a tensor that requires grad, and max_nodes above 0")
    labels = {history(tensor): printable(name) for name, tensor in _named(names or {})}
    nodes = [node for node in ancestry(roots) if not isinstance(node, FunctionNode)]
    shown = _nearest(roots, max_nodes)
    positions = {node: k for k, node in enumerate(node for node in nodes if node in shown)}
    boxes = [
        Box(
            _caption(node, labels.get(node)),
            "result" if node in roots else "op" if node.parents else "leaf",
            [positions.get(parent, len(positions)) for parent in _parents(node)],
        )
        for node in positions
    ]
    if hidden := len(nodes) - len(positions):
        boxes = [box._replace(sources=_once(len(boxes), box.sources)) for box in boxes]
        boxes.append(Box([f"{hidden:,} more"], "more", []))
    return Graph(boxes)


def _named(names: Any) -> Iterator[tuple[str, Tensor]]:
    for name, value in ({"": names} if isinstance(names, Module) else dict(names)).items():
        if isinstance(value, Module):
            yield from value.named_parameters(name)
        elif isinstance(value, Tensor):
            yield name, value


def _once(item: int, items: list[int]) -> list[int]:
    return [x for x in items if x != item] + [item] * (item in items)


def _parents(node: Node) -> list[Node]:
    """A user's Function has a node of its own, but is shown in each of its outputs."""
    return [parent for parent in node._shown()[0].parents if parent is not None]


def _nearest(roots: list[Node], count: int) -> set[Node]:
    """That many nodes, by a breadth-first search."""
    queue = list(dict.fromkeys(roots))[:count]
    found = set(queue)
    for node in queue:
        for parent in _parents(node):
            if parent not in found and len(found) < count:
                found.add(parent)
                queue.append(parent)
    return found


def _caption(node: Node, name: str | None) -> list[str]:
    kind = f"{node.dtype.name} {list(node.shape)}"
    if isinstance(node, AccumulateGrad):
        return [name or "leaf", kind]
    shown, output = node._shown()
    op = printable(re.sub("Backward0?$", "", shown.name()))
    if isinstance(shown, (FunctionNode, ForkNode)) and len(shown._outputs.specs) > 1:
        kind = f"output {output}: {kind}"
    return [f"{name} = {op}" if name else op, kind]
