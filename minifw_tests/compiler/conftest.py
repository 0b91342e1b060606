import pytest

from minifw.compiler import watching
from minifw_tests.backends.conftest import build  # noqa: F401 - a fixture


@pytest.fixture(autouse=True)
def _simulated_driver(monkeypatch):
    """It stands in for CUDA's own, and is no program's code."""
    monkeypatch.setattr(watching, "_SERVANTS", (*watching._SERVANTS, "minifw_tests.cuda_on_host."))
