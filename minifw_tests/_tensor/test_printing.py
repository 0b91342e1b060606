"""Tensors as text."""

import itertools
import math

import numpy as np
import pytest

import minifw
from minifw._tensor.printing import printoptions
from minifw_tests.comparing import DTYPES

SHAPES = [(), (0,), (0, 3), (1,), (11,), (30,), (2, 13), (2, 2, 3), (1001,), (7, 2, 80)]


def assert_same_text(torch, make):
    assert repr(make(minifw)).replace("minifw.", "torch.") == repr(make(torch))


def test_what_the_text_shows():
    x = minifw.tensor([[1.5, -2], [0, math.inf]], requires_grad=True)
    assert (
        repr(x) == "tensor([[ 1.5000, -2.0000],\n        [ 0.0000,     inf]], requires_grad=True)"
    )
    assert repr(x[0] * 2) == "tensor([ 3., -4.], grad_fn=<MulBackward0>)"
    assert repr(minifw.ones(1, dtype=minifw.int8)) == "tensor([1], dtype=minifw.int8)"
    assert repr(minifw.arange(2000)) == "tensor([   0,    1,    2,  ..., 1997, 1998, 1999])"


@pytest.mark.parametrize("name", DTYPES)
def test_the_text_is_pytorchs(torch, name):
    rng = np.random.default_rng(0)
    scales = [1, 1e-6, 300, 1e9] if "float" in name else [20]
    for shape, scale, whole in itertools.product(SHAPES, scales, [False, True]):
        values = np.asarray(rng.normal(size=shape) * scale, np.float32)
        values = np.asarray(values.round()) if whole else values
        assert_same_text(torch, lambda fw, v=values: fw.tensor(v).to(getattr(fw, name)))


@pytest.mark.parametrize("values", [[0.0, -0.0], [math.nan, 1], [-math.inf], [1e-5, math.nan, 0]])
def test_special_values(torch, values):
    assert_same_text(torch, lambda fw: fw.nn.Parameter(fw.tensor(values)))


@pytest.mark.parametrize(
    "options",
    [
        {"precision": 2},
        {"linewidth": 40},
        {"threshold": 5, "edgeitems": 1},
        {"sci_mode": True},
        {"sci_mode": False},
        {"profile": "short"},
    ],
)
def test_options(torch, options):
    def printed(fw, scale):
        fw.set_printoptions(**options)
        try:
            return repr(fw.arange(24.0).reshape(2, 12) ** 3 * scale)
        finally:
            fw.set_printoptions(profile="default")

    for scale in (1, 0.125):
        assert printed(minifw, scale) == printed(torch, scale)


def test_options_for_a_block_end_with_it():
    x = minifw.tensor([1e-5])
    with printoptions(precision=5, sci_mode=False):
        assert "0.00001" in repr(x)
    assert repr(x) == "tensor([1.0000e-05])"
