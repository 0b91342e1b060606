"""Collections of samples, and ways to cut and join them."""

from __future__ import annotations

import bisect
import itertools
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from minifw._tensor import Tensor
from minifw.core import dtypes
from minifw.random import Generator, default_generator
from minifw.utils.data.sampler import shuffled

Sample = TypeVar("Sample", covariant=True)


class Dataset(Generic[Sample]):
    """Samples by index. A subclass gives `__getitem__`, and mostly `__len__`.

    It may also give `__getitems__(indices)`, which returns the samples of a whole batch.
    """

    def __getitem__(self, index: Any) -> Sample:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __add__(self, other: Any) -> Dataset[Sample]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[Sample], Iterable[Sample]):
    """A stream of samples. A subclass gives `__iter__`, which each worker runs on its own copy."""

    def __add__(self, other: Any) -> Dataset[Sample]:
        return ChainDataset([self, other])


def _refuse_mask(owner: str, index: Any) -> None:
    """Python would read the True and False of a mask as the positions 1 and 0."""
    if isinstance(index, (bool, np.bool_)) or (
        isinstance(index, Tensor) and index.dtype is dtypes.bool and not index.ndim
    ):
        raise TypeError(
            f"{owner}: takes positions, but got the {bool(index)} of a mask; "
            "`as_tensor(mask).nonzero().flatten().tolist()` gives its positions"
        )


def samples_at(dataset: Any, indices: Any, watch: Callable[[Any], Iterator[Any]] = iter) -> Any:
    """The samples of one batch, in one call if the dataset offers that."""
    if fetch_all := getattr(dataset, "__getitems__", None):
        return fetch_all(indices)
    indices = list(indices)
    _refuse_mask("DataLoader", indices[0] if indices else None)
    return [dataset[index] for index in watch(indices)]


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Sample `k` is the tuple of each tensor's row `k`."""

    def __init__(self, *tensors: Tensor) -> None:
        for position, tensor in enumerate(tensors):
            if not isinstance(tensor, Tensor):
                raise TypeError(
                    f"TensorDataset: takes tensors, but argument {position} is a "
                    f"{type(tensor).__name__}; convert it with as_tensor"
                )
        sizes = [tensor.size(0) for tensor in tensors]
        if len(set(sizes)) > 1:
            raise AssertionError(f"TensorDataset: Size mismatch between tensors: {sizes} rows")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class StackDataset(Dataset[Any]):
    """Sample `k` is the tuple of each dataset's sample `k`, or their dict if they have names."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if bool(args) == bool(kwargs):
            raise ValueError(
                "StackDataset: takes one or more datasets, all by position or all by name"
            )
        self.datasets: Any = args or kwargs
        if len(set(sizes := [len(dataset) for dataset in self._parts()])) > 1:
            raise ValueError(f"StackDataset: Size mismatch between datasets: {sizes} samples")

    def _parts(self) -> Sequence[Any]:
        return list(self.datasets.values()) if isinstance(self.datasets, dict) else self.datasets

    def _joined(self, samples: Iterable[Any]) -> Any:
        is_named = isinstance(self.datasets, dict)
        return dict(zip(self.datasets, samples, strict=True)) if is_named else tuple(samples)

    def __getitem__(self, index: Any) -> Any:
        return self._joined(dataset[index] for dataset in self._parts())

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        kind = type(self)  # as in Subset
        if (
            kind.__getitem__ is not StackDataset.__getitem__
            and kind.__getitems__ is StackDataset.__getitems__
        ):
            return [self[k] for k in indices]
        batches = (samples_at(dataset, indices) for dataset in self._parts())
        return [self._joined(samples) for samples in zip(*batches, strict=True)]

    def __len__(self) -> int:
        return len(self._parts()[0])


class Subset(Dataset[Sample]):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Dataset[Sample], indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def _originals(self, positions: Iterable[Any]) -> list[Any]:
        """The indices in `dataset` of these samples."""
        indices = [self.indices[k] for k in positions]
        _refuse_mask("Subset", indices[0] if indices else None)
        return indices

    def __getitem__(self, idx: Any) -> Sample:
        if isinstance(idx, list):
            return self.dataset[self._originals(idx)]
        _refuse_mask("Subset", index := self.indices[idx])
        return self.dataset[index]

    def __getitems__(self, indices: Sequence[int]) -> list[Sample]:
        # A subclass's own `__getitem__` must not be skipped, nor be applied a second time when its
        # own `__getitems__` calls this one.
        kind = type(self)
        if kind.__getitem__ is not Subset.__getitem__ and kind.__getitems__ is Subset.__getitems__:
            return [self[k] for k in indices]
        return samples_at(self.dataset, self._originals(indices))

    def __len__(self) -> int:
        return len(self.indices)


class ConcatDataset(Dataset[Sample]):
    """Several datasets, one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets:
            raise AssertionError("ConcatDataset: needs at least one dataset")
        if any(isinstance(dataset, IterableDataset) for dataset in self.datasets):
            raise AssertionError("ConcatDataset: cannot index an IterableDataset; use ChainDataset")
        self.cumulative_sizes = self.cumsum(self.datasets)

    @staticmethod
    def cumsum(sequence: Iterable[Any]) -> list[int]:
        """Where each dataset ends."""
        return list(itertools.accumulate(map(len, sequence)))

    def __getitem__(self, idx: int) -> Sample:
        if not -len(self) <= idx < len(self):
            error = ValueError if idx < 0 else IndexError
            raise error(f"ConcatDataset: index {idx} is out of range for {len(self)} samples")
        position = idx % len(self)
        part = bisect.bisect_right(self.cumulative_sizes, position)
        return self.datasets[part][position - (part and self.cumulative_sizes[part - 1])]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset[Sample]):
    """Several streams, one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = datasets

    def __iter__(self) -> Iterator[Sample]:
        return itertools.chain.from_iterable(self.datasets)

    def __len__(self) -> int:
        return sum(map(len, self.datasets))


def random_split(
    dataset: Any, lengths: Sequence[float], generator: Generator | None = default_generator
) -> list[Subset[Any]]:
    """Deal the samples at random into subsets of the given sizes, or fractions that add up to 1."""
    total, sizes = len(dataset), list(lengths)
    if min(sizes, default=0) < 0:
        raise ValueError(f"random_split: lengths cannot be negative, but are {sizes}")
    if math.isclose(sum(sizes), 1):
        sizes = [math.floor(total * fraction) for fraction in lengths]
        for k in range(total - int(sum(sizes))):  # what rounding left over goes round in turn
            sizes[k % len(sizes)] += 1
        if 0 in sizes:
            warnings.warn(f"random_split: split {sizes.index(0)} is empty", stacklevel=2)
    if sum(sizes) != total or any(size % 1 for size in sizes):
        raise ValueError(
            f"random_split: lengths {sizes} are neither counts that add up to the dataset's "
            f"length, {total}, nor fractions that add up to 1"
        )
    order = shuffled(total, generator).tolist()
    bounds = itertools.pairwise([0, *itertools.accumulate(map(int, sizes))])
    return [Subset(dataset, order[start:stop]) for start, stop in bounds]
