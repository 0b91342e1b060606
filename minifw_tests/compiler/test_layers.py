"""What the passes make of products, batch norm and rectifiers."""

import gc

import pytest

import minifw as fw
from minifw import nn
from minifw.backends import native
from minifw_tests.compiler.checking import CALLS, agree, on_inputs

F = nn.functional
pytestmark = pytest.mark.skipif(not native.is_available(), reason="these passes are native")


def training(make_net, *shape, format=fw.contiguous_format, spoil=lambda x: x):
    """The scenario of a step that goes backward by itself."""

    def scenario(compile):
        net = make_net()

        @compile
        def step(x):
            net.zero_grad()
            (y := net(x)).backward(y.detach().cos())
            return y.detach()

        for _ in CALLS:
            yield step(spoil(fw.randn(shape)).contiguous(memory_format=format))
            yield [p.grad for p in net.parameters()], net.state_dict()

    return scenario


def cell(h, weight, steps=4):
    for _ in range(steps):
        h = F.linear(h, weight).tanh()
    return h


@pytest.mark.parametrize("dtype", [fw.float32, fw.float64])
@pytest.mark.parametrize("shape", [(12, 64), (2, 9, 64), (1, 130, 64)])
def test_a_packed_weight_is_kept_until_any_write(build, dtype, shape):
    fw.compiler.reset()
    gc.collect()

    def scenario(compile):
        layer = nn.Linear(64, 64, dtype=dtype).requires_grad_(False)
        compiled = compile(lambda x: cell(x, layer.weight))
        for k in CALLS:
            layer.weight.numpy()[-1, -1] += k % 2
            yield compiled(fw.randn(shape, dtype=dtype))

    assert agree(scenario).kernels == ["kept: pack", *["addmm + tanh"] * 4]


def test_a_weight_is_packed_once_if_it_has_enough_products(build):
    report = agree(on_inputs(cell, (16, 32), (32, 32), requires_grad=True), 1e-3)
    assert report.kernels == ["pack", *["addmm + tanh"] * 4]
    assert "pack" not in agree(on_inputs(lambda *x: cell(*x, 3), (16, 32), (32, 32)), 1e-3).kernels


def test_a_weight_that_changes_between_its_products_is_packed_again():
    def twice(x, weight):
        first = cell(x, weight.div_(6))
        weight[0] += 1
        return first + cell(x, weight)

    assert agree(on_inputs(twice, (16, 32), (32, 32)), 1e-4).kernels.count("pack") == 2


def block():
    return nn.Sequential(
        *(nn.Conv2d(3, 8, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU6()),
        *(nn.Conv2d(8, 4, 1), nn.LeakyReLU(0.2)),
    )


@pytest.mark.parametrize("format", [fw.contiguous_format, fw.channels_last])
def test_images_keep_their_layout_and_batch_norm_joins_its_activation(format):
    report = agree(training(block, 4, 3, 20, 20, format=format, spoil=lambda x: x * 4), 1e-4)
    computing = [title for title in report.kernels if title not in ("add_at", "running_average")]
    assert computing[:5] == [
        *("convolution", "moments", "scales", "normalized, hardtanh", "convolution + leaky_relu")
    ]


def test_batch_norm_sees_the_statistics_from_before_a_later_update():
    def scenario(compile):
        mean, variance = fw.zeros(4), fw.ones(4)

        @compile
        def both(x):
            fixed = F.batch_norm(x, mean, variance) + mean[:, None]
            moving = F.batch_norm(x, mean, variance, training=True, momentum=0.5)
            return fixed.relu() * moving

        for _ in CALLS:
            yield both(fw.randn(9, 4, 300) + 2), mean, variance

    assert agree(scenario, 1e-5).replays


@pytest.mark.parametrize("slope", [-0.5, 0, 0.3])
def test_an_activations_gradient_is_the_same_at_its_corners(slope):
    def gradient(x):
        x = (x * 2).round().requires_grad_()
        y = F.leaky_relu(x * 1, slope) + F.hardtanh(x * 1, -1, 2)
        return fw.autograd.grad(y.sum(), x)

    assert agree(on_inputs(gradient, (50, 200)), 0).replays


@pytest.mark.parametrize(
    ("pool", "is_moved"),
    [
        (nn.MaxPool2d(2), True),
        (nn.MaxPool2d(3, 2, 1, ceil_mode=True), True),
        (nn.MaxPool2d(2, dilation=2), False),
    ],
)
def test_a_mask_and_a_sum_come_before_the_unpooling(pool, is_moved):
    def make_net():
        return nn.Sequential(nn.Conv2d(2, 3, 3), nn.ReLU(), pool)

    report = agree(training(make_net, 2, 2, 11, 9), 1e-5)
    assert (report.kernels.index("relu_x") < report.kernels.index("unpool")) == is_moved
