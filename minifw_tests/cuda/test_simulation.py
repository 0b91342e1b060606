"""The simulated GPUs notice what real ones would get wrong."""

import pytest

from minifw_tests.cuda_on_host import rules

pytestmark = [pytest.mark.cuda, pytest.mark.usefixtures("watch")]


def assert_breach(text):
    breaches, rules.breaches[:] = rules.breaches[:], []
    assert any(text in breach for breach in breaches)


def test_an_overlapping_copy(cupy):
    x = cupy.zeros(4)
    x[1:] = x[:-1]
    assert_breach("overlap")


def test_a_copy_on_the_stream_of_another_gpu(cupy):
    with cupy.cuda.Device(1):
        x, y = cupy.zeros(4), cupy.zeros(4)
    x[...] = y
    assert_breach("memory of cuda:1 was used while cuda:0 was current")


def test_a_kernel_that_is_given_the_address_of_another_gpu(cupy):
    kernel = cupy.RawKernel('extern "C" __global__ void clear(double* x) { *x = 0; }', "clear")
    with cupy.cuda.Device(1):
        x = cupy.zeros(1)
    kernel((1,), (1,), (x.data.ptr,))
    assert_breach("clear: memory of cuda:1")


def test_a_call_after_fork(in_new_process):
    source = """
    import cupy, os
    cupy.cuda.runtime.getDeviceCount()
    if not os.fork():
        cupy.empty(1)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert in_new_process(source) == "1\n"
