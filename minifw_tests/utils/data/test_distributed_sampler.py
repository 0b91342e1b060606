import itertools

import pytest

import minifw
from minifw.utils.data import DistributedSampler


def test_the_ranks_cover_the_dataset_in_a_new_order_each_epoch():
    samplers, epochs = [DistributedSampler(range(10), 3, rank) for rank in range(3)], []
    for epoch in range(2):
        for sampler in samplers:
            sampler.set_epoch(epoch)
        epochs.append([list(sampler) for sampler in samplers])
        assert [len(share) for share in epochs[-1]] == [len(samplers[0])] * 3 == [4] * 3
        assert set(itertools.chain(*epochs[-1])) == set(range(10))
    assert epochs[0] != epochs[1]


def test_bad_ranks():
    with pytest.raises(ValueError, match="rank 2 is not among 2"):
        DistributedSampler(range(4), 2, 2)
    with pytest.raises(ValueError, match="init_process_group"):
        DistributedSampler(range(4))


@pytest.mark.parametrize("count", [0, 1, 9, 10])
def test_the_shares_are_pytorchs(torch, count):
    for settings in itertools.product(range(3), [False, True], [0, 5], [False, True]):
        ours, theirs = (
            fw.utils.data.DistributedSampler(range(count), 3, *settings) for fw in (minifw, torch)
        )
        ours.set_epoch(2)
        theirs.set_epoch(2)
        assert (list(ours), len(ours)) == (list(theirs), len(theirs))
