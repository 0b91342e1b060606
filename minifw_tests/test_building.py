"""Which builds of the kernels `setup.py` asks for, on machines other than this one."""

import json
import os
from pathlib import Path

import pytest

from minifw_tests.processes import output_of, python

SETUP = Path(__file__).parents[1] / "setup.py"

# The build tools are stand-ins, as only pip's own environment for building has them.
PROGRAM = """
import json, os, runpy, sys, sysconfig, numpy
from unittest import mock
setup, platform, features, cores = json.loads(sys.argv[1])
tools = mock.Mock(build_ext=object, Extension=lambda name, **options: name.rpartition("._")[2])
for name in "pybind11", "pybind11.setup_helpers", "setuptools", "setuptools.command.build_ext":
    sys.modules[name] = tools
sysconfig.get_platform = lambda: platform
numpy.show_config = lambda mode: {"SIMD Extensions": {"found": features}} if features else {}
os.cpu_count, os.sched_getaffinity = lambda: cores, lambda process: range(cores)
runpy.run_path(setup)
print(*tools.setup.call_args.kwargs["ext_modules"])
"""


def arguments(platform, features, cores):
    return "-c", PROGRAM, json.dumps([str(SETUP), platform, features.split(), cores])


@pytest.mark.parametrize(
    ("platform", "features", "cores", "choice", "builds"),
    [
        ("linux-x86_64", "AVX AVX2", 8, "", "avx2"),
        ("linux-x86_64", "AVX2 AVX512_SKX", 1, "", "avx512"),
        ("linux-x86_64", "X86_V3 X86_V4", 2, "", "avx512"),
        ("linux-x86_64", "X86_V3 X86_V4", 4, "", "avx2 avx512"),
        ("linux-x86_64", "", 2, "", "baseline"),
        ("linux-i686", "AVX2", 2, "", "baseline"),
        ("macosx-10.9-universal2", "AVX2", 2, "", "baseline"),
        ("linux-x86_64", "", 1, "all", "baseline avx2 avx512"),
        ("linux-aarch64", "ASIMD", 2, "all", "baseline"),
        ("linux-x86_64", "X86_V3", 2, "baseline,avx512", "baseline avx512"),
    ],
)
def test_the_builds_suit_the_machine_or_the_choice(platform, features, cores, choice, builds):
    environment = os.environ | {"MINIFW_BUILDS": choice}
    output = output_of(*arguments(platform, features, cores), env=environment)
    assert output == f"processor {builds}\n"


def test_a_build_that_the_platform_lacks_is_refused():
    done = python(*arguments("linux-aarch64", "", 2), env=os.environ | {"MINIFW_BUILDS": "avx2"})
    assert done.returncode == 1
    assert done.stderr == "MINIFW_BUILDS=avx2: choose all, or among baseline\n"
