"""Work on a GPU that is not the current one. The simulation fails a test that strays."""

import copy
import io
from contextlib import suppress
from types import SimpleNamespace

import pytest

import minifw as fw
from minifw.backends.cuda import runtime
from minifw_tests.cuda import models
from minifw_tests.ops.test_table import every_case, on, usual_dtype

pytestmark = [pytest.mark.cuda, pytest.mark.usefixtures("two_gpus")]


@pytest.fixture(autouse=True)
def _first_gpu_in_use(two_gpus):
    fw.empty(1, device="cuda:0")


@pytest.fixture
def cuda_means_the_second(monkeypatch):
    named = runtime.device
    monkeypatch.setattr(runtime, "device", lambda index: named(1 if index is None else index))


@every_case
def test_every_op(case, cuda_means_the_second):
    instance = on(case, "cuda", usual_dtype(case))
    with suppress(pytest.skip.Exception):  # it has no gradient
        instance.test_output()
        instance.test_gradient()


@pytest.mark.exhaustive
@every_case
def test_every_check_of_every_op(case, cuda_means_the_second):
    assert on(case, "cuda", usual_dtype(case)).check_all()["test_output"] == "passed"


@pytest.mark.parametrize("kind", ["mlp_small", "convnet", "gpt"])
def test_a_training_step(kind):
    assert models.stepper(kind, "cuda:1")().isfinite()


@pytest.mark.parametrize("create_graph", [False, True])
def test_writes_that_need_gradients(create_graph):
    leaf = fw.tensor([1.0, 2, 3], device="cuda:1", requires_grad=True)
    x = leaf * 1
    head = x[:2]
    x.mul_(x)
    x[1:].mul_(2)
    (grad,) = fw.autograd.grad(head.sum(), leaf, create_graph=create_graph)
    assert (x.tolist(), grad.tolist()) == ([1, 8, 18], [2, 8, 0])


@pytest.mark.parametrize("here", [0, 1])
def test_gradients_that_cross_between_gpus_add_up(here):
    leaf = fw.ones(2, 2, device=f"cuda:{here}").T.requires_grad_()
    for _ in range(2):
        hidden = leaf * 2
        hidden.retain_grad()
        parts = [x.to(f"cuda:{1 - here}") for x in (leaf, leaf[:], hidden, hidden, hidden[:])]
        sum(parts).sum().backward()
    assert (leaf.grad.unique().item(), hidden.grad.unique().item()) == (16, 3)
    assert (leaf.grad.device.index, fw.cuda.current_device()) == (here, 0)


def test_the_zeros_for_an_unused_input_lie_beside_it():
    used, unused = (fw.ones(1, device="cuda:1", requires_grad=True) for _ in range(2))
    (grad,) = fw.autograd.grad(used * 2, unused, materialize_grads=True)
    assert (grad.device, grad.item()) == (unused.device, 0)


@pytest.mark.parametrize("kind", ["SGD", "Adam", "Adagrad", "RMSprop", "Adadelta"])
def test_one_optimizer_for_parameters_on_both(kind):
    params = [fw.ones(2, device=f"cuda:{index}", requires_grad=True) for index in (1, 0)]
    optimizer, scaler = getattr(fw.optim, kind)(params, lr=0.1), fw.amp.GradScaler("cuda")
    scaler.scale(sum(param.to("cuda:1").sum() for param in params)).backward()
    scaler.step(optimizer)
    scaler.update()
    assert params[0].tolist() == params[1].tolist() != [1, 1]


def test_optimizer_state_that_was_left_on_another_gpu_is_refused():
    layer = fw.nn.Linear(1, 1).to("cuda:0")
    optimizer = fw.optim.Adam(layer.parameters())
    layer.weight.sum().backward()
    optimizer.step()
    layer.to("cuda:1")
    with pytest.raises(RuntimeError, match="move or cast the model before the first step"):
        optimizer.step()


@pytest.mark.parametrize("dtype", [fw.float32, fw.float64], ids=str)
def test_gradcheck(dtype):
    class Scale(fw.autograd.Function):
        @staticmethod
        def forward(ctx, x, factor):
            ctx.save_for_backward(factor)
            return x * factor

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.saved_tensors[0], None

    x, factor = fw.randn(2, 3, dtype=dtype, device="cuda:1")
    assert fw.autograd.gradcheck(Scale.apply, (x.requires_grad_(), factor))
    assert fw.autograd.gradgradcheck(lambda x: (x * x).mul_(factor), x)


def test_anomaly_detection():
    x = fw.tensor([1.0, 0], device="cuda:1", requires_grad=True)
    with fw.autograd.set_detect_anomaly(True), pytest.raises(RuntimeError, match=r"(?i)nan|inf"):
        (x.sqrt() * 0).sum().backward()


@pytest.mark.filterwarnings("ignore:tensor. a copy of a tensor")
def test_copies_and_exchanges_stay_there(cupy):
    x, file = fw.arange(2000.0, device="cuda:1").view(2, -1).T, io.BytesIO()
    with cupy.cuda.Device(1):
        array = cupy.asarray(x)
    fw.save(x, file)
    file.seek(0)
    twins = [copy.deepcopy(x), fw.tensor(x), fw.load(file), fw.as_tensor(array)]
    twins.append(
        fw.as_tensor(SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__))
    )
    for twin in (*twins, fw.from_dlpack(array), fw.from_dlpack(x[::-1])[::-1]):
        assert twin.device == x.device
        assert fw.equal(twin, x)
    assert "1.9990e+03" in repr(x)
