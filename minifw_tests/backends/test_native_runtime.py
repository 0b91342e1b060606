"""Choosing the native kernels, their thread pool, and their cache of buffers."""

import concurrent.futures
import os
import subprocess
import sys

import numpy as np
import pytest

import minifw as fw
from minifw.backends import native
from minifw.backends.formulas import POSITIONS
from minifw.backends.native import accelerate

needs_native = pytest.mark.skipif(not native.is_available(), reason="no native kernels")


def run_python(code, **environment):
    command = [sys.executable, "-Pc", code]
    env = os.environ | environment
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)


@pytest.fixture
def threads():
    before = fw.get_num_threads()
    yield fw.set_num_threads
    fw.set_num_threads(before)


def conv_gradients():
    generator = fw.Generator()
    x = fw.randn(6, 9, 30, 30, generator=generator, requires_grad=True)
    weight = fw.randn(11, 9, 3, 3, generator=generator, requires_grad=True)
    y = fw.nn.functional.conv2d(x, weight).tanh().flatten(1)
    return fw.autograd.grad((y @ y.T).sum(), (x, weight))


def test_flags_turn_the_kernels_off_for_a_block():
    with native.flags(enabled=False):
        assert not native.is_enabled()
        with native.flags(enabled=True):
            assert native.is_enabled() == native.is_available()
        assert not native.is_enabled()
    assert native.is_enabled() == native.is_available()


def test_the_environment_turns_the_kernels_off_and_sets_the_threads():
    code = "import minifw as m; print(m.backends.native.is_available(), m.get_num_threads())"
    assert run_python(code, MINIFW_NATIVE="0", OMP_NUM_THREADS="5").stdout.split() == ["False", "5"]
    assert "MINIFW_NATIVE=vax is none of" in run_python(code, MINIFW_NATIVE="vax").stderr


def test_the_thread_count_must_be_positive():
    with pytest.raises(RuntimeError, match="positive"):
        fw.set_num_threads(0)


@needs_native
@pytest.mark.parametrize("count", [4, 1, 2])
def test_results_repeat_exactly_even_from_several_python_threads(threads, count):
    threads(count)
    expected = conv_gradients()
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        for grads in pool.map(lambda _: conv_gradients(), range(12)):
            assert all(map(fw.equal, grads, expected))


@needs_native
def test_the_pool_works_in_a_forked_child():
    code = """
import os, minifw as fw
fw.set_num_threads(2)
a = fw.randn(300, 300)
before = a @ a
if (child := os.fork()) == 0:
    os._exit(0 if fw.equal(a @ a, before) else 1)
print(os.waitpid(child, 0)[1], fw.equal(a @ a, before))
"""
    assert run_python(code).stdout.split() == ["0", "True"]


@needs_native
def test_large_buffers_are_reused_and_the_cache_is_bounded():
    x = fw.ones(1 << 18)
    assert len({(x + k).data_ptr() for k in range(5)}) == 1
    assert not fw.zeros(1 << 18).any()
    code = """
import minifw as fw
for size in range(1 << 20, 20 << 20, 1 << 18):
    fw.ones(size, dtype=fw.uint8)
print(fw.backends.native._extension.idle_buffer_bytes() >> 20)
"""
    assert 20 <= int(run_python(code).stdout) <= 20 * 1.5 + 16  # in MB, of which 20 were in use


def test_the_users_numpy_is_left_alone():
    before = np.geterr()
    assert (fw.zeros(2) / 0).isnan().all()  # the suite turns any warning into an error
    assert np.geterr() == before
    assert np._core.multiarray.get_handler_name(np.ones(3)) == "default_allocator"


def test_importing_minifw_loads_only_the_core():
    loaded = set(run_python("import minifw, sys; print(*sys.modules)").stdout.split())
    assert "minifw" in loaded
    lazy = {"ml_dtypes", "cupy", "tqdm", "torch", "numpy.random", "minifw.nn", "minifw.testing"}
    assert not loaded & lazy


def test_without_winograd_a_gradient_stays_within_the_receptive_field():
    x, weight = fw.randn(2, 32, 16, 16, requires_grad=True), fw.randn(32, 32, 3, 3)
    with native.flags(winograd=False):
        fw.nn.functional.conv2d(x, weight)[0, 0, 5, 5].backward()
    assert x.grad.count_nonzero() == 32 * 9


@pytest.mark.parametrize("broken", ["processor", "avx"])
def test_a_build_that_cannot_load_is_passed_over_with_its_cause(broken):
    source = f"""
import sys
class Broken:
    def find_spec(name, path=None, target=None):
        if name.startswith("minifw.backends.native._{broken}"):
            raise ImportError("GLIBCXX_9 not found")
sys.meta_path.insert(0, Broken)
import minifw
print(minifw.backends.native.instruction_set(), (minifw.ones(2) @ minifw.ones(2)).item())
"""
    if broken == "avx" and not {"avx2", "baseline"} <= dict(native._builds()).keys():
        pytest.skip("there is no better build to break, or none to fall back on")
    done = run_python(source)
    assert done.stdout == f"{'baseline' if broken == 'avx' else None} 2.0\n"
    assert "kernels cannot be loaded" in done.stderr
    assert "GLIBCXX_9 not found" in done.stderr


@pytest.mark.parametrize(
    "heavy", ["nn.Conv2d(8, 16, 3)(fw.ones(8, 8, 16, 16))", "nn.LSTM(4, 4)(fw.ones(3, 2, 4))"]
)
def test_without_the_extension_the_first_heavy_op_says_so(heavy):
    source = f"""
import sys, warnings
sys.modules["minifw.backends.native._processor"] = None
warnings.simplefilter("always")
import minifw as fw
from minifw import nn
fw.ones(4, 4) @ fw.ones(4, 4)
print("light", file=sys.stderr)
{heavy}
{heavy}
"""
    before, after = run_python(source, MINIFW_NATIVE="").stderr.split("light")
    assert not before
    assert after.count("<string>:9: UserWarning: minifw's C++ kernels are missing") == 1
    assert after.count("Warning") == 1
    assert run_python(source, MINIFW_NATIVE="0").stderr == "light\n"


@pytest.mark.parametrize("rows", [3, 200])
def test_with_accelerate_large_products_go_to_numpy(build, monkeypatch, rows):
    calls, matmul = [], np.matmul
    monkeypatch.setattr(np, "matmul", lambda *xs, **more: calls.append(1) or matmul(*xs, **more))
    table, rng = accelerate.products(build), np.random.default_rng(0)
    a, b, bias = (rng.integers(-5, 5, shape).astype("f") for shape in ((2, rows, 90), (80, 90), 80))
    assert np.array_equal(table["matmul"](a, b.T, bias), a @ b.T + bias)
    found = table["matmul"](a[0], b.T, None, POSITIONS["relu"])
    assert np.array_equal(found, np.maximum(a[0] @ b.T, 0))
    assert np.array_equal(table["matmul"](a[..., ::-1], b.T), a[..., ::-1] @ b.T)  # not for BLAS
    assert len(calls) == 2 * (rows == 200)
