"""The CUDA kernels, by the names of the reference kernels that they replace."""

from minifw.backends.cuda.blas import matmul
from minifw.backends.cuda.faults import checked_index, require

KERNELS = {kernel.__name__: kernel for kernel in (checked_index, matmul, require)}
