"""What a subclass of Module overrides is what runs."""

import collections
import dataclasses
import types

import pytest

import minifw
from minifw import nn


class Counted(nn.Linear):
    _version, calls = 2, 0

    def _save_to_state_dict(self, destination, prefix, keep_vars):
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination[prefix + "calls"] = minifw.tensor(self.calls)

    def _load_from_state_dict(self, state, prefix, metadata, *rest):
        self.calls, self.metadata = int(state.pop(prefix + "calls")), metadata
        super()._load_from_state_dict(state, prefix, metadata, *rest)
        self.peak = self.weight.max().item()


def test_a_module_saves_and_loads_its_own_entries_and_knows_their_version():
    old, new = (nn.Sequential(Counted(2, 2)) for _ in range(2))
    old[0].calls = 40
    state = old.state_dict()
    new.load_state_dict(state)
    assert list(state) == ["0.weight", "0.bias", "0.calls"]
    assert (new[0].calls, new[0].metadata, new[0].peak) == (40, {"version": 2}, old[0].weight.max())
    new.load_state_dict(dict(state), assign=True)
    assert new[0].metadata == {"assign_to_params_buffers": True}


@pytest.mark.parametrize("assign", [False, True])
def test_a_refusal_changes_no_tensor_even_after_an_override_has_run(assign):
    model = nn.Sequential(Counted(2, 2), nn.Linear(2, 2))
    before, address = model[0].weight.clone(), model[0].weight.data_ptr()
    state = nn.Sequential(Counted(2, 2), nn.Linear(2, 3)).state_dict()
    with pytest.raises(RuntimeError, match=r"size mismatch for 1\.weight"):
        model.load_state_dict(state, assign=assign)
    assert (model[0].weight.equal(before), model[0].weight.data_ptr()) == (True, address)


def test_only_an_older_checkpoint_may_lack_the_count_of_batches():
    layer = nn.BatchNorm1d(2)
    del (state := layer.state_dict())["num_batches_tracked"]
    assert layer.load_state_dict(dict(state)) == ([], [])
    assert layer.load_state_dict(state, strict=False) == (["num_batches_tracked"], [])


def test_assignment_goes_through_the_register_methods():
    seen = []

    class Watched(nn.BatchNorm1d):
        def register_parameter(self, name, param):
            seen.append(name)
            super().register_parameter(name, param)

        def register_buffer(self, name, *args, **kwargs):
            seen.append(name)
            super().register_buffer(name, *args, **kwargs)

    layer = Watched(2)
    layer.register_buffer("fleeting", minifw.ones(1), persistent=False)
    seen.clear()
    layer.extra, layer.bias, layer.fleeting = nn.Parameter(minifw.ones(1)), None, minifw.ones(2)
    assert seen == ["extra", "bias", "fleeting"]
    assert "fleeting" not in layer.state_dict()
    assert vars(layer.weight) == {}


def test_later_bases_are_initialised_on_request():
    class Named:
        def __init__(self, label):
            self.label = label

    class Block(nn.Module, Named):
        call_super_init = True

    assert Block("set").label == "set"
    with pytest.raises(TypeError, match="call_super_init"):
        nn.Module(1)


@pytest.mark.parametrize(
    ("kind", "method", "run"),
    [
        (nn.ReLU, "_call_impl", lambda make: make()(minifw.ones(1))),
        (nn.ReLU, "_get_name", lambda make: repr(make())),
        (nn.Sequential, "__iter__", lambda make: make(nn.ReLU())(minifw.ones(1))),
        (nn.GRU, "permute_hidden", lambda make: make(1, 1)(minifw.ones(1, 1))),
        (nn.LSTM, "check_forward_args", lambda make: make(1, 1)(minifw.ones(1, 1))),
        (nn.ConvTranspose1d, "_output_padding", lambda make: make(1, 1, 1)(minifw.ones(1, 1))),
        (nn.TransformerDecoderLayer, "_mha_block", lambda m: m(2, 1, 2)(*minifw.ones(2, 1, 2))),
    ],
)
def test_an_override_is_called(kind, method, run):
    calls = []

    def override(self, *args, **kwargs):
        calls.append(method)
        return getattr(kind, method)(self, *args, **kwargs)

    run(type("Own", (kind,), {method: override}))
    assert calls == [method]


def test_an_override_of_to_may_call_the_other_conversions():
    class Single(nn.Linear):
        def to(self, *args):
            return self.cpu().float()

    assert Single(1, 1).double().to("anywhere").weight.dtype is minifw.float32


@dataclasses.dataclass(frozen=True)
class Result:
    loss: minifw.Tensor


@pytest.mark.parametrize(
    ("pack", "unpack"),
    [
        (lambda y: collections.OrderedDict(n=1, loss=y), lambda out: out["loss"]),
        (lambda y: (None, [{"loss": y}]), lambda out: out[1][0]["loss"]),
        (Result, lambda out: out.loss),
        (lambda y: types.SimpleNamespace(loss=y), lambda out: out.loss),
    ],
)
def test_backward_hooks_run_whatever_holds_the_output(pack, unpack):
    class Head(nn.Module):
        def forward(self, x):
            return pack((x * x).sum())

    head, x, seen = Head(), minifw.tensor([1.0, 2.0], requires_grad=True), []
    head.register_full_backward_pre_hook(lambda module, grads: (10 * grads[0],))
    head.register_full_backward_hook(lambda module, grads, _: seen.append(grads[0].tolist()))
    unpack(head(x)).backward()
    assert seen == [x.grad.tolist()] == [[20, 40]]


def test_a_sequential_repeats_from_either_side_and_minds_its_range():
    stack = same = nn.Sequential(nn.ReLU(), nn.Tanh())
    stack *= 2
    assert (len(2 * stack), len(same)) == (8, 4)
    with pytest.raises(IndexError):
        stack.insert(-7, nn.ReLU())
    with pytest.raises(ValueError, match="positive"):
        stack * 0


def test_a_rebuilt_packed_sequence_keeps_its_order():
    rnn, steps = nn.utils.rnn, [minifw.full((n,), float(n)) for n in (1, 3, 2)]
    packed = rnn.pack_sequence(steps, enforce_sorted=False)
    for rebuilt in (rnn.PackedSequence(*packed[:3]), rnn.PackedSequence(iter(packed))):
        assert [part.tolist() for part in rnn.unpack_sequence(rebuilt)] == [[1], [3] * 3, [2] * 2]
