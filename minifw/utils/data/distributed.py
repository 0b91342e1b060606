"""Sharing a dataset out among the ranks."""

from __future__ import annotations

from collections.abc import Iterator, Sized

from minifw import distributed
from minifw.random import Generator
from minifw.utils.data.sampler import Sampler, batch_count, integers_in, shuffled

__all__ = ["DistributedSampler"]


class DistributedSampler(Sampler[int]):
    """This rank's share of the indices. Call `set_epoch` before each epoch, for a new order.

    All ranks get equally many: the first few indices are used twice, or with `drop_last` the last
    few are left out.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        self.num_replicas = distributed.get_world_size() if num_replicas is None else num_replicas
        self.rank = distributed.get_rank() if rank is None else rank
        if not 0 <= self.rank < self.num_replicas:
            raise ValueError(
                f"DistributedSampler: rank {self.rank} is not among {self.num_replicas} replicas"
            )
        self.dataset, self.shuffle, self.seed, self.drop_last = dataset, shuffle, seed, drop_last
        self.num_samples = batch_count(len(dataset), self.num_replicas, drop_last)
        self.total_size, self.epoch = self.num_samples * self.num_replicas, 0

    def set_epoch(self, epoch: int) -> None:
        """Choose the order, which is the same on all ranks."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[int]:
        count, generator = len(self.dataset), Generator().manual_seed(self.seed + self.epoch)
        order = integers_in(shuffled(count, generator)) if self.shuffle else range(count)
        return (order[k % count] for k in range(self.rank, self.total_size, self.num_replicas))

    def __len__(self) -> int:
        return self.num_samples
