"""Module and the containers."""

import pytest

import minifw
from minifw import nn
from minifw_tests.comparing import assert_agree, assert_same


def build(fw):
    model = fw.nn.Module()
    model.body = fw.nn.Sequential(fw.nn.Linear(2, 2), fw.nn.BatchNorm1d(2, affine=False))
    model.again = model.body[0]
    model.extras = fw.nn.ModuleList([fw.nn.ReLU(), fw.nn.ReLU(), fw.nn.Tanh()])
    model.scale = fw.nn.Parameter(fw.ones(1))
    model.register_buffer("scratch", fw.zeros(1), persistent=False)
    return model


def names(pairs):
    return [name for name, _ in pairs]


def test_a_shared_parameter_is_listed_once_and_saved_twice():
    model = build(minifw)
    assert names(model.named_parameters()) == ["scale", "body.0.weight", "body.0.bias"]
    assert {"body.0.bias", "again.bias"} <= set(model.state_dict())
    assert "scratch" in names(model.named_buffers())
    assert "scratch" not in model.state_dict()


def test_names_state_and_text_are_pytorchs(torch):
    def program(fw):
        model = build(fw)
        listed = (model.named_modules(), model.named_parameters(), model.named_buffers())
        return [names(pairs) for pairs in listed], [*model.state_dict().items()], repr(model)

    assert_agree(torch, program)


def test_assignment_and_deletion():
    model = build(minifw)
    with pytest.raises(TypeError, match="Parameter"):
        model.scale = minifw.ones(1)
    with pytest.raises(KeyError):
        model.register_buffer("body", minifw.ones(1))
    with pytest.raises(TypeError, match="string"):
        model.add_module(1, nn.ReLU())
    model.scale = None
    del model.body
    assert names(model.named_parameters()) == ["again.weight", "again.bias"]
    assert not hasattr(model, "body")


def test_loading_copies_the_values():
    source, target = build(minifw), build(minifw)
    assert target.load_state_dict(source.state_dict()) == ([], [])
    assert_same(target.state_dict(), source.state_dict())
    assert target.scale.data_ptr() != source.scale.data_ptr()


def test_a_failed_load_names_every_fault_and_changes_nothing():
    layer = nn.Linear(2, 2)
    before = layer.bias.tolist()
    with pytest.raises(RuntimeError, match=r"(?s)Unexpected.*'extra'.*size mismatch for weight"):
        layer.load_state_dict({"weight": minifw.ones(2), "bias": minifw.ones(2), "extra": 1})
    assert layer.bias.tolist() == before
    assert layer.load_state_dict({"extra": 1}, strict=False) == (["weight", "bias"], ["extra"])


def test_to_casts_floats_and_keeps_the_parameters():
    model = build(minifw).body
    weight = model[0].weight
    model(minifw.randn(3, 2)).sum().backward()
    model.to(minifw.float64)
    model(minifw.randn(3, 2).double()).sum().backward()
    assert model[0].weight is weight
    assert weight.dtype is weight.grad.dtype is model[1].running_var.dtype is minifw.float64
    assert model[1].num_batches_tracked.dtype is minifw.int64
    with pytest.raises(TypeError):
        model.to(minifw.int64)


def test_to_casts_a_sparse_gradient():
    table = nn.Embedding(3, 1, sparse=True)
    table(minifw.tensor([1, 1])).sum().backward()
    assert_same(table.double().weight.grad.to_dense(), minifw.tensor([[0], [2], [0]]).double())


def test_eval_and_freezing_reach_every_child():
    model = build(minifw).eval().requires_grad_(False)
    assert not any(module.training for module in model.modules())
    assert not any(parameter.requires_grad for parameter in model.parameters())


def test_hooks_replace_inputs_and_outputs_until_removed():
    layer = nn.Identity()
    before = layer.register_forward_pre_hook(lambda module, args: args[0] + 1)
    with layer.register_forward_hook(lambda module, args, output: output * 10):
        assert layer(1) == 20
    assert layer(1) == 2
    before.remove()
    assert layer(1) == 1


def test_containers_are_edited_like_lists():
    layers = nn.ModuleList([nn.ReLU(), nn.Tanh()])
    layers.insert(0, nn.Tanh())
    del layers[1]
    layers += [nn.SiLU()]
    assert repr(layers) == "ModuleList(\n  (0-1): 2 x Tanh()\n  (2): SiLU()\n)"
    assert list(nn.Sequential(*layers)[1:]) == [layers[1], layers[-1]]
