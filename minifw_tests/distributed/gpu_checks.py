"""What each of two ranks does to test tensors on GPUs."""

import sys
from unittest import mock

import pytest

import minifw as fw
from minifw import distributed as dist
from minifw_tests.distributed import collective_checks as plain
from minifw_tests.distributed import training_checks as training
from minifw_tests.distributed.jobs import run_checks


def own_gpu(rank):
    return f"cuda:{rank % fw.cuda.device_count()}"


def check_collectives(rank, size):
    for dtype in (fw.float32, fw.int16):
        plain.reductions(rank, size, dtype, own_gpu(rank), [dist.ReduceOp.SUM])
        plain.copies(rank, size, dtype, own_gpu(rank))
        plain.messages(rank, size, dtype, own_gpu(rank))


def check_complex_numbers(rank, size):
    plain.complex_numbers(rank, size, own_gpu(rank))


def check_extremes(rank, size):
    plain.extremes(rank, size, fw.float32, own_gpu(rank))


def check_wrappers_use_the_devices_that_they_are_given(rank, size):
    gpu, x = fw.device(own_gpu(rank)), fw.ones(1)
    assert fw.nn.DataParallel(fw.nn.Linear(1, 1), [gpu])(x).device == gpu
    assert fw.nn.DataParallel(fw.nn.Identity(), [gpu])(x).device == gpu
    assert not fw.nn.DataParallel(fw.nn.Linear(1, 1), [gpu], "cpu")(x).is_cuda
    with pytest.raises(ValueError, match="device_ids names cpu, but the module is on cuda"):
        fw.nn.parallel.DistributedDataParallel(fw.nn.Linear(1, 1).to(gpu), ["cpu"])


def check_a_barrier_waits_for_the_gpu(rank, size):
    from cupy.cuda import runtime

    gpu, waited = fw.device(own_gpu(rank)), []
    fw.ones(1, device=0)  # a GPU that has no work is not waited for
    dist.destroy_process_group()
    dist.init_process_group("nccl", device_id=gpu)
    with mock.patch.object(runtime, "deviceSynchronize") as synchronize:
        synchronize.side_effect = lambda: waited.append(runtime.getDevice())
        dist.barrier()
        dist.barrier(device_ids=[0])
    assert waited == [gpu.index, 0]


def check_half_types_are_summed_in_float32(rank, size):
    for dtype in (fw.float16, fw.bfloat16):  # the simulated NCCL refuses these
        x = fw.tensor([1, rank], dtype=dtype, device=own_gpu(rank))
        dist.all_reduce(x)
        assert (x.dtype, x.tolist()) == (dtype, [2, 1])


def check_training(rank, size):
    device = own_gpu(rank)
    training.agree(
        rank, size, training.mlp, training.regression, device=device, device_ids=[device]
    )


def check_synchronized_batch_norm(rank, size):
    training.norms_agree(rank, [2, 3], own_gpu(rank))


def check_only_nccl_spares_the_copy_to_the_host(rank, size):
    if len(sys.argv) > 1:  # only the simulation can count
        from minifw_tests.cuda_on_host.driver import watch

        x = fw.ones(3, device=own_gpu(rank))
        with watch() as activity:
            dist.all_reduce(x)
        assert (activity.copies_to_host == 0) == dist.is_nccl_available() == (sys.argv[2] == "nccl")


if __name__ == "__main__":
    run_checks(globals())
