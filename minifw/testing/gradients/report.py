"""What a gradient check has found, for programs, terminals and notebooks."""

from __future__ import annotations

import dataclasses
import html
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import numpy as np

from minifw.backends.arrays import Array

_COLUMNS = ("input", "shape", "differ", "kinks", "worst index", "analytic", "numeric", "error")
_MAP_SIDE = 48  # a larger input is shown in blocks


class Fault(Exception):
    """Ends a check early, with what is wrong or why that cannot be told."""

    def __init__(self, message: str, culprit: str | None = None, decided: bool = True) -> None:
        super().__init__(message)
        self.culprit, self.decided = culprit, decided

    @staticmethod
    def undecided(message: str) -> Fault:
        """A fault that keeps the check from deciding."""
        return Fault(message, decided=False)


@contextmanager
def faults_of(what: str) -> Iterator[None]:
    """A block in which an error is a finding, since the function itself has run without one."""
    try:
        yield
    except Fault:
        raise
    except Exception as error:
        raise Fault(f"{what} raises {type(error).__name__}: {error}") from error


@dataclasses.dataclass(frozen=True, eq=False)
class InputReport:
    """The findings for one input. Each array has the input's shape, then 2 if that is complex.

    `analytic` is the backward pass's gradient. `numeric` is what the values imply, or NaN for an
    element that was checked only together with others. `wrong` and `kinks` are masks.
    """

    name: str
    analytic: Array
    numeric: Array
    wrong: Array
    kinks: Array

    @property
    def checked(self) -> int:
        """How many elements were checked one by one."""
        return int(np.count_nonzero(~np.isnan(self.numeric) | self.wrong))

    @property
    def differing(self) -> int:
        """How many of those are wrong."""
        return int(np.count_nonzero(self.wrong))

    @property
    def error(self) -> Array:
        """Each element's difference, relative to the larger of its two values."""
        with np.errstate(all="ignore"):
            ratio = abs(self.analytic - self.numeric) / np.maximum(
                abs(self.analytic), abs(self.numeric)
            )
        return np.where(self.wrong, np.nan_to_num(ratio, nan=1), 0)

    @property
    def worst_index(self) -> tuple[int, ...] | None:
        """The index of the wrong element with the largest difference, if there is one."""
        with np.errstate(all="ignore"):
            gaps = np.where(self.wrong, abs(self.analytic - self.numeric), -1)
        return (
            tuple(map(int, np.unravel_index(gaps.argmax(), gaps.shape))) if self.differing else None
        )

    def __str__(self) -> str:
        heading, index = f"{self.name}, of shape {list(self.wrong.shape)}", self.worst_index
        if index is None:
            return f"{heading}: {np.count_nonzero(self.kinks)} elements are at a kink"
        sample = "" if self.checked == self.wrong.size else " that were checked one by one"
        return (
            f"{heading}: {self.differing} of {self.checked} elements{sample} differ. "
            f"The worst is at {list(index)}: "
            f"analytic {self.analytic[index]:.8g}, numeric {self.numeric[index]:.8g}"
        )


@dataclasses.dataclass(frozen=True, eq=False)
class GradcheckReport:
    """The outcome of a gradient check. It is true if the check has passed.

    `culprit` is the name of the `Function` at fault, `rule` that of its method which is wrong, and
    `hint` says how, if the errors show it. `order` is 2 for a check of the second derivative.
    """

    status: Literal["passed", "failed", "undecided"]
    summary: str
    inputs: tuple[InputReport, ...] = ()
    culprit: str | None = None
    hint: str | None = None
    rule: str = "backward"
    order: int = 1

    @property
    def passed(self) -> bool:
        """Whether the gradient is right. A check that cannot decide has not passed."""
        return self.status == "passed"

    @property
    def kinks(self) -> int:
        """How many elements are at a kink or a tie."""
        return sum(int(np.count_nonzero(item.kinks)) for item in self.inputs)

    def __bool__(self) -> bool:
        return self.passed

    def _lines(self) -> tuple[str, list[str]]:
        verdict = "cannot decide" if self.status == "undecided" else self.status
        notes = [f"culprit: {self.culprit}.{self.rule}"] if self.culprit else []
        notes += [f"hint: {self.hint}"] if self.hint else []
        if self.order == 2:
            return f"gradgradcheck {verdict}: in the second derivative, {self.summary}", notes
        return f"gradcheck {verdict}: {self.summary}", notes

    def __repr__(self) -> str:
        headline, notes = self._lines()
        details = [str(item) for item in self.inputs if item.differing or item.kinks.any()]
        return "\n  ".join([headline, *details, *notes])

    def _repr_html_(self) -> str:
        headline, notes = self._lines()
        header = "".join(f"<th>{column}</th>" for column in _COLUMNS)
        table = f"<table><tr>{header}</tr>{''.join(map(_row, self.inputs))}</table>"
        paragraphs = "".join(f"<p>{html.escape(note)}</p>" for note in notes)
        return f"<div><b>{html.escape(headline)}</b>{table * bool(self.inputs)}{paragraphs}</div>"


class GradcheckError(RuntimeError):
    """A gradient check has failed, or cannot decide. `report` has the facts."""

    def __init__(self, report: GradcheckReport) -> None:
        super().__init__(report)
        self.report = report


def _row(item: InputReport) -> str:
    index = item.worst_index
    worst = (
        ["", "", ""]
        if index is None
        else [list(index), f"{item.analytic[index]:.6g}", f"{item.numeric[index]:.6g}"]
    )
    cells = [
        item.name,
        list(item.wrong.shape),
        f"{item.differing} of {item.checked}" if item.checked else "checked as a whole",
        np.count_nonzero(item.kinks),
        *worst,
    ]
    text = "".join(f"<td>{html.escape(str(cell))}</td>" for cell in cells)
    return f"<tr>{text}<td>{_heat_map(item)}</td></tr>"


def _heat_map(item: InputReport) -> str:
    """An SVG: green is right, grey unchecked, blue a kink, and red darkens with the error."""
    if not item.wrong.size:
        return ""
    strength = np.clip(1 + np.log10(np.maximum(item.error, 1e-300)) / 8, 0.25, 1)
    levels = np.select([item.wrong, item.kinks, ~np.isnan(item.numeric)], [2 + strength, 2, 1], 0)
    grid = levels.reshape(-1, levels.shape[-1] if levels.ndim else 1)
    for axis in (0, 1):  # a block shows its worst element
        starts = np.arange(0, grid.shape[axis], -(-grid.shape[axis] // _MAP_SIDE))
        grid = np.maximum.reduceat(grid, starts, axis)
    side, colours = max(4, min(16, 240 // max(grid.shape))), {0: "#ddd", 1: "#b7dfb9", 2: "#8ab8e8"}
    cells = (
        f'<rect x="{x * side}" y="{y * side}" width="{side - 1}" height="{side - 1}" '
        f'fill="{colours.get(level, f"rgba(200,20,20,{level - 2:.2f})")}"/>'
        for (y, x), level in np.ndenumerate(grid)
    )
    size = f'width="{grid.shape[1] * side}" height="{grid.shape[0] * side}"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size}>{"".join(cells)}</svg>'
