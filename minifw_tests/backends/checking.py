"""Random operands, and holding a native kernel to its reference."""

import numpy as np
from hypothesis import strategies as st

import minifw as fw
from minifw.backends import kernels, native
from minifw.backends.dispatch import quietly

seeds = st.integers(0, 2**16)
counts = st.integers(1, 3)
channels = st.integers(1, 14)
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-30, -1e-30, 88.5, -88.5, 200, -200, 3e38, -3e38]


def normal(seed, *shape, dtype=np.float32):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def scrambled(seed, *shape, dtype=np.float32):
    """Random values whose axes lie in memory in a random order, with random steps."""
    rng = np.random.default_rng([seed, *shape])
    order, steps = rng.permutation(len(shape)), rng.choice([1, 1, 1, 1, 2, -1], len(shape))
    memory = normal(seed, *(shape[axis] * abs(steps[axis]) for axis in order), dtype=dtype)
    return memory.transpose(np.argsort(order))[*(slice(None, None, step) for step in steps), ...]


def widened(args):
    return [a.astype(np.float64) if getattr(a, "dtype", None) == np.float32 else a for a in args]


def assert_near(got, want, tolerance=2e-6):
    assert got.shape == want.shape
    scale = np.abs(want[np.isfinite(want)]).max(initial=1)
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale)


def check(name, *args, tolerance=2e-6):
    """The native kernel must serve the call, and agree with the reference run in float64."""
    got = native.kernels[name](*args)
    assert got is not NotImplemented
    with native.flags(enabled=False):
        want = quietly(getattr(kernels, name), *widened(args))
    for a, b in zip(got, want, strict=True) if isinstance(want, tuple) else [(got, want)]:
        assert_near(a, np.asarray(b), tolerance)
    return got


def through_both(function, *arrays, served_by=()):
    """The value and the gradients on the native kernels, each with the same in float64.

    The kernels that are named must have done the work.
    """
    results, served = [], set()

    def noting(name, kernel):
        def noted(*args):
            result = kernel(*args)
            served.update([name] * (result is not NotImplemented))
            return result

        return noted

    table = native.kernels
    native.kernels = table | {name: noting(name, table[name]) for name in served_by}
    try:
        for values in (arrays, widened(arrays)):
            inputs = [fw.from_numpy(array).requires_grad_() for array in values]
            output = function(*inputs)
            grads = fw.autograd.grad(output, inputs, fw.from_numpy(scrambled(1, *output.shape)))
            results.append([tensor.numpy(force=True) for tensor in (output, *grads)])
    finally:
        native.kernels = table
    assert served == set(served_by)
    return list(zip(*results, strict=True))


def check_through(function, *arrays, served_by, tolerance=5e-6):
    for got, want in through_both(function, *arrays, served_by=served_by):
        assert_near(got, want, tolerance)
