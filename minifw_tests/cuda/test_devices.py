"""Moving between devices, exchange with CuPy, and `minifw.cuda`."""

import copy
import pickle

import numpy as np
import pytest

import minifw as fw
from minifw.__main__ import main
from minifw.core.dtypes import REAL as ALL
from minifw.testing import assert_close

pytestmark = pytest.mark.cuda


@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_values_survive_a_round_trip(dtype):
    x = fw.arange(6).view(2, 3).to(dtype)
    for source in (x, x.T, x[:, ::-1], x[0, 1], x[:0]):
        moved = source.cuda()
        assert (moved.device, moved.dtype) == (fw.device("cuda:0"), dtype)
        assert moved.cuda() is moved.to("cuda") is moved
        assert_close(moved.cpu(), source, rtol=0, atol=0)
        assert moved.tolist() == source.tolist()


def test_a_move_keeps_the_memory_format():
    x = fw.ones(2, 3, 4, 5).contiguous(memory_format=fw.channels_last)
    assert x.cuda().stride() == x.cuda().cpu().stride() == x.stride()


def test_gradients_flow_back_across_a_move():
    x = fw.tensor([1.0, 2.0], requires_grad=True)
    (grad,) = fw.autograd.grad((x.cuda() ** 3).cpu().sum(), x, create_graph=True)
    grad.sum().backward()
    assert (grad.tolist(), x.grad.tolist(), x.grad.is_cuda) == ([3, 12], [6, 12], False)


def test_mixing_devices_names_both():
    cpu, gpu = fw.ones(2, 2), fw.ones(2, 2, device="cuda")
    for mix in (fw.add, fw.matmul, fw.nn.functional.linear, lambda *xs: fw.cat(xs)):
        for operands in ((cpu, gpu), (gpu, cpu)):
            with pytest.raises(RuntimeError, match="cpu and cuda:0"):
                mix(*operands)


def test_a_0d_tensor_and_an_index_may_stay_on_the_cpu():
    x, scale = fw.arange(4.0, device="cuda"), fw.tensor(2.0, requires_grad=True)
    (x * scale)[fw.tensor([1, 3])].sum().backward()
    assert scale.grad.item() == 4
    assert x[[0, -1]].tolist() == x[fw.tensor([True, False, False, True])].tolist() == [0, 3]


@pytest.mark.filterwarnings("ignore:tensor. a copy of a tensor")
def test_creation_on_the_gpu_matches_the_cpu():
    def made(device):
        x = fw.tensor([[1.5, 2]], device=device)
        return [
            *(x, fw.tensor(x), x.new_full((2,), 3), fw.ones_like(x), x.new_tensor([4])),
            *(fw.zeros(2, device=device), fw.eye(2, 3, device=device)),
            *(fw.arange(1, 4, device=device), fw.linspace(0, 1, 5, device=device)),
        ]

    assert all(x.is_cuda for x in made("cuda"))
    assert_close(made("cuda"), made("cpu"), check_device=False)


def test_exchange_with_cupy_shares_memory(cupy):
    array = cupy.arange(6, dtype=np.float32).reshape(2, 3).T
    for tensor in (fw.as_tensor(array), fw.from_dlpack(array)):
        for back in (cupy.asarray(tensor), cupy.from_dlpack(tensor)):
            assert (back.data.ptr, back.strides) == (array.data.ptr, array.strides)
    assert fw.tensor(array).data_ptr() != array.data.ptr
    assert not hasattr(fw.ones(1), "__cuda_array_interface__")


def test_no_exchange_drops_a_gradient_or_copies_silently(cupy):
    x = fw.ones(3, device="cuda", requires_grad=True)
    with pytest.raises(RuntimeError, match="requires grad"):
        cupy.asarray(x)
    with pytest.raises(TypeError, match=r"\.cpu\(\)"):
        np.asarray(x.detach())
    for product in (cupy.ones(3, np.float32) * x, x * cupy.ones(3, np.float32)):
        assert product.requires_grad


def test_printing_copying_and_pickling():
    x = fw.arange(2000.0, device="cuda")
    assert repr(x[:2]) == "tensor([0., 1.], device='cuda:0')"
    assert repr(x).replace("device='cuda:0'", "").startswith(repr(x.cpu())[:-1])
    for duplicate in (copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        assert_close(duplicate, x)
        assert duplicate.data_ptr() != x.data_ptr()


def test_a_module_moves_with_its_gradients_and_buffers():
    model = fw.nn.Sequential(fw.nn.Linear(2, 3), fw.nn.BatchNorm1d(3))
    model(fw.randn(4, 2)).sum().backward()
    weight, expected = model[0].weight, copy.deepcopy(model.state_dict())
    assert model.cuda()[0].weight is weight
    assert all(x.is_cuda for x in (*model.state_dict().values(), weight.grad))
    assert_close(model.cpu().state_dict(), expected)


def test_each_op_runs_on_the_gpu_of_its_operands(two_gpus):
    layer = fw.nn.Linear(2, 2).to("cuda:1")
    x = fw.ones(3, 2, device="cuda:0", requires_grad=True)
    y = fw.nn.functional.dropout(layer(x.to("cuda:1")))
    y[0] += 1
    y[[0, 2]].sum().backward()
    fw.optim.Adam(layer.parameters()).step()
    assert [t.device.index for t in (y, layer.weight.grad, x.grad)] == [1, 1, 0]
    assert fw.cuda.current_device() == 0
    with pytest.raises(RuntimeError, match="cuda:0 and cuda:1"):
        x + y


def test_choosing_the_current_gpu(two_gpus):
    with fw.cuda.device(1):
        assert fw.ones(1, device="cuda").device == fw.device("cuda:1")
        fw.cuda.set_device("cuda:0")
        assert fw.cuda.current_device() == 0
    with pytest.raises(RuntimeError, match="the last GPU is"):
        fw.ones(1).to(f"cuda:{fw.cuda.device_count()}")
    with pytest.raises(ValueError, match="expected a cuda device"):
        fw.cuda.set_device("cpu")


def test_memory_figures():
    fw.cuda.empty_cache()
    fw.cuda.reset_peak_memory_stats()
    start, size = fw.cuda.memory_allocated(), 1 << 24
    x = fw.empty(size, dtype=fw.uint8, device="cuda")
    assert fw.cuda.memory_allocated() == start + size
    del x
    assert (fw.cuda.memory_allocated(), fw.cuda.max_memory_allocated()) == (start, start + size)
    reserved = fw.cuda.memory_reserved()
    fw.cuda.empty_cache()
    assert fw.cuda.memory_reserved() == reserved - size
    free, total = fw.cuda.mem_get_info()
    assert 0 < free <= total


def test_running_out_of_memory_states_the_request_and_what_is_held(cupy):
    pool = cupy.get_default_memory_pool()
    pool.set_limit(1 << 30)
    try:
        complaint = r"allocate 4\.00 GiB on cuda:0.*Tensors hold \d.*limit of 1\.00 GiB"
        with pytest.raises(fw.cuda.OutOfMemoryError, match=complaint):
            fw.ones(1, device="cuda").expand(1 << 30) + 1
    finally:
        pool.set_limit(0)


def test_info_shows_the_gpu(capsys):
    assert main(["info"]) == 0
    assert f"cuda:0:  {fw.cuda.get_device_name()}, sm_" in capsys.readouterr().out
