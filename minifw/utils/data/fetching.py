"""Getting one batch out of a dataset, in whichever process does the work."""

from __future__ import annotations

import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from minifw._tensor import Tensor
from minifw.autograd.graph import wrap
from minifw.backends.arrays import Array
from minifw.backends.dispatch import quietly
from minifw.backends.kernels import take_rows
from minifw.utils.data.collate import default_collate
from minifw.utils.data.dataset import IterableDataset, Subset, TensorDataset, samples_at
from minifw.utils.data.sampler import batches_of


@dataclass
class Fetcher:
    """Called with a sampler's key, it gives the batch. A stream ignores the key, and may stop."""

    dataset: Any
    collate: Callable[[Any], Any]
    batched: bool
    batch_size: Any
    drop_last: bool
    _stream: Iterator[Any] | None = None

    def begin_epoch(self) -> None:
        """Go back to the start of a stream."""
        if isinstance(self.dataset, IterableDataset):
            self._stream = iter(self.dataset)
            if self.batched:
                self._stream = batches_of(self._stream, self.batch_size, self.drop_last)

    def __call__(self, key: Any) -> Any:
        if self._stream is not None:
            return self.collate(next(self._stream))
        try:
            if not self.batched:
                return self.collate(self.dataset[key])
            gathered = _gather(self.dataset, key) if self.collate is default_collate else None
            return gathered or self.collate(samples_at(self.dataset, key))
        except StopIteration as error:  # it would pass for the end of the epoch
            raise RuntimeError("the dataset raised StopIteration for an index") from error


def _behaves_as(dataset: Any, base: type) -> bool:
    """Whether a dataset is of that class, and has no way of its own to give samples."""
    return type(dataset) is base or (
        isinstance(dataset, base)
        and all(
            getattr(type(dataset), name, None) is getattr(base, name, None)
            for name in ("__getitem__", "__getitems__")
        )
    )


def _gather(dataset: Any, indices: Any) -> list[Tensor] | None:
    """A batch of a TensorDataset, or of a part of one, by one gather from each tensor."""
    while _behaves_as(dataset, Subset):
        dataset, indices = dataset.dataset, [dataset.indices[k] for k in indices]
    if not _behaves_as(dataset, TensorDataset):
        return None
    try:
        rows = np.frombuffer(array.array("q", indices), np.int64)
    except TypeError:  # each index is a slice or a list, say
        return None
    return [_rows_of(tensor, rows) for tensor in dataset.tensors]


def _rows_of(tensor: Tensor, rows: Array) -> Tensor:
    if tensor.is_cuda or tensor.requires_grad:
        return tensor[rows]
    return wrap(quietly(take_rows, tensor._array, rows))  # a tenth of the cost of the general op
