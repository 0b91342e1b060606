"""The real CuPy wheel, running on host memory, for testing the CUDA path without a GPU.

CuPy's Python and Cython run unchanged, and so does the text of every kernel, CuPy's or ours: g++
compiles it, and fibers stand in for CUDA's threads. NumPy stands in for cuBLAS, cuSOLVER and
sorting. `rules.py` holds it to what CUDA allows. This shows nothing about speed or the real
libraries. It hooks into private parts of CuPy, so the `cuda-host` extra pins its version.
"""

import os
import sys
from pathlib import Path

CUPY_VERSION = "14.2.0"


def install(cache: Path):
    """Set up two simulated GPUs. It has to be called before anything imports CuPy."""
    if "cupy" in sys.modules:
        raise RuntimeError("CuPy has been imported already")
    os.environ["CUPY_ACCELERATORS"] = ""  # CUB is precompiled GPU code

    from minifw_tests.cuda_on_host import driver, libraries

    driver.install()
    libraries.install_cublas()

    import cupy

    from minifw_tests.cuda_on_host import compiler

    if cupy.__version__ != CUPY_VERSION:
        raise RuntimeError(f"the simulation needs CuPy {CUPY_VERSION}, not {cupy.__version__}")
    libraries.install_thrust()
    libraries.install_cusolver()
    compiler.install(cache)
