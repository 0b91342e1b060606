"""Each pass happens, and changes nothing but rounding."""

import ctypes
import gc
import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import minifw as fw
from minifw import nn
from minifw.backends import native
from minifw.compiler import keeping, layers
from minifw_tests.backends.checking import scrambled, seeds
from minifw_tests.compiler.checking import CALLS, agree, on_inputs

F = nn.functional
needs_native = pytest.mark.skipif(not native.is_available(), reason="chains are native")

FORMULAS = [
    *(fw.add, fw.sub, fw.mul, fw.maximum, lambda x, y: fw.where(x > y, x, 0.5)),
    *(lambda x, y: x.tanh(), lambda x, y: x * 0.5, lambda x, y: x**2, lambda x, y: F.silu(x)),
    *(lambda x, y: x.mean(-1, keepdim=True), lambda x, y: x.sum(0) / 9, lambda x, y: x.clone()),
    *(lambda x, y: (x * 2).relu_(), lambda x, y: (x + y).mul_(y), lambda x, y: x.flip(0)),
]


@needs_native
@settings(max_examples=60)
@given(
    seeds,
    st.lists(st.sampled_from([1, 3, 17, 70, 1100]), min_size=1, max_size=3),
    st.lists(st.tuples(*[st.integers(0, 99)] * 3), min_size=3, max_size=12),
    st.sampled_from([np.float32, np.float64]),
)
def test_random_chains_forward_and_backward(build, seed, shape, lines, dtype):
    assume(math.prod(shape) < 100_000)

    def program(*values):
        inputs = values = list(values)
        for formula, x, y in lines:
            operands = (fw.atleast_1d(values[-1 - k % len(values)]) for k in (x % 3, y))
            values = [*values, FORMULAS[formula % len(FORMULAS)](*operands).tanh()]
        total = values[-1].sum() + values[-2].mean()
        return values[-1].detach(), fw.autograd.grad(total, inputs, materialize_grads=True)

    def scenario(compile):
        compiled, shapes = (
            compile(program),
            [shape, shape, shape[-1:], [shape[0], *[1] * len(shape[1:])]],
        )
        for k in range(3):
            arrays = [
                scrambled(seed + n // 2, *sizes, dtype=dtype) for n, sizes in enumerate(shapes)
            ]
            for n, array in enumerate(arrays):
                array += 0.1 * (k + n)
            yield compiled(
                *(
                    fw.from_numpy(x if min(x.strides) > 0 else x.copy()).requires_grad_()
                    for x in arrays
                )
            )

    assert agree(scenario, 1e-4).replays == 1


@needs_native
def test_a_chain_and_its_sum_are_one_kernel_each_way():
    def function(x, scale):
        return (F.gelu(x * scale + 1) * x).sum(0)

    report = agree(on_inputs(function, (300, 70), (70,), requires_grad=True), 1e-5)
    assert report.kernels == ["mul, add, gelu, mul, sum"]
    assert len(report.backward) == 1


@pytest.mark.cuda
def test_on_a_gpu_a_chain_is_one_launch(watch):
    def function(x, y):
        return (x * y + 0.5).tanh() * x - y

    agree(on_inputs(function, (5, 7), (7,), device="cuda", requires_grad=True))
    compiled, x, counts = fw.compile(function), fw.ones(5, 7, device="cuda"), []
    for _ in range(3):
        with watch() as activity:
            compiled(x, x[0])
        counts.append(len(activity.launches))
    assert (counts[0], counts[-1]) == (5, 1)


@needs_native
@pytest.mark.parametrize(
    ("function", "shapes", "kernel"),
    [
        (lambda x, w, b: F.gelu(F.linear(x, w, b)), [(2, 70, 9), (33, 9), (33,)], "addmm + gelu"),
        (lambda x, w, b: (x @ w + b).relu(), [(70, 9), (9, 33), (33,)], "mm + add + relu"),
        (lambda x, w: F.conv2d(x, w).relu_(), [(2, 3, 9, 9), (4, 3, 3, 3)], "convolution + relu"),
        (
            lambda x, w: F.leaky_relu(F.conv1d(x, w), 0.3),
            [(2, 3, 9), (4, 3, 3)],
            "convolution + leaky_relu",
        ),
    ],
)
def test_a_bias_and_an_activation_go_into_the_product(function, shapes, kernel):
    assert agree(on_inputs(function, *shapes)).kernels == [kernel]
    assert agree(on_inputs(function, *shapes, requires_grad=True)).replays


@pytest.mark.parametrize(("size", "kernel"), [(40, "convolution + batch_norm"), (3, "scales")])
def test_batch_norm_is_folded_and_follows_any_write(device, size, kernel):
    def scenario(compile):
        net = nn.Sequential(nn.Conv2d(3, 5, 3), nn.BatchNorm2d(5), nn.ReLU()).to(device).eval()
        compiled = compile(net)
        for _ in CALLS:
            for tensor in (*net.parameters(), net[1].running_mean, net[1].running_var):
                tensor.data.add_(fw.rand(tensor.shape).to(device))
            with fw.no_grad():
                result = compiled(fw.randn(2, 3, size, size).to(device))
            yield result

    report = agree(scenario, 1e-5)
    assert any(kernel in title for title in report.kernels) or (size == 3 and report.replays), str(
        report
    )


def derived_from_weights():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.norm = nn.Linear(8, 32), nn.BatchNorm1d(32)
            self.direction = nn.Parameter(fw.randn(32, 32).t())
            self.table = nn.Embedding(500, 32)

        def forward(self, x):
            weight = self.direction / self.direction.norm(dim=1, keepdim=True)
            return F.linear(self.norm(self.first(x).relu()) + self.table(fw.arange(1)), weight)

    return Net().eval()


WRITES = {
    "in place": lambda x: x.add_(0.5),
    "data": lambda x: x.data.add_(0.5),
    "numpy": lambda x: np.add.at(x.numpy(), (-1,) * x.ndim, 0.5),
    "address": lambda x: ctypes.memset(x.data_ptr(), 0x3E, 4),
}


@needs_native
@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_what_comes_from_weights_alone_is_kept_until_any_write(write, monkeypatch):
    fw.compiler.reset()
    gc.collect()
    runs, scales = [], layers._scales
    monkeypatch.setattr(layers, "_scales", lambda *args: runs.append(1) or scales(*args))

    def scenario(compile):
        net = derived_from_weights()
        compiled = compile(net)
        tensors = [*net.parameters(), net.norm.running_mean, net.norm.running_var]
        for tensor in [None] * 3 + [x for each in tensors for x in (each, None)]:
            with fw.no_grad():
                if tensor is not None:
                    write(tensor)
                result = compiled(fw.randn(40, 8))
            yield result

    report = agree(scenario, 1e-5)
    assert (report.replays, report.kernels[0]) == (17, "kept: div, scales")
    assert len(runs) == 1 + 5  # at first, and after a write to `direction` or to the norm


@needs_native
def test_a_kept_value_is_neither_overwritten_nor_given_away():
    def scenario(compile):
        layer = nn.Linear(128, 128).requires_grad_(False)
        compiled = compile(lambda x: (layer.weight.flip(0) * x, layer.weight.flip(1)))
        for _ in CALLS:
            results = compiled(fw.randn(128, 128))
            yield results
            results[1].zero_()

    assert agree(scenario).kernels == ["kept: clone", "clone", "mul"]


def test_a_write_that_is_undone_while_a_kept_value_is_made_leaves_no_trace(monkeypatch):
    norm, x, scales = nn.BatchNorm1d(3).eval().requires_grad_(False), fw.randn(5, 3), layers._scales

    def disturbed(*args):  # as by another thread
        norm.weight.numpy()[:] = 9
        parts = scales(*args)
        norm.weight.numpy()[:] = 1
        return parts

    monkeypatch.setattr(layers, "_scales", disturbed)
    compiled = fw.compile(norm)
    for _ in CALLS:
        fw.testing.assert_close(compiled(x), norm(x))


@needs_native
def test_only_views_that_take_work_are_kept():
    def scenario(compile):
        layer = nn.Linear(9, 9).requires_grad_(False)
        compiled = compile(lambda x: x @ layer.weight + layer.bias + layer.weight[::-2, 3].exp()[1])
        for _ in CALLS:
            layer.weight.data.mul_(1.5)
            yield compiled(fw.randn(2, 9))

    assert agree(scenario).kernels == ["mm + add", "exp", "add"]


def test_the_memory_for_kept_values_is_bounded():
    net = nn.Sequential(*(nn.Linear(256, 256) for _ in range(12)))
    compiled = fw.compile(net)
    with fw.no_grad(), fw.autocast("cpu"):
        for rows in (30, 31, 32) * 4:
            fw.testing.assert_close(compiled(x := fw.randn(rows, 256)), net(x))
    assert 3 << 20 < sum(keeper.nbytes for keeper in keeping._keepers) <= 4 << 20


def test_constants_are_computed_once_and_unused_results_not_at_all():
    def function(x):
        (x @ x).sin()
        return x + fw.arange(3.0).cos()

    assert agree(on_inputs(function, (3, 3))).kernels == ["add"]


@needs_native
def test_a_dead_operand_is_used_again():
    compiled, x = fw.compile(lambda x: x.flip(0).sin() * 2 + x), fw.ones(1 << 18)
    for _ in CALLS:
        compiled(x)
    tracemalloc.start()
    compiled(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert x.nbytes <= peak < 1.5 * x.nbytes


def test_a_traced_backward_pass_has_at_most_one_gradient_twice():
    a, b = (fw.ones(500, 500, requires_grad=True) for _ in range(2))

    @fw.compile
    def step():
        a.grad = b.grad = None
        (a * b).sum().backward()

    step()
    tracemalloc.start()
    step()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3.5 * a.nbytes


@needs_native
def test_the_chain_kernel_refuses_what_does_not_fit(build):
    x, none = np.ones((2, 3), np.float32), np.ones(0, np.float32)
    for code, arrays in [
        ([0, 1, 0, 0, 0, 0], (x, x[0].copy())),
        ([0, 1, 0, 0, 0, 0], (x, x.T.copy())),
        ([0, 1, 0, 0, 0, 0], (x, x.astype(float))),
        ([0, 0, 0, 0, 0, 0], (x, x.copy())),
        ([0, 1, -1, 0, 0, 0], (x, x.copy())),
        ([999, 1, 0, 0, 0, 0], (x, x.copy())),
    ]:
        with pytest.raises(ValueError, match="chain"):
            build.run_chain(np.array([code], np.int32), arrays, 1, none)
