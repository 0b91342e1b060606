"""Writes the files that follow from the ops' declarations: the reference, and the stubs."""

from pathlib import Path

import op_reference
import stubs

ROOT = Path(__file__).parents[2]


def generated():
    """The text of each file."""
    texts = {ROOT / "minifw" / name: text for name, text in stubs.render().items()}
    return texts | {ROOT / "docs" / "ops.md": op_reference.render()}


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
