"""Writes ops.md from the ops' own signatures and docstrings, and the table of dtypes."""

import inspect
import re
from collections import defaultdict
from pathlib import Path

import minifw
from minifw.testing import support

HEADER = """# Op reference

Names, arguments and results are PyTorch's. `F` is `minifw.nn.functional`. *Forms* says whether an
op is also a method (M) and has an in-place method (I). *Dtypes* are the same on every device, and
`minifw.testing.supported_dtypes(op)` returns them. `python docs/make_ops.py` writes this page.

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
    bare = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    call = own[0] + re.sub(r"<function (\w+) .*?>", r"\1", str(inspect.Signature(bare)))
    forms = "M" * bool(methods) + " I" * any(hasattr(minifw.Tensor, f"{m}_") for m in methods)
    listed = [name for name in names if name in support.supported_ops()]
    dtypes = SETS[support.supported_dtypes(listed[0])] if listed else ""
    summary = " ".join(inspect.getdoc(function).split("\n\n")[0].split())
    summary += f" Also {', '.join(aliases)}." if aliases else ""
    escaped = re.sub(r"`[^`]*`|([*\[<])", lambda m: f"\\{m[1]}" if m[1] else m[0], summary)
    return f"| `{call}` | {forms} | {dtypes} | {escaped.replace('|', '&#124;')} |\n"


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
    Path(__file__).with_name("ops.md").write_text(render())
