"""Fixtures that the whole suite shares."""

import hypothesis
import pytest

import minifw
from minifw.backends import native

hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=100
)
hypothesis.settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        if "torch" in item.fixturenames:
            item.add_marker(pytest.mark.oracle)


@pytest.fixture(scope="session")
def torch():
    """PyTorch, as the oracle. A test that takes it runs only where the `dev` extra is installed."""
    return pytest.importorskip("torch", reason="the oracle needs the `dev` extra")


@pytest.fixture(autouse=True)
def _seeded():
    minifw.manual_seed(0)


@pytest.fixture(params=["native", "reference"])
def kernel_set(request):
    """Runs a test on each set of CPU kernels."""
    if request.param == "native" and not native.is_available():
        pytest.skip("the native kernels are not built, or are turned off")
    with native.flags(enabled=request.param == "native"):
        yield request.param
