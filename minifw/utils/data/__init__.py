"""Datasets, the order in which to visit them, and the loader that makes batches of them."""

from minifw.core.lazy import loader as _loader
from minifw.utils.data import distributed
from minifw.utils.data.collate import default_collate, default_convert
from minifw.utils.data.dataloader import DataLoader
from minifw.utils.data.dataset import (
    ChainDataset,
    ConcatDataset,
    Dataset,
    IterableDataset,
    StackDataset,
    Subset,
    TensorDataset,
    random_split,
)
from minifw.utils.data.distributed import DistributedSampler
from minifw.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)
from minifw.utils.data.serving import get_worker_info

__all__ = [
    "BatchSampler", "ChainDataset", "ConcatDataset", "DataLoader", "Dataset", "DistributedSampler",
    "IterableDataset", "RandomSampler", "Sampler", "SequentialSampler", "StackDataset", "Subset",
    "SubsetRandomSampler", "TensorDataset", "WeightedRandomSampler", "default_collate",
    "default_convert", "distributed", "get_worker_info", "random_split",
]  # fmt: skip

__getattr__ = _loader(__name__)
