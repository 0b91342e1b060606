"""What each rank does to test the collective calls."""

import datetime
import functools
import math
import operator
import weakref
from unittest import mock

import numpy as np
import pytest

import minifw as fw
from minifw import distributed as dist
from minifw.testing import assert_close
from minifw_tests.comparing import DTYPES
from minifw_tests.distributed.jobs import run_checks

Op = dist.ReduceOp
COMBINE = {
    Op.SUM: operator.add, Op.PRODUCT: operator.mul, Op.MIN: fw.minimum, Op.MAX: fw.maximum,
    Op.BAND: operator.and_, Op.BOR: operator.or_, Op.BXOR: operator.xor,
}  # fmt: skip
EVERY_DTYPE = [getattr(fw, name) for name in DTYPES]


def share(rank, dtype, device="cpu"):
    """A rank's tensor, which is transposed and has gaps."""
    return ((fw.arange(24).view(4, 6) + rank) % 5).to(device, dtype).T[::2]


def exactly(got, want):
    assert_close(got, want, rtol=0, atol=0)


def reductions(rank, size, dtype, device, ops=COMBINE):
    for op in ops:
        if op.name[0] == "B" and dtype.is_floating_point:
            continue
        want = functools.reduce(COMBINE[op], [share(k, dtype, device) for k in range(size)])
        dist.all_reduce(x := share(rank, dtype, device), op)
        exactly(x, want)
        dist.reduce(x := share(rank, dtype, device), size - 1, op)
        exactly(x, want if rank == size - 1 else share(rank, dtype, device))
        rows = list(share(rank, dtype, device)[:size])
        dist.reduce_scatter(x := want.new_zeros(8)[::2], rows, op)
        exactly(x, want[rank])


def copies(rank, size, dtype, device):
    dist.broadcast(x := share(rank, dtype, device), src=1)
    exactly(x, share(1, dtype, device))
    parts = [share(0, dtype, device).zero_() for _ in range(size)]
    dist.all_gather(parts, share(rank, dtype, device))
    exactly(parts, [share(k, dtype, device) for k in range(size)])


def check_reductions_in_every_dtype(rank, size):
    for dtype in EVERY_DTYPE:
        reductions(rank, size, dtype, "cpu")


def check_copies_in_every_dtype(rank, size):
    for dtype in EVERY_DTYPE:
        copies(rank, size, dtype, "cpu")


def extremes(rank, size, dtype, device):
    """Each rank has a NaN, of either sign, at a place of its own. The last has the only -0."""
    own = [math.copysign(math.nan, -rank) if k == rank else k - 1.0 for k in range(size)]
    own += [-0.0 if rank == size - 1 else 0.0, -rank - 0.5, math.inf if rank else -math.inf]
    for op, rest in (Op.MAX, [0.0, -0.5, math.inf]), (Op.MIN, [-0.0, 0.5 - size, -math.inf]):
        want, x = str([math.nan] * size + rest), fw.tensor(own).to(device, dtype)
        dist.all_reduce(everywhere := x.clone(), op)
        dist.reduce(at_root := x.clone(), 1, op)
        dist.reduce_scatter(part := fw.zeros_like(x), [x] * size, op)
        assert str(everywhere.tolist()) == str(part.tolist()) == want
        assert str(at_root.tolist()) == (want if rank == 1 else str(own))


def check_a_nan_on_any_rank_is_the_maximum_and_the_minimum(rank, size):
    for dtype in (fw.float16, fw.bfloat16, fw.float32, fw.float64):
        extremes(rank, size, dtype, "cpu")


def check_large_messages_go_in_pieces(rank, size):
    sizes, in_use, wait = [], [], dist.job.wait

    def wait_with_buffers_alive(*arguments):
        assert all(reference() is not None for reference in in_use)
        in_use.clear()
        wait(*arguments)

    def noting(call):
        def noted(*arguments):
            buffers = [x for x in arguments if isinstance(x, np.ndarray)]
            sizes.extend(x.nbytes for x in buffers)
            in_use.extend(map(weakref.ref, buffers))
            return call(*arguments)

        return noted

    line = dist.group.WORLD._channel
    comm, calls = line._comm, dist.channel._MPI_CALLS
    in_its_place = mock.Mock(Ibcast=noting(comm.Ibcast), Iallreduce=comm.Iallreduce)
    noted = {kind: noting(lambda _, *a, f=call: f(comm, *a)) for kind, call in calls.items()}
    with (
        mock.patch.object(dist.channel, "_LARGEST_MESSAGE", 24),
        mock.patch.object(line, "_comm", in_its_place),
        mock.patch.dict(calls, noted),
        mock.patch.object(dist.job, "wait", wait_with_buffers_alive),
    ):
        for dtype in (fw.bool, fw.bfloat16, fw.float32, fw.int64):
            reductions(rank, size, dtype, "cpu")
            copies(rank, size, dtype, "cpu")
        check_objects_and_sparse_rows(rank, size)
    assert max(sizes) == 24


def check_averages_round_once_and_do_not_overflow(rank, size):
    dist.all_reduce(x := fw.tensor([60000.0, rank]).half(), Op.AVG)
    assert x.tolist() == [60000, (size - 1) / 2]
    dist.all_reduce(x := fw.tensor(-rank), Op.AVG)
    assert x.item() == -((size - 1) // 2)


def check_whole_tensors_and_empty_ones(rank, size):
    dist.all_gather_into_tensor(x := fw.zeros(size, 2), fw.full((2,), float(rank)))
    assert x.tolist() == [[k, k] for k in range(size)]
    dist.reduce_scatter_tensor(part := fw.zeros(2), x)
    assert part.tolist() == [rank * size] * 2
    assert dist.all_reduce(fw.zeros(0, 3), async_op=True).wait()
    dist.broadcast(fw.zeros(0), 0)


def check_autograd_sees_only_that_the_tensor_has_changed(rank, size):
    weight = fw.full((1,), float(rank), requires_grad=True)
    dist.broadcast(weight, 1)
    loss = (weight * 3).exp()
    dist.all_reduce(loss)
    assert loss.item() == pytest.approx(size * fw.tensor(3.0).exp().item())
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()


def check_objects_and_sparse_rows(rank, size):
    dist.all_gather_object(found := [None] * size, {"rank": "x" * rank})
    assert found == [{"rank": "x" * k} for k in range(size)]
    dist.broadcast_object_list(items := [rank, fw.ones(rank)], src=1)
    assert [items[0], items[1].tolist()] == [1, [1]]
    dist.all_reduce(rows := fw.SelectedRows([0, rank], fw.ones(2, 1), 4))
    assert rows.to_dense().flatten().tolist() == [size + 1, *[1] * (size - 1), *[0] * (4 - size)]


def check_gathering_on_one_rank(rank, size):
    parts, objects = (list(fw.zeros(size, 2)), []) if rank == 1 else (None, None)
    dist.gather(fw.full((2,), float(rank)), parts, dst=1)
    dist.gather_object(str(rank), objects, dst=1)
    if rank == 1:
        assert [part.tolist() for part in parts] == [[k, k] for k in range(size)]
        assert objects == [str(k) for k in range(size)]


def check_calls_that_do_not_match_are_refused_on_every_rank(rank, size):
    x = fw.zeros(2 + (rank == 1))
    with pytest.raises(
        RuntimeError, match=r"rank 0 is at all_reduce of float32 \[2\].* rank 1 .*\[3\]"
    ):
        dist.all_reduce(x)
    with pytest.raises(RuntimeError, match="rank 0 is at barrier, but rank 1 at broadcast"):
        dist.broadcast(x, 0) if rank else dist.barrier()
    dist.barrier()


def check_a_smaller_group(rank, size):
    members = [size - 1, 0]  # the first of the group is the last of the job
    pair, x = dist.new_group(members, sort_ranks=False), fw.tensor([rank + 1.0])
    if rank not in members:
        assert (dist.get_rank(pair), dist.get_world_size(pair)) == (-1, -1)
        with pytest.warns(match="does not belong"):
            assert dist.all_reduce(x, group=pair, async_op=True) is None
        return dist.destroy_process_group(pair)
    assert (dist.get_rank(pair), dist.get_process_group_ranks(pair)) == (rank == 0, members)
    assert (dist.get_group_rank(pair, 0), dist.get_global_rank(pair, 0)) == (1, size - 1)
    dist.all_gather_into_tensor(both := fw.zeros(2), x, pair)
    assert both.tolist() == [size, 1]
    dist.reduce(x, 0, group=pair)
    assert x.item() == (size if rank else size + 1)
    dist.broadcast(x, group=pair, group_src=0)
    assert x.item() == size
    dist.scatter(x, None if rank else list(both), group=pair)
    assert x.item() == (size if rank else 1)
    dist.broadcast_object_list(objects := [rank], size - 1, pair)
    assert objects == [size - 1]
    if rank:
        dist.send(both, group=pair, group_dst=1)
    else:
        assert dist.recv(both, group=pair) == size - 1
    dist.destroy_process_group(pair)
    with pytest.raises(ValueError, match="not been destroyed"):
        dist.barrier(pair)
    return None


def messages(rank, size, dtype, device):
    x, before = share(rank, dtype, device), (rank - 1) % size
    for transfer in [dist.isend(x, (rank + 1) % size), dist.irecv(x, before)]:
        transfer.wait()
    exactly(x, share(before, dtype, device))
    parts = [share(k, dtype, device) for k in range(size)]
    dist.scatter(x, parts if rank == 1 else None, src=1)
    exactly(x, parts[rank])


def check_messages_and_scattering(rank, size):
    for dtype in EVERY_DTYPE:
        messages(rank, size, dtype, "cpu")
    dist.scatter_object_list(got := [None], None if rank else list("abc"[:size]))
    assert got == ["abc"[rank]]


def complex_numbers(rank, size, device):
    reductions(rank, size, fw.complex64, device, [Op.SUM])
    copies(rank, size, fw.complex64, device)
    messages(rank, size, fw.complex128, device)
    dist.all_reduce(x := fw.tensor([rank + 2j], device=device), Op.AVG)
    assert x.tolist() == [(size - 1) / 2 + 2j]


def check_complex_numbers(rank, size):
    complex_numbers(rank, size, "cpu")
    with pytest.raises(ValueError, match="MAX is not defined for complex64"):
        dist.all_reduce(fw.tensor(1j), Op.MAX)


def check_tags_waiting_and_wrong_sizes(rank, size):
    large, small = fw.full((1 << 18,), float(rank)), fw.tensor(rank)
    if rank == 0:
        early = dist.irecv(large, tag=1)
        assert not early.is_completed()
        with pytest.raises(TimeoutError):
            early.wait(datetime.timedelta(milliseconds=60))
        dist.send(small, 1)
        assert (dist.recv(small), small.item()) == (1, 1)
        while not early.is_completed():
            pass
        assert large.min() == 1
        with pytest.raises(RuntimeError, match="has sent 1 elements of int64"):
            dist.recv(small.double(), 1)
        with pytest.raises(RuntimeError, match="was a larger one sent"):
            dist.recv(small, 1)
    elif rank == 1:
        dist.recv(small.clone(), 0)
        for tensor, tag in ((large, 1), (small, 0), (small, 0), (large[:100], 0)):
            dist.send(tensor, 0, tag=tag)


def check_bad_arguments(rank, size):
    x = fw.zeros(2)
    for call, text in (
        (lambda: dist.broadcast(x, size), "not among"),
        (lambda: dist.all_gather([x], x), f"list of {size} tensors"),
        (lambda: dist.all_gather([x[None]] * size, x), r"tensors \[2\], but got \[\[1, 2\]"),
        (lambda: dist.all_gather([x.double()] * size, x), "same dtype"),
        (lambda: dist.all_gather_into_tensor(x, x), "do not go with"),
        (lambda: dist.all_reduce(x, Op.BOR), "not defined for float32"),
        (lambda: dist.all_reduce(x, group="other"), "needs a group from new_group"),
        (dist.init_process_group, "already"),
        (lambda: dist.new_group([0, 0]), "distinct"),
        (lambda: dist.new_group([size]), "not among"),
        (lambda: dist.send(x, rank), "another rank"),
        (lambda: dist.send(x), "name the rank once"),
        (lambda: dist.scatter(x, [x], rank), f"list of {size} tensors"),
        (lambda: dist.gather(x, [x] * size, (rank + 1) % size), "pass None on the others"),
        (lambda: dist.gather_object(x, [x] * size, (rank + 1) % size), "pass None on the others"),
        (lambda: dist.gather_object(x, None, rank), "needs a list"),
    ):
        with pytest.raises(ValueError, match=text):
            call()
    with pytest.raises(TypeError, match="expected a Tensor"):
        dist.all_reduce(1.0)


def check_leaving_and_joining_again(rank, size):
    assert (dist.get_rank(), dist.get_world_size(dist.group.WORLD)) == (rank, size)
    dist.destroy_process_group()
    assert not dist.is_initialized()
    with pytest.raises(ValueError, match="call init_process_group first"):
        dist.barrier()
    with pytest.raises(RuntimeError, match=f"should be 7, but MPI says {size}"):
        dist.init_process_group(world_size=7)
    with pytest.raises(RuntimeError, match="rank should be 7"):
        dist.init_process_group(init_method=f"file:///unused?rank=7&world_size={size}")
    with pytest.raises(ValueError, match="init_method begins with"):
        dist.init_process_group(init_method="localhost:29500")
    with pytest.raises(TypeError, match="timedelta"):
        dist.init_process_group(timeout=0)
    with pytest.raises(RuntimeError, match="cannot use device"):
        dist.init_process_group(device_id=1000)
    for backend, by_nccl in ("cpu:gloo,cuda:gloo", False), ("cpu:gloo,cuda:nccl", True):
        dist.init_process_group(backend)
        assert dist.group.WORLD._channel.may_use_nccl == by_nccl
        dist.destroy_process_group()
    dist.init_process_group("gloo", "env://", rank=rank, world_size=size)
    assert dist.get_backend() == "gloo"
    dist.barrier()


if __name__ == "__main__":
    run_checks(globals())
