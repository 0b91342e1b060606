"""The meta device, and the default device."""

import copy
import io
import threading
import tracemalloc

import pytest

import minifw as fw
from minifw import nn

MILLION = 10**6


def views(T):
    x = T.empty(4, 6, 8, device="meta")
    made = [
        *(x[1:, ::2], x.mT, x.mT.reshape(-1), x.view(T.int16), x[0].expand(3, 6, 8), x.mT.half()),
        *(x.unfold(1, 2, 2), x.as_strided((2, 2), (1, 3), 5), x.mT + 1, x[[0, 1], :, [1, 2]].int()),
        *(T.ones(2).to("meta"), T.tensor([1, 2], device="meta"), copy.deepcopy(x), x.sum()),
    ]
    facts = [(y.shape, y.stride(), y.storage_offset(), y.is_meta, y.is_cuda) for y in made]
    return facts, [repr(y).replace("minifw", "torch") for y in made], x.untyped_storage().nbytes()


def defaults(T):
    with T.device("meta"):
        made = [T.ones(1), T.arange(3), T.rand(2), T.tensor([1]), T.as_tensor([1]), T.eye(2)]
        made += [T.ones(1, device="cpu"), T.ones(1, device="cpu").new_ones(1), T.Tensor(2)]
        made += [T.randperm(3), T.linspace(0, 1, 3), T.nn.Linear(1, 1).weight, T.hann_window(4)]
        inside = T.get_default_device()
    return [str(device) for device in (*(x.device for x in made), inside, T.ones(1).device)]


@pytest.mark.parametrize("program", [views, defaults])
def test_it_agrees_with_pytorch(torch, program):
    assert program(fw) == program(torch)


@pytest.mark.parametrize(
    ("make", "shape", "expected"),
    [
        (lambda: nn.Linear(MILLION, MILLION), (8, MILLION), (8, MILLION)),
        (lambda: nn.Conv2d(512, 256, 3, 2), (64, 512, 513, 513), (64, 256, 256, 256)),
        (lambda: nn.ConvTranspose1d(64, 8, 4, 2), (64, 64, MILLION), (64, 8, 2 * MILLION + 2)),
        (lambda: nn.BatchNorm2d(512), (64, 512, 512, 512), None),
        (lambda: nn.GroupNorm(4, 512), (64, 512, 512, 512), None),
        (lambda: nn.RMSNorm(MILLION), (MILLION, MILLION), None),
        (lambda: nn.MaxPool2d(2), (64, 512, 512, 512), (64, 512, 256, 256)),
        (lambda: nn.AvgPool2d(2), (64, 512, 512, 512), (64, 512, 256, 256)),
        (lambda: nn.AdaptiveAvgPool2d(1), (64, 512, 512, 512), (64, 512, 1, 1)),
        (lambda: nn.Upsample(scale_factor=2), (64, 512, 256, 256), (64, 512, 512, 512)),
        (lambda: nn.TransformerEncoderLayer(8192, 64, 32768, 0.1, "gelu"), (8192, 32, 8192), None),
        (
            lambda: nn.Sequential(nn.SiLU(), nn.LogSoftmax(1), nn.Dropout()),
            (MILLION, MILLION),
            None,
        ),
    ],
)
def test_huge_layers_run_without_memory_or_random_numbers(make, shape, expected):
    state = fw.get_rng_state()
    tracemalloc.start()
    try:
        with fw.device("meta"):
            layer, x = make(), fw.randn(shape, requires_grad=True)
        (y := layer(x)).sum().backward()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (y.shape, x.grad.shape, y.is_meta) == (expected or shape, shape, True)
    assert peak < 20 * MILLION
    assert fw.get_rng_state().equal(state)


def test_large_tensors_are_ranked_and_multiplied():
    scores = fw.empty(1024, 50_000, device="meta")
    results = (*scores.topk(5), scores.argsort(0), scores.multinomial(3), scores.prod(1))
    assert [x.shape for x in results] == [(1024, 5), (1024, 5), scores.shape, (1024, 3), (1024,)]


def test_a_language_models_ends_run_at_full_size():
    with fw.device("meta"):
        table, tokens = nn.Embedding(MILLION, 4096), fw.randint(MILLION, (8, 4096))
    logits = table(tokens) @ table.weight.T
    nn.functional.cross_entropy(logits.flatten(0, 1), tokens.flatten()).backward()
    assert table.weight.grad.shape == (MILLION, 4096)


@pytest.mark.parametrize("name", [name for name in nn.init.__all__ if name.endswith("_")])
def test_initialisers_draw_nothing(name):
    state, weight = (
        fw.get_rng_state(),
        fw.empty([9] * (3 if name == "dirac_" else 2), device="meta"),
    )
    arguments = [0.5] if name in ("constant_", "sparse_") else []
    assert getattr(nn.init, name)(weight, *arguments) is weight
    assert fw.get_rng_state().equal(state)


@pytest.mark.parametrize(
    "read",
    [
        *(fw.Tensor.item, fw.Tensor.tolist, fw.Tensor.numpy, fw.Tensor.cpu, fw.Tensor.nonzero),
        *(bool, float, fw.unique, lambda x: x[x > 0], lambda x: fw.ones(1).copy_(x)),
        lambda x: fw.equal(x, x),
    ],
)
def test_reading_a_value_raises(read):
    with pytest.raises(NotImplementedError, match="meta device has a shape, but no values"):
        read(fw.ones(1, device="meta"))


def test_devices_do_not_mix():
    with pytest.raises(RuntimeError, match="cpu and meta"):
        fw.ones(2) + fw.ones(2, device="meta")
    with pytest.raises(RuntimeError, match="cannot use device 'mps'"):
        fw.ones(1, device=fw.device("mps"))


def test_a_model_gets_its_values_later():
    real = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3))
    assigned, filled = (copy.deepcopy(real).to("meta") for _ in range(2))
    with pytest.raises(RuntimeError, match="assign=True"):
        assigned.load_state_dict(real.state_dict())
    assigned.load_state_dict(real.state_dict(), assign=True)
    filled.to_empty(device="cpu").load_state_dict(real.state_dict())
    x = fw.randn(4, 2)
    assert assigned(x).equal(filled(x))
    assert assigned[0].weight.requires_grad


def test_a_checkpoint_can_be_looked_at_without_its_values():
    fw.save({"w": fw.ones(2, 3)}, file := io.BytesIO())
    loaded = fw.load(io.BytesIO(file.getvalue()), map_location="meta")["w"]
    assert (loaded.is_meta, loaded.shape) == (True, (2, 3))


def test_the_default_device_is_the_threads_own():
    seen = []
    fw.set_default_device("meta")
    try:
        (other := threading.Thread(target=lambda: seen.append(fw.ones(1).device.type))).start()
        other.join()
        with fw.device("cpu"):
            seen.append(fw.ones(1).device.type)
        seen.append(fw.ones(1).device.type)
    finally:
        fw.set_default_device(None)
    assert seen == ["cpu", "cpu", "meta"]


@pytest.mark.cuda
def test_a_training_loop_runs_with_a_gpu_as_the_default():
    data = fw.utils.data.TensorDataset(fw.ones(4, 2))
    with fw.device("cuda"):
        model = nn.Linear(2, 1)
        optimizer = fw.optim.RMSprop(model.parameters())
        part, _ = fw.utils.data.random_split(data, [2, 2])
        for (x,) in fw.utils.data.DataLoader(part, 2, shuffle=True, generator=fw.Generator()):
            model(x.cuda()).sum().backward()
            optimizer.step()
        fw.save(model.state_dict(), file := io.BytesIO())
        assert fw.load(io.BytesIO(file.getvalue()), "cpu")["bias"].is_cpu
    assert model.weight.is_cuda
