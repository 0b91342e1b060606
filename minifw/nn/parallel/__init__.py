"""Wrappers that share a batch out among devices or processes."""

from minifw.nn.parallel.data_parallel import DataParallel
from minifw.nn.parallel.distributed import DistributedDataParallel

__all__ = ["DataParallel", "DistributedDataParallel"]
