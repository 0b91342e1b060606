"""Making tensors, and `out=`."""

import numpy as np
import pytest

import minifw
from minifw_tests.comparing import assert_agree, dtype_name

MADE = [
    (lambda fw: fw.tensor([1, 2.5]), "float32", [1, 2.5]),
    (lambda fw: fw.tensor([[True], [2]]), "int64", [[1], [2]]),
    (lambda fw: fw.tensor([np.float64(1), 2]), "float64", [1, 2]),
    (lambda fw: fw.tensor([fw.tensor(1), fw.tensor(2.0)]), "float32", [1, 2]),
    (lambda fw: fw.tensor([-1, 3], dtype=fw.uint8), "uint8", [255, 3]),
    (lambda fw: fw.tensor([]), "float32", []),
    (lambda fw: fw.as_tensor(np.ones(1, np.uint16), dtype=fw.int32), "int32", [1]),
    (lambda fw: fw.Tensor([1, 2]), "float32", [1, 2]),
    (lambda fw: fw.zeros(()), "float32", 0),
    (lambda fw: fw.ones(size=(1, 2), dtype=fw.bfloat16), "bfloat16", [[1, 1]]),
    (lambda fw: fw.full((), True), "bool", True),
    (lambda fw: fw.full_like(fw.arange(2), 2.7), "int64", [2, 2]),
    (lambda fw: fw.ones(1).half().new_full((), 3), "float16", 3),
    (lambda fw: fw.arange(5, 0, -2), "int64", [5, 3, 1]),
    (lambda fw: fw.arange(0, 1, 0.25), "float32", [0, 0.25, 0.5, 0.75]),
    (lambda fw: fw.arange(-2.5, 3, 1.5, dtype=fw.int32), "int32", [-2, -1, 0, 1]),
    (lambda fw: fw.linspace(0, 10, 4, dtype=fw.int64), "int64", [0, 3, 6, 10]),
    (lambda fw: fw.eye(1, 2), "float32", [[1, 0]]),
    (lambda fw: fw.ones(2, out=fw.empty(0, dtype=fw.int8)), "int8", [1, 1]),
    (lambda fw: fw.add(fw.ones(1), 2, out=fw.empty(1).double()), "float64", [3]),
]

REFUSED = [
    (lambda fw: fw.tensor([300], dtype=fw.uint8), RuntimeError),
    (lambda fw: fw.tensor([[1], [1, 2]]), ValueError),
    (lambda fw: fw.tensor([1], requires_grad=True), RuntimeError),
    (lambda fw: fw.tensor([fw.arange(2), fw.arange(2)]), TypeError),
    (lambda fw: fw.tensor(np.array(["1"]), dtype=fw.float32), TypeError),
    (lambda fw: fw.zeros(), TypeError),
    (lambda fw: fw.zeros(-1), RuntimeError),
    (lambda fw: fw.zeros(2, dtype=np.float32), TypeError),
    (lambda fw: fw.zeros(2, colour=1), TypeError),
    (lambda fw: fw.full_like(fw.ones(1), None), TypeError),
    (lambda fw: fw.ones(1).new_full((1,), None), TypeError),
    (lambda fw: fw.arange(), TypeError),
    (lambda fw: fw.arange(5, 0), RuntimeError),
    (lambda fw: fw.arange(0, 3, 0.5, dtype=fw.int64), ValueError),
    (lambda fw: fw.zeros(2, dtype=fw.int64, out=fw.zeros(2)), RuntimeError),
    (lambda fw: fw.add(fw.ones(2), 1, out=fw.arange(2)), RuntimeError),
    (lambda fw: fw.add(fw.ones(2, requires_grad=True), 1, out=fw.ones(2)), RuntimeError),
]


@pytest.mark.parametrize(("make", "dtype", "values"), MADE)
def test_dtype_and_values(make, dtype, values):
    made = make(minifw)
    assert (dtype_name(made), made.tolist()) == (dtype, values)


@pytest.mark.parametrize(("make", "error"), REFUSED)
def test_bad_arguments(make, error):
    with pytest.raises(error):
        make(minifw)


def test_pytorch_makes_and_refuses_the_same(torch):
    assert_agree(torch, lambda fw: [make(fw) for make, _, _ in MADE])
    for make, error in REFUSED:
        with pytest.raises(error):
            make(torch)


def test_tensor_copies_and_as_tensor_shares():
    array = np.zeros(1)
    copied, shared = minifw.tensor(array), minifw.as_tensor(array)
    array[0] = 1
    assert (copied.item(), shared.item()) == (0, 1)


def test_like_keeps_the_order_of_axes():
    assert minifw.zeros_like(minifw.ones(2, 3).T).stride() == (1, 3)


def test_out_is_returned_and_may_be_a_view_of_an_operand():
    x = minifw.arange(4.0)
    out = x[1:]
    assert minifw.mul(x[:-1], 2, out=out) is out
    assert x.tolist() == [0, 0, 2, 4]
