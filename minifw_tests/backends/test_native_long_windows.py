"""Rows that are cut into segments, volumes that are cut into slabs, and very large windows."""

from functools import partial

import numpy as np
import pytest

import minifw as fw
from minifw.nn import functional as F
from minifw_tests.backends.checking import check_through, normal, scrambled

pytestmark = pytest.mark.usefixtures("build")
CONVOLUTIONS = ["convolve", "convolve_input_gradient", "convolve_weight_gradient"]


@pytest.mark.parametrize(("outs", "groups"), [(3, 3), (2, 1)])
@pytest.mark.parametrize(
    ("size", "taps", "stride", "padding", "dilation"),
    [
        ((20011,), (5,), 1, 2, 1),
        ((20011,), (4,), 3, 0, 7),
        ((30011,), (2,), 5, 1, 1),  # gaps between the windows
        ((900,), (3,), 1, 20000, 2),  # segments that lie wholly in the padding
        ((900,), (3,), 2, 20000, 2),
        ((6, 9001), (3, 3), (2, 1), 1, 1),
        ((90001,), (70001,), 7000, 5, 1),  # large windows
        ((70500,), (3,), 1, 9, 35000),
        ((300, 310), (130, 140), (20, 50), 3, 2),
    ],
)
def test_convolution(size, taps, stride, padding, dilation, outs, groups):
    function = partial(
        F.conv1d if len(size) == 1 else F.conv2d,
        **dict(stride=stride, padding=padding, dilation=dilation, groups=groups),
    )
    operands = scrambled(groups, 2, 3, *size), normal(1, outs, 3 // groups, *taps), normal(2, outs)
    check_through(function, *operands, served_by=CONVOLUTIONS, tolerance=2e-5)


@pytest.mark.parametrize(
    ("stride", "padding", "dilation"), [(1, 1, 1), (2, 0, 2), (1, (40, 0, 0), 1)]
)
def test_convolution_of_volumes(stride, padding, dilation):
    function = partial(F.conv3d, stride=stride, padding=padding, dilation=dilation)
    operands = normal(0, 2, 2, 45, 128, 128), normal(1, 2, 2, 3, 1, 2)
    check_through(function, *operands, served_by=CONVOLUTIONS, tolerance=2e-5)


@pytest.mark.parametrize(
    ("size", "settings"),
    [((20011,), (5, 1, 2)), ((20011,), (3, 4, 1)), ((5, 9001), (3, 2, 1)), ((300, 320), (260, 20))],
)
def test_pooling(size, settings):
    x = scrambled(0, 1, 3, *size)
    largest, mean = (getattr(F, f"{kind}_pool{len(size)}d") for kind in ("max", "avg"))
    check_through(lambda x: largest(x, *settings), x, served_by=["max_pool"])
    check_through(lambda x: mean(x, *settings, True, False), x, served_by=["sum_pool", "spread"])


@pytest.mark.parametrize(("size", "counts"), [((50,), 7), ((9, 4), (4, 7)), ((5, 6, 7), (2, 3, 4))])
def test_uneven_bins(size, counts):
    x = scrambled(0, 2, 3, *size)
    largest, mean = (getattr(F, f"adaptive_{kind}_pool{len(size)}d") for kind in ("max", "avg"))
    check_through(lambda x: largest(x, counts), x, served_by=["bin_maxima"])
    check_through(lambda x: mean(x, counts), x, served_by=["bin_means", "bin_means_gradients"])


@pytest.mark.parametrize("stride", [1, 2])
def test_an_infinite_weight_reaches_only_the_elements_that_it_meets(stride):
    x, weight = fw.ones(1, 3, 7, 7, requires_grad=True), fw.ones(3, 1, 3, 3)
    weight[1, 0, 0, 0] = np.inf
    F.conv2d(x, weight, stride=stride, groups=3).sum().backward()
    met = fw.zeros(x.shape, dtype=fw.bool)
    met[0, 1, :5:stride, :5:stride] = True
    assert fw.equal(x.grad.isposinf(), met)
    assert not x.grad.isnan().any()
