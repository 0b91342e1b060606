"""Drawing a graph without cycles as SVG, in rows, so that no Graphviz is needed."""

from __future__ import annotations

import html
import itertools
import statistics
from collections import defaultdict
from typing import NamedTuple

COLOURS = {"leaf": "#cfe3f7", "op": "#f1f1f1", "result": "#cdebcd", "more": "#fbe9c6"}

# In pixels.
_CHARACTER, _HEIGHT, _ROW, _GAP = 6.7, 34, 58, 14


class Box(NamedTuple):
    """A node. Its arrows come from the boxes at the positions `sources`, all after its own."""

    lines: list[str]
    kind: str
    sources: list[int]


class _Layout:
    """Gives each box a row, from the bottom, and an x.

    An arrow that crosses rows gets a narrow place in each, so that it passes between the boxes.
    """

    def __init__(self, boxes: list[Box]) -> None:
        self.widths = [_CHARACTER * max(map(len, box.lines)) + 16 for box in boxes]
        self.rows = [0] * len(boxes)
        for k, box in enumerate(boxes):
            for source in box.sources:
                self.rows[source] = max(self.rows[source], self.rows[k] + 1)
        self.top_row = max(self.rows)
        self._below: dict[int, list[tuple[int, float]]] = defaultdict(list)
        self._lanes: dict[tuple[int, int], int] = {}
        self.paths = [
            self._route(source, k, (turn + 1) / (len(box.sources) + 1) - 0.5)
            for k, box in enumerate(boxes)
            for turn, source in enumerate(box.sources)
        ]
        self.xs = [0.0] * len(self.rows)
        in_order = sorted(range(len(self.rows)), key=self.rows.__getitem__)
        for _, places in itertools.groupby(in_order, self.rows.__getitem__):
            self._spread(list(places))
        left = min(x - width / 2 for x, width in zip(self.xs, self.widths, strict=True))
        self.xs = [x - left + _GAP for x in self.xs]

    def _route(self, source: int, target: int, side: float) -> tuple[list[int], float]:
        """The places from the target up to the source. Arrows from one source share theirs."""
        path = [target]
        for row in range(self.rows[target] + 1, self.rows[source]):
            if (source, row) not in self._lanes:
                self._lanes[source, row] = len(self.rows)
                self.rows.append(row)
                self.widths.append(0)
            path.append(self._lanes[source, row])
        path.append(source)
        for lower, upper in itertools.pairwise(path):
            self._below[upper].append((lower, side if lower == target else 0))
        return path, side

    def _spread(self, places: list[int]) -> None:
        """Put each place of a row above those that it leads to, as far as there is room."""
        wishes = {
            k: statistics.fmean([self.xs[j] + side for j, side in self._below[k]] or [0])
            for k in places
        }
        edge = -float("inf")
        for k in sorted(places, key=wishes.__getitem__):
            self.xs[k] = max(wishes[k], edge + self.widths[k] / 2)
            edge = self.xs[k] + self.widths[k] / 2 + _GAP
        shift = statistics.fmean(self.xs[k] - wishes[k] for k in places)
        for k in places:
            self.xs[k] -= shift

    def top(self, place: int) -> float:
        return _GAP + (self.top_row - self.rows[place]) * _ROW


def _arrow(layout: _Layout, path: list[int], side: float) -> str:
    target, *rest = path
    x, y = layout.xs[target] + side * layout.widths[target] / 2, layout.top(target)
    head = f'<path d="M{x:.0f},{y} l-3.5,-6 h7 z" fill="#666"/>'
    steps = [f"M{x:.0f},{y - 5}"]
    for place in rest:
        bottom, to = layout.top(place) + _HEIGHT, layout.xs[place]
        middle = bottom + (_ROW - _HEIGHT) / 2 - 2
        steps.append(f"C{x:.0f},{middle} {to:.0f},{middle} {to:.0f},{bottom} v{-_HEIGHT}")
        x = to
    return f'<path d="{" ".join(steps)}" fill="none" stroke="#666"/>{head}'


def to_svg(boxes: list[Box]) -> str:
    """The picture. It has a background of its own, so that it can be read in a dark theme too."""
    layout = _Layout(boxes)
    parts = [_arrow(layout, *path) for path in layout.paths]
    for k, box in enumerate(boxes):
        x, y, width = layout.xs[k], layout.top(k), layout.widths[k]
        parts.append(
            f'<rect x="{x - width / 2:.0f}" y="{y}" width="{width:.0f}" height="{_HEIGHT}" rx="5" '
            f'fill="{COLOURS[box.kind]}" stroke="#888"/>'
        )
        for row, line in enumerate(box.lines):
            baseline, colour = y + 28 - 7 * len(box.lines) + 14 * row, "#666" if row else "#000"
            parts.append(
                f'<text x="{x:.0f}" y="{baseline}" fill="{colour}">{html.escape(line)}</text>'
            )
    right = max(x + width / 2 for x, width in zip(layout.xs, layout.widths, strict=True)) + _GAP
    size = f"{right:.0f}", layout.top_row * _ROW + _HEIGHT + 2 * _GAP
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{size[0]}" height="{size[1]}" '
        f'viewBox="0 0 {size[0]} {size[1]}" font-family="monospace" font-size="11" '
        f'text-anchor="middle"><rect width="100%" height="100%" fill="#fff"/>{"".join(parts)}</svg>'
    )
