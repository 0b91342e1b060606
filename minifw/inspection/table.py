"""A table that prints as aligned text, and that Jupyter shows as HTML."""

from __future__ import annotations

import dataclasses
import html
from typing import Any


def printable(name: Any) -> str:
    """A name on one line, with control characters spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(name))


@dataclasses.dataclass(repr=False)
class Table:
    """Rows of text under a header, and a footer. The first `left` columns are aligned left."""

    header: list[str]
    rows: list[list[str]]
    footer: str
    left: int

    def _cells(self) -> list[list[str]]:
        return [list(map(printable, row)) for row in (self.header, *self.rows)]

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        header, *rows = (
            "  ".join(
                cell.ljust(width) if k < self.left else cell.rjust(width)
                for k, (cell, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in cells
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
