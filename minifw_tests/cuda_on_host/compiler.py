"""Compiles the kernels that CuPy asks for with g++, and keeps them on disk.

Sources that are minifw's own are also compiled for sm_90 by NVRTC, as they would be on a GPU.
"""

import ctypes
import hashlib
import os
import re
import subprocess
import tempfile
from pathlib import Path

import cupy
from cupy_backends.cuda.libs import nvrtc

from minifw_tests.cuda_on_host import CUPY_VERSION, driver

INCLUDE = Path(__file__).with_name("include")
CUPY_INCLUDE = Path(cupy.__file__).with_name("_core") / "include"
FLAGS = ["-std=c++17", "-w", "-fpermissive", "-fPIC", f"-I{INCLUDE}", f"-I{CUPY_INCLUDE}"]

folder = None  # where the results are kept
compiled_for_sm_90 = set()  # the names of those kernels


def _digest(*texts):
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:24]


def _cached(path, make):
    """The path, once `make` has filled it. An interrupted or a parallel run leaves no half file."""
    if not path.exists():
        partial = path.with_name(f"{path.name}.{os.getpid()}")
        make(partial)
        partial.replace(path)
    return path


def _run_gxx(target, source, *flags):
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(source)
        file.flush()
        command = ["g++", *FLAGS, *flags, file.name, "-o", target]
        done = subprocess.run(command, text=True, capture_output=True)
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if "error" in line]
        raise RuntimeError("g++ failed on a kernel:\n" + "\n".join(errors[:8]))


def _run_nvrtc(target, source, options):
    program = nvrtc.createProgram(source, "kernel.cu", (), ())
    try:
        nvrtc.compileProgram(program, (*options, "-ftz=true", "-arch=sm_90"))
        target.write_bytes(nvrtc.getCUBIN(program))
    except nvrtc.NVRTCError:
        raise RuntimeError(f"NVRTC failed on a kernel:\n{nvrtc.getProgramLog(program)}") from None
    finally:
        nvrtc.destroyProgram(program)


def build(name, source, *flags):
    """The path of what g++ makes of the source."""
    return _cached(folder / name, lambda target: _run_gxx(target, source, *flags))


def install(cache):
    global folder
    support = {path.name: path.read_text() for path in sorted(INCLUDE.iterdir())}
    folder = cache / _digest(CUPY_VERSION, *FLAGS[:4], *support.values())
    folder.mkdir(parents=True, exist_ok=True)

    scheduler = build("threads.so", support["threads.cpp"], "-O2", "-shared", "-xc++")
    ctypes.CDLL(scheduler, ctypes.RTLD_GLOBAL)
    # Most of a kernel's compile time would go into the headers.
    prelude = '#include "cuda_on_host.h"\n#include <cupy/carray.cuh>\n'
    header = _cached(folder / "prelude.h", lambda target: target.write_text(prelude))
    build("prelude.h.gch", prelude, "-xc++-header")

    def compile_module(source, options=(), *, name_expressions=None, **_):
        if name_expressions:
            kernels = {expression: f"instance{k}" for k, expression in enumerate(name_expressions)}
        else:
            kernels = {name: name for name in re.findall(r"__global__\s+void\s+(\w+)", source)}
        if ours := [name for name in kernels if name.startswith("minifw_")]:
            cubin = folder / f"{_digest(source)}.cubin"
            _cached(cubin, lambda target: _run_nvrtc(target, source, options))
            compiled_for_sm_90.update(ours)
        # Shared memory whose size the launch decides gets the most that a block may have.
        text = re.sub(r"extern (__shared__ (.+) \w+)\[\]", r"\1[(48 << 10) / sizeof(\2)]", source)
        text += "".join(f"\nLAUNCHER({name}, {kernel})" for kernel, name in kernels.items())
        includes = [option for option in options if option.startswith("-I") and "cupy" in option]
        flags = [*includes, "-shared", "-include", header, "-xc++"]
        driver.libraries.append(ctypes.CDLL(build(f"{_digest(text)}.so", text, *flags)))
        module = cupy.cuda.function.Module()
        module.load(b"%d" % (len(driver.libraries) - 1))
        module._set_mapping(kernels)
        return module

    cupy.cuda.compiler._compile_module_with_cache = compile_module
