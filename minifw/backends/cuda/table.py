"""The CUDA kernels, by the names of the reference kernels that they replace."""

from minifw.backends.cuda.blas import matmul
from minifw.backends.cuda.faults import checked_index, require
from minifw.backends.cuda.linalg import cholesky, eigh, solve, solve_triangular, svd

KERNELS = {
    kernel.__name__: kernel
    for kernel in (checked_index, cholesky, eigh, matmul, require, solve, solve_triangular, svd)
}
