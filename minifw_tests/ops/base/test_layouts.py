"""Elementwise ops keep their input's order in memory, and read and write inside padded buffers."""

import itertools
import tracemalloc

import numpy as np
import pytest

import minifw as fw
from minifw.nn import functional as F
from minifw.testing import OpTest, assert_close, distinct_values

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
INTERIOR = np.s_[:, 1:-1, 2:-2, 1:-3]


def laid_out(x, order):
    """The same values, with the axes in memory in that order."""
    return x.permute(order).contiguous().permute(np.argsort(order).tolist())


@pytest.mark.parametrize("device", DEVICES)
def test_the_result_has_the_first_operands_stride_order(device, kernel_set):
    plain = fw.rand(2, 3, 4, 5).to(device)
    for order in itertools.permutations(range(4)):
        x = laid_out(plain, order)
        for op in (fw.tanh, F.relu, lambda x: 2 * x, lambda x: x + plain, lambda x: x > plain[0]):
            assert op(x).stride() == x.stride()
            assert_close(op(x), op(plain))
        assert (plain * x).is_contiguous()


class TestActivationBetweenPaddedBuffers(OpTest):
    inputs = {"buffer": distinct_values(2, 4, 6, 6)}
    skip_gradient = "out= is not differentiable"

    @staticmethod
    def op(buffer):
        result = fw.full_like(buffer, 7)
        fw.tanh(buffer[INTERIOR], out=result[INTERIOR])
        return result

    @staticmethod
    def reference(buffer):
        result = np.full_like(buffer, 7)
        result[INTERIOR] = np.tanh(buffer[INTERIOR])
        return result


class TestReadingAPaddedBufferWithTheBatchInnermost(OpTest):
    inputs = {"buffer": distinct_values(2, 4, 6, 6)}
    op = staticmethod(lambda buffer: laid_out(buffer, (1, 2, 3, 0))[INTERIOR].tanh() * 2)
    reference = staticmethod(lambda buffer: np.tanh(buffer[INTERIOR]) * 2)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1), (1, 2, 3, 0)])
@pytest.mark.parametrize(
    "op",
    [
        fw.tanh,
        fw.exp,
        lambda x, **out: fw.add(x, x[0, :, :1], alpha=2, **out),
        lambda x, **out: fw.maximum(x, fw.tensor(0.5, dtype=fw.float64), **out),
        lambda x, **out: F.activation(
            x, "leaky_relu", fw.rand(1).new_full((x.shape[1],), 0.3), **out
        ),
    ],
)
def test_out_fills_an_interior_without_a_full_size_temporary(op, order, kernel_set):
    source = laid_out(fw.randn(7, 35, 71, 69), order)[INTERIOR]
    buffer, expected = laid_out(fw.zeros(7, 35, 71, 69), order), fw.zeros(7, 35, 71, 69)
    expected[INTERIOR] = op(source)
    tracemalloc.start()
    op(source, out=buffer[INTERIOR])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < source.numel()  # a quarter of its bytes
    assert_close(buffer, expected)


def test_out_may_overlap_the_operands():
    x = fw.arange(100_001.0)
    expected = x[:-1] * x[1]
    assert_close(fw.mul(x[:-1], x[1], out=x[1:]), expected)
    assert_close(fw.add(x[1:], x[5], out=x[1:]), expected + expected[4])


def test_where_and_the_in_place_functions_write_into_a_view():
    x, buffer = fw.randn(300, 200), fw.zeros(300, 202)
    fw.neg_(fw.where(x > 0, x, 0.0, out=buffer[:, 1:-1]))
    assert_close(buffer, F.pad(-x.relu(), (1, 1)))
