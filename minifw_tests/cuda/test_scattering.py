"""Writes at positions, for every arrangement of the indexed axes."""

import numpy as np
import pytest

import minifw as fw

ALL, ROW, GRID = slice(None), [2, 0, -2], [[0], [-1]]


@pytest.mark.cuda
@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize(
    "key", [(ROW,), (ALL, ROW), (ALL, GRID, ROW), (GRID, ALL, ROW), (ROW, ROW, ROW), (ALL, [])]
)
def test_assignment_and_the_gradient_of_reading_follow_numpy(key, turned):
    expected, x = np.zeros((3, 3, 3), np.float32), fw.zeros(3, 3, 3, device="cuda")
    values = np.arange(1, 1 + expected[key].size, dtype=np.float32).reshape(expected[key].shape)
    expected[key] = values
    x = x.permute(2, 0, 1)[::-1] if turned else x
    x[key] = fw.tensor(values, device="cuda")
    x.requires_grad_()[key].backward(x[key].detach())
    assert x.tolist() == x.grad.tolist() == expected.tolist()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("dtype", [fw.float64, fw.float16, fw.int64, fw.uint8], ids=str)
def test_added_values_broadcast_to_the_positions(dtype, device):
    x, values = fw.zeros(2, dtype=dtype, device=device), fw.tensor([1, 2, 4]).to(device, dtype)
    x.index_put_((fw.tensor([[0, 0, 0], [1, 1, 0]]),), values, accumulate=True)
    assert x.tolist() == [11, 3]
