"""Backward hooks, the module's path in errors, and the containers."""

import copy
import gc
import weakref

import pytest

import minifw as fw
from minifw import nn
from minifw_tests.comparing import assert_agree


@pytest.mark.parametrize("input_requires_grad", [True, False])
@pytest.mark.filterwarnings("ignore:Full backward hook")
def test_backward_hooks_match_pytorch(torch, input_requires_grad):
    def program(fw):
        layer, seen = fw.nn.Bilinear(2, 2, 3), []
        layer.register_full_backward_pre_hook(lambda module, grads: (grads[0] * 2,))
        layer.register_full_backward_hook(lambda module, *grads: seen.append(copy.deepcopy(grads)))
        x = fw.randn(4, 2, requires_grad=input_requires_grad)
        layer(x, x * 2).square().sum().backward()
        return [seen, x.grad, layer.weight.grad]

    assert_agree(torch, program, 1e-5)


def test_a_backward_hook_may_replace_the_gradient_and_keeps_nothing_alive():
    layer, x = nn.Tanh(), fw.zeros(2, requires_grad=True)
    handle = layer.register_full_backward_hook(lambda module, inputs, outputs: (inputs[0] * 5,))
    layer(x).sum().backward()
    gc.disable()
    try:
        node = weakref.ref(layer(x).grad_fn)
        assert node() is None
    finally:
        gc.enable()
    handle.remove()
    layer(x).sum().backward()
    assert x.grad.tolist() == [6, 6]


def test_forward_hooks_take_keywords_and_an_order():
    layer, order = nn.Identity(), []
    layer.register_forward_pre_hook(lambda m, args, kwargs: ((), {"input": 3}), with_kwargs=True)
    layer.register_forward_hook(lambda m, args, output: order.append("first added"))
    layer.register_forward_hook(
        lambda m, args, kwargs, output: order.append(kwargs), with_kwargs=True, prepend=True
    )
    assert (layer(1), order) == (3, [{"input": 3}, "first added"])


class Net(nn.Module):
    def __init__(self, last):
        super().__init__()
        self.blocks = nn.ModuleList([nn.Identity(), nn.Sequential(nn.ReLU(), last)])

    def forward(self, x):
        return self.blocks[1](x)


def test_an_error_names_the_modules_path():
    with pytest.raises(RuntimeError) as caught:
        Net(nn.Linear(5, 2))(fw.ones(3, 4))
    assert str(caught.value).splitlines() == [
        "linear: input [3, 4] has 4 features, but weight [2, 5] takes 5",
        "  in Net.blocks.1.1 (Linear)",
    ]


def test_a_users_own_error_keeps_its_text_and_gets_a_note():
    class Broken(nn.Module):
        def forward(self, x):
            raise KeyError("mine")

    with pytest.raises(KeyError) as caught:
        Net(Broken())(fw.ones(1))
    assert (caught.value.args, caught.value.__notes__) == (
        ("mine",),
        ["in Net.blocks.1.1 (Broken)"],
    )


def test_containers_register_their_entries():
    model = nn.ModuleDict({"list": nn.ParameterList([fw.ones(1), nn.Parameter(fw.ones(2))])})
    model["dict"] = nn.ParameterDict({"b": fw.ones(3), "a": fw.ones(4)})
    model.update([("layers", nn.Sequential(nn.ReLU()) + nn.Sequential(nn.PReLU()))])
    assert list(model.state_dict()) == ["list.0", "list.1", "dict.a", "dict.b", "layers.1.weight"]
    assert model.get_parameter("dict.a") is model["dict"]["a"]
    assert model.get_submodule("layers.1") is model["layers"].pop(-1)
    assert [len(part) for part in model.values()] == [2, 2, 1]
    with pytest.raises(AttributeError, match="no Parameter 'list.2'"):  # noqa: RUF043
        model.get_parameter("list.2")


def test_loading_by_assignment_keeps_ties():
    model = nn.Sequential(nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False))
    model[1].weight = model[0].weight
    model.load_state_dict(copy.deepcopy(model).double().state_dict(), assign=True)
    assert model[1].weight is model[0].weight
    assert model[0].weight.dtype is fw.float64


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Dropout2d(1.5),
        lambda: nn.Conv1d(3, 4, 1, groups=2),
        lambda: nn.ConvTranspose2d(1, 1, 1, padding_mode="reflect"),
        lambda: nn.GroupNorm(3, 4),
        lambda: nn.BatchNorm1d(2, eps=-1),
        lambda: nn.Embedding(3, 2, padding_idx=3),
        lambda: nn.GRU(2, 3, proj_size=1),
        lambda: nn.RNN(2, 3, nonlinearity="gelu"),
        lambda: nn.MultiheadAttention(5, 2),
        lambda: nn.L1Loss(reduction="average"),
    ],
)
def test_an_invalid_setting_is_refused_at_construction(make):
    with pytest.raises(ValueError):
        make()


@pytest.mark.parametrize("need_weights", [True, False])
def test_a_fully_masked_attention_row_gives_zeros(need_weights):
    layer, x = nn.MultiheadAttention(4, 2), fw.randn(3, 2, 4, requires_grad=True)
    padding = fw.tensor([[True] * 3, [False] * 3])
    output, _ = layer(x, x, x, padding, need_weights)
    output.square().sum().backward()
    assert not output[:, 0].any()
    assert not x.grad[:, 0].any()
    assert all(parameter.grad.isfinite().all() for parameter in layer.parameters())


def test_a_parameter_dict_has_the_further_methods_of_a_dict():
    parameters = nn.ParameterDict()
    first = parameters.setdefault("a", nn.Parameter())
    assert parameters.setdefault("a") is first
    assert parameters.copy().popitem()[1] is first is parameters["a"]
