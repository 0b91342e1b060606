"""The examples in the README and the manual run, and the op reference is up to date."""

import re
import runpy
from pathlib import Path

import pytest

from minifw_tests.processes import python, script

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: blocks
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))
}


@pytest.mark.skipif(not EXAMPLES, reason="the docs are not here")
@pytest.mark.parametrize("page", EXAMPLES)
def test_a_pages_examples_run_in_order(page, tmp_path):
    done = python(script(tmp_path, "\n".join(EXAMPLES[page])), cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_op_reference_is_up_to_date():
    render = runpy.run_path(str(ROOT / "docs" / "make_ops.py"))["render"]
    assert (ROOT / "docs" / "ops.md").read_text() == render(), "run `python docs/make_ops.py`"
