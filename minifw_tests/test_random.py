"""Generators: seeding, saving and restoring."""

import copy
import pickle

import pytest

import minifw


def draws(generator=None):
    return [minifw.randn(n, generator=generator).tolist() for n in (3, 700, 2)]


def test_a_restored_state_repeats_the_numbers():
    minifw.randn(1)  # leaves the other of a pair of normal numbers waiting
    state = minifw.get_rng_state()
    expected = draws()
    minifw.manual_seed(99)
    minifw.set_rng_state(state)
    assert (draws(), minifw.initial_seed()) == (expected, 0)


def test_a_generator_is_independent_of_the_default_one():
    assert draws(minifw.Generator().manual_seed(0)) == draws()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))])
def test_a_copied_generator_continues_alike(duplicate):
    generator = minifw.Generator().manual_seed(3)
    minifw.randn(1, generator=generator)
    assert draws(duplicate(generator)) == draws(generator)


def test_seed_reports_the_seed_that_it_picked():
    picked, expected = minifw.seed(), draws()
    assert draws(minifw.Generator().manual_seed(picked)) == expected


def test_bad_states_and_seeds():
    with pytest.raises(TypeError, match="uint8"):
        minifw.set_rng_state(minifw.ones(3))
    with pytest.raises(RuntimeError, match="shape"):
        minifw.set_rng_state(minifw.get_rng_state()[1:])
    with pytest.raises(ValueError, match="64 bits"):
        minifw.manual_seed(2**64)
