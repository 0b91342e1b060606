"""Datasets, samplers, collation and the loader, in one process."""

import collections
import importlib

import numpy as np
import pytest

import minifw
from minifw.utils import data
from minifw_tests.comparing import assert_agree, assert_same

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

Point = collections.namedtuple("Point", "x y")


def data_of(fw):
    return importlib.import_module(f"{fw.__name__}.utils.data")


ORDERS = {
    "in turn": lambda d, g: {"batch_size": 4},
    "shuffled": lambda d, g: {"batch_size": 4, "shuffle": True, "drop_last": True},
    "own generator": lambda d, g: {"batch_size": 5, "shuffle": True, "generator": g},
    "unbatched": lambda d, g: {"batch_size": None, "shuffle": True},
    "replacement": lambda d, g: {"sampler": d.RandomSampler(range(10), True, 70, g)},
    "oversampled": lambda d, g: {"sampler": d.RandomSampler(range(10), num_samples=23)},
    "whole rounds": lambda d, g: {"sampler": d.RandomSampler(range(10), False, 20, g)},
    "whole runs": lambda d, g: {"sampler": d.RandomSampler(range(10), True, 64, g)},
    "column of keys": lambda d, g: {"sampler": np.array([[3], [1]]), "batch_size": 2},
    "subset": lambda d, g: {"sampler": d.SubsetRandomSampler([9, 2, 4, 7]), "batch_size": 3},
    "weighted": lambda d, g: {"sampler": d.WeightedRandomSampler(range(1, 11), 12)},
    "weighted once": lambda d, g: {"sampler": d.WeightedRandomSampler([1, 5, 2, 9], 3, False)},
    "batch sampler": lambda d, g: {"batch_sampler": [[0, 3], [-1], [2, 2, 2]]},
    "lists as keys": lambda d, g: {"sampler": [[0, 3], [1, 2]], "batch_size": 2},
    "workers": lambda d, g: {"batch_size": 3, "shuffle": True, "num_workers": 2},
    "kept workers": lambda d, g: {"shuffle": True, "num_workers": 2, "persistent_workers": True},
}


@pytest.mark.parametrize("order", ORDERS)
def test_a_seed_gives_pytorchs_batches_and_leaves_its_stream(torch, order):
    def program(fw):
        d, generator = data_of(fw), fw.Generator().manual_seed(5)
        samples = d.TensorDataset(fw.rand(10, 2), fw.arange(10))
        loader = d.DataLoader(samples, **ORDERS[order](d, generator))
        epochs = [[(batch, fw.rand(1)) for batch in loader] for _ in range(2)]
        return len(loader), epochs, fw.rand(2), fw.rand(2, generator=generator)

    assert_agree(torch, program)


@pytest.mark.parametrize("lengths", [[7, 4], [0.5, 0.3, 0.2], [1.0], [0.34, 0.33, 0.33]])
def test_random_split_deals_as_pytorch_does(torch, lengths):
    assert_agree(
        torch, lambda fw: [p.indices for p in data_of(fw).random_split(range(11), lengths)]
    )


@pytest.mark.parametrize("function", ["default_collate", "default_convert"])
def test_samples_are_collated_as_in_pytorch(torch, function):
    def sample(k):
        numbers = [k, k / 2, k > 0, np.float32(k), np.int16(k), np.float64(k), np.bool_(k)]
        arrays = (np.full((2, 3), k, np.uint8), np.array(k))
        ordered = collections.OrderedDict(b=b"x", a=str(k))
        return {"numbers": numbers, "arrays": arrays, "point": Point(k, "p"), "ordered": ordered}

    def program(fw):
        result = getattr(data_of(fw), function)([sample(k) for k in range(3)])
        fields = result if function == "default_collate" else result[0]
        return result, [type(field) for field in fields.values()]

    assert_agree(torch, program)


def test_batches_keep_dtypes_and_the_last_one_is_short():
    samples = [{"x": np.full(2, k, "float32"), "y": k, "w": k / 2, "id": str(k)} for k in range(5)]
    *_, last = loader = data.DataLoader(samples, batch_size=2)
    expected = {"x": minifw.full((1, 2), 4.0), "y": minifw.tensor([4]), "id": ["4"]}
    assert_same(last, expected | {"w": minifw.tensor([2.0], dtype=minifw.float64)})
    assert (len(loader), len(data.DataLoader(samples, 2, drop_last=True))) == (3, 2)


def test_each_epoch_has_a_new_shuffle():
    loader = data.DataLoader(range(40), batch_size=40, shuffle=True)
    first, second = (next(iter(loader)).tolist() for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(40))
    assert first != second


def test_one_gather_gives_what_sample_by_sample_would(monkeypatch):
    tensors = minifw.randn(3, 9).T, minifw.arange(9), minifw.randn(9, 2, requires_grad=True)
    part = data.Subset(data.Subset(data.TensorDataset(*tensors), [8, 1, -3, 4]), [3, 0, 2])
    expected = data.default_collate([part[k] for k in range(3)])
    monkeypatch.setattr(data.TensorDataset, "__getitem__", None)
    (batch,) = data.DataLoader(part, batch_size=3)
    assert_same(batch, expected)
    assert all(tensor.is_contiguous() for tensor in batch)
    batch[2].sum().backward()
    assert tensors[2].grad[:, 0].nonzero().flatten().tolist() == [4, 6, 8]


@pytest.mark.parametrize("base", [data.TensorDataset, data.Subset])
def test_a_subclass_that_changes_samples_is_not_bypassed(base):
    class Doubled(base):
        def __getitem__(self, index):
            return 2 * super().__getitem__(index)[0]

    numbers = minifw.arange(3)
    arguments = (data.TensorDataset(numbers), range(3)) if base is data.Subset else (numbers,)
    assert next(iter(data.DataLoader(Doubled(*arguments), 3))).tolist() == [0, 2, 4]


def test_datasets_join():
    joined = data.ConcatDataset([[0, 1], [], [2]]) + [3, 4]
    assert (list(joined), joined[-2], len(joined)) == ([0, 1, 2, 3, 4], 3, 5)

    class Two(data.IterableDataset):
        def __iter__(self):
            return iter((5, 6))

    batches = data.DataLoader(Two() + Two(), batch_size=3)
    assert [batch.tolist() for batch in batches] == [[5, 6, 5], [6]]


def test_a_failed_batch_does_not_end_the_epoch():
    class Flaky(data.Dataset):
        def __getitem__(self, index):
            return next(iter(range(index)))  # StopIteration for index 0

    batches = iter(data.DataLoader(Flaky(), sampler=[0, 1]))
    with pytest.raises(RuntimeError, match="raised StopIteration"):
        next(batches)
    assert [batch.item() for batch in batches] == [0]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: data.DataLoader([1], 0), ValueError, "batch_size=0"),
        (lambda: data.DataLoader([], shuffle=True), ValueError, "num_samples=0"),
        (lambda: data.DataLoader([1], shuffle=True, sampler=[0]), ValueError, "exclusive"),
        (lambda: data.DataLoader([1], 2, batch_sampler=[[0]]), ValueError, "exclusive"),
        (lambda: data.DataLoader([1], prefetch_factor=2), ValueError, "needs num_workers"),
        (lambda: data.DataLoader(data.ChainDataset([]), shuffle=True), ValueError, "own order"),
        (lambda: setattr(data.DataLoader([1]), "batch_size", 2), ValueError, "cannot be changed"),
        (lambda: setattr(data.DataLoader([1]), "num_workers", -1), ValueError, "negative"),
        (lambda: iter(data.DataLoader([1], timeout=1)), ValueError, "timeout needs num_workers"),
        (lambda: data.DataLoader([1], num_workers=1, prefetch_factor=0), ValueError, "positive"),
        (lambda: setattr(data.DataLoader([1]), "multiprocessing_context", "x"), ValueError, "'x'"),
        (lambda: setattr(data.DataLoader([1]), "multiprocessing_context", 3), TypeError, "got 3"),
        (lambda: list(data.RandomSampler([], num_samples=2)), ValueError, "empty dataset"),
        (lambda: data.WeightedRandomSampler([1], 1, "no"), ValueError, "must be a bool"),
        (lambda: data.random_split(range(5), [2, 2]), ValueError, "add up"),
        (lambda: data.random_split(range(5), [6, -1]), ValueError, "negative"),
        (lambda: data.TensorDataset(minifw.ones(2), minifw.ones(3)), AssertionError, "2, 3"),
        (lambda: data.TensorDataset(np.ones(2)), TypeError, "argument 0 is a ndarray"),
        (lambda: data.default_collate([{"a": None}]), TypeError, r"sample\['a'\] is .*NoneType"),
        (lambda: data.default_collate([np.array(["a"])]), TypeError, "array of <U1"),
        (lambda: data.default_collate([[1], [1, 2]]), RuntimeError, r"lengths are \[1, 2\]"),
        (lambda: data.default_collate([[np.ones(1)], [np.ones(2)]]), RuntimeError, r"sample\[0\]"),
    ],
)
def test_bad_input_is_explained(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_stacked_datasets_give_tuples_or_dicts():
    stack, loader = minifw.utils.data.StackDataset, minifw.utils.data.DataLoader
    assert (len(pairs := stack([1, 2], "ab")), pairs[1]) == (2, (2, "b"))
    (batch,) = loader(stack(x=[1, 2], y="ab"), batch_size=2)
    assert (batch["x"].tolist(), batch["y"]) == ([1, 2], ["a", "b"])
    with pytest.raises(ValueError, match="Size mismatch"):
        stack([1], "ab")
    with pytest.raises(ValueError, match="all by position or all by name"):
        stack([1], y=[2])


def test_a_stream_that_is_its_own_iterator_is_started_once():
    class Counting(data.IterableDataset):
        def __iter__(self):
            self.numbers = iter(range(4))
            return self

        def __next__(self):
            return next(self.numbers)

    batches = zip(range(5), data.DataLoader(Counting(), batch_size=2), strict=False)
    assert [batch.tolist() for _, batch in batches] == [[0, 1], [2, 3]]
