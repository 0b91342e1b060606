"""The layers, the losses and the initialisers."""

import pytest

import minifw
from minifw import nn
from minifw_tests.comparing import assert_agree

LAYERS = [
    ("Linear", (7, 3), {}),
    ("Linear", (7, 3), {"bias": False}),
    ("Conv2d", (4, 6, 3), {"stride": 2, "padding": (1, 2), "groups": 2}),
    ("Conv2d", (4, 2, (3, 2)), {"padding": "same", "dilation": 2, "bias": False}),
    *(
        ("Conv2d", (4, 2, 3), {"padding": (1, 2), "padding_mode": mode})
        for mode in ("reflect", "replicate", "circular")
    ),
    ("BatchNorm2d", (4,), {}),
    ("BatchNorm2d", (4,), {"momentum": None, "affine": False}),
    ("BatchNorm2d", (4,), {"track_running_stats": False, "bias": False}),
    ("MaxPool2d", (2,), {"ceil_mode": True}),
    ("MaxPool2d", (3, 2, 1), {}),
    ("Dropout", (0.3,), {}),
    ("Dropout", (0.3, True), {}),
    ("ReLU", (True,), {}),
    ("LeakyReLU", (0.2,), {}),
    ("ELU", (0.5,), {}),
    ("GELU", ("tanh",), {}),
    ("Hardtanh", (-0.5, 2.0), {}),
    ("Softplus", (2.0, 1.0), {}),
    ("Softmax", (1,), {}),
    ("LogSoftmax", (-1,), {}),
    *(
        (name, (), {})
        for name in ["Flatten", "GELU", "LogSigmoid", "ReLU6", "Sigmoid", "SiLU", "Tanh"]
    ),
]


@pytest.mark.parametrize(("name", "args", "options"), LAYERS)
def test_layers_match_pytorch(torch, name, args, options):
    def program(fw):
        layer = getattr(fw.nn, name)(*args, **options).double()
        results = [repr(layer)]
        for training in (True, True, False):
            x = fw.randn(2, 4, 6, 7, dtype=fw.float64, requires_grad=True)
            y = layer.train(training)(x * 3)
            y.backward(fw.rand(y.shape, dtype=fw.float64))
            results += [y, x.grad]
        return results, dict(layer.state_dict()), [p.grad for p in layer.parameters()]

    assert_agree(torch, program, 1e-11)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_losses_match_pytorch(torch, reduction):
    def program(fw):
        x, labels, weight = fw.randn(5, 3), fw.tensor([0, 2, 1, 1, 2]), fw.rand(3)
        options = {"weight": weight, "ignore_index": 1, "reduction": reduction}
        return [
            fw.nn.MSELoss(reduction=reduction)(x, x * x),
            fw.nn.NLLLoss(**options)(x, labels),
            fw.nn.CrossEntropyLoss(**options, label_smoothing=0.1)(x, labels),
        ]

    assert_agree(torch, program, 2e-6)


def test_initialisers_match_pytorch(torch):
    def program(fw):
        init, weight = fw.nn.init, fw.nn.Parameter(fw.empty(4, 3, 2))
        return [
            init.xavier_uniform_(weight, init.calculate_gain("tanh")).clone(),
            init.xavier_normal_(weight).clone(),
            init.kaiming_uniform_(weight, 0.2).clone(),
            init.kaiming_normal_(weight, mode="fan_out", nonlinearity="relu").clone(),
        ]

    assert_agree(torch, program, 2e-6)


def test_linear_starts_from_known_weights():
    layer = nn.Linear(2, 1)
    values = layer.weight[0].tolist() + layer.bias.tolist()
    assert values == pytest.approx([-0.0053, 0.3793, -0.5820], abs=5e-5)


def test_batch_norm_learns_its_statistics_only_in_training():
    layer, x = nn.BatchNorm1d(1, eps=1e-12, momentum=None), minifw.tensor([[1.0], [3.0]])
    assert layer(x).flatten().tolist() == pytest.approx([-1, 1])
    assert layer.eval()(x + 1).flatten().tolist() == pytest.approx([0, 2**0.5], abs=1e-6)
    assert [buffer.item() for buffer in layer.buffers()] == [2, 2, 1]


def test_dropout_acts_only_in_training():
    layer, x = nn.Dropout(0.75), minifw.ones(100)
    assert set(layer(x).tolist()) == {0, 4}
    assert layer.eval()(x).equal(x)


@pytest.mark.parametrize(
    ("use", "error"),
    [
        (lambda: nn.Conv2d(3, 4, 1, groups=2), ValueError),
        (lambda: nn.Conv2d(1, 1, 1, padding_mode="mirror"), ValueError),
        (lambda: nn.Dropout(1.5), ValueError),
        (lambda: nn.Hardtanh(1, 0), AssertionError),
        (lambda: nn.BatchNorm2d(2)(minifw.ones(3, 2)), ValueError),
        (lambda: nn.Linear(2, 2)(minifw.ones(3)), RuntimeError),
    ],
)
def test_bad_arguments(use, error):
    with pytest.raises(error):
        use()
