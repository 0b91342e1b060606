"""Holds the native kernels that scan, rank, gather and convert to their references."""

import itertools

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import minifw as fw
from minifw.backends import kernels, native
from minifw.backends.dispatch import quietly
from minifw_tests.backends.checking import SPECIAL, normal, scrambled, seeds

shapes = st.lists(st.sampled_from([1, 2, 7, 33, 130]), min_size=1, max_size=3)
FLOATS = [dtype._numpy for dtype in (fw.bfloat16, fw.float16, fw.float32, fw.float64)]


def agree(name, *args):
    """Asserts the same result as the reference's, and gives whether the kernel served the call."""
    got = quietly(native.kernels[name], *args)
    with native.flags(enabled=False):
        want = quietly(getattr(kernels, name), *args)
    if got is not NotImplemented:
        assert got.dtype == want.dtype
        np.testing.assert_array_equal(got.astype(float), want.astype(float), strict=True)
    return got is not NotImplemented


def with_ties(seed, shape):
    x = scrambled(seed, *shape)
    x[...] = np.round(4 * x)
    for k, value in enumerate([*SPECIAL, -0.0] if seed % 2 else ()):
        x.flat[(seed + 5 * k) % x.size] = value
    return x


@given(seeds, shapes, st.booleans(), st.sampled_from([1, 3, 1000]))
@example(1, [2, 3000], True, 40)
def test_ranking_is_stable_and_puts_nan_last(build, seed, shape, descending, count):
    x = with_ties(seed, shape)
    for axis, size in enumerate(shape):
        assert agree("first_in_order", x, axis, descending, min(count, size))


@given(seeds, shapes, st.booleans())
def test_the_first_extreme_or_nan_is_found(build, seed, shape, largest):
    x = np.ascontiguousarray(with_ties(seed, [*shape, 3]))
    assert all(agree("extreme_positions", x, axis, largest) for axis in range(len(shape)))


@given(seeds, shapes, st.sampled_from(["cumsum", "cumprod"]))
def test_scans(build, seed, shape, method):
    x = scrambled(seed, *shape)
    assert all(agree("running", x, method, axis) for axis in range(len(shape)))


@given(seeds, shapes, st.sampled_from([np.float16, np.float32, np.int64]))
def test_gathering_with_indices_that_broadcast(build, seed, shape, dtype):
    rng, x = np.random.default_rng(seed), (9 * scrambled(seed, *shape)).astype(dtype)
    forms = [(5, 600), (5, 1), (1, 600), (1, 1)]
    index = tuple(rng.integers(-n, n, forms[rng.integers(4)]) for n in shape)
    assert agree("take_at", x, index)
    for wrong in (shape[0], -shape[0] - 1):
        index[0].flat[-1] = wrong
        assert build.take_at(x, index) is NotImplemented


@pytest.mark.parametrize("size", [1, 5, 64])
@pytest.mark.parametrize("wrong", [-4, 3, np.iinfo(np.int64).min, np.iinfo(np.int64).max])
def test_an_index_out_of_range_is_left_to_the_reference(build, size, wrong):
    index = np.resize([-3, 2], size)
    assert build.checked_index(index, -3, 3, "") is index
    index[-1] = wrong
    assert build.checked_index(index, -3, 3, "") is NotImplemented


@pytest.mark.parametrize("shape", [(40,), (3, 17), (2, 3, 50)])
def test_true_positions(build, shape):
    assert agree("true_positions", normal(0, *shape) > 0)


@pytest.mark.parametrize(("source", "target"), [*itertools.permutations(FLOATS, 2)])
def test_conversions_round_once(build, source, target):
    x = quietly((normal(0, 37, 101).astype(float) ** 9).astype, source)
    served = [agree("converted", view, target) for view in (x, x.T, x[::2, ::3])]
    assert all(served) or (source, target) == (np.float64, np.float16)
