"""PyTorch's module paths, and those of minifw's last release."""

import gzip
import importlib
import operator
import pickle
from pathlib import Path

import pytest

import minifw as fw
from minifw.core.pytorch_paths import HOMES, Alias, in_minifw, in_pytorch
from minifw_tests.processes import python, script

FIXTURES = Path(__file__).parents[1] / "serialization" / "fixtures"


@pytest.mark.parametrize("path", [path for path in HOMES if path])
def test_each_path_is_importable_in_minifw_and_hides_no_file(path):
    module, place = importlib.import_module(in_minifw(path)), Path(*path.split("."))
    files = (Path(fw.__file__).parent / name for name in (f"{place}.py", place / "__init__.py"))
    assert isinstance(module, Alias) != any(file.exists() for file in files)
    assert operator.attrgetter(path)(fw) is not None


def test_each_path_is_one_of_pytorchs(torch):
    paths = [in_pytorch(path) for path in HOMES if not path.startswith("vision")]
    assert all(map(importlib.import_module, paths))


def test_a_function_keeps_its_name_when_the_module_of_that_name_is_imported():
    from minifw.nn.utils.weight_norm import WeightNorm

    assert isinstance(WeightNorm, type)
    assert callable(fw.nn.utils.weight_norm)


def test_torch_offers_what_minifw_does_and_changes_nothing_in_it(tmp_path):
    source = """
        import importlib, inspect, sys
        import minifw
        from minifw.core.pytorch_paths import HOMES, in_minifw, in_pytorch

        modules = {path: importlib.import_module(in_minifw(path)) for path in HOMES}
        owners = [*modules.values(), minifw.Tensor, minifw.nn.Module, minifw.optim.Optimizer]
        install = minifw.compat.install
        list(map(vars, owners))  # this loads what comes on demand
        before = [dict(vars(owner)) for owner in owners]
        install()
        assert [dict(vars(owner)) for owner in owners] == before

        import torch
        for path, ours in modules.items():
            theirs = importlib.import_module(in_pytorch(path))
            assert theirs is not ours and theirs.__name__ == in_pytorch(path)
            for name in theirs.__all__:
                value, own = getattr(theirs, name), getattr(ours, name)
                assert inspect.ismodule(value) or value is own or value == own, (path, name)
        hidden = "core compat vision inspection _tensor"
        assert not any(hasattr(torch, name) for name in hidden.split())
        assert not hasattr(torch.nn, "losses") and not hasattr(torch.backends, "native")
        assert not hasattr(torch.ops, "__file__")
    """
    done = python(script(tmp_path, source))
    assert (done.returncode, done.stderr) == (0, "")


def test_a_program_may_replace_a_function_for_the_layers_too(tmp_path):
    source = """
        import torch
        from unittest import mock

        original = torch.nn.init.uniform_
        with mock.patch("torch.nn.init.uniform_", lambda tensor, *_: tensor.data.zero_()):
            assert not torch.nn.Linear(2, 2).weight.any()
        assert torch.nn.init.uniform_ is original and torch.nn.Linear(2, 2).weight.all()
    """
    done = python("-m", "minifw", "run", script(tmp_path, source))
    assert (done.returncode, done.stderr) == (0, "")


def test_missing_methods_are_explained_but_not_listed():
    with pytest.raises(AttributeError, match=r"leaves out torch\.Tensor\.chalf"):
        fw.ones(1).chalf()
    assert {"half", "chalf"} & set(dir(fw.ones(1))) == {"half"}


def test_each_name_that_the_release_could_pickle_loads_as_what_has_that_name_today():
    stored = pickle.loads(gzip.decompress((FIXTURES / "release-0.1-names.pickle.gz").read_bytes()))
    today = {path: operator.attrgetter(path.partition(".")[2])(fw) for path in stored["names"]}
    changed = {value for path, value in stored["names"].items() if value is not today[path]}
    assert changed == {fw.sign, fw.dot}  # `sgn` and `vdot` were other names for these
    values = stored["values"]
    assert values["max"].indices.tolist() == [0, 1]
    assert values["eigh"].eigenvalues.tolist() == [1, 1]
    assert (values["size"], values["finfo"], values["layout"]) == ((2, 2), fw.finfo(), fw.strided)


@pytest.mark.parametrize("value", [fw.sin, fw.sin_, fw.nn.functional.conv2d, fw.Tensor.repeat])
def test_an_op_is_pickled_by_its_public_path(value):
    assert b"ops" not in pickle.dumps(value)
    assert pickle.loads(pickle.dumps(value)) is value


def test_names_that_load_on_demand_are_in_a_modules_dict(tmp_path):
    source = """
        from unittest import mock
        import minifw.nn.functional as F

        assert F.__dict__["embedding"] is F.embedding
        minifw = __import__("minifw")
        minifw.compat.install()
        import torch

        assert torch.optim.__dict__["SGD"] is minifw.optim.SGD
        assert vars(torch)["kthvalue"] is vars(minifw)["kthvalue"]
        with mock.patch("minifw.cuda.device_count", lambda: -1):
            assert torch.cuda.device_count() == -1
        print(torch.cuda.device_count() >= 0)
    """
    assert python(script(tmp_path, source)).stdout == "True\n"
