"""Naming devices, and asking for one that is not there."""

import subprocess
import sys

import pytest

import minifw

ASK_FOR_CUDA = """
import minifw
assert not minifw.cuda.is_available()
for ask in (
    lambda: minifw.zeros(1, device="cuda"),
    lambda: minifw.zeros(1).to("cuda:1"),
    lambda: minifw.zeros(1).cuda(),
    lambda: minifw.nn.Linear(1, 1).cuda(),
):
    try:
        ask()
    except RuntimeError as error:
        print(error)
"""

WITHOUT_CUPY = "import sys; sys.modules['cupy'] = None"
WITHOUT_GPU = """
import sys
from types import SimpleNamespace as Module
sys.modules["cupy"] = Module(cuda=Module(runtime=Module(getDeviceCount=lambda: 0)))
"""


@pytest.mark.parametrize(
    ("setup", "missing", "remedy"),
    [(WITHOUT_CUPY, "CuPy is not installed", "pip install"), (WITHOUT_GPU, "no GPU", "driver")],
    ids=["cupy", "gpu"],
)
def test_asking_for_cuda_says_what_is_missing(setup, missing, remedy):
    errors = subprocess.check_output([sys.executable, "-c", setup + ASK_FOR_CUDA], text=True)
    assert [missing in line and remedy in line for line in errors.splitlines()] == [True] * 4


def test_names():
    assert minifw.device("cuda", 1) == minifw.device("cuda:1") == minifw.device(1)
    assert repr(minifw.device("cuda:1")) == "device(type='cuda', index=1)"
    assert minifw.ones(1, device="cpu:0").device == minifw.device("cpu")


@pytest.mark.parametrize(
    ("name", "error"), [("gpu", RuntimeError), ("cuda:-1", RuntimeError), (None, TypeError)]
)
def test_bad_names(name, error):
    with pytest.raises(error):
        minifw.device(name)
