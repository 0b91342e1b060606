"""Matrix products of floats, through cuBLAS's one most general routine.

CuPy's own `@` copies transposed batches, widens batches of float16, and refuses those of bfloat16.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import cupy
import numpy as np
from cupy_backends.cuda.api import runtime
from cupy_backends.cuda.libs import cublas

from minifw.backends import precision
from minifw.backends.arrays import FLOAT32, Array, Shape

# For each dtype, by its letter: cuBLAS's name for it, the sums' precision, and that for NumPy.
_PRECISIONS = {
    "D": (runtime.CUDA_C_64F, cublas.CUBLAS_COMPUTE_64F, np.complex128),
    "F": (runtime.CUDA_C_32F, cublas.CUBLAS_COMPUTE_32F, np.complex64),
    "d": (runtime.CUDA_R_64F, cublas.CUBLAS_COMPUTE_64F, np.float64),
    "f": (runtime.CUDA_R_32F, cublas.CUBLAS_COMPUTE_32F, np.float32),
    "e": (runtime.CUDA_R_16F, cublas.CUBLAS_COMPUTE_32F, np.float32),
    "E": (runtime.CUDA_R_16BF, cublas.CUBLAS_COMPUTE_32F, np.float32),
}
# cuBLAS's math mode in which the parts of a sum that it splits are not rounded to a half type.
_NO_REDUCED_PRECISION_REDUCTION = 16


class _Operand(NamedTuple):
    """A batch of matrices as cuBLAS takes it, which reads a row-major matrix as its transpose."""

    array: Array
    operation: int
    leading: int  # the distance between rows, or between columns if it is transposed
    batch_stride: int


def _batch_stride(shape: Shape, strides: list[int]) -> int | None:
    """The one stride that steps through all the leading axes, if there is one."""
    axes = [(size, stride) for size, stride in zip(shape, strides, strict=True) if size > 1]
    step = expected = axes[-1][1] if axes else 0
    for size, stride in reversed(axes):
        if stride != expected or stride < 0:
            return None
        expected *= size
    return step


def _operand(array: Array, batch: Shape) -> _Operand:
    """The array where it lies if cuBLAS can step through it, and else a copy."""
    rows, columns = array.shape[-2:]
    array = cupy.broadcast_to(array, (*batch, rows, columns))
    *leading_strides, down, across = (stride // array.itemsize for stride in array.strides)
    batch_stride = _batch_stride(batch, leading_strides)
    if batch_stride is not None:
        # The stride along an axis of size 1 means nothing, but cuBLAS still checks it.
        if (across == 1 or columns == 1) and (down >= columns or rows == 1):
            return _Operand(array, cublas.CUBLAS_OP_N, max(down, columns), batch_stride)
        if (down == 1 or rows == 1) and (across >= rows or columns == 1):
            return _Operand(array, cublas.CUBLAS_OP_T, max(across, rows), batch_stride)
    return _Operand(array.copy(order="C"), cublas.CUBLAS_OP_N, columns, rows * columns)


def product(
    a: Array,
    b: Array,
    dtype: Any = None,
    tf32: bool = False,
    bias: Array | None = None,
    into: Array | None = None,
    adds: bool = False,
) -> Array:
    """a @ b + bias, in their own dtype or, for half types, in float32.

    The product can also overwrite, or be added to, the first elements of the dense array `into`.
    """
    scalar: Any
    element, sums, scalar = _PRECISIONS[a.dtype.char]
    if tf32 and a.dtype == FLOAT32:
        sums = cublas.CUBLAS_COMPUTE_32F_FAST_TF32
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    (rows, depth), columns = a.shape[-2:], b.shape[-1]
    result = cupy.empty((*batch, rows, columns), dtype or a.dtype) if into is None else into
    if bias is not None or not depth:
        result[...] = 0 if bias is None else bias  # cuBLAS adds to it, so halves round only once
    if not result.size or not depth:
        return result
    left, right = _operand(a, batch), _operand(b, batch)
    alpha, beta = np.array(1, scalar), np.array(adds or bias is not None, scalar)
    handle = cupy.cuda.device.get_cublas_handle()
    if result.itemsize == 2:  # each time, since the handle is CuPy's too
        cublas.setMathMode(handle, _NO_REDUCED_PRECISION_REDUCTION)
    # In cuBLAS's column-major terms this is result.T = b.T @ a.T.
    cublas.gemmStridedBatchedEx(
        *(handle, right.operation, left.operation),
        *(columns, rows, depth, alpha.ctypes.data),
        *(right.array.data.ptr, element, right.leading, right.batch_stride),
        *(left.array.data.ptr, element, left.leading, left.batch_stride),
        beta.ctypes.data,
        *(result.data.ptr, _PRECISIONS[result.dtype.char][0], columns, rows * columns),
        *(math.prod(batch), sums, cublas.CUBLAS_GEMM_DEFAULT),
    )
    return result


def matmul(a: Array, b: Array, bias: Array | None = None) -> Array:
    if a.dtype.char not in _PRECISIONS:
        return NotImplemented
    return product(a, b, None, precision.matmul.allow_tf32, bias)
