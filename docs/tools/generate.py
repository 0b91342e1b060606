"""Writes the files that follow from others: the ops' index, stubs and reference, and a picture."""

import importlib
import pkgutil
import subprocess
import sys
from pathlib import Path

from minifw import _tensor, ops
from minifw.ops.registry import DECLARED

ROOT = Path(__file__).parents[2]
INDEX = ROOT / "minifw" / "ops" / "families.txt"


def index():
    """A line for each family and namespace, with the names that the one gives the other."""
    for package in ops, _tensor:
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    names = {}
    for op in DECLARED:
        for namespace, name in (path.split(".") for path in op.paths):
            names.setdefault(f"{op.family} {namespace}", []).append(name)
    return "".join(f"{key} {' '.join(sorted(names[key]))}\n" for key in sorted(names))


def generated():
    """The text of each file."""
    import op_reference  # these need a current index, as they load all of minifw
    import speed_picture
    import stubs

    texts = {INDEX: index()}
    texts |= {ROOT / "minifw" / name: text for name, text in stubs.render().items()}
    texts[ROOT / "docs" / "speed.svg"] = speed_picture.render()
    return texts | {ROOT / "docs" / "ops.md": op_reference.render()}


if __name__ == "__main__":
    if INDEX.read_text() != index():
        # The rest follows from the namespaces, which this process has filled from the old index.
        INDEX.write_text(index())
        sys.exit(subprocess.call([sys.executable, __file__]))
    for path, text in generated().items():
        path.write_text(text)
