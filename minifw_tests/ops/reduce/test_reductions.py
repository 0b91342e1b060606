"""Special values and refusals of the reductions, scans, quantiles and groupings."""

from math import inf, nan

import numpy as np
import pytest

import minifw as fw


def assert_values(tensor, expected):
    np.testing.assert_allclose(tensor.tolist(), expected, rtol=1e-6)


def test_products_have_exact_derivatives_at_zeros():
    for product in (fw.prod, lambda x: x.cumprod(0)[-1]):
        x = fw.tensor([0.0, 0.0, 0.0, 5.0], requires_grad=True)
        y = product(x)
        for position in range(3):
            y = fw.autograd.grad(y, x, create_graph=True)[0][position]
        assert y.item() == 5


def test_cumprod_gradient_survives_factors_whose_product_overflows():
    x = fw.tensor([1e-30, 1e30, 1e30, 1.0], requires_grad=True)
    x.cumprod(0)[0].backward()
    assert x.grad.tolist() == [1, 0, 0, 0]


def test_logcumsumexp_takes_huge_and_masked_values():
    x = fw.tensor([-inf, -inf, 1e4, 1e4], requires_grad=True)
    y = x.logcumsumexp(0)
    y[2:].sum().backward()
    assert_values(y, [-inf, -inf, 1e4, 1e4 + np.log(2)])
    assert_values(x.grad, [0, 0, 1.5, 0.5])


def test_running_extremes_take_the_last_tie_and_keep_nan():
    values, indices = fw.tensor([1, 1, 0, nan, 5, nan]).cummax(0)
    assert_values(values, [1, 1, 1, nan, nan, nan])
    assert indices.tolist() == [0, 1, 1, 3, 3, 5]


def test_nan_spreads_unless_the_op_skips_it():
    x = fw.tensor([[4, nan, 1, 2], [nan, nan, nan, nan]])
    assert_values(x.nansum(1), [7, 0])
    assert_values(x.nanmean(1), [7 / 3, nan])
    assert_values(x.nanmedian(1).values, [2, nan])
    assert_values(x.nanquantile(0.75, 1), [3, nan])
    assert_values(x.median(1).values, [nan, nan])
    assert x.median(1).indices.tolist() == [1, 0]
    assert_values(x.quantile(0.0, 1), [nan, nan])
    assert_values(fw.empty(0).median(), nan)


def test_elements_equal_to_the_median_share_its_gradient():
    x = fw.tensor([2.0, 1, 2, 3], requires_grad=True)
    x.median().backward()
    assert x.grad.tolist() == [0.5, 0, 0.5, 0]


def test_unique_groups_slices_and_keeps_nans_apart():
    x = fw.tensor([[1, 2], [0, 9], [1, 2], [1, 0]])
    found = x.unique(dim=0, return_inverse=True, return_counts=True)
    assert [t.tolist() for t in found] == [[[0, 9], [1, 0], [1, 2]], [2, 0, 2, 1], [1, 1, 2]]
    assert_values(fw.tensor([nan, 1, nan, 1]).unique(), [1, nan, nan])
    assert fw.tensor([3, 3, 1, 3]).unique_consecutive().tolist() == [3, 1, 3]


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("largest", [9, 2**31 - 1, 2**52 - 1, 2**52, 2**63 - 1])
def test_long_lanes_of_integers_are_sorted_stably(largest, descending):
    picks = np.random.default_rng(0).integers(0, 5, (2, 1500, 3))
    x = np.array([-largest, -1, 0, largest - 1, largest], "i4" if largest < 2**31 else "i8")[picks]
    order = fw.tensor(x).argsort(dim=1, descending=descending, stable=True)
    assert np.array_equal(order, np.argsort(-picks if descending else picks, 1, kind="stable"))


@pytest.mark.parametrize("keepdim", [False, True])
@pytest.mark.parametrize("axes", [(0,), (0, 1), (1,)])
def test_large_sums_in_float64(axes, keepdim):
    x = np.random.default_rng(0).standard_normal((70, 11, 9))
    x[3, 4, :2] = np.inf, np.nan
    found, expected = fw.tensor(x).sum(axes, keepdim), x.sum(axes, keepdims=keepdim)
    fw.testing.assert_close(found, fw.tensor(expected), rtol=0, atol=1e-13, equal_nan=True)


def test_bincount_sums_weights():
    bins = fw.bincount(fw.tensor([2, 0, 2], dtype=fw.uint8), fw.tensor([0.5, 1, 2]), minlength=4)
    assert (bins.tolist(), bins.dtype) == ([1, 0, 2.5, 0], fw.float32)


X, COUNTS = fw.ones(2, 3), fw.tensor([1, 2])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: X.prod(2), IndexError, "prod: dimension out of range"),
        (lambda: X.diff(-1), RuntimeError, "diff: .* order -1"),
        (lambda: X.diff(append=fw.ones(3, 1)), RuntimeError, r"diff: cannot join \[3, 1\]"),
        (lambda: X[:0].median(0), IndexError, "median: cannot reduce"),
        (lambda: X.kthvalue(4), RuntimeError, "kthvalue: k=4"),
        (lambda: X.quantile(1.5), RuntimeError, "quantile: q must be in .* 1.5"),
        (lambda: X.quantile(fw.tensor([nan])), RuntimeError, "quantile: q must be in"),
        (lambda: X.quantile(0.5, interpolation="cubic"), RuntimeError, "quantile: .*'cubic'"),
        (lambda: X[0].norm("nuc"), RuntimeError, "norm: 'nuc' needs 2 dims"),
        (lambda: (-COUNTS).bincount(), RuntimeError, "bincount: .* -2"),
        (lambda: COUNTS.bincount(X[0]), RuntimeError, r"bincount: weights \[3\]"),
        (lambda: fw.searchsorted(X, X.T), RuntimeError, r"searchsorted: .* \[3, 2\]"),
        (lambda: fw.searchsorted(COUNTS, 1, sorter=COUNTS), IndexError, "sorter index 2"),
        (lambda: fw.bucketize(X, X), RuntimeError, "bucketize: boundaries must be a vector"),
        (lambda: X.multinomial(4), RuntimeError, "multinomial: cannot draw 4 samples from 3"),
        (lambda: (X * 0).multinomial(1), RuntimeError, "multinomial: .* sums to 0"),
        (lambda: (X * nan).multinomial(2, True), RuntimeError, "multinomial: .* nan"),
        (lambda: fw.normal(X, -X), RuntimeError, "normal: .* std >= 0"),
        (lambda: fw.normal(X, X.T), RuntimeError, "normal: .* do not broadcast"),
        (lambda: fw.zeros(1, layout="sparse"), TypeError, "zeros: layout must be"),
    ],
)
def test_bad_arguments_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.cuda
def test_gpu_draws_only_what_has_weight_and_does_not_wait(watch):
    weights = fw.tensor([[0.0, 1, 0, 3]], device="cuda")
    with watch() as activity:
        drawn = [weights.multinomial(2), weights.multinomial(50, replacement=True)]
        exact = fw.normal(weights, weights * 0)
    assert not activity.copies_to_host
    assert [set(positions[0].tolist()) for positions in drawn] == [{1, 3}, {1, 3}]
    assert exact.tolist() == weights.tolist()
