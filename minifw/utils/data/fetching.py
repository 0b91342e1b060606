"""Getting one batch out of a dataset, in whichever process does the work."""

from __future__ import annotations

import array
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from minifw._tensor import Tensor
from minifw.autograd.graph import computed
from minifw.backends.arrays import Array
from minifw.backends.kernels import take_rows
from minifw.core import dtypes
from minifw.utils.data.collate import is_stock_collate
from minifw.utils.data.dataset import IterableDataset, Subset, TensorDataset, samples_at


@dataclass
class Fetcher:
    """Called with a sampler's key, it gives the batch. For a stream only the key's length counts.

    The samples, or their indices, pass through `watch`, where a worker can leave between two.
    """

    dataset: Any
    collate: Callable[[Any], Any]
    batched: bool
    drop_last: bool
    watch: Callable[[Iterable[Any]], Iterator[Any]] = iter
    _stream: Any = None

    def begin_epoch(self) -> None:
        """Go back to the start of a stream."""
        if isinstance(self.dataset, IterableDataset):
            # `islice` would call `iter` again, at which a stream that is its own iterator restarts.
            self._stream = map(next, itertools.repeat(iter(self.dataset)))

    def end_epoch(self) -> None:
        """Let go of a stream, so that it closes what it has open."""
        self._stream = iter(())

    def __call__(self, key: Any) -> Any:
        samples = None if self._stream is None else self._take(len(key) if self.batched else 1)
        try:
            if samples is not None:
                return self.collate(samples if self.batched else samples[0])
            return self._batch_at(key) if self.batched else self.collate(self.dataset[key])
        except StopIteration as error:  # it would pass for the end of the epoch
            raise RuntimeError("the dataset or collate_fn raised StopIteration") from error

    def _take(self, count: int) -> list[Any]:
        samples = list(self.watch(itertools.islice(self._stream, count)))
        if len(samples) < count:
            self.end_epoch()
            if self.drop_last or not samples:
                raise StopIteration
        return samples

    def _batch_at(self, indices: Any) -> Any:
        dataset = self.dataset
        while _behaves_as(dataset, Subset):
            dataset, indices = dataset.dataset, dataset._originals(indices)
        if _behaves_as(dataset, TensorDataset) and is_stock_collate(self.collate):
            indices = list(indices)
            if indices and _is_position(indices[0]):
                rows = np.frombuffer(array.array("q", indices), np.int64)
                return [_rows_of(tensor, rows) for tensor in dataset.tensors]
        return self.collate(samples_at(dataset, indices, self.watch))


def _behaves_as(dataset: Any, base: type) -> bool:
    """Whether a dataset is of that class, and has no way of its own to give samples."""
    if not isinstance(dataset, base) or "__getitems__" in vars(dataset):
        return False
    return type(dataset) is base or all(
        getattr(type(dataset), name, None) is getattr(base, name, None)
        for name in ("__getitem__", "__getitems__")
    )


def _is_position(index: Any) -> bool:
    """Whether an index picks one row and drops its axis, as no mask, slice or list does."""
    if isinstance(index, Tensor):
        return not index.ndim and index.dtype is dtypes.int64
    return type(index) is int or isinstance(index, np.integer)


def _rows_of(tensor: Tensor, rows: Array) -> Tensor:
    if tensor.is_cuda or tensor.requires_grad:
        return tensor[rows]
    return computed(take_rows, tensor, rows)  # it spares the checks of the general op
