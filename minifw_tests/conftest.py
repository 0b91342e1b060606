"""Fixtures that the whole suite shares."""

import hypothesis
import pytest

import minifw
from minifw.backends import native, precision
from minifw.backends.cuda import runtime
from minifw_tests.cuda_on_host import rules

hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=100
)
hypothesis.settings.register_profile(
    "brief", hypothesis.settings.get_profile("seeded"), max_examples=10
)
hypothesis.settings.load_profile("seeded")

# Each new kernel takes g++ a while, so --cuda=host runs only these tests of an OpTest, in float32.
IN_SUBSET = ("test_output", "test_gradient")


def pytest_addoption(parser):
    parser.addoption(
        "--cuda",
        choices=["host", "host-full"],
        help="run only the CUDA tests, on CuPy on host memory: a fixed subset, or all of them",
    )
    parser.addoption(
        "--pretrained", action="store_true", help="also run the tests that download weights"
    )
    parser.addoption(
        "--libraries", action="store_true", help="also install other libraries, and run them"
    )


def pytest_configure(config):
    if config.getoption("cuda"):
        from minifw_tests import cuda_on_host

        cuda_on_host.install(config.cache.mkdir("cuda-on-host"))


def pytest_collection_modifyitems(config, items):
    for item in items:
        if "torch" in item.fixturenames:
            item.add_marker(pytest.mark.oracle)
        variant = item.callspec.params.get("_variant") if hasattr(item, "callspec") else None
        if variant is not None and variant.target == "cuda":  # a test of an OpTest
            item.add_marker(pytest.mark.cuda)
            if variant.dtype not in (minifw.float32, None) or item.originalname not in IN_SUBSET:
                item.add_marker(pytest.mark.exhaustive)
    if choice := config.getoption("cuda"):
        chosen = {
            item
            for item in items
            if item.get_closest_marker("cuda")
            and (choice == "host-full" or not item.get_closest_marker("exhaustive"))
        }
        config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
        items[:] = [item for item in items if item in chosen]


def pytest_runtest_setup(item):
    if item.get_closest_marker("pretrained") and not item.config.getoption("pretrained"):
        pytest.skip("downloads weights, so it needs --pretrained")
    if item.get_closest_marker("libraries") and not item.config.getoption("libraries"):
        pytest.skip("installs other libraries, so it needs --libraries")
    if item.get_closest_marker("cuda") and (reason := runtime.why_unavailable()):
        pytest.skip(f"needs a GPU, or --cuda=host: {reason}")


@pytest.fixture
def watch(pytestconfig):
    """`with watch() as activity:` counts launches and copies, which only the simulation can do."""
    if not pytestconfig.getoption("cuda"):
        pytest.skip("launches and copies are counted under --cuda=host only")
    from minifw_tests.cuda_on_host import driver

    return driver.watch


@pytest.fixture(autouse=True)
def _cuda_rules():
    """A test fails if it has the simulated GPUs do what real ones would get wrong."""
    yield
    breaches, rules.breaches[:] = rules.breaches[:], []
    assert not breaches, breaches[0]


@pytest.fixture(scope="session")
def torch():
    """PyTorch, as the oracle. A test that takes it runs only where the `dev` extra is installed."""
    return pytest.importorskip("torch", reason="the oracle needs the `dev` extra")


@pytest.fixture(autouse=True)
def _seeded():
    minifw.manual_seed(0)


@pytest.fixture(autouse=True)
def _full_precision():
    """By default a GPU convolves in TF32, which no comparison of float32 values would pass."""
    with precision.without_tf32():
        yield


@pytest.fixture(params=["native", "reference"])
def kernel_set(request):
    """Runs a test on each set of CPU kernels."""
    if request.param == "native" and not native.is_available():
        pytest.skip("the native kernels are not built, or are turned off")
    with native.flags(enabled=request.param == "native"):
        yield request.param


@pytest.fixture
def leaf():
    """Makes a float64 tensor that requires grad."""
    return lambda data: minifw.tensor(data, dtype=minifw.float64, requires_grad=True)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    """Runs a test on each type of device."""
    return request.param
