"""Programs that subclass, wrap and inspect the built-in layers and optimizers."""

import copy
import importlib
import itertools
import pickle

import pytest

import minifw
from minifw import nn
from minifw.autograd.hooks import RemovableHandle
from minifw_tests.comparing import assert_agree


@pytest.mark.parametrize(
    ("name", "args"),
    [("BatchNorm1d", [2]), ("LayerNorm", [2]), ("GroupNorm", [1, 2]), ("RMSNorm", [2])],
)
def test_a_norm_calls_its_subclasss_reset_and_spares_its_state(torch, name, args):
    def program(fw):
        class Doubled(getattr(fw.nn, name)):
            def reset_parameters(self):
                super().reset_parameters()
                fw.nn.init.constant_(self.weight, 2)

        layer = Doubled(*args)
        start = layer.weight.tolist()
        layer.gain, layer.floor = fw.nn.Parameter(fw.ones(1)), fw.nn.Buffer(fw.ones(1))
        layer.reset_parameters()
        return start, [*layer.state_dict().items()]

    assert_agree(torch, program)


def test_subclasses_of_layers(torch):
    def program(fw):
        class Shifted(fw.nn.InstanceNorm1d):
            def forward(self, x):
                return super().forward(x + 1) * 2

        class Residual(fw.nn.Sequential):
            def forward(self, x):
                return x + super().forward(x)

        x, attention, relu = fw.randn(2, 3), fw.nn.MultiheadAttention(2, 1), fw.nn.LeakyReLU()
        attention.gate = fw.nn.Linear(2, 2)
        attention._reset_parameters()
        relu.negative_slope = fw.nn.Parameter(fw.ones(()))
        chain = Residual(fw.nn.Tanh(), fw.nn.ReLU())
        states = attention.state_dict(), relu.state_dict()
        return Shifted(2)(x), chain[:1](x), (chain * 2)(x), states

    assert_agree(torch, program, 1e-6)


def test_overrides_take_part_in_casting_saving_and_loading(torch):
    def program(fw):
        class Head(fw.nn.Linear):
            grid, calls = fw.ones(1), 0

            def _apply(self, fn):
                self.grid = fn(self.grid)
                return super()._apply(fn)

            def get_extra_state(self):
                return self.calls

            def set_extra_state(self, state):
                self.calls = state

            def _load_from_state_dict(self, state, prefix, *rest):
                state[prefix + "bias"] = state.pop(prefix + "offset")
                super()._load_from_state_dict(state, prefix, *rest)

        model = fw.nn.Sequential(Head(2, 2), fw.nn.BatchNorm1d(2)).double()
        state = dict(model.state_dict()) | {"0._extra_state": 3, "0.offset": fw.ones(2)}
        del state["0.bias"], state["1.num_batches_tracked"]
        model.load_state_dict(state)
        return model[0].grid, [*model.state_dict().items()], list(state)

    assert_agree(torch, program)


def test_buffers_by_assignment_stay_shared_through_casts_and_copies():
    model = nn.Sequential(nn.Module(), nn.Module())
    model[0].mask = model[1].mask = nn.Buffer(minifw.ones(1))
    model.scratch = nn.Buffer(minifw.ones(1), persistent=False)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model)), model.double()):
        assert twin[0].mask is twin[1].mask
        assert list(twin.state_dict()) == ["0.mask", "1.mask"]
    assert model.scratch.dtype is model[1].mask.dtype is minifw.float64


def test_a_new_hook_does_not_displace_one_from_another_process(monkeypatch):
    layer = pickle.loads(pickle.dumps(nn.utils.weight_norm(nn.Linear(2, 2))))
    monkeypatch.setattr(RemovableHandle, "_ids", itertools.count(*layer._forward_pre_hooks))
    layer.register_forward_pre_hook(lambda module, args: None).remove()
    layer(minifw.ones(2)).sum().backward()
    assert layer.weight_g.grad is not None


def test_printing_wrapping_and_inspecting(torch):
    def program(fw):
        nn = fw.nn
        layers = [nn.AvgPool2d(2), nn.Upsample(scale_factor=2), nn.Upsample(3), nn.Hardswish(True)]
        layers += [nn.ZeroPad2d(1), nn.ConstantPad1d(1, 2.0), nn.MultiheadAttention(2, 1)]
        model = nn.DataParallel(nn.Sequential(nn.ReLU()))
        model.set_submodule("module.0", nn.Linear(2, 2), strict=True)
        lstm = nn.LSTM(2, 3, 2, bidirectional=True, proj_size=1)
        return repr(layers), model.state_dict(), model.cpu().module(fw.ones(2)), lstm.all_weights

    assert_agree(torch, program, 1e-6)
    assert nn.DataParallel(nn.Identity())(input=3) == 3
    with pytest.raises(ValueError, match="one device"):
        nn.DataParallel(nn.Identity(), [0, 1])


def test_pytorchs_module_paths():
    utils = importlib.import_module("minifw.nn.modules.utils")
    assert (utils._pair(3), utils._triple([1, 2, 3])) == ((3, 3), (1, 2, 3))
    assert isinstance(nn.BatchNorm2d(1), nn.modules.batchnorm._BatchNorm)
    assert not isinstance(nn.InstanceNorm2d(1), nn.modules.batchnorm._BatchNorm)
    assert nn.modules.Module is nn.modules.module.Module is nn.Module
    categorical = importlib.import_module("minifw.distributions.categorical")
    assert categorical.Categorical is minifw.distributions.Categorical
    with nn.attention.sdpa_kernel([nn.attention.SDPBackend.MATH]):
        assert minifw.distributions.normal.Normal is minifw.distributions.Normal

    class Dice(nn.modules.loss._Loss):
        pass

    assert Dice(reduction="sum").reduction == "sum"


def test_a_programs_own_weighted_loss():
    class Focal(nn.modules.loss._WeightedLoss):
        pass

    loss = Focal(minifw.ones(2), reduction="sum").double()
    assert (loss.state_dict()["weight"].dtype, loss.reduction) == (minifw.float64, "sum")
    assert isinstance(nn.CrossEntropyLoss(), nn.modules.loss._WeightedLoss)


def test_a_programs_own_optimizer_and_scheduler():
    class Plain(minifw.optim.Optimizer):
        def __init__(self, params, lr=minifw.optim.optimizer.required):
            super().__init__(params, {"lr": lr})

        def __setstate__(self, state):
            super().__setstate__(state)
            self.param_groups[0].setdefault("nesterov", False)

    class Halving(minifw.optim.lr_scheduler.LRScheduler):
        def get_lr(self):
            assert self._get_lr_called_within_step
            return [rate / 2 for rate in self.base_lrs]

    with pytest.raises(ValueError, match="lr"):
        Plain([minifw.ones(1)])
    optimizer = Plain([minifw.ones(1)], 1.0)
    assert "nesterov" in copy.deepcopy(optimizer).param_groups[0]
    optimizer.load_state_dict(optimizer.state_dict())
    assert "nesterov" in optimizer.param_groups[0]
    assert Halving(optimizer).get_last_lr() == [0.5]


def test_resuming_from_a_step_count_that_is_a_number():
    weight = minifw.ones(1)
    optimizer, weight.grad = minifw.optim.Adam([weight]), minifw.ones(1)
    optimizer.state[weight]["step"] = 4
    optimizer.step()
    assert optimizer.state[weight]["step"] == 5


@pytest.mark.cuda
def test_a_wrapper_leaves_the_batch_sizes_of_a_packed_sequence_on_the_cpu():
    packed = nn.utils.rnn.pack_sequence([minifw.ones(2, 3), minifw.ones(1, 3)])
    moved = nn.DataParallel(nn.Identity(), [0])(packed)
    assert moved.data.is_cuda
    assert not moved.batch_sizes.is_cuda


def test_a_subclass_may_use_plain_private_names():
    model = nn.BatchNorm1d(2)
    for name in "add_hook", "convert", "get", "overrides", "persistent", "register", "registry_of":
        setattr(model, f"_{name}", {})
    model.extra = nn.Parameter(minifw.ones(1))
    model.register_forward_hook(print)
    model.double().load_state_dict(model.state_dict())
    assert model.get_parameter("extra").dtype is minifw.float64


@pytest.mark.parametrize("with_indices", [False, True])
def test_a_foreach_step_can_group_its_tensors(torch, with_indices):
    def grouped(fw):
        a, b, c = fw.tensor(1.0), fw.tensor(2.0).double(), fw.tensor(3.0)
        lists = [[a, b, c], [None, a, b], []]
        groups = fw.optim.Optimizer._group_tensors_by_device_and_dtype(lists, with_indices)
        return [
            ([[x and x.item() for x in row] for row in rows], indices)
            for rows, indices in (groups[x.device, x.dtype] for x in (a, b))
        ]

    assert grouped(minifw) == grouped(torch)
