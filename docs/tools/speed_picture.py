"""Draws the README's picture, from the measured figures in the table of docs/performance.md."""

import math
import re
from pathlib import Path

PAGE = Path(__file__).parents[1] / "performance.md"
WIDTH, LEFT, TOP, ROW = 720, 150, 52, 16
TICKS = 0.5, 1, 2, 4, 8, 16
EAGER, COMPILED = "#1f6feb", "#e36209"


def figures():
    """Each workload with its speed in eager mode and compiled, the fastest first."""
    rows = re.findall(
        r"^\| `(\w+)` \| ([\d.]+) \| \d+% (?:\|[^|]+){2}\| ([\d.]+) ", PAGE.read_text(), re.M
    )
    return sorted(((name, float(a), float(b)) for name, a, b in rows), key=lambda row: -row[1])


def place(speed):
    share = math.log(min(speed, TICKS[-1]) / TICKS[0]) / math.log(TICKS[-1] / TICKS[0])
    return round(LEFT + share * (WIDTH - LEFT - 50))


def text(x, y, words, anchor="start", colour="#24292f"):
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def render():
    """The picture, as SVG."""
    rows = figures()
    bottom = TOP + ROW * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 30}" '
        f'width="{WIDTH}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(LEFT, 20, "Times as fast as eager PyTorch, on two CPU cores"),
        text(LEFT, 38, "&#9644; minifw", colour=EAGER),
        text(LEFT + 80, 38, "&#9679; with compile", colour=COMPILED),
    ]
    for tick in TICKS:
        x, colour = place(tick), "#24292f" if tick == 1 else "#d0d7de"
        parts.append(f'<path d="M{x} {TOP - 4}V{bottom}" stroke="{colour}"/>')
        parts.append(text(x, bottom + 16, "PyTorch" if tick == 1 else f"{tick}&#215;", "middle"))
    for k, (name, eager, compiled) in enumerate(rows):
        y = TOP + ROW * k + ROW // 2
        parts += [
            text(LEFT - 10, y + 4, name, "end"),
            f'<path d="M{place(1)} {y}H{place(eager)}" stroke="{EAGER}" stroke-width="9"/>',
            f'<circle cx="{place(compiled)}" cy="{y}" r="4" fill="{COMPILED}"/>',
        ]
        if compiled > TICKS[-1]:
            parts.append(text(place(compiled) + 8, y + 4, f"{compiled:.0f}&#215;", colour=COMPILED))
    return "\n".join([*parts, "</svg>\n"])
