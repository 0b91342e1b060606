import textwrap

import pytest

import minifw
from minifw_tests.processes import output_of


@pytest.fixture
def cupy():
    return minifw.backends.cuda.runtime.cupy()


@pytest.fixture
def two_gpus():
    if minifw.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")


@pytest.fixture
def in_new_process(pytestconfig, watch):
    """Runs a program where CUDA has not started yet, and gives what it prints."""

    def run(source):
        start = f"""
        import pathlib
        from minifw_tests import cuda_on_host
        from minifw_tests.cuda_on_host.rules import contexts
        cuda_on_host.install(pathlib.Path({str(pytestconfig.cache.mkdir("cuda-on-host"))!r}))
        import minifw as fw
        """
        program = textwrap.dedent(start) + textwrap.dedent(source)
        return output_of("-c", program, cwd=pytestconfig.rootpath)

    return run


@pytest.fixture
def cudnn(pytestconfig):
    """Turns cuDNN on for a test: the real one on a GPU, and else its frontend on NumPy."""
    pytest.importorskip("cudnn", reason="needs cuDNN's frontend")
    if pytestconfig.getoption("cuda"):
        from minifw_tests.cuda_on_host import cudnn

        cudnn.install()
    with minifw.backends.cuda.flags(cudnn=True):
        yield


@pytest.fixture(params=["fused", "cudnn"])
def convolver(request):
    """Runs a test with and without cuDNN."""
    if request.param == "cudnn":
        request.getfixturevalue("cudnn")
    with minifw.backends.cuda.flags(cudnn=request.param == "cudnn"):
        yield
