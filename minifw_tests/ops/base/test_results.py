"""What belongs to the caller: results, masks that were passed in, and `out`."""

import contextlib

import pytest

import minifw as fw
from minifw import nn
from minifw.nn import functional as F


@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell, nn.RNNCell, nn.LSTM, nn.GRU])
@pytest.mark.parametrize("batch", [(), (2,)])
def test_a_recurrent_state_may_be_detached_and_written_to(kind, batch, kernel_set):
    layer, weight = kind(3, 2), fw.ones(1, requires_grad=True)
    x = fw.randn(*[4] * isinstance(layer, nn.RNNBase), *batch, 3)
    for result in fw.autograd.graph.tensors_in(layer(x)):
        assert not result.detach_().requires_grad
    with fw.no_grad():
        results = fw.autograd.graph.tensors_in(layer(x))
    sum(result.add_(weight).sum() for result in results).backward()
    assert weight.grad == sum(result.numel() for result in results)


@pytest.mark.parametrize("block", [fw.no_grad, fw.inference_mode])
def test_a_view_taken_without_recording_is_refused_after_a_recorded_write(block):
    hidden = fw.ones(2, requires_grad=True) * 1
    with block():
        flat = hidden.view(-1)
    hidden.mul_(2)
    assert flat.detach().tolist() == [2, 2]
    with pytest.raises(RuntimeError, match="under no_grad, and its base has since been modified"):
        flat * hidden


def test_a_bool_mask_may_be_updated_before_backward(kernel_set):
    def gradient(copy):
        q, allowed, total = fw.eye(4)[None].requires_grad_(), fw.ones(4, 4, dtype=fw.bool), 0
        for step in range(3):
            total += F.scaled_dot_product_attention(q, q, q, copy(allowed)).square().sum()
            allowed[:, step] = False
        return fw.autograd.grad(total, q)

    fw.testing.assert_close(gradient(lambda mask: mask[None]), gradient(fw.clone))


def test_an_out_of_another_shape_stays_on_its_memory_if_that_has_room():
    base = fw.zeros(6)
    for out, expected in ((base.view(2, 3), [2, 2, 2, 0, 0, 0]), (base[5:], [2, 2, 2, 0, 0, 0])):
        with pytest.warns(UserWarning, match="resized"):
            assert fw.sum(fw.ones(2, 3), 0, out=out).tolist() == [2, 2, 2]
        assert base.tolist() == expected


@pytest.mark.parametrize("block", [contextlib.nullcontext, fw.inference_mode])
def test_large_half_results_are_the_same_piece_by_piece(block):
    with block():
        x = fw.randn(1100, 1000).bfloat16().T
        for op in (fw.exp, lambda x: x * x[0], lambda x: x.softmax(0), lambda x: x.isclose(x[0])):
            result, whole = op(x), op(x.float())
            assert result.equal(whole.to(result.dtype))
            assert result.dtype is (fw.bool if whole.dtype is fw.bool else fw.bfloat16)
        assert (x + 1).stride() == x.stride()
        fw.testing.assert_close(x.mean(1), x.float().mean(1).bfloat16())
