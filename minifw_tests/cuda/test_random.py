"""The GPU's generator."""

import copy

import numpy as np
import pytest

import minifw as fw
from minifw.backends.cuda import runtime
from minifw.core.dtypes import FLOATS

pytestmark = pytest.mark.cuda


def test_it_is_philox():
    """The published answer of Philox4x32-10 for a counter and a key of zeros."""
    stream = runtime.part("philox").PhiloxStream(0, 0)
    assert stream.integers(1, 1 << 64, True).item() == 0x6627E8D5_E169C58D


def draws():
    return [fw.randn(5, device="cuda").tolist(), fw.rand(5, device="cuda").tolist()]


@pytest.mark.parametrize("seed", [fw.manual_seed, fw.cuda.manual_seed, fw.cuda.manual_seed_all])
def test_a_seed_repeats_the_stream(seed):
    seed(3)
    first, second = draws(), draws()
    seed(3)
    assert draws() == first != second
    seed(4)
    assert draws() != first


def test_the_state_can_be_saved_and_the_cpu_stream_is_separate():
    draws()
    state, cpu_state = fw.cuda.get_rng_state(), fw.get_rng_state()
    expected = draws()
    fw.cuda.set_rng_state(state)
    assert draws() == expected
    assert fw.equal(fw.get_rng_state(), cpu_state)


def test_a_generator_belongs_to_one_device():
    generator = fw.Generator("cuda").manual_seed(1)
    fw.rand(2, device="cuda", generator=generator)
    twin = copy.deepcopy(generator)
    assert fw.equal(*(fw.rand(3, device="cuda", generator=g) for g in (generator, twin)))
    with pytest.raises(RuntimeError, match="generator is for cuda:0"):
        fw.rand(2, generator=generator)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_distributions(dtype):
    def moments(fill):
        values = fill(fw.empty(20_000, dtype=dtype, device="cuda")).cpu().double().numpy()
        return values.mean(), values.std()

    for fill, expected in [
        (lambda x: x.uniform_(-1, 1), (0, 3**-0.5)),
        (lambda x: x.normal_(1, 0.5), (1, 0.5)),
        (lambda x: x.exponential_(2), (0.5, 0.5)),
        (lambda x: x.bernoulli_(0.2), (0.2, 0.4)),
        (lambda x: x.bernoulli_(fw.full_like(x, 0.2)), (0.2, 0.4)),
    ]:
        np.testing.assert_allclose(moments(fill), expected, atol=0.02)  # four standard errors


def test_integers_and_permutations():
    assert set(fw.randint(-2, 3, (200,), device="cuda").tolist()) == {-2, -1, 0, 1, 2}
    order = fw.randperm(50, device="cuda").tolist()
    assert order != sorted(order) == list(range(50))


def test_drawing_involves_no_copy(watch):
    x = fw.rand(8, device="cuda")
    with watch() as activity:
        fw.nn.functional.dropout(x + fw.randn_like(x))
    assert (activity.copies_to_host, activity.copies_to_device) == (0, 0)
