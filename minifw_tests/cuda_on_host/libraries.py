"""NumPy in place of the GPU code that comes precompiled: cuBLAS, cuSOLVER, cuFFT, Thrust's sort."""

import contextlib
import ctypes
import math
import sys
import types

import ml_dtypes
import numpy as np
from cupy_backends.cuda import libs
from cupy_backends.cuda.api import runtime

from minifw.backends.reference import linalg as reference
from minifw_tests.cuda_on_host.driver import new_handle, note_launch, require_own

CONSTANTS = {
    "CUBLAS_OP_N": 0,
    "CUBLAS_OP_T": 1,
    "CUBLAS_COMPUTE_32F": 68,
    "CUBLAS_COMPUTE_64F": 70,
    "CUBLAS_COMPUTE_32F_FAST_TF32": 77,
    "CUBLAS_GEMM_DEFAULT": -1,
}
# The combinations that cuBLAS documents: the elements' type, and the type to compute in.
PRECISIONS = {
    (runtime.CUDA_R_16F, 68): (np.float16, np.float32),
    (runtime.CUDA_R_16BF, 68): (ml_dtypes.bfloat16, np.float32),
    (runtime.CUDA_R_32F, 68): (np.float32, np.float32),
    (runtime.CUDA_R_32F, 77): (np.float32, np.float32),
    (runtime.CUDA_R_64F, 70): (np.float64, np.float64),
    (runtime.CUDA_C_32F, 68): (np.complex64, np.complex64),
    (runtime.CUDA_C_64F, 70): (np.complex128, np.complex128),
}
DISALLOW_REDUCED_PRECISION_REDUCTION = 16
_math_modes = {}  # by handle


def _array_at(address, dtype, count):
    memory = (ctypes.c_char * (count * np.dtype(dtype).itemsize)).from_address(address)
    return np.frombuffer(memory, dtype)


def _matrices(address, dtype, count, stride, rows, columns, leading, transposed=False):
    """A batch of column-major matrices, each [rows, columns] once it has been transposed."""
    if transposed:
        return _matrices(address, dtype, count, stride, columns, rows, leading).swapaxes(1, 2)
    assert min(count, rows, columns) >= 1, "an empty product should not reach cuBLAS"
    assert leading >= rows, "CUBLAS_STATUS_INVALID_VALUE: a leading dimension is too small"
    assert stride >= 0
    memory = _array_at(address, dtype, (count - 1) * stride + (columns - 1) * leading + rows)
    strides = [step * memory.itemsize for step in (stride, 1, leading)]
    return np.lib.stride_tricks.as_strided(memory, (count, rows, columns), strides)


def as_tf32(values):
    """Float32 values, cut to ten bits after the point."""
    return (values.view(np.uint32) & 0xFFFFE000).view(np.float32)


def gemm_strided_batched(
    handle, transa, transb, m, n, k, alpha,
    a, a_type, lda, a_stride, b, b_type, ldb, b_stride, beta, c, c_type, ldc, c_stride,
    count, compute_type, algorithm,
):  # fmt: skip
    """C = alpha * op(A) @ op(B) + beta * C for each matrix, with cuBLAS's own arguments."""
    note_launch("gemm")
    require_own("gemm", [handle], a, b, c)
    assert a_type == b_type
    assert c_type == a_type or (c_type, compute_type) == (runtime.CUDA_R_32F, 68)
    assert count == 1 or c_stride >= ldc * n, "the results overlap"
    dtype, wide = PRECISIONS[a_type, compute_type]
    left = _matrices(a, dtype, count, a_stride, m, k, lda, transa).astype(wide)
    right = _matrices(b, dtype, count, b_stride, k, n, ldb, transb).astype(wide)
    if compute_type == CONSTANTS["CUBLAS_COMPUTE_32F_FAST_TF32"]:
        left, right = as_tf32(left), as_tf32(right)
    result = _matrices(c, dtype if c_type == a_type else wide, count, c_stride, m, n, ldc)
    (alpha,), (beta,) = _array_at(alpha, wide, 1), _array_at(beta, wide, 1)
    with np.errstate(all="ignore"):
        if result.itemsize > 2 or _math_modes.get(handle, 0) & DISALLOW_REDUCED_PRECISION_REDUCTION:
            sums = left @ right
        else:  # cuBLAS may split the sums, and keep the parts in the type of the result
            halves = slice(k // 2), slice(k // 2, k)
            sums = sum((left[..., h] @ right[:, h]).astype(dtype).astype(wide) for h in halves)
        result[...] = alpha * sums + (beta * result.astype(wide) if beta else 0)


def install_cublas():
    """Only the one routine that minifw's wrapper calls exists, so no product can bypass it."""
    module = types.ModuleType(f"{libs.__name__}.cublas")
    vars(module).update(CONSTANTS, gemmStridedBatchedEx=gemm_strided_batched)
    vars(module).update(create=new_handle, destroy=lambda handle: None)
    vars(module).update(setMathMode=_math_modes.__setitem__)
    libs.cublas = sys.modules[module.__name__] = module


def _argsort(dtype, indices, data, _keys, shape):
    note_launch("argsort")
    require_own("argsort", [], indices, data)
    assert np.dtype(dtype).kind != "V", "Thrust does not sort bfloat16"
    values = _array_at(data, dtype, math.prod(shape)).reshape(shape)
    _array_at(indices, np.int64, values.size)[:] = np.argsort(values, kind="stable").reshape(-1)


def install_thrust():
    from cupy.cuda import thrust

    thrust.argsort = _argsort


def _memory_of(array):
    return _array_at(array.data.ptr, array.dtype, array.size).reshape(array.shape)


def _on_device(function, least_rank=2):
    """A NumPy function as one of CuPy arrays, which makes no copy that would be counted."""
    import cupy

    def upload(result):
        array = cupy.empty(result.shape, result.dtype)
        _memory_of(array)[...] = result
        return array

    def stand_in(*matrices, **options):
        note_launch(function.__name__)
        require_own(function.__name__, [], *(matrix.data.ptr for matrix in matrices))
        dense = [matrix.copy(order="C") for matrix in matrices]
        assert all(x.dtype.char in "fdFD" and x.ndim >= least_rank for x in dense)
        assert len({x.shape[:-1] for x in dense}) == 1, "CuPy's solvers do not broadcast"
        with np.errstate(all="ignore"):
            result = function(*map(_memory_of, dense), **options)
        return tuple(map(upload, result)) if isinstance(result, tuple) else upload(result)

    return stand_in


def _or_nan(function, *matrices):
    """Where NumPy raises, CuPy carries on, and that one matrix of the result is not finite."""
    result = np.full_like(matrices[-1], np.nan)
    for index in np.ndindex(result.shape[:-2]):
        with contextlib.suppress(np.linalg.LinAlgError):
            result[index] = function(*(x[index] for x in matrices))
    return result


def _cholesky(a):
    return reference.cholesky(a, None)


def _lu_factor(transposed, dtype):
    def getrf(a):
        packed, pivots = reference.lu(a.mT, True)
        return packed.mT, pivots, np.zeros(a.shape[:-2], np.int32)

    assert transposed.size
    assert transposed.shape[-2] == transposed.shape[-1]
    return _on_device(getrf)(transposed.astype(dtype))


def _irfft(a, n, axis, norm):
    own_mirrors = a.take([0] if n % 2 else [0, -1], axis)
    assert not (abs(own_mirrors.imag) > 0).any(), "cuFFT needs half of a Hermitian signal"
    return np.fft.irfft(a, n, axis, norm)


def _solve(a, b):
    return _or_nan(np.linalg.solve, a, b)


def _solve_triangular(a, b, lower=False, unit_diagonal=False):
    assert b.size, "CuPy takes an empty batch for a single matrix"
    a = np.tril(a) if lower else np.triu(a)
    return _solve(np.where(np.eye(a.shape[-1], dtype=bool) & unit_diagonal, 1, a), b)


def install_cusolver():
    """And cuFFT. The stand-ins replace CuPy's Python wrappers, so those are not exercised."""
    import cupy
    from cupyx.scipy import linalg

    for name in ("det", "eigh", "eigvalsh", "qr", "slogdet", "svd"):
        setattr(cupy.linalg, name, _on_device(getattr(np.linalg, name)))
    cupy.linalg.cholesky, cupy.linalg.solve = _on_device(_cholesky), _on_device(_solve)
    linalg.solve_triangular = _on_device(_solve_triangular)
    cupy.linalg._decomposition._lu_factor = _lu_factor
    for name in ("fftn", "ifftn", "rfft"):
        setattr(cupy.fft, name, _on_device(getattr(np.fft, name), least_rank=1))
    cupy.fft.irfft = _on_device(_irfft, least_rank=1)
