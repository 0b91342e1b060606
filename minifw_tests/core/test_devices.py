"""Naming devices, and asking for one that is not there."""

import subprocess
import sys

import pytest

import minifw
from minifw_tests.processes import output_of

ASK_FOR_CUDA = """
import minifw
from minifw_tests.processes import output_of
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


@pytest.mark.parametrize(
    "settings",
    [
        "",
        "cudnn.allow_tf32 = False",
        "cuda.matmul.allow_tf32 = True",
        "fp32_precision = 'tf32'",
        "fp32_precision = 'ieee'; b.cudnn.rnn.fp32_precision = 'tf32'",
        "cudnn.fp32_precision = 'ieee'",
    ],
)
def test_the_switches_for_tf32_inherit_as_pytorchs_do(torch, settings):
    code = (
        f"import {{}} as t; b = t.backends; {settings and 'b.' + settings}\n"
        "print([x.fp32_precision == 'tf32' for x in (b.cuda.matmul, b.cudnn.conv, b.cudnn.rnn)])"
    )
    assert output_of("-c", code.format("minifw")) == output_of("-c", code.format("torch"))
