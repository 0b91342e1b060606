"""Builds the C++ kernels, once for each instruction set. Everything else is in setup.cfg.

`MINIFW_BUILDS` names the sets to build, or is "all", as for a wheel that others will install. A
failed build is then an error. Otherwise it only leaves the work to the reference kernels.
"""

import copy
import os
import sys
import sysconfig
from glob import glob

import numpy
import pybind11
from pybind11.setup_helpers import ParallelCompile
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

INSTRUCTION_SETS = {"baseline": []}
if sysconfig.get_platform().endswith(("x86_64", "amd64")):
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma"]
    INSTRUCTION_SETS["avx512"] = ["-mfma", "-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw"]
NUMPY_NAMES = {"avx2": {"AVX2", "X86_V3"}, "avx512": {"AVX512_SKX", "X86_V4"}}

SOURCES = ["layers.cpp", "module.cpp"]
FLAGS = ["-std=c++17", "-O2", "-g0", "-fvisibility=hidden", "-fno-math-errno", "-ffp-contract=fast"]
# GCC would copy small structs as vectors, and stall on each for the stores that have just made it.
FLAGS += ["-fno-tree-slp-vectorize", "-pthread", "-Wno-psabi", "-Wno-parentheses"]
LINK_FLAGS = ["-pthread"]
if sys.platform == "win32":  # with MinGW's GCC, which does not align vectors on the stack
    FLAGS += ["-Wa,-muse-unaligned-vector-move", "-Wa,-mbig-obj"]
    LINK_FLAGS += ["-static"]

CHOICE = os.environ.get("MINIFW_BUILDS", "")
CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
BUILDS_AT_ONCE = max(CORES // len(SOURCES), 1)


def chosen_sets():
    """By default the best that this processor runs; on spare cores also AVX2, for its peers."""
    if CHOICE:
        names = list(INSTRUCTION_SETS) if CHOICE == "all" else CHOICE.split(",")
        if not INSTRUCTION_SETS.keys() >= set(names):
            sys.exit(f"MINIFW_BUILDS={CHOICE}: choose all, or among {', '.join(INSTRUCTION_SETS)}")
        return names
    features = numpy.show_config(mode="dicts").get("SIMD Extensions", {})
    found = {*features.get("baseline", ()), *features.get("found", ())}
    names = [name for name in INSTRUCTION_SETS if not found.isdisjoint(NUMPY_NAMES.get(name, ()))]
    return names[-BUILDS_AT_ONCE:] or ["baseline"]


def extension(name, sources, flags):
    return Extension(
        f"minifw.backends.native._{name}",
        sources=[f"minifw/backends/native/src/{source}" for source in sources],
        depends=glob("minifw/backends/**/*.h", recursive=True),
        include_dirs=[pybind11.get_include(), numpy.get_include()],
        define_macros=[("MINIFW_MODULE", f"_{name}")],
        extra_compile_args=[*FLAGS, *flags],
        extra_link_args=LINK_FLAGS,
        language="c++",
        optional=not CHOICE,
    )


class BuildInParallel(build_ext):
    """Compiles the builds side by side, each in a folder of its own, as they share sources."""

    def build_extensions(self):
        self.parallel = BUILDS_AT_ONCE
        with ParallelCompile(default=CORES):  # and the sources of each
            super().build_extensions()

    def build_extension(self, ext):
        command = copy.copy(self)
        command.build_temp = os.path.join(self.build_temp, ext.name)
        build_ext.build_extension(command, ext)


setup(
    cmdclass={"build_ext": BuildInParallel},
    options={"build_ext": {"compiler": "mingw32"}} if sys.platform == "win32" else {},
    ext_modules=[
        extension("processor", ["processor.cpp"], []),
        *(extension(name, SOURCES, INSTRUCTION_SETS[name]) for name in chosen_sets()),
    ],
)
