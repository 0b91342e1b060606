"""Holding the GPU's kernels to the CPU's reference kernels in float64."""

from contextlib import contextmanager

import pytest

import minifw as fw
from minifw.backends.cuda import runtime

# Against the largest value. A half type is rounded once, or twice on the way to a gradient.
TOLERANCES = {fw.float32: 4e-6, fw.float16: 2**-9, fw.bfloat16: 2**-6}

every_dtype = pytest.mark.parametrize(
    "dtype",
    [fw.float32, fw.bfloat16, pytest.param(fw.float16, marks=pytest.mark.exhaustive)],
    ids=str,
)


@contextmanager
def serving():
    """Gives the set of the names of the CUDA kernels that do not decline, within a block."""
    table, served = runtime.part("table").kernels(*runtime.choices), set()

    def noting(name, kernel):
        def noted(*args):
            result = kernel(*args)
            served.update([name] * (result is not NotImplemented))
            return result

        return noted

    with pytest.MonkeyPatch.context() as patch:
        for name, kernel in table.items():
            patch.setitem(table, name, noting(name, kernel))
        yield served


def check(function, *inputs, dtype=fw.float32, served_by=(), slack=1):
    """The value and the gradients agree with the CPU's, and the named kernels did the work."""
    results = []
    for device, working in (("cpu", fw.float64), ("cuda", dtype)):
        moved = [
            x.to(dtype).to(device, working).requires_grad_()
            if x.is_floating_point()
            else x.to(device)
            for x in (x.clone() for x in inputs)
        ]
        with serving() as served:
            output = function(*moved)
            seed = fw.randn(output.shape, generator=fw.Generator().manual_seed(1)).to(dtype)
            wanted = [x for x in moved if x.requires_grad]
            results.append([output, *fw.autograd.grad(output, wanted, seed.to(output))])
    assert served >= set(served_by)
    for want, got in zip(*results, strict=True):
        assert got.dtype is dtype
        scale = want.nan_to_num(0, 0, 0).abs().max().item()
        limit = slack * TOLERANCES[dtype] * scale
        fw.testing.assert_close(got.cpu().double(), want, rtol=0, atol=limit, equal_nan=True)
    return results[1]
