"""Layers and optimizers on the GPU follow the CPU, and a step never waits for the host."""

import copy
import pkgutil
from pathlib import Path

import pytest

import minifw as fw
from minifw import demo
from minifw.backends.cuda import runtime
from minifw.nn import functional as F
from minifw.testing import assert_close
from minifw_tests.cuda import models

pytestmark = pytest.mark.cuda

GPU_PAGE = Path(__file__).parents[2] / "docs" / "gpu.md"


def stepper(device):
    """A function that trains the demo's network for one step, and returns the loss."""
    fw.manual_seed(0)
    network = demo.make_network(8, 8, 10).to(device)
    optimizer = fw.optim.AdamW(network.parameters(), lr=3e-3)
    images, labels = (tensor[:32].to(device) for tensor in demo.load_digits()[0])
    batches = iter(fw.randperm(32).to(device).split(8))

    def step():
        batch = next(batches)
        optimizer.zero_grad()
        loss = F.cross_entropy(network(images[batch]), labels[batch])
        loss.backward()
        optimizer.step()
        return loss

    return step


def test_the_demos_network_gives_the_cpus_losses():
    on_cpu, on_gpu = stepper("cpu"), stepper("cuda")
    for _ in range(4):
        assert_close(on_gpu().item(), on_cpu().item(), rtol=1e-4, atol=0)


def test_a_step_copies_nothing_to_the_host_and_only_the_optimizers_table_from_it(watch):
    step = stepper("cuda")
    with watch() as activity:
        step()
        step()
    assert "gemm" in activity.launches
    assert (activity.copies_to_host, activity.copies_to_device) == (0, 2)


@pytest.mark.parametrize("kind", ["mlp_small", "convnet", "gpt"])
def test_a_step_takes_at_most_half_the_launches_of_the_reference_kernels(watch, kind):
    losses, counts = [], []
    for fused in (True, False):
        with fw.backends.cuda.flags(fused=fused):
            step = models.stepper(kind, "cuda")
            step()
            with watch() as activity:
                loss = step()
        assert activity.copies_to_host == 0
        assert activity.launches.count("minifw_adam_steps") == fused
        losses.append(loss.item())
        counts.append(len(activity.launches))
    assert_close(*losses, rtol=1e-5, atol=0)
    assert counts[0] <= counts[1] / 2
    assert f"| `{kind}` | {counts[0]} | {counts[1]} |" in GPU_PAGE.read_text()


@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [
        (fw.float32, 1e-5),
        pytest.param(fw.float64, 1e-12, marks=pytest.mark.exhaustive),
        pytest.param(fw.float16, 2e-3, marks=pytest.mark.exhaustive),
        pytest.param(fw.bfloat16, 2e-2, marks=pytest.mark.exhaustive),
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "make",
    [
        lambda p: fw.optim.SGD(p, 0.1),
        lambda p: fw.optim.SGD(p, 0.1, momentum=0.9, nesterov=True, weight_decay=0.1),
        lambda p: fw.optim.Adam(p, 0.1, amsgrad=True, weight_decay=0.1, maximize=True),
        lambda p: fw.optim.AdamW(p, 0.1),
    ],
)
def test_optimizers_follow_the_cpu(make, dtype, tolerance):
    start, results = fw.nn.Linear(3, 2).to(dtype), []
    for device in ("cpu", "cuda"):
        layer = copy.deepcopy(start).to(device)
        optimizer = make(layer.parameters())
        for _ in range(3):
            optimizer.zero_grad(set_to_none=False)
            layer(fw.ones(2, 3, dtype=dtype, device=device)).sum().backward()
            optimizer.step()
            optimizer.load_state_dict(optimizer.state_dict())
        results.append(layer.cpu().state_dict())
    assert_close(*results, rtol=tolerance, atol=tolerance)


def test_each_of_our_cuda_sources_compiles_for_sm_90(watch, cupy):
    from minifw_tests.cuda_on_host.compiler import compiled_for_sm_90

    x = fw.randn(4, device="cuda") + fw.rand(4, device="cuda")
    F.dropout(x)
    x[fw.randint(1, 4, (4,), device="cuda") // fw.ones(4, dtype=fw.int64, device="cuda")]
    for repeatable in (True, False):
        fw.use_deterministic_algorithms(repeatable)
        x[x.argsort()] = x.index_add(0, x.argsort(), x)
    names = [module.name for module in pkgutil.iter_modules(fw.backends.cuda.__path__)]
    kinds = (cupy.ElementwiseKernel, cupy.ReductionKernel, cupy.RawKernel)
    ours = {
        value.name
        for name in names
        for value in vars(runtime.part(name)).values()
        if isinstance(value, kinds)
    }
    assert ours
    assert ours <= compiled_for_sm_90
