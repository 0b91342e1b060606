"""The wrapper on cuBLAS."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minifw as fw
from minifw.core.dtypes import FLOATS
from minifw.testing import assert_close

pytestmark = pytest.mark.cuda


def small_whole_numbers(*shape):
    return fw.randint(-3, 4, shape).float()


VIEWS = [
    lambda x: x,
    lambda x: x.mT.contiguous().mT,
    lambda x: fw.cat([x, x], -1)[..., : x.shape[-1]],
    lambda x: fw.stack([x, x], -1)[..., 0],
    lambda x: x.flip(-1)[..., ::-1],
    lambda x: x.flip(0)[::-1],
    lambda x: x.transpose(0, 1).contiguous().transpose(0, 1),
]
sizes = st.integers(0, 4)
batches = st.sampled_from([(), (1,), (3,), (2, 3), (2, 1)])


@settings(max_examples=150)
@given(sizes, sizes, sizes, batches, batches, st.sampled_from(VIEWS), st.sampled_from(VIEWS))
def test_any_sizes_and_strides(rows, depth, columns, left, right, first_view, second_view):
    a, b = small_whole_numbers(*left, rows, depth), small_whole_numbers(*right, depth, columns)
    assert_close((first_view(a.cuda()) @ second_view(b.cuda())).cpu(), a @ b, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_transposed_strided_and_broadcast_batches_are_not_copied(dtype, watch):
    a, b = small_whole_numbers(2, 3, 5, 8).to(dtype), small_whole_numbers(1, 6, 5).to(dtype)
    left, right = a.cuda()[..., :4].mT, b.cuda().mT
    with watch() as activity:
        product = left @ right
    assert activity.launches == ["gemm"]
    assert_close(product.cpu(), a[..., :4].mT @ b.mT)


@pytest.mark.parametrize("dtype", [fw.float16, fw.bfloat16], ids=str)
def test_half_types_accumulate_in_float32(dtype):
    ones = fw.from_numpy(np.ones((2, 1, 4096), np.float32)).to(dtype).cuda()
    assert (ones @ ones.mT).flatten().tolist() == [4096, 4096]
    assert ones.sum(2).flatten().tolist() == [4096, 4096]


@pytest.mark.parametrize("dtype", [fw.float16, fw.bfloat16], ids=str)
def test_no_partial_sum_is_rounded_to_a_half_type(dtype):
    terms = fw.tensor([[4096, 1, -4096, 0]], dtype=dtype, device="cuda")
    assert (terms @ fw.ones_like(terms).T).item() == 1
