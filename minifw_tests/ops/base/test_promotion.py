"""The dtype of a result, and the precision in which half types compute."""

import itertools
import operator

import numpy as np
import pytest

import minifw
from minifw_tests.comparing import DTYPES, assert_agree, dtype_name

SHAPES = [(2,), ()]
NUMBERS = [True, 3, 2.5, np.int8(3), np.int64(3), np.float32(2.5), np.float64(2.5)]
OPERATORS = [operator.add, operator.mul, operator.truediv, operator.lt, operator.eq]


def twos(fw, name, shape=(2,)):
    return fw.full(shape, 2).to(getattr(fw, name))


@pytest.mark.parametrize(
    ("first", "second", "with_axes", "second_0d"),
    [
        ("int64", "float16", "float16", "float16"),
        ("float16", "bfloat16", "float32", "float16"),
        ("uint8", "int8", "int16", "uint8"),
        ("float32", "float64", "float64", "float32"),
        ("int32", "float64", "float64", "float64"),
        ("bool", "int8", "int8", "int8"),
    ],
)
def test_two_tensors(first, second, with_axes, second_0d):
    assert dtype_name(twos(minifw, first) + twos(minifw, second)) == with_axes
    assert dtype_name(twos(minifw, first) + twos(minifw, second, ())) == second_0d


def test_a_number_counts_by_its_category_alone():
    assert (twos(minifw, "int8") + np.int64(1)).dtype is minifw.int8
    assert (twos(minifw, "int8") + np.float64(1)).dtype is minifw.float32
    assert (twos(minifw, "bfloat16") * 0.5).dtype is minifw.bfloat16
    assert (twos(minifw, "bool") + 1).dtype is minifw.int64
    assert (twos(minifw, "uint8") + 255).tolist() == [1, 1]


def test_the_default_dtype_decides_for_floats():
    minifw.set_default_dtype(minifw.float64)
    try:
        assert (minifw.arange(2) / 2).dtype is minifw.tensor(1.0).dtype is minifw.float64
    finally:
        minifw.set_default_dtype(minifw.float32)


@pytest.mark.parametrize("name", DTYPES)
def test_tensors_promote_as_in_pytorch(torch, name):
    def program(fw):
        return {
            case: case[0](twos(fw, name, case[1]), twos(fw, case[2], case[3]))
            for case in itertools.product(OPERATORS, SHAPES, DTYPES, SHAPES)
        }

    assert_agree(torch, program)


@pytest.mark.parametrize("name", DTYPES)
def test_numbers_promote_as_in_pytorch(torch, name):
    def program(fw):
        return [
            (op(twos(fw, name, shape), number).dtype.itemsize, op(number, twos(fw, name, shape)))
            for op, shape, number in itertools.product(OPERATORS, SHAPES, NUMBERS)
        ]

    assert_agree(torch, program)


@pytest.mark.parametrize("name", DTYPES)
def test_a_number_is_rounded_to_the_dtype_before_a_comparison(torch, name):
    assert_agree(torch, lambda fw: fw.tensor([0.1]).to(getattr(fw, name)) == 0.1)


@pytest.mark.parametrize("dtype", [minifw.float16, minifw.bfloat16])
def test_half_types_accumulate_in_float32(dtype):
    x = minifw.ones(4096, 2, dtype=dtype)  # a running half sum stalls at 2048 or at 256
    for total in (x.sum(0), x.cumsum(0)[-1], (x.T @ x)[0], x.mean(0) * 4096):
        assert total.dtype is dtype
        assert total.tolist() == [4096, 4096]


def test_a_factor_need_not_fit_in_float16():
    assert (minifw.tensor([2.0**-10]).half() * 2.0**20).item() == 1024
