"""Lazy layers, and uninitialized tensors."""

import copy
import inspect
import pickle

import pytest

import minifw
from minifw import nn
from minifw.testing import assert_close
from minifw_tests.comparing import assert_agree

# The arguments, and the input's shape.
LAZY = {"LazyLinear": ((3,), (2, 4))}
for rank in (1, 2, 3):
    shape = (2, 4, *[3] * rank)
    LAZY[f"LazyConv{rank}d"] = (6, 2, 1, 0, 1, 2, rank > 1), shape[rank % 2 :]
    LAZY[f"LazyConvTranspose{rank}d"] = (6, 2, 2, 0, 1, 2), shape
    LAZY[f"LazyBatchNorm{rank}d"] = (1e-3, 0.5, rank > 1), shape
    LAZY[f"LazyInstanceNorm{rank}d"] = (), shape

every_layer = pytest.mark.parametrize("name", LAZY)


@every_layer
def test_a_lazy_layer_becomes_what_pytorchs_does(torch, name):
    def program(fw):
        kind, (args, shape) = getattr(fw.nn, name), LAZY[name]
        layer = kind(*args).double()
        before = repr(layer), list(layer.state_dict()), layer.has_uninitialized_params()
        optimizer = fw.optim.SGD([*layer.parameters(), fw.zeros(1)], 0.1)
        output = layer(fw.rand(shape, dtype=fw.float64, requires_grad=True))
        output.sin().sum().backward()
        optimizer.step()
        settings = [(p.name, p.default) for p in inspect.signature(kind).parameters.values()]
        return before, settings, repr(layer), output, layer.state_dict()

    assert_agree(torch, program, 1e-7)


@every_layer
def test_copying_and_loading(name):
    args, shape = LAZY[name]
    layer, x = getattr(nn, name)(*args), minifw.rand(shape)
    twins = [copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))]
    twins[0].load_state_dict(layer.state_dict())
    layer(x)
    for twin in twins:
        assert twin.has_uninitialized_params()
        twin.load_state_dict(layer.state_dict())
        assert_close(twin.eval()(x), layer.eval()(x))
        assert (repr(twin), twin._hooked) == (repr(layer), False)


def test_instance_norm_finds_the_channels_of_a_single_image():
    layer = nn.LazyInstanceNorm2d()
    layer(minifw.rand(4, 3, 2))
    assert layer.num_features == 4


def test_a_programs_own_lazy_module():
    class Scale(nn.modules.lazy.LazyModuleMixin, nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.UninitializedParameter()
            self.cache = nn.UninitializedBuffer(persistent=False)

        def initialize_parameters(self, x, forget=False):
            if nn.parameter.is_lazy(self.weight):
                self.weight.materialize(x.shape)
                nn.init.constant_(self.weight, 2)
            if not forget:
                self.cache.materialize(1, dtype=minifw.int64)

        def forward(self, x):
            return x * self.weight

    layer = Scale().requires_grad_(False).requires_grad_()
    with pytest.raises(RuntimeError, match="not been fully initialized"):
        layer(minifw.ones(2), forget=True)
    assert layer(minifw.ones(2)).tolist() == [2, 2]
    assert (type(layer.weight), list(layer.state_dict())) == (nn.Parameter, ["weight"])


def test_misuse_is_explained():
    layer = nn.LazyLinear(2)
    for use in (layer.weight.numel, layer.share_memory, lambda: minifw.ones(1) * layer.bias):
        with pytest.raises(ValueError, match="call its lazy module on a batch"):
            use()
    with pytest.raises(RuntimeError, match="weight is uninitialized"):
        nn.Linear(2, 2).load_state_dict(layer.state_dict())
    layer.load_state_dict(nn.Linear(3, 2).state_dict())
    with pytest.raises(RuntimeError, match=r"the loaded one has \[2, 3\]"):
        layer(minifw.ones(4))
    with pytest.raises(ValueError, match="groups=2"):
        nn.LazyConv1d(2, 1, groups=2)(minifw.ones(3, 5))


@pytest.mark.cuda
def test_a_lazy_layer_materializes_where_it_was_moved():
    model = nn.Sequential(nn.LazyLinear(2), nn.LazyBatchNorm1d()).cuda()
    model(minifw.rand(3, 4, device="cuda"))
    assert all(tensor.is_cuda for tensor in model.state_dict().values())
