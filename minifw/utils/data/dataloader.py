"""DataLoader: a dataset, an order and a way to batch, as something to loop over."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic

from minifw.random import Generator
from minifw.utils.data.collate import default_collate, default_convert
from minifw.utils.data.dataset import IterableDataset, Sample
from minifw.utils.data.fetching import Fetcher
from minifw.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    SequentialSampler,
    batch_count,
    draw_seed,
)
from minifw.utils.data.workers import Failure, Workers

# The samplers are made from these, so a later change would have no effect.
_FIXED = ("batch_sampler", "batch_size", "dataset", "drop_last", "persistent_workers", "sampler")


def _refuse_if(condition: object, reason: str) -> None:
    if condition:
        raise ValueError(f"DataLoader: {reason}")


class DataLoader(Generic[Sample]):
    """The batches of a dataset. Each loop over it is one epoch.

    `batch_size=None` gives the samples one by one. With `num_workers`, that many processes make
    the batches, each up to `prefetch_factor` ahead, and the order stays the same. `pin_memory`,
    `pin_memory_device` and `in_order` are hints, and have no effect.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        _refuse_if(num_workers < 0 or timeout < 0, "num_workers and timeout cannot be negative")
        if not num_workers:
            _refuse_if(prefetch_factor is not None, "prefetch_factor needs num_workers > 0")
            _refuse_if(persistent_workers, "persistent_workers needs num_workers > 0")
            _refuse_if(multiprocessing_context, "multiprocessing_context needs num_workers > 0")
        elif prefetch_factor is None:
            prefetch_factor = 2
        _refuse_if(num_workers and (prefetch_factor or 0) < 1, "prefetch_factor must be positive")
        ordered = shuffle or sampler is not None
        _refuse_if(shuffle and sampler is not None, "sampler is mutually exclusive with shuffle")
        _refuse_if(batch_size is None and drop_last, "drop_last needs a batch_size")
        _refuse_if(
            batch_sampler is not None and (ordered or drop_last or batch_size != 1),
            "batch_sampler is mutually exclusive with batch_size, shuffle, sampler and drop_last",
        )
        if isinstance(dataset, IterableDataset):
            _refuse_if(
                ordered or batch_sampler is not None,
                "an IterableDataset has its own order, so it takes no shuffle or sampler",
            )
            sampler = itertools.repeat(None)
        elif shuffle:
            sampler = RandomSampler(dataset, generator=generator)
        elif sampler is None:
            sampler = SequentialSampler(dataset)
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)

        self.dataset, self.batch_size, self.drop_last = dataset, batch_size, drop_last
        self.sampler, self.batch_sampler, self.generator = sampler, batch_sampler, generator
        default: Any = default_convert if batch_sampler is None else default_collate
        self.collate_fn = default if collate_fn is None else collate_fn
        self.num_workers, self.prefetch_factor = num_workers, prefetch_factor
        self.timeout, self.worker_init_fn = timeout, worker_init_fn
        self.multiprocessing_context = multiprocessing_context
        self.persistent_workers, self.pin_memory = persistent_workers, pin_memory
        self._workers: Workers | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        built = "_workers" in vars(self)
        _refuse_if(built and name in _FIXED, f"{name} cannot be changed; make a new loader")
        super().__setattr__(name, value)

    def _keys(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def __len__(self) -> int:
        if isinstance(self.dataset, IterableDataset):
            return batch_count(len(self.dataset), self.batch_size or 1, self.drop_last)  # type: ignore[arg-type]
        return len(self._keys())

    def __iter__(self) -> Iterator[Any]:
        keys, workers = iter(self._keys()), self._workers
        if workers is None or workers.stopped:
            seed = draw_seed(self.generator)  # without workers too, as it moves the stream on
            batched = self.batch_sampler is not None
            fetch = Fetcher(self.dataset, self.collate_fn, batched, self.batch_size, self.drop_last)
            if not self.num_workers:
                fetch.begin_epoch()
                return _Epoch(self, map(fetch, keys))
            workers = Workers(self, fetch, seed)
            self._workers = workers if self.persistent_workers else None
        workers.begin_epoch(keys)
        return _Epoch(self, workers)


class _Epoch:
    """An iterator over batches, which can go on after one of them has failed."""

    def __init__(self, loader: DataLoader[Any], batches: Iterator[Any]) -> None:
        self._loader, self._batches = loader, batches

    def __iter__(self) -> _Epoch:
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        batch = next(self._batches)
        if isinstance(batch, Failure):
            del self  # or the traceback, which a notebook keeps, would keep the workers running
            raise batch.exception()
        return batch
