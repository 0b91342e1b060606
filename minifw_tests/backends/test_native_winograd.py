"""Winograd's kernel agrees with the definition, and its errors stay inside their windows."""

import numpy as np
import pytest

import minifw as fw
from minifw.backends import kernels, native
from minifw.backends.dispatch import quietly
from minifw.backends.window import Window
from minifw_tests.backends.checking import assert_near, check, normal, scrambled, widened

pytestmark = pytest.mark.usefixtures("build")
each_stride = pytest.mark.parametrize("stride", [1, 2])
each_format = pytest.mark.parametrize("format", [fw.contiguous_format, fw.channels_last])


def window_of(stride, before=(1, 1), after=(1, 1), dilation=(1, 1)):
    return Window((3, 3), (stride, stride), dilation, before, after)


def operands(window, batch=3, ins=64, outs=64, size=(23, 24), groups=1):
    x, weight = normal(0, batch, groups * ins, *size), normal(1, groups * outs, ins, 3, 3)
    return x, weight, normal(2, batch, groups * outs, *window.output_size(size))


def passes(x, weight, grad, window, groups=1, format=fw.contiguous_format):
    return [
        quietly(kernels.convolve, x, weight, None, window, groups, format),
        quietly(kernels.convolve_input_gradient, grad, weight, x.shape, window, groups, format),
        quietly(kernels.convolve_weight_gradient, grad, x, window, groups),
    ]


def direct(*arguments):
    with pytest.MonkeyPatch.context() as patch:  # `flags` would leave the build under test
        patch.setattr(native.windows, "allows_winograd", False)
        return passes(*arguments)


def exact(*arguments):
    with native.flags(enabled=False):
        return passes(*widened(arguments))


def assert_taken(build, are_direct):
    """With the widest vectors, the direct kernel is the faster for some of the gradients here."""
    assert not (are_direct[0] if build.__name__.endswith("avx512") else any(are_direct))


def are_same(results, others):
    return [np.array_equal(a, b, equal_nan=True) for a, b in zip(results, others, strict=True)]


@each_format
@pytest.mark.parametrize(
    ("window", "batch", "ins", "outs", "size", "groups"),
    [
        (window_of(1), 5, 29, 43, (13, 15), 1),
        (window_of(1), 1, 150, 141, (9, 11), 1),
        (window_of(1, (0, 0), (0, 0)), 2, 27, 30, (19, 12), 3),
        (window_of(1, (4, 0), (1, 3)), 1, 47, 79, (11, 14), 2),
        (window_of(1), 1, 31, 32, (4, 301), 1),
        (window_of(1, (2, 3), (2, 3), (2, 3)), 2, 45, 46, (19, 23), 2),
        (window_of(2), 3, 77, 79, (23, 27), 1),
        (window_of(2, (3, 1), (0, 2)), 2, 63, 64, (32, 30), 2),
        (window_of(2), 1, 143, 158, (24, 31), 1),
    ],
)
def test_all_passes_agree_with_the_definition(
    build, window, batch, ins, outs, size, groups, format
):
    x, weight, grad = operands(window, batch, ins, outs, size, groups)
    if format is fw.channels_last:
        x, grad = (np.moveaxis(np.moveaxis(a, 1, 3).copy(), 3, 1) for a in (x, grad))
    arguments = x, weight, grad, window, groups, format
    results = passes(*arguments)
    assert_taken(build, are_same(results, direct(*arguments)))
    assert all(are_same(results, passes(*arguments)))
    for got, want in zip(results, exact(*arguments), strict=True):
        assert_near(got, want)
    bias = normal(3, len(weight))
    check("convolve", scrambled(4, *x.shape), weight, bias, window, groups, format, 0.1)


@pytest.mark.parametrize("before", [(0, 0), (2, 1), (1, 0)])
def test_a_stride_of_2_with_even_padding(before):
    window = window_of(2, before)
    arguments = *operands(window, size=(32, 31)), window
    for got, want in zip(passes(*arguments), exact(*arguments), strict=True):
        assert_near(got, want)


def test_the_flag_and_by_definition_choose_the_direct_kernel():
    x, weight, _, window = arguments = *operands(window_of(1)), window_of(1)
    with native.flags():
        want = direct(*arguments)
        with native.flags(winograd=False):
            assert all(are_same(passes(*arguments), want))
        assert not any(are_same(passes(*arguments), want))
        y = kernels.convolve(x, weight, None, window, 1, fw.contiguous_format, 1.0, True)
    assert np.array_equal(y, want[0])


@each_stride
def test_whole_numbers_are_exact(stride):
    x, weight, grad = (np.ceil(abs(3 * a)) * np.sign(a) for a in operands(window_of(stride)))
    arguments = x, weight, grad, window_of(stride)
    assert all(are_same(passes(*arguments), exact(*arguments)))


@each_stride
@pytest.mark.parametrize("fill", [0, 1e20, 3e38, -np.inf, np.nan])
def test_a_fill_value_stays_in_its_windows(stride, fill):
    window = window_of(stride)
    x, weight, grad = operands(window)
    x[1, :, 5:12, 6:11] = grad[1, :, 3:7, 4:9] = fill
    arguments = x, weight, grad, window
    for got, want in zip(passes(*arguments)[:2], direct(*arguments)[:2], strict=True):
        ordinary = abs(want) < 1000
        assert_near(got[ordinary], want[ordinary])
        assert np.array_equal(got == 0, want == 0)
        np.testing.assert_array_equal(got[~np.isfinite(want)], want[~np.isfinite(want)])


@each_stride
@pytest.mark.parametrize("fill", [1e9, 1e30, np.inf, np.nan])
@pytest.mark.parametrize("outs", [slice(1), slice(None)])
def test_a_fill_value_reaches_only_the_taps_that_meet_it(stride, fill, outs):
    window = window_of(stride)
    x, weight, grad = operands(window)
    grad[0, :, -2:, -2:], grad[0, outs, -1, -1], x[0, 5, -2:, -1] = 0, 1, fill
    got, want = (run(x, weight, grad, window)[2] for run in (passes, direct))
    ordinary = abs(want) < 1000
    assert_near(got[ordinary], want[ordinary])
    np.testing.assert_allclose(got[~ordinary], want[~ordinary], rtol=1e-5)


@pytest.mark.parametrize(
    ("stride", "batch", "size"), [(1, 1, (16, 20)), (1, 3, (23, 24)), (2, 3, (23, 24))]
)
def test_a_zero_tap_takes_the_direct_kernel_but_a_zero_filter_does_not(build, stride, batch, size):
    window = window_of(stride)
    _, weight, _ = arrays = operands(window, batch, 125, 127, size)
    weight[7], weight[:, 9] = 0, 0
    assert_taken(build, are_same(passes(*arrays, window), direct(*arrays, window))[:2])
    weight[-1, -1, 2, 0] = 0
    assert all(are_same(passes(*arrays, window), direct(*arrays, window))[:2])


@each_format
@pytest.mark.parametrize("taps", [(1, 1), (2, 4), (3, 3)])
def test_the_direct_kernel_with_more_filters_than_places(taps, format):
    window = Window(taps, (2, 3), (1, 2), (1, 0), (0, 2))
    for batch, size in [(1, (19, 9)), (3, (6, 8))]:
        x, weight, bias = scrambled(0, batch, 139, *size), normal(1, 75, 139, *taps), normal(2, 75)
        check("convolve", x, weight, bias, window, 1, format, 0.1)
