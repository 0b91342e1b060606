"""MPI in place of NCCL, behind the signatures of CuPy's wrapper."""

import sys
import types

import ml_dtypes
import numpy as np

from minifw_tests.cuda_on_host import rules

_DTYPES = ("INT8", "UINT8", "INT32", "INT64", "FLOAT16", "FLOAT32", "FLOAT64", "BFLOAT16")
_OPS = {"SUM": np.add, "PROD": np.multiply, "MAX": np.fmax, "MIN": np.fmin}  # these drop a NaN


def _memory(address, name, count):
    from minifw_tests.cuda_on_host.libraries import _array_at

    rules.require_own_memory("NCCL", address)
    return _array_at(address, getattr(ml_dtypes, name.lower(), name.lower()), count)


class NcclCommunicator:
    def __init__(self, ndev, key, rank):
        from mpi4py import MPI

        self.comm, self.size, self.rank = MPI.COMM_WORLD.Dup(), ndev, rank
        assert (key, ndev, rank) == (b"unique", self.comm.size, self.comm.rank)

    def _all(self, address, datatype, count):
        return np.stack(self.comm.allgather(_memory(address, datatype, count).copy()))

    def _reduced(self, address, datatype, count, op):
        assert datatype not in ("FLOAT16", "BFLOAT16"), "NCCL would round at every rank"
        return _OPS[op].reduce(self._all(address, datatype, count))

    def allGather(self, send, receive, count, datatype, stream):
        _memory(receive, datatype, count * self.size)[:] = self._all(send, datatype, count).ravel()

    def broadcast(self, send, receive, count, datatype, root, stream):
        _memory(receive, datatype, count)[:] = self._all(send, datatype, count)[root]

    def allReduce(self, send, receive, count, datatype, op, stream):
        _memory(receive, datatype, count)[:] = self._reduced(send, datatype, count, op)

    def reduce(self, send, receive, count, datatype, op, root, stream):
        total = self._reduced(send, datatype, count, op)
        if self.rank == root:
            _memory(receive, datatype, count)[:] = total

    def reduceScatter(self, send, receive, count, datatype, op, stream):
        total = self._reduced(send, datatype, count * self.size, op)
        _memory(receive, datatype, count)[:] = total.reshape(self.size, count)[self.rank]


def install(available):
    import cupy

    module = cupy.cuda.nccl = sys.modules["cupy.cuda.nccl"] = types.ModuleType("cupy.cuda.nccl")
    module.available = available
    if available:
        vars(module).update({f"NCCL_{name}": name for name in (*_DTYPES, *_OPS)})
        vars(module).update(NcclCommunicator=NcclCommunicator, get_unique_id=lambda: b"unique")
