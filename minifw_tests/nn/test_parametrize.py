"""Parametrizations."""

import copy
import pickle

import pytest

import minifw
from minifw import nn
from minifw.nn.utils import parametrizations, parametrize
from minifw.testing import assert_close
from minifw_tests.comparing import assert_agree


def own(fw, forward, right_inverse=None):
    methods = {"forward": forward} | ({"right_inverse": right_inverse} if right_inverse else {})
    return type("Own", (fw.nn.Module,), {k: staticmethod(f) for k, f in methods.items()})()


def custom(*functions):
    def register(fw, layer):
        for pair in functions:
            fw.nn.utils.parametrize.register_parametrization(layer, "weight", own(fw, *pair))

    return register


def ready(name, *args, **options):
    return lambda fw, layer: getattr(fw.nn.utils.parametrizations, name)(layer, *args, **options)


# The layer's name and arguments, and how it is parametrized.
CASES = {
    "symmetric": (("Linear", 3, 3), custom([lambda x: x + x.T])),
    "chain": (("Linear", 3, 2), custom([lambda x: x * 2, lambda x: x / 2], [lambda x: x.tanh()])),
    "two originals": (
        ("Linear", 3, 2),
        custom([lambda a, b: a * b, lambda x: (x[:, :1] * 1, x[:1] * 1)]),
    ),
    "weight norm": (("Conv1d", 3, 2, 2), ready("weight_norm")),
    "weight norm of all": (("Linear", 3, 2), ready("weight_norm", dim=None)),
    "weight norm in a GRU": (("GRUCell", 3, 2), ready("weight_norm", "weight_hh", 1)),
    "spectral norm": (("ConvTranspose1d", 3, 4, 2), ready("spectral_norm", n_power_iterations=2)),
    "spectral norm of a vector": (("Linear", 3, 2), ready("spectral_norm", "bias")),
    "orthogonal, square": (("Linear", 3, 3), ready("orthogonal")),
    "orthogonal, tall": (("Linear", 3, 5), ready("orthogonal")),
    "orthogonal, wide": (("Linear", 3, 2), ready("orthogonal", "weight", "cayley")),
    "orthogonal, batched": (("Conv1d", 3, 2, 2), ready("orthogonal", use_trivialization=False)),
    "orthogonal, no base": (("Linear", 3, 3), ready("orthogonal", use_trivialization=False)),
}


def trained(fw, case, device="cpu"):
    (kind, *args), register = CASES[case]
    layer, x = getattr(fw.nn, kind)(*args).double(), fw.rand(3, 3).double().to(device)
    register(fw, layer)
    optimizer = fw.optim.SGD(layer.to(device).parameters(), 0.1)
    for _ in range(3):
        optimizer.zero_grad()
        (layer(x).sin() + layer(x * 2)).mean().backward()
        optimizer.step()
    return layer.eval(), x


@pytest.mark.parametrize("case", CASES)
def test_training_and_removing_match_pytorch(torch, case):
    def program(fw):
        (layer, x), tools = trained(fw, case), fw.nn.utils.parametrize
        results = [repr(layer), list(layer.state_dict()), copy.deepcopy(layer.state_dict())]
        tools.remove_parametrizations(layer, *layer.parametrizations)
        assert not tools.is_parametrized(layer)
        return results, repr(layer), dict(layer.named_parameters()), layer(x)

    assert_agree(torch, program, 1e-9)


@pytest.mark.cuda
@pytest.mark.exhaustive
@pytest.mark.parametrize("case", CASES)
def test_the_gpu_agrees_with_the_cpu(case):
    expected = trained(minifw, case)[0].state_dict()
    minifw.manual_seed(0)
    assert_close(trained(minifw, case, "cuda")[0].state_dict(), expected, check_device=False)


def test_assigning_caching_and_going_back():
    layer, calls = nn.BatchNorm1d(2), []
    weight = layer.weight
    doubling = own(minifw, lambda x: calls.append(1) or x * 2, lambda x: x / 2)
    for name in ("weight", "running_var"):
        parametrize.register_parametrization(layer, name, doubling)
    layer.weight = minifw.full((2,), 6.0)
    calls.clear()
    with parametrize.cached():
        with parametrize.cached():
            first = layer.weight
        assert layer.weight is first
    assert (layer.weight.tolist(), len(calls)) == ([6, 6], 2)
    assert parametrize.type_before_parametrizations(layer) is nn.BatchNorm1d
    parametrize.remove_parametrizations(layer, "weight", leave_parametrized=False)
    parametrize.remove_parametrizations(layer, "running_var")
    assert (layer.weight is weight, weight.tolist()) == (True, [3, 3])
    assert (type(layer), layer.get_buffer("running_var").tolist()) == (nn.BatchNorm1d, [1, 1])


def test_copies_are_independent_and_older_checkpoints_load():
    layer, older = (
        parametrizations.weight_norm(nn.Linear(2, 2)),
        nn.utils.weight_norm(nn.Linear(2, 2)),
    )
    layer.load_state_dict(older.state_dict())
    for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        with minifw.no_grad():
            parametrize.remove_parametrizations(twin, "weight")
        assert isinstance(twin.weight, nn.Parameter)
        assert_close([twin.weight, layer.weight], [older.weight] * 2)


@pytest.mark.parametrize(
    "options", [{}, {"orthogonal_map": "householder", "use_trivialization": False}]
)
def test_an_orthogonal_weight_can_be_assigned_and_survives_weight_decay(options):
    layer = parametrizations.orthogonal(nn.Linear(3, 3), **options)
    layer.weight = value = nn.init.orthogonal_(minifw.empty(3, 3))
    assert_close(layer.weight, value)
    layer.parametrizations.weight.original.detach().mul_(0.9)
    assert_close(layer.weight @ layer.weight.T, minifw.eye(3))
    with pytest.raises(ValueError, match="one of"):
        parametrizations.orthogonal(nn.Linear(3, 3), orthogonal_map="qr")


@pytest.mark.parametrize("name", ["orthogonal", "spectral_norm"])
def test_a_complex_weight_matches_pytorch(torch, name):
    def program(fw):
        layer = fw.nn.Linear(2, 3, bias=False, dtype=fw.complex128)
        getattr(fw.nn.utils.parametrizations, name)(layer).weight.real.sum().backward()
        return [fw.view_as_real(x) for x in (layer.weight, next(layer.parameters()).grad)]

    assert_agree(torch, program, 1e-9)


def test_a_transfer_shares_the_originals():
    source = parametrizations.weight_norm(nn.Linear(2, 2))
    target = parametrize.transfer_parametrizations_and_params(source, nn.Linear(2, 2))
    assert target.parametrizations.weight.original1 is source.parametrizations.weight.original1
    assert_close(target.weight, source.weight)


def test_a_refused_parametrization_changes_nothing():
    layer = nn.Linear(2, 3)
    before = copy.deepcopy(layer.state_dict())
    for name, functions, message in [
        ("other", [abs], "no parameter or buffer 'other'"),
        ("weight", [minifw.t, minifw.neg], "unsafe=True"),
        ("weight", [abs, minifw.Tensor.double], "must give .*float32"),
        ("weight", [abs, lambda x: [x, 1]], "must give 2 tensors"),
    ]:
        with pytest.raises(ValueError, match=message):
            parametrize.register_parametrization(layer, name, own(minifw, *functions))
    assert_close(layer.state_dict(), before)
    parametrize.register_parametrization(layer, "weight", own(minifw, minifw.t), unsafe=True)
    with pytest.raises(RuntimeError, match="right_inverse"):
        layer.weight = minifw.ones(2, 3)


def test_the_weight_of_a_loss_can_be_parametrized():
    loss = nn.NLLLoss(minifw.ones(2), reduction="sum")
    parametrize.register_parametrization(loss, "weight", own(minifw, lambda x: x * 3))
    assert loss(-minifw.ones(1, 2), minifw.tensor([0])) == 3
