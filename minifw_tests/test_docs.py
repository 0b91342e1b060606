"""The examples in the README and the manual run, and the op reference is up to date."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: blocks
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))
}


@pytest.mark.skipif(not EXAMPLES, reason="the docs are not here")
@pytest.mark.parametrize("page", EXAMPLES)
def test_a_pages_examples_run_in_order(page):
    namespace = {"__name__": "example"}
    for block in EXAMPLES[page]:
        exec(compile(block, page, "exec"), namespace)
    assert len(namespace) > 2  # they defined something, beside the built-ins


def test_the_op_reference_is_up_to_date():
    render = runpy.run_path(str(ROOT / "docs" / "make_ops.py"))["render"]
    assert (ROOT / "docs" / "ops.md").read_text() == render(), "run `python docs/make_ops.py`"
