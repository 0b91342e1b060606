"""DataLoader: a dataset, an order and a way to batch, as something to loop over."""

from __future__ import annotations

import multiprocessing
import warnings
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.context import BaseContext
from typing import Any, Generic, cast

from minifw.backends.native.cores import allowed_cores
from minifw.random import Generator
from minifw.utils.data.collate import default_collate, default_convert
from minifw.utils.data.dataset import IterableDataset, Sample
from minifw.utils.data.fetching import Fetcher
from minifw.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    SequentialSampler,
    StreamSampler,
    batch_count,
    draw_seed,
)
from minifw.utils.data.serving import Failure
from minifw.utils.data.workers import Workers

# The samplers are made from these, so a later change would have no effect.
_FIXED = ("batch_sampler", "batch_size", "dataset", "drop_last", "persistent_workers", "sampler")
# Workers get these when they start, so a change needs new ones.
_GIVEN_TO_WORKERS = (
    "collate_fn", "generator", "multiprocessing_context", "num_workers", "worker_init_fn",
)  # fmt: skip


def _refuse_if(condition: object, reason: str) -> None:
    if condition:
        raise ValueError(f"DataLoader: {reason}")


def _context(given: Any) -> BaseContext:
    context = multiprocessing.get_context(given) if isinstance(given, str) else given
    if not isinstance(context, BaseContext):
        raise TypeError(
            "DataLoader: multiprocessing_context takes the name of a start method, or what "
            f"multiprocessing.get_context returns, but got {given!r}"
        )
    return context


class DataLoader(Generic[Sample]):
    """The batches of a dataset. Each loop over it is one epoch.

    `batch_size=None` gives the samples one by one. With `num_workers`, that many processes make
    the batches, each up to `prefetch_factor` ahead, and the order stays the same unless
    `in_order` is False. `pin_memory` and `pin_memory_device` are hints, and have no effect.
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
        self.num_workers, self.timeout = num_workers, timeout
        if not num_workers:
            _refuse_if(prefetch_factor is not None, "prefetch_factor needs num_workers > 0")
            _refuse_if(persistent_workers, "persistent_workers needs num_workers > 0")
            _refuse_if(multiprocessing_context, "multiprocessing_context needs num_workers > 0")
        elif prefetch_factor is None:
            prefetch_factor = 2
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
            sampler = StreamSampler()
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
        self.prefetch_factor, self.worker_init_fn = prefetch_factor, worker_init_fn
        self.multiprocessing_context = multiprocessing_context
        self.persistent_workers, self.in_order = persistent_workers, in_order
        self.pin_memory, self.pin_memory_device = pin_memory, pin_memory_device
        self._reported_samples: int | None = None  # a stream's length, once `len` has asked for it
        self._iterator: Workers | None = None  # those that persist
        self.check_worker_number_rationality()

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("num_workers", "timeout"):
            _refuse_if(value < 0, f"{name} cannot be negative, but is {value}")
        elif name == "prefetch_factor" and value is not None:
            _refuse_if(value < 1, f"prefetch_factor must be positive, but is {value}")
        elif name == "multiprocessing_context" and value is not None:
            value = _context(value)
        if "_iterator" in vars(self):
            _refuse_if(name in _FIXED, f"{name} cannot be changed; make a new loader")
            if name in _GIVEN_TO_WORKERS and value != getattr(self, name):
                self._iterator = None
        super().__setattr__(name, value)

    def check_worker_number_rationality(self) -> None:
        """Warn if there are more workers than cores for them."""
        if self.num_workers and self.num_workers > (usable := len(allowed_cores())):
            warnings.warn(
                f"This DataLoader will create {self.num_workers} worker processes, but they may "
                f"use only {usable} cores, which can make it slower; lower num_workers",
                stacklevel=3,
            )

    @property
    def _index_sampler(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def __len__(self) -> int:
        if not isinstance(self.dataset, IterableDataset):
            return len(self._index_sampler)
        self._reported_samples = len(self.dataset)  # type: ignore[arg-type]
        return batch_count(self._reported_samples, self.batch_size or 1, self.drop_last)

    def __iter__(self) -> Iterator[Any]:
        return self._get_iterator()

    def _get_iterator(self) -> Iterator[Any]:
        _refuse_if(self.timeout and not self.num_workers, "timeout needs num_workers > 0")
        keys, workers = iter(self._index_sampler), self._iterator
        if workers is None or workers.stopped:
            seed = draw_seed(self.generator)  # without workers too, as it moves the stream on
            batched = self.batch_sampler is not None
            fetch = Fetcher(self.dataset, self.collate_fn, batched, self.drop_last)
            if not self.num_workers:
                fetch.begin_epoch()
                return _BaseDataLoaderIter(self, map(fetch, keys))
            workers = Workers(self, fetch, seed)
            self._iterator = workers if self.persistent_workers else None
        workers.begin_epoch(self, keys)
        return _MultiProcessingDataLoaderIter(self, workers)


class _BaseDataLoaderIter(Iterator[Any]):
    """An iterator over batches, which can go on after one of them has failed."""

    def __init__(self, loader: DataLoader[Any], batches: Iterator[Any]) -> None:
        self._loader, self._batches = loader, batches
        self._given, self._reported = 0, loader._reported_samples

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        batch = next(self._batches)
        if isinstance(batch, Failure):
            del self  # or the traceback, which a notebook keeps, would keep the workers running
            raise batch.exception()
        if self._given == self._reported:
            warnings.warn(
                f"Length of IterableDataset {type(self._loader.dataset).__name__} was reported to "
                f"be {self._reported}, but it has given more samples. Each worker runs through a "
                "copy of it, so it has to pick that worker's share by get_worker_info()",
                stacklevel=2,
            )
        self._given += 1
        return batch


class _MultiProcessingDataLoaderIter(_BaseDataLoaderIter):
    """One whose batches come from workers. Libraries know both by these names."""

    def _shutdown_workers(self) -> None:
        cast(Workers, self._batches)._stop()
