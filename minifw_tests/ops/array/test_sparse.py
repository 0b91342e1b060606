"""SelectedRows, and the embedding gradients that come as one."""

import copy
import operator
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minifw as fw
from minifw.core.dtypes import FLOATS
from minifw.nn import functional as F
from minifw.testing import OpTest, assert_close, distinct_values

numbers = st.sampled_from([-2.0, 0.0, 1.0, 3.0, 0.5, 1.0, 2.0, np.inf])


@st.composite
def selected(draw):
    rows = draw(st.lists(st.integers(0, 3), max_size=5))
    values = draw(st.lists(numbers, min_size=2 * len(rows), max_size=2 * len(rows)))
    return fw.SelectedRows(rows, fw.tensor(values).view(len(rows), 2), 4)


@st.composite
def dense(draw):
    shape = fw.Size(draw(st.sampled_from([(), (2,), (1, 2), (4, 1), (4, 2), (3, 4, 2)])))
    values = draw(st.lists(numbers, min_size=shape.numel(), max_size=shape.numel()))
    return fw.tensor(values).view(shape)


def whole(value):
    return value.to_dense() if hasattr(value, "to_dense") else value


@pytest.mark.parametrize("op", [operator.add, operator.sub, operator.mul])
@given(first=selected(), second=st.one_of(selected(), dense(), numbers))
def test_arithmetic_equals_the_dense_result(op, first, second):
    for x, y in ((first, second), (second, first)):
        assert_close(whole(op(x, y)), op(whole(x), whole(y)), equal_nan=True)


def test_repeats_add_up():
    sparse = fw.SelectedRows(range(3, -1, -2), fw.tensor([[1.0], [2.0]]), 5)
    sparse = sparse + fw.SelectedRows(np.array([3], np.int32), fw.tensor([[4.0]]), 5)
    assert (sparse.is_sparse, sparse.rows.dtype, sparse.shape) == (True, fw.int64, (5, 1))
    assert sparse.to_dense().flatten().tolist() == [0, 2, 0, 5, 0]
    merged = sparse.coalesce()
    assert (merged.rows.tolist(), merged.values.tolist(), merged.height) == ([1, 3], [[2], [5]], 5)


def test_it_requires_a_gradient_if_its_values_do():
    sparse = fw.SelectedRows([1], fw.ones(1, 2, requires_grad=True), 3)
    assert (sparse * 2).requires_grad
    assert not sparse.detach().requires_grad


def test_products_stay_sparse():
    x = fw.SelectedRows([7, 0, 4], fw.full((3, 2), 3.0), 100)
    for product, value in ((x * x, 9), (2 * x, 6), (fw.full((100, 2), 4.0) * x, 12)):
        assert (product.rows.tolist(), product.height) == ([7, 0, 4], 100)
        assert (product.values == value).all()
    assert (x * fw.SelectedRows([4, 9], fw.ones(2, 2), 100)).rows.tolist() == [4]


@pytest.mark.parametrize(
    ("rows", "error", "complaint"),
    [
        ([0, 3], IndexError, "row 3 is out of range for height 3"),
        ([-1, 0], IndexError, "row -1"),
        ([0], ValueError, "1 rows"),
        ([0.0, 1.0], TypeError, "integers"),
        ([[0, 1]], TypeError, "integers"),
    ],
)
def test_bad_rows_are_refused(rows, error, complaint):
    with pytest.raises(error, match=complaint):
        fw.SelectedRows(rows, fw.ones(2, 2), 3)


@pytest.mark.parametrize("op", [operator.add, operator.mul])
def test_unequal_heights_are_refused(op):
    with pytest.raises(ValueError, match="heights 3 and 4"):
        op(*(fw.SelectedRows([0], fw.ones(1, 2), height) for height in (3, 4)))


def scattered(rows, values):
    result = np.zeros((5, 2))
    np.add.at(result, rows, values)
    return result


class TestRowsTimesRows(OpTest):
    inputs = {"x": distinct_values(3, 2), "y": distinct_values(3, 2)}
    attrs = {"first": [0, 4, 2], "second": [0, 4, 2]}
    skip_empty = "the rows are fixed"

    @staticmethod
    def op(x, y, first, second):
        return (fw.SelectedRows(first, x, 5) * fw.SelectedRows(second, y, 5)).to_dense()

    @staticmethod
    def reference(x, y, first, second):
        return scattered(first, x) * scattered(second, y)


class TestRowsTimesOtherRows(TestRowsTimesRows):
    attrs = {"first": [1, 4, 1], "second": [4, 1, 3]}
    skip_vmap = "which rows are kept depends on the values"


class TestRowsTimesDense(TestRowsTimesRows):
    inputs = {"x": distinct_values(3, 2), "y": distinct_values(5, 1)}
    attrs = {"rows": [3, 0, 3]}
    op = staticmethod(lambda x, y, rows: (fw.SelectedRows(rows, x, 5) * y).coalesce().to_dense())
    reference = staticmethod(lambda x, y, rows: scattered(rows, x) * y)
    skip_vmap = "whether the product stays sparse depends on the factor's values"


class TestSparseEmbedding(OpTest):
    op = staticmethod(lambda weight, rows: F.embedding(rows, weight, sparse=True))
    reference = staticmethod(operator.getitem)
    inputs = {"weight": distinct_values(4, 3), "rows": np.array([[3, 0], [3, 3]])}
    dtypes = FLOATS
    skip_empty = "an empty table has no row to look up"


def lookup_gradient(sparse, **options):
    weight = fw.arange(10.0).view(5, 2).requires_grad_()
    for rows in ([[1, 1], [4, 0]], 3):
        F.embedding(fw.tensor(rows), weight, sparse=sparse, **options).square().sum().backward()
    return weight.grad


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0, 8, 0, 12, 16]),
        ({"padding_idx": -1}, [0, 8, 0, 12, 0]),
        ({"scale_grad_by_freq": True}, [0, 4, 0, 12, 16]),
    ],
)
def test_sparse_and_dense_gradients_agree_and_accumulate(options, expected):
    sparse, dense = lookup_gradient(True, **options), lookup_gradient(False, **options)
    assert isinstance(sparse, fw.SelectedRows)
    assert_close(copy.deepcopy(sparse).to_dense(), dense)
    assert dense[:, 0].tolist() == expected


def test_a_table_that_is_also_used_densely_gets_a_dense_gradient():
    weight, rows = fw.ones(3, 1, requires_grad=True), fw.tensor([1])
    (F.embedding(rows, weight, sparse=True).sum() + weight.sum()).backward()
    F.embedding(rows, weight, sparse=True).sum().backward()
    assert weight.grad.flatten().tolist() == [1, 3, 1]


def test_hooks_get_the_sparse_gradient():
    weight = fw.ones(3, 1, requires_grad=True)
    weight.register_hook(lambda grad: grad * 2)
    F.embedding(fw.tensor([1]), weight, sparse=True).sum().backward()
    assert (weight.grad.rows.tolist(), weight.grad.values.tolist()) == ([1], [[2]])


def test_a_sparse_step_needs_no_memory_that_grows_with_the_height():
    weight = fw.zeros(1_000_000, 8, requires_grad=True)
    optimizer = fw.optim.SGD([weight], lr=0.5)
    tracemalloc.start()
    for _ in range(2):
        optimizer.zero_grad(set_to_none=False)
        F.embedding(fw.tensor([5, 5, 7]), weight, sparse=True).sum().backward()
        optimizer.step()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500_000  # the table takes 32 MB
    assert weight[4:8, 0].tolist() == [0, -2, 0, -1]


def test_embedding_and_one_hot_refuse_bad_indices():
    with pytest.raises(IndexError, match="index -1 is out of bounds for 3 rows"):
        F.embedding(fw.tensor([-1]), fw.ones(3, 2))
    with pytest.raises(RuntimeError, match="label 3 is out of bounds for 3 classes"):
        F.one_hot(fw.tensor([3]), 3)
    assert F.one_hot(fw.tensor([2, 0])).tolist() == [[0, 0, 1], [1, 0, 0]]
