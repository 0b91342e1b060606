"""The legacy tensor types and `Variable`."""

import pickle

import numpy as np
import pytest

import minifw as fw
from minifw._tensor.legacy import CUDA_TYPES, Variable
from minifw_tests.comparing import assert_agree


@pytest.mark.parametrize("name", CUDA_TYPES)
def test_types_behave_as_pytorchs(torch, name):
    def program(fw):
        kind = getattr(fw, name)
        x, floats = kind([[1, 0]]), fw.ones(2)
        made = [x, kind(), kind((1, 0)), kind(x), x.new([1]), floats.type(kind)]
        shapes = [tuple(t.shape) for t in (kind(2, 3), kind(x.shape), x.new(4))]
        checks = [isinstance(value, kind) for value in (x, floats, 1)]
        return made, shapes, checks, x.type(), floats.type(x.type()), x.type(fw.Tensor)

    assert_agree(torch, program)


def test_nothing_is_copied_without_need():
    array = np.zeros(2, np.float32)
    x = fw.FloatTensor(array)
    assert x.data_ptr() == array.ctypes.data
    assert x.type(fw.FloatTensor) is x.type(fw.float32) is x
    assert pickle.loads(pickle.dumps(fw.FloatTensor)) is fw.FloatTensor


def test_wrong_types_are_refused():
    with pytest.raises(TypeError, match="LongTensor: expected int64 on cpu, but got float32"):
        fw.LongTensor(fw.ones(1))
    with pytest.raises(ValueError, match="invalid type 'float'"):
        fw.ones(1).type("float")
    with pytest.raises(TypeError, match="on the CPU by default"):
        fw.set_default_tensor_type(CUDA_TYPES["FloatTensor"])


def test_default_tensor_type_sets_the_default_dtype():
    try:
        fw.set_default_tensor_type("torch.DoubleTensor")
        assert fw.ones(1).dtype is fw.float64
    finally:
        fw.set_default_tensor_type(fw.FloatTensor)


def test_variable_is_a_new_leaf_on_the_same_memory():
    x = fw.ones(2, requires_grad=True) * 2
    leaf = Variable(x, requires_grad=True)
    assert (leaf.is_leaf, leaf.requires_grad, leaf.data_ptr()) == (True, True, x.data_ptr())
    assert not Variable(x).requires_grad
    assert isinstance(x, Variable)


@pytest.mark.cuda
def test_types_tell_the_devices_apart():
    kind = CUDA_TYPES["LongTensor"]
    for x in (kind([1, 2]), fw.tensor([1.0, 2.0]).type(kind)):
        assert (x.type(), x.tolist()) == ("torch.cuda.LongTensor", [1, 2])
        assert (isinstance(x, kind), isinstance(x, fw.LongTensor)) == (True, False)
        assert not x.type(fw.LongTensor).is_cuda
