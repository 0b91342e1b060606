"""Overrides, registered rules and containers of the user's own."""

import collections
import copy
from collections.abc import MutableMapping

import numpy as np
import pytest

import minifw
from minifw.utils import data
from minifw.utils.data.collate import collate, default_collate_fn_map

NUMBERS = data.TensorDataset(minifw.arange(4))


def only_batch(dataset, **options):
    (batch,) = data.DataLoader(dataset, 4, **options)
    return batch


@pytest.mark.parametrize("form", [list, np.array, minifw.tensor])
@pytest.mark.parametrize("samples", [NUMBERS, range(4)])
def test_a_mask_is_not_read_as_positions(form, samples):
    mask = form([False, False, True, True])
    for read in (
        lambda: data.Subset(samples, mask)[0],
        lambda: only_batch(data.Subset(samples, mask)),
        lambda: only_batch(samples, sampler=mask),
        lambda: only_batch(samples, sampler=data.SubsetRandomSampler(mask)),
    ):
        with pytest.raises(TypeError, match="of a mask"):
            read()


def test_indices_keep_their_axes():
    column = minifw.tensor([0, 1, 0, 1]).nonzero()
    assert only_batch(data.Subset(NUMBERS, column))[0].tolist() == [[1], [3]]
    assert only_batch(data.Subset(NUMBERS, column.flatten()))[0].tolist() == [1, 3]


def test_a_subset_that_overrides_both_ways_changes_each_sample_once():
    class Doubled(data.Subset):
        def __getitem__(self, index):
            return 2 * super().__getitem__(index)

        def __getitems__(self, indices):
            return [2 * sample for sample in super().__getitems__(indices)]

    assert only_batch(Doubled(range(9), [1, 3])).tolist() == [2, 6]


def test_getitems_is_used_through_a_subset_and_on_an_instance():
    samples = copy.copy(NUMBERS)
    samples.__getitems__ = lambda indices: [-k for k in indices]
    assert only_batch(data.Subset(samples, [3, 1])).tolist() == [-3, -1]


def test_a_loader_subclass_chooses_its_iterator_and_its_keys():
    class Backwards(data.DataLoader):
        _index_sampler = ([0, 1], [2])

        def _get_iterator(self):
            return reversed(list(super()._get_iterator()))

    assert [batch.tolist() for batch in Backwards(range(9))] == [[2], [0, 1]]


class Flaky(data.IterableDataset):
    def __iter__(self):
        return map(int, "01x345678")


def test_a_stream_goes_on_after_a_failure_and_follows_its_batch_sampler():
    loader = data.DataLoader(Flaky(), 2)
    batches = iter(loader)
    assert next(batches).tolist() == [0, 1]
    with pytest.raises(ValueError, match="'x'"):
        next(batches)
    loader.batch_sampler.batch_size = 4
    assert [batch.tolist() for batch in batches] == [[3, 4, 5, 6], [7, 8]]


def test_a_collate_fn_cannot_end_a_stream():
    with pytest.raises(RuntimeError, match="raised StopIteration"):
        only_batch(data.ChainDataset([range(4)]), collate_fn=lambda batch: next(iter(())))


def test_registered_rules_serve_every_path(monkeypatch):
    def summed(batch, *, collate_fn_map):
        assert collate_fn_map is default_collate_fn_map
        return complex(sum(batch))

    monkeypatch.setitem(default_collate_fn_map, complex, summed)
    assert only_batch([{"z": 1j}, {"z": 2j}]) == {"z": 3j}
    monkeypatch.setitem(default_collate_fn_map, minifw.Tensor, summed)
    assert only_batch(NUMBERS) == [6]
    assert only_batch([np.array(1), np.array(2)]) == 3


def test_an_exact_type_goes_before_a_base():
    rules = {int: lambda batch, **_: "int", bool: lambda batch, **_: "bool"}
    assert collate([(True, 1)], collate_fn_map=rules) == ["bool", "int"]
    del rules[bool]
    assert collate([(True, 1)], collate_fn_map=rules) == ["int", "int"]
    with pytest.raises(TypeError, match="str"):
        collate(["a"], collate_fn_map=rules)


class Record(MutableMapping):
    def __init__(self, value):
        self.fields = {"value": value}

    def __getitem__(self, key):
        return self.fields[key]

    def __setitem__(self, key, value):
        self.fields[key] = value

    def __delitem__(self, key):
        del self.fields[key]

    def __iter__(self):
        return iter(self.fields)

    def __len__(self):
        return len(self.fields)


class Measured(list):
    def __init__(self, value, unit):
        super().__init__([value])
        self.unit = unit


@pytest.mark.parametrize(
    ("make", "key"),
    [
        (Record, "value"),
        (lambda k: collections.UserDict(value=k), "value"),
        (lambda k: collections.defaultdict(list, value=k), "value"),
        (lambda k: collections.UserList([k]), 0),
        (lambda k: collections.deque([k], 5), 0),
        (lambda k: Measured(k, "m"), 0),
    ],
)
def test_a_container_keeps_its_type_and_the_samples_stay_as_they_were(make, key):
    samples = [make(1), make(2)]
    batch = data.default_collate(samples)
    assert (type(batch), batch[key].tolist()) == (type(samples[0]), [1, 2])
    assert [sample[key] for sample in samples] == [1, 2]
    for name in ("unit", "maxlen", "default_factory"):
        assert getattr(batch, name, None) == getattr(samples[0], name, None)
