"""Builds the C++ kernels, once for each instruction set. Everything else is in setup.cfg."""

import copy
import os
import platform
from glob import glob

import numpy
import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

INSTRUCTION_SETS = {"baseline": []}
if platform.machine() == "x86_64":
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma"]
    INSTRUCTION_SETS["avx512"] = ["-mfma", "-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw"]

FLAGS = ["-std=c++17", "-O2", "-g0", "-fvisibility=hidden", "-fno-math-errno", "-ffp-contract=fast"]
# GCC would copy small structs as vectors, and stall on each for the stores that have just made it.
FLAGS += ["-fno-tree-slp-vectorize"]


class BuildInParallel(build_ext):
    """Compiles the builds side by side, each in a folder of its own, as they share one source."""

    def build_extensions(self):
        self.parallel = os.cpu_count()
        super().build_extensions()

    def build_extension(self, ext):
        command = copy.copy(self)
        command.build_temp = os.path.join(self.build_temp, ext.name)
        build_ext.build_extension(command, ext)


setup(
    cmdclass={"build_ext": BuildInParallel},
    ext_modules=[
        Extension(
            f"minifw.backends.native._{name}",
            sources=["minifw/backends/native/src/module.cpp"],
            depends=glob("minifw/backends/**/*.h", recursive=True),
            include_dirs=[pybind11.get_include(), numpy.get_include()],
            define_macros=[("MINIFW_MODULE", f"_{name}")],
            extra_compile_args=[*FLAGS, *flags, "-pthread", "-Wno-psabi"],
            extra_link_args=["-pthread"],
            language="c++",
            optional=True,  # without a compiler, the reference kernels do the work
        )
        for name, flags in INSTRUCTION_SETS.items()
    ],
)
