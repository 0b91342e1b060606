"""The op reference, from the ops' declarations."""

import inspect
import itertools

from api_reference import call, escaped

from minifw.core import dtypes
from minifw.ops.registry import DECLARED, EXPORTS

HEADER = """# Op reference

Names, arguments and results are PyTorch's. `F` is `minifw.nn.functional`. *Forms* says whether an
op is also a method (M) and has an in-place form (I). *Dtypes* are the same on every device, and
`minifw.testing.supported_dtypes(op)` returns them. `docs/tools/generate.py` writes this page.

| Dtypes | Meaning |
| --- | --- |
"""
SETS = {
    dtypes.REAL: "real",
    dtypes.NUMBERS: "numbers",
    dtypes.FLOATS: "floats",
    dtypes.FULL_FLOATS: "full floats",
    dtypes.BITS: "bits",
    dtypes.INTEGERS: "integers",
    dtypes.COMPLEX: "complex",
}
# By the module below `minifw`. The families within a folder are headed by their files' names.
HEADINGS = {
    "ops.array": "Making, viewing and indexing tensors",
    "ops.math": "Elementwise mathematics",
    "ops.reduce": "Reductions, sorting and searching",
    "ops.linalg": "Linear algebra",
    "ops.nn": "Neural networks",
    "ops.random": "Random numbers",
    "ops.variates": "Random numbers from further distributions",
    "_tensor.sparse": "Sparse tensors",
    "_tensor.storage": "Storages",
    "_tensor.legacy": "Legacy tensor types",
}


def place(op):
    """The position of the op's heading, and its family there."""
    module = op.family.removeprefix("minifw.")
    part = next(part for part in HEADINGS if module.startswith(part))
    return list(HEADINGS).index(part), module.removeprefix(part)[1:]


def named(given):
    real = tuple(dtype for dtype in given or () if not dtype.is_complex)
    return ", ".join(SETS[part] for part in (real, (given or ())[len(real) :]) if part)


def describe(op):
    namespace, name = op.paths[0].split(".")
    function = EXPORTS[namespace][name]
    forms = "M" * any(path.startswith("Tensor.") for path in op.paths)
    forms += " I" * (f"{name}_" in EXPORTS["Tensor"] or f"{name}_" in EXPORTS[namespace])
    shown = [path.removeprefix("minifw.") for path in op.paths]
    aliases = [f"`{x}`" for x in shown[1:] if not x.startswith("Tensor.") and x[-1] != "_"]
    summary = " ".join(inspect.getdoc(function).split("\n\n")[0].split())
    summary += f" Also {', '.join(aliases)}." if aliases else ""
    summary = escaped(summary).replace("|", "&#124;")
    return f"| `{call(shown[0], function)}` | {forms} | {named(op.dtypes)} | {summary} |\n"


def render():
    text = HEADER
    text += "".join(f"| {n} | {', '.join(d._name for d in each)} |\n" for each, n in SETS.items())
    ops = sorted((op for op in DECLARED if op.paths), key=place)
    for position, within in itertools.groupby(ops, lambda op: place(op)[0]):
        text += f"\n## {list(HEADINGS.values())[position]}\n"
        for family, members in itertools.groupby(within, lambda op: place(op)[1]):
            text += f"\n### {family.replace('_', ' ').capitalize()}\n" * bool(family)
            text += "\n| Op | Forms | Dtypes | What it does |\n| --- | --- | --- | --- |\n"
            text += "".join(sorted(map(describe, members)))
    return text
