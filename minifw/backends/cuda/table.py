"""The CUDA kernels, by the names of the reference kernels that they replace."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from minifw.backends.cuda import (
    elementwise,
    normalization,
    recurrence,
    runtime,
    scattering,
    softmax,
    updates,
    windows,
)
from minifw.backends.cuda.blas import matmul
from minifw.backends.cuda.faults import checked_index, require
from minifw.backends.cuda.linalg import cholesky, eigh, lu, solve, solve_triangular, svd

Kernels = dict[str, Callable[..., Any]]

# The reference kernels of these do not run on CuPy, or would make the host wait.
_NECESSARY = (checked_index, cholesky, eigh, lu, matmul, require, solve, solve_triangular, svd)


def _of(family: Any) -> Kernels:
    return {name: getattr(family, name) for name in family.__all__}


def _first_to_serve(first: Callable[..., Any], second: Callable[..., Any], *args: Any) -> Any:
    result = first(*args)
    return second(*args) if result is NotImplemented else result


@functools.cache
def kernels(fused: bool, cudnn: bool) -> Kernels:
    """The table, for these choices of `backends.cuda.flags`."""
    table: Kernels = {kernel.__name__: kernel for kernel in _NECESSARY} | _of(scattering)
    if fused:
        table |= elementwise.KERNELS
        for family in (normalization, recurrence, softmax, updates, windows):
            table |= _of(family)
    if fused and cudnn:
        for name, kernel in _of(runtime.part("cudnn")).items():
            table[name] = functools.partial(_first_to_serve, kernel, table[name])
    return table
