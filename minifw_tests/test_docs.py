"""The examples in the README and the manual run, and the references are whole and up to date."""

import importlib
import inspect
import re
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


@pytest.fixture
def tool(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs" / "tools")
    return importlib.import_module


def test_the_op_reference_and_the_stubs_are_up_to_date(tool):
    stale = [
        path for path, text in tool("generate").generated().items() if path.read_text() != text
    ]
    assert not stale, "run `python docs/tools/generate.py`"


def test_every_public_name_has_a_docstring(tool):
    reference, named = tool("api_reference"), {}
    for module in reference.public_modules():
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.isroutine(value) or inspect.isclass(value):
                named[f"{module.__name__}.{name}"] = value.__doc__
            members = reference.public_members(value) if inspect.isclass(value) else {}
            named |= {f"{name}.{key}": inspect.getdoc(member) for key, member in members.items()}
    assert {"minifw.nn.Conv2d", "Tensor.backward", "Tensor.sin"} < set(named)
    assert [name for name, text in named.items() if not text] == []
