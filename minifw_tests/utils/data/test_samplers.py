"""Samplers draw no more than they are asked for."""

import itertools
import tracemalloc

import pytest

import minifw
from minifw.utils import data
from minifw.utils.data import sampler
from minifw_tests.comparing import assert_agree

ENDLESS = 10**15


@pytest.mark.parametrize(
    "make",
    [
        lambda count: data.RandomSampler(range(100), True, count),
        lambda count: data.RandomSampler(range(100), False, count),
    ],
)
def test_an_endless_sampler_begins_as_a_short_one_does(make):
    short = list(make(250))
    minifw.manual_seed(0)
    assert list(itertools.islice(make(ENDLESS), 250)) == short


def test_endless_weighted_draws_follow_their_weights():
    loader = data.DataLoader(range(3), 4000, sampler=data.WeightedRandomSampler([1, 0, 3], ENDLESS))
    first, second = next(iter(loader)), next(iter(loader))
    assert (first.bincount() / 4000).tolist() == pytest.approx([0.25, 0, 0.75], abs=0.03)
    assert not first.equal(second)


@pytest.mark.parametrize("count", [8, 9, 16, 21])
@pytest.mark.parametrize("own", [False, True])
def test_weighted_draws_in_runs_are_pytorchs_and_leave_its_stream(torch, monkeypatch, count, own):
    monkeypatch.setattr(sampler, "_WEIGHTED_AT_ONCE", 8)

    def program(fw):
        generator = fw.Generator().manual_seed(3) if own else None
        indices = fw.utils.data.WeightedRandomSampler([1, 2, 3, 4], count, generator=generator)
        return [(k, fw.rand(1, generator=generator)) for _ in range(2) for k in indices]

    assert_agree(torch, program)


@pytest.mark.parametrize(
    "make",
    [
        data.RandomSampler,
        data.SubsetRandomSampler,
        lambda samples: data.DistributedSampler(samples, 2, 0),
    ],
)
def test_a_shuffle_keeps_eight_bytes_for_each_index(make):
    tracemalloc.start()
    try:
        indices = iter(make(range(200_000)))
        assert type(next(indices)) is int
        assert tracemalloc.get_traced_memory()[0] < 12 * 200_000
    finally:
        tracemalloc.stop()
