"""`GradScaler`, and training in mixed precision."""

import math

import pytest

import minifw as fw
from minifw import nn
from minifw.nn import functional as F
from minifw.testing import assert_close
from minifw_tests.comparing import assert_agree
from minifw_tests.cuda import models

on_each_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
)


def test_it_scales_skips_and_grows_as_pytorchs_does(torch):
    def program(t):
        weights = [t.ones(2, requires_grad=True) for _ in range(2)]
        optimizers = [t.optim.SGD([weight], 0.1) for weight in weights]
        scaler, history = t.amp.GradScaler("cpu", 1000.1, 3, 0.3, growth_interval=2), []
        for factor in (1, 2, 3, math.inf, 1, math.nan, 1, 1, 1):
            losses = scaler.scale([weights[0].sum() * factor, weights[1].square().sum()])
            t.autograd.backward(losses)
            scaler.unscale_(optimizers[1])
            t.nn.utils.clip_grad_norm_(weights[1], 1)
            for optimizer in optimizers:
                scaler.step(optimizer)
                optimizer.zero_grad()
            scaler.update()
            history.append([scaler.state_dict(), [weight.detach().clone() for weight in weights]])
        return history

    assert_agree(torch, program, 1e-6)


@on_each_device
@pytest.mark.parametrize("sparse", [False, True])
def test_a_step_with_an_overflow_is_skipped(device, sparse):
    table = nn.Embedding(3, 5000, sparse=sparse, device=device)
    optimizer, scaler = fw.optim.SGD(table.parameters(), 1), fw.GradScaler(device, 4)
    start, rows = table.weight.detach().clone(), fw.tensor([1, 1], device=device)
    for last, change, scale in ((math.inf, 0, 2), (1, -2, 2)):
        optimizer.zero_grad()
        factors = fw.tensor([1.0] * 4999 + [last], device=device)
        scaler.scale((table(rows) * factors).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        assert_close(table.weight[1], start[1] + change)
        assert scaler.get_scale() == scale


def test_calls_out_of_order_are_refused():
    weight = fw.ones(1, requires_grad=True)
    optimizer, scaler = fw.optim.SGD([weight], 1), fw.cpu.amp.GradScaler()
    with pytest.raises(RuntimeError, match="call step"):
        scaler.update()
    scaler.scale(weight).backward()
    with pytest.raises(RuntimeError, match="closure"):
        scaler.step(optimizer, closure=lambda: 0)
    scaler.unscale_(optimizer)
    with pytest.raises(RuntimeError, match=r"unscale_\(\) was already called"):
        scaler.unscale_(optimizer)
    scaler.step(optimizer)
    with pytest.raises(RuntimeError, match=r"step\(\) has already been called"):
        scaler.step(optimizer)
    assert weight.item() == 0
    half = fw.ones(1, dtype=fw.float16, requires_grad=True)
    half.backward()
    with pytest.raises(ValueError, match="FP16"):
        scaler.step(fw.optim.SGD([half], 1))


def test_its_state_survives_a_checkpoint_and_a_disabled_one_does_nothing(tmp_path):
    scaler, other = fw.GradScaler("cpu", growth_interval=7), fw.GradScaler("cpu")
    scaler.update(new_scale=fw.tensor(8.0))
    fw.save(scaler.state_dict(), tmp_path / "scaler.pt")
    other.load_state_dict(fw.load(tmp_path / "scaler.pt"))
    assert (other.get_scale(), other.get_growth_interval()) == (8, 7)
    off, x = fw.cuda.amp.GradScaler(enabled=False), fw.ones(1)
    assert (off.scale(x) is x, off.state_dict(), off.get_scale()) == (True, {}, 1)
    with pytest.raises(RuntimeError, match="empty"):
        other.load_state_dict(off.state_dict())


def train(kind, device, dtype, steps=12):
    model, x, labels = (part.to(device) for part in models.build(kind))
    optimizer, losses = fw.optim.AdamW(model.parameters(), 1e-2), []
    scaler = fw.GradScaler(device, 2**20, enabled=dtype is fw.float16)
    while len(losses) < steps:
        optimizer.zero_grad()
        with fw.autocast(device, dtype, enabled=dtype is not None):
            logits = model(x)
            loss = F.cross_entropy(logits, labels)
        assert (logits.dtype, loss.dtype) == (dtype or fw.float32, fw.float32)
        scaler.scale(loss).backward()
        scale = scaler.get_scale()
        scaler.step(optimizer)
        scaler.update()
        losses += [loss.item()] * (scaler.get_scale() == scale)
    assert dtype is not fw.float16 or scaler.get_scale() < 2**20  # it began by overflowing
    return losses


@on_each_device
@pytest.mark.parametrize("dtype", [fw.float16, fw.bfloat16], ids=str)
@pytest.mark.parametrize("kind", ["convnet", "gpt"])
def test_mixed_precision_trains_as_float32_does(kind, dtype, device):
    losses, exact = train(kind, device, dtype), train(kind, "cpu", None)
    assert losses[-1] < 0.7 * losses[0]
    assert_close(losses, exact, rtol=0, atol=0.01 if dtype is fw.float16 else 0.05)
