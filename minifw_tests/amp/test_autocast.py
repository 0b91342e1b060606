"""Which precision each op picks under `autocast`, and how the block behaves."""

import threading
import warnings

import pytest

import minifw as fw
from minifw import nn
from minifw.nn import functional as F
from minifw.testing import assert_close
from minifw.utils.checkpoint import checkpoint
from minifw_tests.comparing import assert_agree, dtype_name
from minifw_tests.nn.layers import LAYERS, build
from minifw_tests.nn.test_every_layer import flat

# Each takes the framework and two matrices. Then come the result's dtypes on the CPU and on a GPU
# for a half and a float32 matrix: h for the half type, and f for float32.
CALLS = {
    "@": (lambda t, a, b: a @ b, "hh"),
    "linear": (lambda t, a, b: t.nn.functional.linear(a, weight=b, bias=b[0]), "hh"),
    "addmm": (lambda t, a, b: b.addmm(a, b), "hh"),
    "conv1d": (lambda t, a, b: t.nn.functional.conv1d(a[None], b[..., None]), "hh"),
    "einsum": (lambda t, a, b: t.einsum("ij,jk", [a, b]), "hh"),
    "outer einsum": (lambda t, a, b: t.einsum("i,j->ij", b[0], b[1]), "fh"),
    "attention": (lambda t, a, b: t.nn.functional.scaled_dot_product_attention(a, b, b), "hh"),
    "mse_loss": (lambda t, a, b: t.nn.functional.mse_loss(a, a), "ff"),
    "cross_entropy": (lambda t, a, b: t.nn.functional.cross_entropy(a, b.argmax(1)), "ff"),
    "prod": (lambda t, a, b: a.prod(), "ff"),
    "exp": (lambda t, a, b: a.exp(), "hf"),
    "**": (lambda t, a, b: a**2, "hf"),
    "1 /": (lambda t, a, b: 1 / a, "hf"),
    "sum": (lambda t, a, b: a.sum(0), "hf"),
    "softmax": (lambda t, a, b: a.softmax(1), "hf"),
    "layer_norm": (lambda t, a, b: t.nn.functional.layer_norm(a, (3,), b[0], b[1]), "hf"),
    "norm": (lambda t, a, b: a.norm(), "hf"),
    "relu": (lambda t, a, b: a.relu(), "hh"),
    "mean": (lambda t, a, b: a.mean(), "hh"),
    "+": (lambda t, a, b: a + b, "ff"),
    "cat": (lambda t, a, b: t.cat([a, b]), "ff"),
    "in place": (lambda t, a, b: a.clone().exp_(), "hh"),
    "out": (lambda t, a, b: t.mm(b, b, out=t.empty_like(b)), "ff"),
    "dtype": (lambda t, a, b: a.sum(dtype=a.dtype), "hh"),
}
every_call = pytest.mark.parametrize("name", CALLS)
HALVES = {"cpu": "bfloat16", "cuda": "float16"}


def result_dtype(framework, name, device):
    b = framework.ones(3, 3, device=device)
    return dtype_name(CALLS[name][0](framework, b.to(getattr(framework, HALVES[device])), b))


def expected(name, device):
    return HALVES[device] if CALLS[name][1][device == "cuda"] == "h" else "float32"


@every_call
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_each_op_picks_its_precision(name, device):
    with fw.autocast(device):
        assert result_dtype(fw, name, device) == expected(name, device)


@every_call
def test_those_are_pytorchs_choices(torch, name):
    with torch.autocast("cpu"):
        assert result_dtype(torch, name, "cpu") == expected(name, "cpu")
    if name not in ("linear", "conv1d", "outer einsum", "layer_norm"):  # indexing needs a real GPU
        torch.set_autocast_enabled("cuda", True)
        try:
            with torch._subclasses.FakeTensorMode():
                assert result_dtype(torch, name, "cuda") == expected(name, "cuda")
        finally:
            torch.set_autocast_enabled("cuda", False)


@pytest.mark.parametrize(
    "case",  # PyTorch's adaptive softmax fails under autocast
    [k for k, (name, *_) in LAYERS.items() if not name.startswith(("RNN", "LST", "AdaptiveLog"))],
)
def test_each_layer_gives_pytorchs_dtypes_and_values(torch, case):
    def program(framework):
        with warnings.catch_warnings(action="ignore"), framework.autocast("cpu"):
            module, inputs, keywords = build(framework, case)
            return flat(module(*inputs, **keywords))

    assert_agree(torch, program, 5e-2)


def test_the_products_inside_other_ops_keep_their_precision():
    a, b = fw.randn(4, 3), fw.randn(4, 2)
    calls = [lambda: fw.linalg.lstsq(a, b).solution, a.pinverse, lambda: fw.cdist(a, a + 1)]
    with fw.autocast("cpu"):
        within = [call() for call in calls]
    assert_close(within, [call() for call in calls], rtol=0, atol=0)


def test_float64_and_integers_are_left_alone():
    with fw.autocast("cpu"):
        for dtype in (fw.float64, fw.int64):
            assert (fw.ones(2, 2, dtype=dtype) @ fw.ones(2, 2, dtype=dtype)).dtype is dtype


def test_blocks_nest_and_belong_to_their_thread():
    def product():
        return (fw.ones(2, 2) @ fw.ones(2, 2)).dtype

    seen = []
    with fw.autocast("cpu", fw.float16):
        with fw.amp.autocast("cpu", enabled=False):
            assert (product(), fw.is_autocast_enabled("cpu")) == (fw.float32, False)
            assert fw.autocast("cpu")(product)() is fw.get_autocast_dtype("cpu") is fw.float16
        thread = threading.Thread(target=lambda: seen.append(product()))
        thread.start()
        thread.join()
        with pytest.raises(RuntimeError, match="cannot be multiplied"), fw.cpu.amp.autocast():
            fw.ones(2) @ fw.ones(3)
        assert (product(), fw.is_autocast_enabled()) == (fw.float16, False)
    assert [*seen, product(), fw.get_autocast_dtype("cpu")] == [fw.float32] * 2 + [fw.bfloat16]


def test_bad_settings():
    with pytest.raises(RuntimeError, match="'cpu' or 'cuda'"):
        fw.autocast("tpu")
    with pytest.warns(UserWarning, match="no half type"), fw.autocast("cpu", fw.float64):
        assert not fw.is_autocast_enabled("cpu")
    if not fw.cuda.is_available():
        with pytest.warns(UserWarning, match="not available"), fw.cuda.amp.autocast():
            assert not fw.is_autocast_enabled()


def test_a_weight_is_converted_once_but_never_goes_stale():
    layer, x = nn.Linear(2, 1, bias=False), fw.ones(1, 2)
    with fw.autocast("cpu"):
        with fw.no_grad():
            layer(x)
        first, second = layer(x), layer(x)
        assert first.grad_fn.next_functions[1][0] is second.grad_fn.next_functions[1][0]
        (first + second).backward()
        with fw.no_grad():
            layer.weight.fill_(3)
        assert layer(x).item() == 6
    assert_close(layer.weight.grad, fw.full((1, 2), 2.0))


def test_a_checkpoint_runs_again_in_the_same_precision():
    model, x, grads = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 1)), fw.randn(2, 3), []
    for run in (model, lambda x: checkpoint(model, x)):
        with fw.autocast("cpu"):
            model(x)
            y = run(x)
        grads.append(fw.autograd.grad(y.sum(), list(model.parameters())))
    assert_close(*grads, rtol=0, atol=0)


@pytest.mark.parametrize(("cast", "dtype"), [(None, fw.bfloat16), (fw.float32, fw.float32)])
def test_a_functions_backward_follows_its_forward(cast, dtype):
    seen = []

    class Square(fw.autograd.Function):
        @staticmethod
        @fw.amp.custom_fwd(device_type="cpu", cast_inputs=cast)
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x @ x

        @staticmethod
        @fw.amp.custom_bwd(device_type="cpu")
        def backward(ctx, grad):
            (x,) = ctx.saved_tensors
            seen.append((share := grad @ x.T + x.T @ grad).dtype)
            return share

    x = fw.ones(2, 2, requires_grad=True)
    with fw.autocast("cpu"):
        y = Square.apply(x.bfloat16() if cast else x)
    y.sum().backward()
    assert [y.dtype, *seen] == [dtype, dtype]
    assert x.grad.tolist() == [[4, 4], [4, 4]]


def test_cast_inputs_passes_the_gradient_on():
    class Double(fw.autograd.Function):
        forward = staticmethod(
            fw.amp.custom_fwd(lambda ctx, x: x * 2, device_type="cpu", cast_inputs=fw.float32)
        )
        backward = staticmethod(lambda ctx, grad: grad * 2)

    x = fw.ones(2, dtype=fw.bfloat16, requires_grad=True)
    with fw.autocast("cpu"):
        Double.apply(x).sum().backward()
        assert F.linear(x, x).requires_grad  # the copy made without a tape is not reused
    assert x.grad.tolist() == [2, 2]
