"""Matrix products of floats, through cuBLAS's one most general routine.

CuPy's own `@` copies transposed batches, widens batches of float16, and refuses those of bfloat16.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import cupy
import numpy as np
from cupy_backends.cuda.api import runtime
from cupy_backends.cuda.libs import cublas

from minifw.backends.arrays import Array, Shape

# For each dtype: cuBLAS's name for it, the precision of the sums, and that as a NumPy type.
_PRECISIONS = {
    "float64": (runtime.CUDA_R_64F, cublas.CUBLAS_COMPUTE_64F, np.float64),
    "float32": (runtime.CUDA_R_32F, cublas.CUBLAS_COMPUTE_32F, np.float32),
    "float16": (runtime.CUDA_R_16F, cublas.CUBLAS_COMPUTE_32F, np.float32),
    "bfloat16": (runtime.CUDA_R_16BF, cublas.CUBLAS_COMPUTE_32F, np.float32),
}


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


def matmul(a: Array, b: Array, bias: Array | None = None) -> Array:
    if a.dtype.name not in _PRECISIONS:
        return NotImplemented
    element, precision, scalar = _PRECISIONS[a.dtype.name]
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    (rows, depth), columns = a.shape[-2:], b.shape[-1]
    result = cupy.empty((*batch, rows, columns), a.dtype)
    if bias is not None or not depth:
        result[...] = 0 if bias is None else bias  # cuBLAS adds to it, so halves round only once
    if not result.size or not depth:
        return result
    left, right = _operand(a, batch), _operand(b, batch)
    alpha, beta = np.array(1, scalar), np.array(bias is not None, scalar)
    # In cuBLAS's column-major terms this is result.T = b.T @ a.T.
    cublas.gemmStridedBatchedEx(
        *(cupy.cuda.device.get_cublas_handle(), right.operation, left.operation),
        *(columns, rows, depth, alpha.ctypes.data),
        *(right.array.data.ptr, element, right.leading, right.batch_stride),
        *(left.array.data.ptr, element, left.leading, left.batch_stride),
        beta.ctypes.data,
        *(result.data.ptr, element, columns, rows * columns),
        *(math.prod(batch), precision, cublas.CUBLAS_GEMM_DEFAULT),
    )
    return result
