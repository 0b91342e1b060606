"""The orders in which a loader visits a dataset. A seed gives the same order as in PyTorch."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

from minifw._tensor import Tensor
from minifw.core import dtypes
from minifw.ops.array.creation import as_tensor, empty
from minifw.ops.random import multinomial, rand, randint, randperm
from minifw.random import Generator, default_generator

Key = TypeVar("Key", covariant=True)

_DRAWS_AT_ONCE = 32  # with replacement; it decides where a shared generator stands mid-epoch
_WEIGHTED_AT_ONCE = 1 << 20
_ENDLESS = 1 << 30  # PyTorch would need 16 GB for so many weighted draws


def _place(generator: Generator | None) -> Any:
    """Draws are made where the generator is, whatever the default device."""
    return getattr(generator, "device", "cpu")


def shuffled(count: int, generator: Generator | None) -> Tensor:
    """`randperm`, with its result on the CPU."""
    return randperm(count, generator=generator, device=_place(generator)).cpu()


def draw_seed(generator: Generator | None) -> int:
    """A seed for another generator."""
    return (
        empty((), dtype=dtypes.int64, device=_place(generator)).random_(generator=generator).item()
    )


def _require_count(owner: object, name: str, value: Any) -> None:
    if type(value) is not int or value < 1:
        raise ValueError(
            f"{type(owner).__name__}: {name} should be a positive integer, but got {name}={value!r}"
        )


def _require_bool(owner: object, name: str, value: Any) -> None:
    if not isinstance(value, bool):
        raise ValueError(f"{type(owner).__name__}: {name} must be a bool, but is {value!r}")


def integers_in(indices: Tensor) -> Sequence[int]:
    """As `tolist`, but a view that makes each integer when it is read, in a fifth of the memory."""
    return indices.cpu().numpy().data


def batch_count(items: int, size: int, drop_last: bool) -> int:
    """The number of lists that a `BatchSampler` makes of so many items."""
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
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class StreamSampler(Sampler[None]):
    """A stream has no indices, so this asks for its next sample for ever."""

    def __iter__(self) -> Iterator[None]:
        return itertools.repeat(None)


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

    def _runs(self) -> Iterator[Sequence[int]]:
        size, wanted = len(self.data_source), self.num_samples
        if not size:
            raise ValueError("RandomSampler: cannot draw from an empty dataset")
        generator = self.generator or Generator().manual_seed(draw_seed(None))
        run = _DRAWS_AT_ONCE if self.replacement else size
        # The last run is drawn even if none of it is wanted, which only a caller's generator shows.
        for start in range(0, wanted + bool(self.generator), run):
            count = min(run, wanted - start)
            if self.replacement:
                yield randint(
                    size, (count,), generator=generator, device=_place(generator)
                ).tolist()
            else:
                yield integers_in(shuffled(size, generator))[:count]

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """A new shuffle of `indices` each epoch."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        for position in integers_in(shuffled(len(self.indices), self.generator)):
            yield self.indices[position]

    def __len__(self) -> int:
        return len(self.indices)


def _reserve(generator: Generator, draws: int) -> Generator:
    """A generator for the next so many float64 draws, which the given one skips.

    Whatever else draws from it during the epoch thus gets what it would get had they all been
    made at once.
    """
    if draws >= _ENDLESS:
        return Generator().manual_seed(draw_seed(generator))
    reserved = Generator().set_state(generator.get_state())
    for start in range(0, draws, _WEIGHTED_AT_ONCE):
        rand(
            min(_WEIGHTED_AT_ONCE, draws - start),
            dtype=dtypes.float64,
            generator=generator,
            device=_place(generator),
        )
    return reserved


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
        _require_bool(self, "replacement", replacement)
        self.weights = as_tensor(weights, dtypes.float64)
        if self.weights.ndim != 1:
            shape = list(self.weights.shape)
            raise ValueError(f"WeightedRandomSampler: weights must be 1-D, but have shape {shape}")
        self.num_samples, self.replacement, self.generator = num_samples, replacement, generator

    def __iter__(self) -> Iterator[int]:
        wanted, run = self.num_samples, max(_WEIGHTED_AT_ONCE, len(self.weights))
        if wanted <= run or not self.replacement or self.weights.is_cuda:
            drawn = multinomial(self.weights, wanted, self.replacement, generator=self.generator)
            yield from integers_in(drawn)
            return
        generator = _reserve(self.generator or default_generator, wanted)
        for start in range(0, wanted, run):
            drawn = multinomial(self.weights, run, True, generator=generator)
            yield from integers_in(drawn)[: wanted - start]

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """Another sampler's indices, in lists of `batch_size`."""

    def __init__(self, sampler: Any, batch_size: int, drop_last: bool) -> None:
        _require_count(self, "batch_size", batch_size)
        _require_bool(self, "drop_last", drop_last)
        self.sampler, self.batch_size, self.drop_last = sampler, batch_size, drop_last

    def __iter__(self) -> Iterator[list[int]]:
        indices = iter(self.sampler)
        while batch := list(itertools.islice(indices, size := self.batch_size)):
            if len(batch) == size or not self.drop_last:
                yield batch

    def __len__(self) -> int:
        return batch_count(len(self.sampler), self.batch_size, self.drop_last)
