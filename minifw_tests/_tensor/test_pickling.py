"""Pickling and deep-copying tensors and modules."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest

import minifw
from minifw import nn
from minifw.backends import allocations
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


def test_a_copied_parameter_starts_without_a_gradient_but_a_tensor_keeps_its_own():
    parameter, tensor = nn.Parameter(minifw.ones(1)), minifw.ones(1, requires_grad=True)
    (parameter * tensor).backward()
    assert [t.grad for t in copy.deepcopy([parameter, tensor])] == [None, 1]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_deep_copy_keeps_views_on_their_base(device):
    base = minifw.zeros(2, 3, device=device)
    row, whole, turned = copy.deepcopy([base[1], base, base.data.T[::-1]])
    row += minifw.arange(3, device=device)
    assert (whole[1].tolist(), turned[:, 1].tolist(), base.sum()) == ([0, 1, 2], [2, 1, 0], 0)


def test_a_deep_copy_of_a_part_of_a_numpy_array_leaves_the_rest_alone():
    sample = minifw.from_numpy(np.zeros((1000, 1000))[3])
    assert allocations.block_of(copy.deepcopy(sample)._array).size == sample.nbytes


@pytest.mark.parametrize("duplicate", [copy.copy, lambda x: pickle.loads(pickle.dumps(x))])
def test_an_override_is_not_called_before_the_attributes_are_back(duplicate):
    original = minifw.ones(1).as_subclass(Measured)
    original.unit = "m"
    assert duplicate(original).unit == "m"


class Measured(minifw.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        assert args[0].unit
        return super().__torch_function__(func, types, args, kwargs)
