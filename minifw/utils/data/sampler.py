"""The orders in which a loader visits a dataset. A seed gives the same order as in PyTorch."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

from minifw import dtypes
from minifw.ops.creation import as_tensor, empty
from minifw.ops.sampling import multinomial, randint, randperm
from minifw.random import Generator

Key = TypeVar("Key", covariant=True)

_DRAWS_AT_ONCE = 32  # with replacement; it decides where a shared generator stands mid-epoch


def draw_seed(generator: Generator | None) -> int:
    """A seed for another generator."""
    return empty((), dtype=dtypes.int64).random_(generator=generator).item()


def _require_count(owner: object, name: str, value: Any) -> None:
    if type(value) is not int or value < 1:
        raise ValueError(
            f"{type(owner).__name__}: {name} should be a positive integer, but got {name}={value!r}"
        )


def batches_of(items: Iterable[Any], size: int, drop_last: bool) -> Iterator[list[Any]]:
    """Lists of `size` items in a row, and a shorter one at the end unless `drop_last`."""
    remaining = iter(items)
    while len(batch := list(itertools.islice(remaining, size))) >= (size if drop_last else 1):
        yield batch


def batch_count(items: int, size: int, drop_last: bool) -> int:
    """The number of lists that `batches_of` gives."""
    return items // size if drop_last else -(-items // size)


class Sampler(Generic[Key]):
    """The indices of one epoch. A subclass gives `__iter__`, and mostly `__len__`."""

    def __iter__(self) -> Iterator[Key]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequentialSampler(Sampler[int]):
    """Each index in turn."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """A new shuffle each epoch, or independent draws if `replacement`."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        if not isinstance(replacement, bool):
            raise TypeError(f"RandomSampler: replacement must be a bool, but is {replacement!r}")
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        self._num_samples = num_samples
        _require_count(self, "num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        """The length of an epoch: as it was given, or else the dataset's."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        return itertools.chain.from_iterable(self._runs())

    def _runs(self) -> Iterator[list[int]]:
        size, generator = len(self.data_source), self.generator
        generator = generator or Generator().manual_seed(draw_seed(None))
        run = _DRAWS_AT_ONCE if self.replacement else size
        whole, rest = divmod(self.num_samples, run)
        # The last run is drawn even if none of it is wanted, which only a caller's generator shows.
        for count in [run] * whole + [rest] * bool(rest or self.generator):
            if self.replacement:
                yield randint(size, (count,), generator=generator).tolist()
            else:
                yield randperm(size, generator=generator)[:count].tolist()

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """A new shuffle of `indices` each epoch."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        for position in randperm(len(self), generator=self.generator).tolist():
            yield self.indices[position]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each drawn with a chance in proportion to its weight."""

    def __init__(
        self,
        weights: Sequence[float],
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        _require_count(self, "num_samples", num_samples)
        self.weights = as_tensor(weights, dtypes.float64)
        if self.weights.ndim != 1:
            shape = list(self.weights.shape)
            raise ValueError(f"WeightedRandomSampler: weights must be 1-D, but have shape {shape}")
        self.num_samples, self.replacement, self.generator = num_samples, replacement, generator

    def __iter__(self) -> Iterator[int]:
        drawn = multinomial(self.weights, len(self), self.replacement, generator=self.generator)
        yield from drawn.tolist()

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """Another sampler's indices, in lists of `batch_size`."""

    def __init__(self, sampler: Any, batch_size: int, drop_last: bool) -> None:
        _require_count(self, "batch_size", batch_size)
        if not isinstance(drop_last, bool):
            raise ValueError(f"BatchSampler: drop_last must be a bool, but is {drop_last!r}")
        self.sampler, self.batch_size, self.drop_last = sampler, batch_size, drop_last

    def __iter__(self) -> Iterator[list[int]]:
        return batches_of(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return batch_count(len(self.sampler), self.batch_size, self.drop_last)
