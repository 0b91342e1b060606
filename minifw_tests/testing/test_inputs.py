"""The makers of test inputs."""

import numpy as np
import pytest

import minifw as fw
from minifw.testing import assert_close, distinct_values, non_contiguous


@pytest.mark.parametrize("shape", [(), (0, 3), (1,), (3, 4), (2000,)])
@pytest.mark.parametrize(("low", "high"), [(-2, 2), (0, 1e-3), (100, 1e4)])
def test_values_are_in_range_and_distinct(shape, low, high):
    values = distinct_values(*shape, low=low, high=high, seed=0)
    assert (values.shape, values.dtype) == (shape, np.float64)
    assert ((low < values) & (values < high)).all()
    assert np.unique(values).size == values.size


def test_a_few_dozen_values_stay_distinct_in_bfloat16():
    rounded = fw.tensor(distinct_values(48, seed=0)).bfloat16()
    assert len(set(rounded.tolist())) == 48


def test_values_keep_clear_of_kinks():
    values = distinct_values(500, kinks=[0.3], seed=0)
    assert abs(values[:, None] - [0.3, *np.arange(-2, 2.5, 0.5)]).min() > 0.04


def test_only_a_seed_repeats_the_values():
    assert (distinct_values(9, seed=1) == distinct_values(9, seed=1)).all()
    assert (distinct_values(9) != distinct_values(9)).any()


@pytest.mark.parametrize("options", [{"low": 1, "high": 1}, {"kinks": np.arange(-2, 2.1, 0.05)}])
def test_a_range_without_room_is_refused(options):
    with pytest.raises(ValueError, match="distinct_values"):
        distinct_values(3, **options)


@pytest.mark.parametrize("shape", [(), (0, 2), (3,), (2, 3), (2, 3, 4)])
@pytest.mark.parametrize("dtype", [fw.float32, fw.int64, fw.bool])
def test_non_contiguous_changes_only_the_layout(shape, dtype):
    x = fw.tensor(distinct_values(*shape, seed=0)).to(dtype)
    strided = non_contiguous(x)
    assert_close(strided, x, rtol=0, atol=0)
    assert strided.is_contiguous() == (x.numel() < 2)


def test_non_contiguous_gives_a_leaf_of_its_own():
    x = fw.ones(2, 3, requires_grad=True)
    strided = non_contiguous(2 * x)
    strided.sum().backward()
    assert x.grad is None
    assert_close(strided.grad, fw.ones(2, 3))
