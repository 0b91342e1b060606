import pytest

import minifw


@pytest.fixture
def cupy():
    return minifw.backends.cuda.runtime.cupy()


@pytest.fixture
def two_gpus():
    if minifw.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
