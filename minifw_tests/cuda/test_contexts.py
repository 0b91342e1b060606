"""Which GPUs a program starts, and what a forked child may do."""

import sys

import pytest

from minifw.backends.cuda import runtime

cuda = pytest.mark.cuda


@cuda
def test_questions_and_seeds_start_no_gpu(in_new_process):
    source = """
    fw.manual_seed(1), fw.cuda.manual_seed(2), fw.cuda.manual_seed_all(3)
    fw.cuda.set_rng_state_all(fw.cuda.get_rng_state_all())
    fw.cuda.is_bf16_supported(), fw.cuda.current_device(), fw.cuda.empty_cache()
    for gpu in (None, 0, 1):
        fw.cuda.get_device_name(gpu), fw.cuda.reset_peak_memory_stats(gpu), fw.cuda.synchronize(gpu)
        assert fw.cuda.max_memory_allocated(gpu) == fw.cuda.memory_reserved(gpu) == 0
    x = fw.ones(1, requires_grad=True)
    with fw.profiler.profile():
        (x * 2).sum().backward()
        fw.optim.SGD([x], 0.1).step()
    print(contexts)
    """
    assert in_new_process(source) == "set()\n"


@cuda
@pytest.mark.parametrize("gpu", [0, 1])
def test_training_starts_only_its_own_gpu(in_new_process, gpu):
    source = f"""
    from concurrent.futures import ThreadPoolExecutor
    from minifw_tests.cuda import models

    def train():
        with fw.profiler.profile():
            models.stepper("mlp_small", "cuda:{gpu}")().item()
        fw.rand(1, device="cuda:{gpu}")
        with fw.cuda.device({gpu}):
            assert fw.cuda.current_device() == {gpu}
        fw.cuda.synchronize(), fw.cuda.empty_cache(), fw.cuda.get_rng_state_all()
        assert fw.cuda.current_device() == 0

    train()
    ThreadPoolExecutor().submit(train).result()
    print(set(contexts), fw.ones(1, device="cuda").device)
    """
    assert in_new_process(source) == f"{{{gpu}}} cuda:0\n"


@cuda
def test_the_gpu_that_cupy_is_using_stays_current(in_new_process):
    source = """
    import cupy
    own = cupy.ones(2)
    fw.ones(2, device="cuda:1") + 1
    print((own + 1).device.id, fw.cuda.memory_allocated(0))
    """
    assert in_new_process(source) == "0 512\n"


@cuda
def test_a_chosen_gpu_stays_chosen(in_new_process):
    source = """
    fw.ones(1, device="cuda:1")
    fw.cuda.set_device(1)
    print((fw.ones(1, device="cuda") + 1).device, contexts)
    """
    assert in_new_process(source) == "cuda:1 {1}\n"


@cuda
@pytest.mark.parametrize("before", ["fw.cuda.is_available()", "x = x.cuda()"])
def test_a_forked_child_works_on_the_cpu_and_is_refused_the_gpu(in_new_process, before):
    source = f"""
    import multiprocessing
    x = fw.ones(1)
    {before}

    def child():
        fw.manual_seed(1), fw.cuda.manual_seed(1), fw.cuda.manual_seed_all(1), fw.cuda.empty_cache()
        weight = fw.ones(1, requires_grad=True)
        with fw.profiler.profile():
            (weight * 2).sum().backward()
            fw.optim.SGD([weight], 1).step()
        assert (weight.item(), fw.cuda.memory_allocated(), fw.cuda.device_count()) == (-1, 0, 2)
        for use in (lambda: x.to("cuda:0") + 1, lambda: x.cuda().item(), fw.cuda.current_device):
            try:
                use()
            except RuntimeError as error:
                print("spawn" in str(error), flush=True)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start(), process.join()
    print(process.exitcode, (x.cuda() + 1).item())
    """
    assert in_new_process(source) == "True\n" * 3 + "0 2.0\n"


@cuda
def test_a_child_that_was_forked_before_cuda_started_may_use_it(in_new_process):
    source = """
    import multiprocessing
    fw.manual_seed(0)
    use = lambda: print(fw.ones(1, device="cuda").item(), flush=True)
    multiprocessing.get_context("fork").Process(target=use).start()
    """
    assert in_new_process(source) == "1.0\n"


def test_the_hint_installs_the_toolkit_too(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert "'cupy-cuda13x[ctk]'" in runtime.why_unavailable.__wrapped__()
