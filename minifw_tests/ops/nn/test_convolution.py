"""Convolution and pooling: integers, layouts, special values, and what is refused."""

import numpy as np
import pytest

import minifw as fw
from minifw.backends.reference import convolution as reference
from minifw.nn import functional as F
from minifw.testing import OpTest, assert_close


def integers(dtype, *shape, low=None, high=None):
    limits = np.iinfo(dtype)
    rng = np.random.default_rng(shape)
    return rng.integers(low or limits.min, high or limits.max, shape, dtype, endpoint=True)


def plain_loop(
    x, weight, bias=None, stride=1, padding=((0, 0), (0, 0)), dilation=1, groups=1,
    negative_slope=0.0, out_dtype=fw.int32,
):  # fmt: skip
    """`conv2d_relu` in Python's unbounded integers."""
    x, weight = np.pad(x, [(0, 0), (0, 0), *padding]).astype(object), weight.astype(object)
    outs, ins, *taps = weight.shape
    height, width = (dilation * (count - 1) + 1 for count in taps)
    size = ((x.shape[2] - height) // stride + 1, (x.shape[3] - width) // stride + 1)
    result, limits = np.zeros((len(x), outs, *size), np.int64), np.iinfo(out_dtype._numpy)
    for image, out, row, column in np.ndindex(result.shape):
        patch = x[image, out * groups // outs * ins :, row * stride :, column * stride :]
        total = (patch[:ins, :height:dilation, :width:dilation] * weight[out]).sum()
        total += 0 if bias is None else int(bias[out])
        total = total if total > 0 else int(total * negative_slope)
        result[image, out, row, column] = min(max(total, limits.min), limits.max)
    return result


class TestUint8Convolution(OpTest):
    op = staticmethod(F.conv2d_relu)
    reference = staticmethod(plain_loop)
    inputs = {
        "input": integers(np.uint8, 2, 6, 5, 6),
        "weight": integers(np.int8, 6, 3, 3, 2),
        "bias": integers(np.int32, 6, low=-9999, high=9999),
    }
    attrs = {"stride": 2, "padding": ((2, 0), (0, 1)), "dilation": 2, "groups": 2}

    def test_dtype(self):
        result = self.call(*self.make_inputs(self.variant).values())
        assert result.dtype is self.attrs.get("out_dtype", fw.int32)


class TestSlopeIsTruncatedTowardZero(TestUint8Convolution):
    inputs = {**TestUint8Convolution.inputs, "input": integers(np.int8, 2, 3, 5, 6)}
    attrs = {"negative_slope": 0.3}


class TestSaturatesToInt8(TestSlopeIsTruncatedTowardZero):
    attrs = {"negative_slope": 0.01, "out_dtype": fw.int8}


class TestNegativeSlopeSaturatesToUint8(TestSlopeIsTruncatedTowardZero):
    attrs = {"negative_slope": -0.01, "out_dtype": fw.uint8}


class TestSumsBeyondFloat32(TestUint8Convolution):
    inputs = {
        "input": integers(np.uint8, 1, 2 * 301, 3, 4, low=250),
        "weight": integers(np.int8, 2, 301, 3, 3, low=120),
    }
    attrs = {"groups": 2}

    def test_the_sums_are_that_large(self):
        assert plain_loop(*self.inputs.values(), **self.attrs).min() > 2**26


class TestInt16SumsBeyondInt32(TestUint8Convolution):
    """Positive sums saturate, and the slope brings negative ones back into range."""

    inputs = {
        "input": integers(np.int16, 2, 37, 4, 4),
        "weight": integers(np.int16, 5, 37, 3, 3),
        "bias": integers(np.int32, 5),
    }
    attrs = {"negative_slope": 0.125}


class TestChannelsThatDoNotMatchTheGroups(OpTest):
    op = staticmethod(F.conv2d_relu)
    inputs = {"input": np.ones((1, 3, 4, 4)), "weight": np.ones((2, 2, 3, 3))}
    attrs = {"groups": 2}
    error = (RuntimeError, r"conv2d_relu: input \[1, 3, 4, 4\] has 3 channels.* takes 4")


class TestKernelLargerThanThePaddedInput(TestChannelsThatDoNotMatchTheGroups):
    inputs = {"input": np.ones((1, 2, 1, 4)), "weight": np.ones((2, 2, 3, 3))}
    attrs = {"padding": ((0, 1), (0, 0))}
    error = (RuntimeError, r"conv2d_relu: kernel size \[3, 3\].* padded input size \[2, 4\]")


def test_a_window_too_large_for_float64_is_summed_in_int64(monkeypatch):
    monkeypatch.setattr(reference, "_EXACT_BITS", ((np.float64, 32), (np.int64, 62)))
    x, weight, _ = TestInt16SumsBeyondInt32.inputs.values()
    result = F.conv2d_relu(fw.tensor(x), fw.tensor(weight), negative_slope=0.125)
    assert result.tolist() == plain_loop(x, weight, negative_slope=0.125).tolist()


def ones(*shape, dtype=fw.float32):
    return fw.ones(shape, dtype=dtype)


X, W = ones(1, 2, 4, 4), ones(2, 2, 3, 3)
X8, W8 = X.to(fw.uint8), W.to(fw.int8)


@pytest.mark.parametrize(
    "op",
    [
        lambda x: F.conv2d_relu(x, W),
        lambda x: F.conv2d_relu(x.to(fw.uint8), W8),
        lambda x: F.conv2d_relu(x.to(fw.uint8), W8, negative_slope=0.5),
        lambda x: F.conv_transpose2d(x, W, ones(2)),
        lambda x: F.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
        lambda x: F.adaptive_avg_pool2d(x, 3),
        lambda x: F.adaptive_max_pool2d(x, 3),
    ],
)
@pytest.mark.parametrize("format", [fw.contiguous_format, fw.channels_last])
def test_the_memory_format_is_kept(op, format):
    x = fw.arange(64.0).reshape(2, 2, 4, 4)
    result = op(x.contiguous(format))
    assert result.is_contiguous(format)
    assert_close(result, op(x))


@pytest.mark.parametrize("dtype", [fw.float32, fw.float64])
def test_the_fused_relu_keeps_nan_and_clears_minus_infinity(dtype):
    x = fw.tensor([[[fw.nan, -fw.inf, fw.inf, -1]]], dtype=dtype)
    result = F.conv2d_relu(x, ones(1, 1, 1, 1, dtype=dtype))
    np.testing.assert_array_equal(result.numpy(), [[[np.nan, 0, np.inf, 0]]])


def test_an_infinity_stays_in_its_own_bins():
    x = fw.tensor([[1, fw.inf, 2, 4, 6]])
    assert F.adaptive_avg_pool1d(x, 3).tolist() == [[fw.inf, fw.inf, 5]]


def test_adaptive_max_pool_gives_the_first_position_of_a_tie():
    x = fw.tensor([[[0.0, 7, 7], [7, 1, 0], [2, 3, 9]]])
    assert F.adaptive_max_pool2d(x, 2, return_indices=True)[1].tolist() == [[[1, 1], [3, 8]]]


def test_a_size_of_none_is_kept_and_zero_is_empty():
    assert F.adaptive_avg_pool2d(X, (None, 0)).shape == (1, 2, 4, 0)
    assert F.adaptive_max_pool2d(X, (0, None)).shape == (1, 2, 0, 4)


def test_the_columns_of_unfold_do_not_overlap():
    columns = F.unfold(fw.zeros(1, 1, 3, 1), (2, 1))
    columns[0, 0] = 1
    assert columns.tolist() == [[[1, 1], [0, 0]]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: F.conv1d(X, W), r"conv1d: expected a 2D .* \[1, 2, 4, 4\]"),
        (lambda: F.conv2d(X, W, ones(3)), r"conv2d: .* needs bias \[2\], not \[3\]"),
        (lambda: F.conv2d(X, W, padding=((1, 1),)), "pair for each of 2 axes"),
        (lambda: F.conv2d(X, W, padding=((1, -1), (0, 0))), r"at least 0, but is \(1, -1\)"),
        (lambda: F.conv_transpose2d(X, W, output_padding=1), r"output_padding \[1, 1\] must be"),
        (lambda: F.conv_transpose2d(X, W, padding=3), r"output of size \[0, 0\]"),
        (lambda: F.conv2d_relu(X, W8), "input is float32, weight is int8"),
        (lambda: F.conv2d_relu(X, W, out_dtype=fw.int8), "float32 input keeps its dtype"),
        (lambda: F.conv2d_relu(X8, W.to(fw.uint8)), "input is uint8 and weight is uint8"),
        (lambda: F.conv2d_relu(X8, W8, ones(2)), "needs an int32 bias, not float32"),
        (lambda: F.conv2d_relu(X8, W8, out_dtype=fw.int64), "int32, uint8 or int8, not"),
        (lambda: F.conv2d_relu(X8, W8, negative_slope=fw.nan), "must be finite"),
        (lambda: F.unfold(X, 5), r"unfold: kernel size \[5, 5\]"),
        (lambda: F.fold(ones(1, 4, 5), 3, 2), r"must end in \[channels \* 4, 4\]"),
        (lambda: F.avg_pool2d(X, 2, padding=2), "more than half of kernel size"),
        (lambda: F.avg_pool2d(X, 2, divisor_override=0), "must not be zero"),
        (lambda: F.adaptive_avg_pool2d(X, (1, 2, 3)), "must have 2 items"),
        (lambda: F.adaptive_max_pool2d(X, -1), "at least 0, but is -1"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()
