"""A table that prints as aligned text, and that Jupyter shows as HTML."""

from __future__ import annotations

import dataclasses
import html
from collections.abc import Sequence
from typing import Any


def printable(name: Any) -> str:
    """A name on one line, with control characters spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(name))


@dataclasses.dataclass
class Colored:
    """A cell that a terminal shows in a colour, given by its ANSI code."""

    text: str
    code: int

    def __str__(self) -> str:
        return self.text


def _painted(text: str, cell: str | Colored) -> str:
    return f"\033[{cell.code}m{text}\033[0m" if isinstance(cell, Colored) else text


@dataclasses.dataclass(repr=False)
class Table:
    """Rows of text under a header, and a footer. The first `left` columns are aligned left."""

    header: list[str]
    rows: Sequence[Sequence[str | Colored]]
    footer: str
    left: int

    def _cells(self) -> list[list[str]]:
        return [list(map(printable, row)) for row in (self.header, *self.rows)]

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        header, *rows = (
            "  ".join(
                _painted(text.ljust(width) if k < self.left else text.rjust(width), row[k])
                for k, (text, width) in enumerate(zip(texts, widths, strict=True))
            ).rstrip()
            for texts, row in zip(cells, (self.header, *self.rows), strict=True)
        )
        rule = "-" * (sum(widths) + 2 * len(widths) - 2)
        return "\n".join([header, rule, *rows, rule, self.footer])

    def _repr_html_(self) -> str:
        def line(tag: str, row: list[str]) -> str:
            styles = (
                f"white-space:pre;text-align:{'left' if k < self.left else 'right'}"
                for k in range(len(row))
            )
            cells = (
                f'<{tag} style="{s}">{html.escape(x)}</{tag}>'
                for s, x in zip(styles, row, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        header, *rows = self._cells()
        body = "".join(line("td", row) for row in rows)
        return f"<table>{line('th', header)}{body}</table><p>{html.escape(self.footer)}</p>"
