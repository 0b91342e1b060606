"""Writes ops.md from the ops' own signatures and docstrings, and the table of dtypes."""

import inspect
from collections import defaultdict
from pathlib import Path

from api_reference import call, escaped

import minifw
from minifw.testing import support

HEADER = """# Op reference

Names, arguments and results are PyTorch's. `F` is `minifw.nn.functional`. *Forms* says whether an
op is also a method (M) and has an in-place method (I). *Dtypes* are the same on every device, and
`minifw.testing.supported_dtypes(op)` returns them. `docs/tools/make_ops.py` writes this page.

| Dtypes | Meaning |
| --- | --- |
"""
SETS = {
    support.ALL: "all",
    support.NUMBERS: "numbers",
    support.FLOATS: "floats",
    support.FULL_FLOATS: "full floats",
    support.BITS: "bits",
    support.INTEGERS: "integers",
}
SPACES = {"": minifw, "F.": minifw.nn.functional, "linalg.": minifw.linalg}


def public_ops():
    """Each function of the `ops` package, with the names that it has."""
    candidates = [(p + n, getattr(space, n)) for p, space in SPACES.items() for n in space.__all__]
    candidates += [(f"Tensor.{n}", f) for n, f in vars(minifw.Tensor).items() if n[0] != "_"]
    names = defaultdict(list)
    for name, function in candidates:
        is_op = inspect.isfunction(function) and function.__module__.startswith("minifw.ops.")
        if is_op and not function.__doc__.endswith("`, in place."):
            names[function].append(name)
    return names


def describe(function, names):
    own = [name for name in names if name.split(".")[-1] == function.__name__] or names
    methods = [name.removeprefix("Tensor.") for name in names if name.startswith("Tensor.")]
    aliases = [f"`{name}`" for name in names if name != own[0] and not name.startswith("Tensor.")]
    forms = "M" * bool(methods) + " I" * any(hasattr(minifw.Tensor, f"{m}_") for m in methods)
    listed = [name for name in names if name in support.supported_ops()]
    dtypes = SETS[support.supported_dtypes(listed[0])] if listed else ""
    summary = " ".join(inspect.getdoc(function).split("\n\n")[0].split())
    summary += f" Also {', '.join(aliases)}." if aliases else ""
    summary = escaped(summary).replace("|", "&#124;")
    return f"| `{call(own[0], function)}` | {forms} | {dtypes} | {summary} |\n"


def render():
    text = HEADER
    text += "".join(
        f"| {n} | {', '.join(d._name for d in dtypes)} |\n" for dtypes, n in SETS.items()
    )
    families = defaultdict(list)
    for function, names in public_ops().items():
        families[function.__module__.rpartition(".")[2]].append(describe(function, names))
    for family, rows in sorted(families.items()):
        text += f"\n## {family.replace('_', ' ').capitalize()}\n\n"
        text += "| Op | Forms | Dtypes | What it does |\n| --- | --- | --- | --- |\n"
        text += "".join(sorted(rows))
    return text


if __name__ == "__main__":
    (Path(__file__).parents[1] / "ops.md").write_text(render())
