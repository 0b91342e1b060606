"""Memory grows no faster than the job, and what lies idle goes back to the system."""

import os
import sys

import pytest

from minifw_tests.backends.test_native_runtime import needs_native, run_python

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc"),
    pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="the sanitizer holds on to memory"),
]

PREAMBLE = """
import os, resource, time
import numpy as np
import minifw as fw
from minifw.nn import functional as F

def status(field):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if field in line)

def idle_bytes():
    return fw.backends.native._extension.idle_buffer_bytes()

def backward(y):
    y.backward(fw.ones(()).expand(y.shape))

fw.set_num_threads(1)
"""


def output_of(code):
    done = run_python(PREAMBLE + code, OPENBLAS_NUM_THREADS="1")
    assert not done.returncode, done.stderr
    return done.stdout.split()


def copies_taken_by(call):
    """The rise in resident memory, in units of x, which has 32 MB."""
    code = f"""
x = fw.from_numpy(np.random.default_rng(0).random(1 << 23, np.float32))
leaf, rows, sound = x.detach().requires_grad_(), x.view(2048, -1), x.view(1, 1, -1)
long, points = sound.detach().requires_grad_(), leaf[: 1 << 16].view(-1, 64)
open("/proc/self/clear_refs", "w").write("5")
before = status("VmRSS")
{call}
print((status("VmHWM") - before) / 32768)
"""
    return float(*output_of(code))


@pytest.mark.parametrize(
    ("call", "copies"),
    [
        ("fw.nn.Linear(4096, 2048)", 1),
        ("x.normal_(); x[1:].normal_(); rows.T.normal_(); x.exponential_(); x.random_(9)", 0),
        ("x.bernoulli_(0.3); leaf.detach().view(2, -1)[0].uniform_()", 0),
        ("fw.bernoulli(x)", 1.5),
        ("fw.randn(1 << 24, dtype=fw.float16)", 1),
        ("fw.multinomial(rows, 5, True)", 0),
        ("backward(fw.cdist(points, points, 1))", 0.25),
        ("F.bilinear(rows[:, :128], rows[:, :128], x[: 1 << 21].view(128, 128, 128))", 0),
        ("x.std(); rows.var(0); x.norm(); rows.norm(3, 1)", 0),
        ("rows.topk(5); rows.median(1); rows.argmax(0)", 0.25),
        ("backward(fw.ones(512, 512, requires_grad=True) @ x[: 1 << 19].view(-1, 512, 4))", 0.25),
        ("x.median()", 1.25),
        ("x.cumsum(0)", 1),
        ("x.lgamma()", 1),
        ("F.interpolate(sound, 1 << 22, mode='linear')", 0.5),
    ],
)
def test_temporary_arrays_are_small(call, copies):
    assert copies_taken_by(call) < copies + 0.5


@needs_native
@pytest.mark.parametrize(
    ("call", "copies"),
    [
        ("backward(F.max_pool1d(long, 5, 1, 2))", 4),
        ("backward(F.avg_pool1d(long, 4))", 1.5),
        ("F.avg_pool1d(sound, 8, 4, 2, count_include_pad=False)", 0.75),
        ("backward(F.conv1d(long, leaf[:5].detach().view(1, 1, 5).requires_grad_()))", 2),
        ("F.conv1d(sound, x[:10].view(2, 1, 5), stride=2)", 1),
        ("F.conv3d(x.view(2, 16, 64, 64, 64), x[:6912].view(16, 16, 3, 3, 3))", 1.5),
        ("F.adaptive_max_pool1d(sound, 1); F.adaptive_max_pool1d(sound, 1000)", 0),
        ("F.adaptive_avg_pool1d(sound, 8); F.adaptive_avg_pool1d(sound, 1000)", 0.125),
    ],
)
def test_windows_take_little_scratch_space(call, copies):
    assert copies_taken_by(call) < copies + 0.5


@needs_native
def test_idle_blocks_make_way_when_an_allocation_fails():
    code = """
limit = (status("VmSize") << 10) + (150 << 20)
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
fw.empty(100 << 20, dtype=fw.uint8)
print(idle_bytes() >> 20 >= 100, fw.empty(80 << 20, dtype=fw.uint8).numel() >> 20)
"""
    assert output_of(code) == ["True", "80"]


@needs_native
def test_idle_blocks_go_back_by_themselves_and_their_thread_ends():
    code = """
def leave_blocks_and_wait():
    threads, resident = status("Threads"), status("VmRSS")
    [fw.ones(1 << 18) for _ in range(64)]
    was_kept = idle_bytes() >= 64 << 20
    while status("Threads") > threads:
        time.sleep(0.1)
    return was_kept and not idle_bytes() and status("VmRSS") < resident + 8192

fw.ones(1 << 22)
if (child := os.fork()) == 0:
    os._exit(0 if not idle_bytes() and leave_blocks_and_wait() else 1)
print(os.waitpid(child, 0)[1])
while status("Threads") > 1:
    time.sleep(0.1)
print(idle_bytes())
fw.ones(1 << 22)  # the interpreter then exits while a new thread waits
"""
    assert output_of(code) == ["0", "0"]
