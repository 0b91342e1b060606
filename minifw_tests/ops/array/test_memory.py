"""Storages, views with any strides or dtype, and memory that others own."""

import array

import numpy as np
import pytest

import minifw as fw


def storage_facts(T):
    x = T.arange(12.0).view(3, 4)[1:, 1:]
    storage = x.untyped_storage()
    offset = x.data_ptr() - storage.data_ptr()
    return x.storage_offset(), storage.nbytes(), len(storage), offset, x.storage().tolist()


def written_through(T):
    x = T.arange(8.0, requires_grad=True)
    y = x * 1
    y.as_strided((2, 2), (1, 4), 1).mul_(3)
    y.square().sum().backward()
    return y.tolist(), x.grad.tolist()


def resized(T):
    x = T.arange(6)
    smaller = x[1:].resize_(2, 2)
    smaller[0, 0] = -1
    return x.tolist(), smaller.tolist(), x.clone().resize_(3, 3).flatten()[:6].tolist()


def grown(T):
    x = T.arange(6)
    view, hidden = x[1::2], x.data
    tail = x[4:].resize_(5).fill_(7)
    view[0] = -1
    return x.tolist(), view.tolist(), hidden.tolist(), tail.tolist(), tail.storage_offset()


def set_to(T):
    x, y, z = T.arange(6.0), T.empty(0), T.empty(0)
    y.set_(x.untyped_storage(), 1, (2, 2), (2, 1)).zero_()
    return x.tolist(), z.set_(x).is_set_to(x), y.is_set_to(x), z.set_().shape


def over_a_buffer(T):
    buffer = array.array("f", [1, 2, 3])
    T.frombuffer(buffer, dtype=T.float32, count=1, offset=4).add_(5)
    T.asarray(buffer)[0] = 9
    T.asarray(buffer, copy=True)[2] = 9
    return buffer.tolist(), T.asarray([1, 2]).tolist(), T.asarray(np.ones(1)).tolist()


def storage_methods(T):
    storage = T.UntypedStorage(8).fill_(1)
    storage[4:].copy_(T.UntypedStorage([0, 0, 128, 63]))
    storage.clone()[0] = 7
    return storage[0], T.is_storage(storage), T.asarray(storage[4:], dtype=T.float32).tolist()


def volumes(T):
    x = T.ones(2, 3, 4, 5, 6).to(memory_format=T.channels_last_3d)
    kinds = T.channels_last_3d, T.channels_last, T.contiguous_format
    return (x * 2).stride(), x.dim_order(), [x.is_contiguous(memory_format=kind) for kind in kinds]


PROGRAMS = {
    "grown": grown,
    **{f.__name__: f for f in (storage_facts, written_through, resized, set_to, over_a_buffer)},
    "storage methods": storage_methods,
    "volumes": volumes,
    "beyond a view": lambda T: T.arange(9)[6:].as_strided((2, 2), (1, 2), 1).tolist(),
    "in place": lambda T: T.arange(9).as_strided_((2,), (4,)).tolist(),
    "bits": lambda T: T.tensor([1.0, -2.0]).view(T.int32).tolist(),
    "narrower": lambda T: T.tensor([[1.0], [-2.0]]).view(dtype=T.uint16).tolist(),
    "wider": lambda T: T.arange(8, dtype=T.uint8).view(2, 4).view(T.uint32).tolist(),
    "float8": lambda T: T.tensor([0.3, 5.0]).to(T.float8_e4m3fn).view(T.uint8).tolist(),
    "saturated": lambda T: T.tensor([465, -T.inf]).to(T.float8_e4m3fn).tolist(),
    "emptied": lambda T: [(x := T.ones(4))[1:].resize_(0).resize_(2).zero_().shape, x.tolist()],
    "strided": lambda T: T.empty_strided((2, 3), (1, 4)).stride(),
    "new strided": lambda T: T.ones(1).new_empty_strided((2, 3), (1, 2)).stride(),
    "permuted": lambda T: T.empty_permuted((2, 3, 4), (1, 2, 0)).stride(),
    "resized as": lambda T: T.ones(1).resize_as_(T.ones(2, 3)).shape,
    "facts": lambda T: [(x := T.ones(1)).itemsize, x.get_device(), x.is_signed(), x.dense_dim()],
    "further kinds": lambda T: [(x := T.ones(1)).is_sparse_csr, x.is_xla, x.sparse_dim()],
    "nothing pending": lambda T: [
        T.resolve_conj(x := T.ones(1, dtype=T.cfloat)).resolve_neg() is x,
        (T.is_conj(x), x.is_neg(), x.const_data_ptr() == x.data_ptr()),
    ],
    "to_sparse_coo": lambda T: T.eye(2).to_sparse_coo().indices().tolist(),
    "kinds": lambda T: [(x := T.ones(1)).is_mps, x.is_xpu, x.is_quantized, T.is_inference(x)],
}


@pytest.mark.filterwarnings("ignore:TypedStorage")
@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_a_program_agrees_with_pytorch(torch, program):
    assert program(fw) == program(torch)


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda x: x.as_strided((3, 3), (2, 1)), "out of bounds"),
        (lambda x: x[4:].as_strided((3,), (1,)), "out of bounds"),
        (lambda x: x.as_strided((2,), (-1,), 3), "below 0"),
        (lambda x: x.as_strided((2, 2), (1,)), "a stride for each"),
        (lambda x: x.as_strided((3, 3), (1, 1)).zero_(), "read-only"),
        (lambda x: x.new_empty(0).set_(x.untyped_storage(), 4, (3,)), "out of bounds"),
        (lambda x: x.set_(x.double()), "float64"),
        (lambda x: x.requires_grad_().resize_(2), "requires grad"),
        (lambda x: (x.requires_grad_() * 1)[:2].as_strided([2], [3]).zero_(), "beyond its input"),
        (lambda x: x[:3].view(fw.float64), "multiples of 8"),
        (lambda x: x[::2].view(fw.int8), "contiguous"),
        (lambda x: fw.frombuffer(bytes(4), dtype=fw.int32).zero_(), "read-only"),
        (lambda x: fw.frombuffer(bytes(5), dtype=fw.int32), "frombuffer"),
        (lambda x: fw.asarray(x, dtype=fw.int8, copy=False), "has to be copied"),
        (lambda x: x.to(fw.uint16) + 1, "not defined for uint16"),
        (lambda x: x.to(fw.float8_e5m2).sum(), "not defined for float8_e5m2"),
        (lambda x: x.to(fw.uint32) == x.long(), "no common dtype"),
    ],
)
def test_what_cannot_be_done_is_refused(call, complaint):
    with pytest.raises((RuntimeError, ValueError), match=complaint):
        call(fw.zeros(6))


def test_a_write_through_any_view_is_noticed_by_the_tape():
    for view in (lambda y: y.view(fw.int32), lambda y: y.untyped_storage()):
        y = fw.ones(2, requires_grad=True).exp()
        view(y).fill_(0)
        with pytest.raises(RuntimeError, match="modified by an inplace"):
            y.sum().backward()


def test_a_mapped_file_is_written_only_if_shared(tmp_path):
    path = str(tmp_path / "values")
    fw.from_file(path, True, 2, dtype=fw.int16).fill_(3)
    fw.from_file(path, False, 2, dtype=fw.int16).fill_(4)
    assert fw.UntypedStorage.from_file(path, nbytes=4).tolist() == [3, 0, 3, 0]


def test_the_debug_mode_is_the_switch_for_determinism():
    fw.set_deterministic_debug_mode("warn")
    found = fw.get_deterministic_debug_mode(), fw.are_deterministic_algorithms_enabled()
    fw.set_deterministic_debug_mode(0)
    assert (*found, fw.get_deterministic_debug_mode()) == (1, True, 0)
    assert (fw.set_flush_denormal(True), fw.get_num_interop_threads()) == (False, 1)


@pytest.mark.parametrize("offset", [None, 0, 4])
def test_as_strided_scatter_starts_where_the_input_does(torch, offset):
    found, expected = (
        lib.as_strided_scatter(lib.arange(10.0)[3:], lib.zeros(2), [2], [1], offset).tolist()
        for lib in (fw, torch)
    )
    assert found == expected


def test_views_follow_a_storage_that_grows(device):
    bystanders = [fw.ones(2, device="meta")]  # the search for the views comes by these
    fw.vmap(lambda row: bystanders.append(row) or row)(fw.ones(2, 2))
    x = fw.zeros(2, device=device)
    view = x[1:]
    x.resize_(1000).fill_(3)
    assert view.tolist() == [3]
