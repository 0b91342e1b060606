"""Checkpoints that hold more than tensors, and what PyTorch makes of minifw's."""

import argparse
import array
import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import gzip
import pathlib
import pickle
import random
import types
import uuid

import numpy as np
import pytest

import minifw
from minifw import nn
from minifw.autograd.graph import tensors_in
from minifw.serialization import CheckpointError, get_safe_globals, safe_globals
from minifw_tests.comparing import assert_same
from minifw_tests.nn.layers import LAYERS, build
from minifw_tests.serialization.samples import assert_identical, doubled, everything, loaded, saved
from minifw_tests.serialization.test_loading import FIXTURES, pytorch_sample

COMPANIONS = [
    argparse.Namespace(lr=0.1, out=pathlib.Path("runs")),
    types.SimpleNamespace(sizes=range(3), part=slice(1, None), rest=...),
    pathlib.PureWindowsPath("C:/runs"),
    collections.defaultdict(list, loss=[1.0]),
    collections.defaultdict(collections.Counter),
    collections.deque([1, 2], maxlen=5),
    bytearray(b"\xff"),
    array.array("d", [0.5]),
    datetime.datetime(2026, 1, 2, 3, tzinfo=datetime.UTC),
    (datetime.date(2026, 1, 2), datetime.time(3), datetime.timedelta(4)),
    (decimal.Decimal("0.1"), fractions.Fraction(1, 3), uuid.UUID(int=7)),
    (np.array(["cat"]), np.array([None, [1]], object), np.array(["2026-01"], "M8[M]")),
    (np.str_("a"), np.float32, np.dtype(">i2"), float, np.eye(2, order="F")),
    np.random.RandomState(0).get_state(),
    random.Random(0).getstate(),
    minifw.ones(2).bfloat16().numpy(),
    (minifw.strided, minifw.channels_last),
]


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("value", COMPANIONS, ids=lambda value: type(value).__name__)
def test_the_usual_companions_load_by_default(value, protocol):
    expected = pickle.loads(pickle.dumps(value, protocol))
    assert repr(loaded(saved(value, pickle_protocol=protocol))) == repr(expected)


def test_what_holds_itself_or_occurs_twice_stays_so():
    (cycle := []).append(cycle)
    first, second = loaded(saved([cycle, cycle]))
    assert first is second is first[0]


class Stage(enum.Enum):
    TRAIN = 1


@dataclasses.dataclass(frozen=True, slots=True)
class Config:
    stage: Stage
    pair: tuple


Pair = collections.namedtuple("Pair", "x y")


class Tagged(minifw.Tensor):
    pass


def test_a_class_loads_once_it_is_allowed():
    data = saved(config := Config(Stage.TRAIN, Pair(1, 2)))
    refusal = r"test_objects\.Config.*add_safe_globals\(\[Config\]\).*weights_only=False"
    with safe_globals([Config, Stage, Pair]):
        assert loaded(data) == config
    assert get_safe_globals() == []
    with pytest.raises(CheckpointError, match=refusal):
        loaded(data)
    assert loaded(data, weights_only=False) == config


def test_a_tensor_keeps_its_class_and_attributes():
    tagged, parameter = Tagged([1.0]), nn.Parameter(minifw.ones(1))
    tagged.unit = parameter.unit = "m"
    with safe_globals([Tagged]):
        found = loaded(saved([tagged, parameter]))
    assert [(type(t), t.unit) for t in found] == [(Tagged, "m"), (nn.Parameter, "m")]


def test_a_whole_model_loads_on_request_or_with_its_classes_allowed():
    data, x = saved(model := nn.Sequential(nn.Linear(3, 2), nn.Tanh())), minifw.ones(3)
    with pytest.raises(CheckpointError, match=r"torch\.nn\.Sequential"):
        loaded(data)
    assert_same(loaded(data, weights_only=False)(x), model(x))
    with safe_globals([nn.Sequential, nn.Linear, nn.Tanh]):
        assert_same(loaded(data)(x), model(x))


def test_a_generator_goes_on_where_it_was():
    minifw.rand(3, generator=(generator := minifw.Generator().manual_seed(5)))
    twin = loaded(saved(generator), weights_only=False)
    assert minifw.rand(3, generator=twin).equal(minifw.rand(3, generator=generator))


def test_a_pickle_module_does_the_pickling():
    class Pickler(pickle.Pickler):
        def reducer_override(self, obj):
            return (str, ("reduced",)) if isinstance(obj, Stage) else NotImplemented

    class Unpickler(pickle.Unpickler):
        def find_class(self, module, name):
            return str.upper

    module = types.SimpleNamespace(Pickler=Pickler, Unpickler=Unpickler)
    data = saved([Stage.TRAIN, minifw.tensor(2)], pickle_module=module)
    assert loaded(data, weights_only=False) == ["reduced", 2]
    assert loaded(saved(Stage.TRAIN, pickle_module=module), pickle_module=module) == "REDUCED"


def test_an_error_in_the_files_own_code_is_passed_on():
    class Failing:
        def __reduce__(self):
            return int, ("x",)

    with pytest.raises(ValueError, match="invalid literal"):
        loaded(saved(Failing()), weights_only=False)


@pytest.mark.parametrize("options", [{}, {"mmap": True}, {"is_zip": False}])
def test_pytorch_opens_a_checkpoint_with_its_defaults(torch, tmp_path, options):
    def sample(fw):
        found = pytorch_sample(fw)
        del found["numpy"], found["plain"][1, 2][5]  # which PyTorch refuses in its own files too
        return found

    is_zip = options.pop("is_zip", True)
    minifw.save(sample(minifw), tmp_path / "a.pt", _use_new_zipfile_serialization=is_zip)
    found = torch.load(tmp_path / "a.pt", **options)
    assert repr(found) == repr(sample(torch))
    found["model"]["weight"].zero_()
    assert not found["model"]["part"].any()


@pytest.mark.filterwarnings("ignore:.*[sS]parse")
def test_pytorch_opens_what_it_has_no_exact_match_for(torch):
    base, rows = minifw.arange(3.0), minifw.SelectedRows([2, 0], minifw.eye(2), 3)
    found = loaded(saved([base, base[::-1], rows]), torch)
    assert [t.to_dense().tolist() for t in found] == [
        [0, 1, 2],
        [2, 1, 0],
        [[0, 1], [0, 0], [1, 0]],
    ]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("case", LAYERS)
@pytest.mark.parametrize("writer", ["minifw", "torch"])
def test_a_whole_layer_goes_to_pytorch_and_comes_from_it(torch, writer, case):
    source, target = (minifw, torch) if writer == "minifw" else (torch, minifw)
    layer, args, kwargs = build(source, case)
    expected = layer.eval()(*args, **kwargs)
    twin, (_, args, kwargs) = (
        loaded(saved(layer, source), target, weights_only=False),
        build(target, case),
    )
    pair = twin(*args, **kwargs), expected
    assert_same(*pair[:: 1 if target is minifw else -1], 1e-5)


@pytest.mark.parametrize("writer", ["minifw", "torch"])
def test_hooks_on_a_state_dict_come_along(torch, writer, capsys):
    source, target = (minifw, torch) if writer == "minifw" else (torch, minifw)
    layer = source.nn.Identity()
    layer.register_state_dict_pre_hook(print)
    layer.register_load_state_dict_post_hook(print)
    twin = loaded(saved(layer, source), target, weights_only=False)
    twin.load_state_dict(twin.state_dict())
    assert capsys.readouterr().out.count("Identity()") == 2


def test_a_run_from_release_0_1_resumes():
    stored = minifw.load(FIXTURES / "format-1.pt")
    net = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3))
    net.load_state_dict(stored["model"])
    (optimizer := minifw.optim.Adam(net.parameters())).load_state_dict(stored["optimizer"])
    assert_same(net.eval()(minifw.ones(1, 2)).detach(), stored["output"], 1e-6)
    assert optimizer.state[net[0].weight]["step"] == 1


def test_plain_pickles_from_release_0_1_open_and_work():
    stored = pickle.loads(gzip.decompress((FIXTURES / "release-0.1.pickle.gz").read_bytes()))
    assert_identical(stored["everything"], everything())
    assert stored["descriptions"] == [minifw.strided, minifw.channels_last, minifw.FloatTensor]
    assert len(stored["layers"]) > 100
    for layer, args, kwargs, output in stored["layers"].values():
        assert_same(tensors_in(layer(*args, **kwargs))[0].detach(), output, 1e-5)
        layer.load_state_dict(layer.state_dict())
    assert list(stored["holders"].state_dict()) == ["p.0", "d.a"]
    assert nn.utils.rnn.pad_packed_sequence(stored["packed"])[1].tolist() == [1, 2]
    expected = minifw.rand(3, generator=minifw.Generator().manual_seed(3))[2]
    assert minifw.rand(1, generator=stored["generator"]) == expected

    net, optimizer, schedule, weight = stored["run"]
    net(minifw.ones(2)).square().backward()
    optimizer.step(), schedule.step()
    assert_same(net.weight.detach(), weight, 1e-6)
    assert schedule.get_last_lr() == [0.025]


class Settings(dict):
    __getattr__ = dict.__getitem__

    def __reduce__(self):
        return Settings, (dict(self),)


def test_an_object_that_answers_for_any_attribute_or_lies_deep_is_saved():
    chain = None
    for _ in range(250):
        chain = argparse.Namespace(next=chain)
    assert loaded(saved([Settings(a=1), chain]), weights_only=False)[0].a == 1


def test_a_second_checkpoint_in_a_stream_does_not_pass_for_the_first():
    with pytest.raises(CheckpointError, match="several zips"):
        loaded(saved(1) + saved(2))


def test_pytorchs_version_loads_as_text_and_a_bare_storage_is_refused(torch):
    assert loaded(saved(torch.__version__, torch), weights_only=False) == str(torch.__version__)
    with pytest.raises(CheckpointError, match="storage without a tensor"):
        loaded(saved(torch.ones(1).untyped_storage(), torch))


def negated(module, grads, _):
    return (-grads[0],)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("writer", ["minifw", "torch"])
def test_hooks_and_lists_of_parameters_cross_too(torch, writer):
    source, target = (minifw, torch) if writer == "minifw" else (torch, minifw)
    layer = source.nn.utils.weight_norm(source.nn.Linear(1, 1))
    layer.more = source.nn.ParameterList([source.ones(1)])
    layer.register_forward_hook(doubled, with_kwargs=True)
    layer.register_full_backward_hook(negated)
    twin, x = loaded(saved(layer, source), target, weights_only=False), target.ones(1)
    twin(x.requires_grad_()).backward()
    assert x.grad.item() == pytest.approx(-2 * layer.weight.item())
    assert [p.item() for p in twin.more] == [1]
