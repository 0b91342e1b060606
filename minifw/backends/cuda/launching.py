"""Compiling the CUDA sources in `src/`, and passing arguments to their kernels.

CuPy hands a kernel whatever it is given, so that a wrong type is read as a wrong value. Here each
argument is therefore converted by the type that the source declares for it.
"""

from __future__ import annotations

import functools
import itertools
import re
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cupy
import numpy as np

from minifw.backends import formulas
from minifw.backends.arrays import Array, Shape
from minifw.backends.cuda.faults import REPORT
from minifw.backends.window import Window

THREADS = 256
# Loops over a grid count a little past their end, so 32-bit indices stop well short of 2 ** 31.
_MOST_FOR_32_BITS = 1 << 30
_MOST_BLOCKS = 1 << 16

# For each dtype that the fused kernels serve: its name in CUDA C++, and the header that has it.
_ELEMENTS = {
    "float32": ("float", ""),
    "float16": ("__half", "#include <cuda_fp16.h>"),
    "bfloat16": ("__nv_bfloat16", "#include <cuda_bf16.h>"),
}
_POINTED_AT = {"float": np.float32, "long long": np.int64, "char": np.uint8}

# The functions of formulas.h are not marked `__device__`, as the CPU's compiler reads them too.
OPTIONS = ("--device-as-default-execution-space",)
FORMULAS = (
    "inline float log1p_of_fraction(float x) { return log1p(x); }\n"
    "inline float quick_erfc(float x) { return erfc(x); }\n"
) + formulas.SOURCE.replace("#pragma once", "")


def serves(*operands: Array | None) -> bool:
    """Whether all that are given are of float32 or a half type, and none is empty."""
    return all(a is None or (a.size and a.dtype.char in "feE") for a in operands)


def per_element(count: int) -> tuple[Shape, Shape]:
    """The grid and the block for a kernel that gives each of `count` items a thread."""
    return (min(-(-count // THREADS), _MOST_BLOCKS),), (THREADS,)


def per_row(rows: int, width: int) -> tuple[Shape, Shape]:
    """The grid and the block for a kernel that gives each row a block, of whole warps."""
    return (min(rows, _MOST_BLOCKS),), (min(-(-width // 128) * 32, 512),)


def _by_value(layout: str, *fields: int) -> Array:
    """A struct as an array of one element, which CuPy passes by value."""
    packed = struct.pack(layout, *fields)
    return np.frombuffer(packed, f"V{len(packed)}")


def _in_3d(axes: Shape, absent: int) -> Shape:
    return (absent,) * (3 - len(axes)) + axes


def _images(index: str, x: Array | None) -> Array:
    if x is None:
        return _by_value(f"Q5q5{index}0q", *[0] * 11)
    strides = tuple(stride // x.itemsize for stride in x.strides)
    fields = *strides[:2], *_in_3d(strides[2:], 0), *x.shape[:2], *_in_3d(x.shape[2:], 1)
    return _by_value(f"Q5q5{index}0q", x.data.ptr, *fields)


def _window(index: str, window: Window) -> Array:
    return _by_value(f"12{index}", *itertools.chain(*window.in_rank(3)[:4]))


def _converter(declared: str, dtype: Any, index: str) -> Callable[[Any], Any]:
    """What turns an argument into the declared type. An input array is made dense if need be."""
    if declared.startswith("Images"):
        return functools.partial(_images, index)
    if declared.startswith("const"):
        element = _POINTED_AT.get(declared[len("const ") : -1], dtype)
        return lambda x: None if x is None else cupy.asarray(x, element, "C")
    if declared.endswith("*"):
        return lambda x: x
    numbers = {"Index": np.dtype(index).type, "long long": np.int64, "double": float, "bool": bool}
    return functools.partial(_window, index) if declared == "Window" else numbers[declared]


@functools.cache
def _compiled(file: str, name: str, dtype: Any, index: str) -> tuple[Any, list[Any]]:
    element, header = _ELEMENTS[dtype.name]
    types = f"using T = {element};\nusing Index = {'int' if index == 'i' else 'long long'};"
    texts = [(Path(__file__).with_name("src") / part).read_text() for part in ("common.cuh", file)]
    (parameters,) = re.findall(rf"void {name}\((.*?)\)", texts[1], re.DOTALL)
    declared = (" ".join(parameter.split()[:-1]) for parameter in parameters.split(","))
    source = "\n".join([header, types, FORMULAS, REPORT, *texts])
    return cupy.RawKernel(source, name, OPTIONS), [_converter(d, dtype, index) for d in declared]


def launch(file: str, name: str, dtype: Any, sizes: tuple[Shape, Shape], *args: Any) -> None:
    """Run the kernel `minifw_<name>` of a source file, for a dtype, on a grid and a block."""
    largest = max(arg.size for arg in args if isinstance(arg, cupy.ndarray))
    index = "i" if largest <= _MOST_FOR_32_BITS else "q"
    kernel, converters = _compiled(file, f"minifw_{name}", dtype, index)
    kernel(*sizes, tuple([convert(arg) for convert, arg in zip(converters, args, strict=True)]))
