"""Pickling and deep-copying tensors and modules."""

import copy
import pickle
import subprocess
import sys

import pytest

import minifw
from minifw import nn
from minifw_tests.comparing import DTYPES, assert_same

pickled_or_copied = pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]
)


@pickled_or_copied
@pytest.mark.parametrize("name", DTYPES)
def test_a_duplicate_has_the_values_in_its_own_memory(duplicate, name):
    x = minifw.arange(1, 7).reshape(2, 3).to(getattr(minifw, name))
    for original in (x, x.T, x[::-1, ::2], x[0, 0], x[:0]):
        twin = duplicate(original)
        assert_same(twin, original)
        twin.zero_()
        assert x.bool().all()


@pickled_or_copied
def test_a_parameter_stays_one_and_gets_its_own_gradient(duplicate):
    original = nn.Parameter(minifw.ones(2))
    original.note = "kept"
    twin = duplicate(original)
    twin.sum().backward()
    assert (type(twin), twin.note, twin.grad.tolist()) == (nn.Parameter, "kept", [1, 1])
    assert original.grad is None


@pickled_or_copied
def test_a_module_keeps_its_ties(duplicate):
    model = nn.Sequential(nn.Linear(2, 2), nn.ReLU(), nn.Linear(2, 2))
    model[2].weight = model[0].weight
    twin, x = duplicate(model), minifw.randn(3, 2)
    assert twin[2].weight is twin[0].weight is not model[0].weight
    assert_same(twin(x), model(x))


def test_only_a_leaf_can_be_deep_copied():
    with pytest.raises(RuntimeError, match="leaf"):
        copy.deepcopy(minifw.ones(1, requires_grad=True) * 2)


def test_a_fresh_process_loads_a_bfloat16_parameter():
    original = nn.Parameter(minifw.tensor([1.5, -2]).bfloat16())
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer))"
    shown = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(original))
    assert shown.decode().splitlines() == repr(original).splitlines()
