"""Less common ops against PyTorch: the options, edge cases and errors that their rows leave out."""

import math

import numpy as np
import pytest

import minifw as fw

DATA = np.random.default_rng(0).normal(size=(2, 4, 6))
WINDOWS = ["hann", "hamming", "blackman", "bartlett", "kaiser"]

# `t` is the framework, `T` makes a tensor, and `v`, `m` and `c` have 1, 2 and 3 axes.
CALLS = [
    *(f"[t.{w}_window(n, p) for n in (0, 1, 2, 7) for p in (True, False)]" for w in WINDOWS),
    *(
        f"t.segment_reduce(c, '{how}', lengths=T([[1, 0, 3], [2, 2, 0]]), axis=1, initial={start})"
        for how in ("sum", "mean", "prod", "max", "min")
        for start in (None, 0.5)
    ),
    *"""
    t.hamming_window(5, False, 0.6, 0.3), t.kaiser_window(6, True, 3.0, dtype=t.float64)
    t.segment_reduce(m, 'sum', offsets=T([1, 2, 3]))
    t.hsplit(m, 3), v.hsplit([1, 4]), m.vsplit(2), c.dsplit([2]), m.split_with_sizes([1, 5], 1)
    m.unsafe_chunk(3), t.unsafe_split(m, 4, 1), m.narrow_copy(1, -3, 2).zero_(), m
    c.swapaxes_(0, 2), m.swapdims_(0, 1)
    T([m.is_same_size(m), t.is_same_size(m, v), T([2]).is_nonzero(), t.is_nonzero(T(0.0))])
    m.T.fill_diagonal_(2), t.zeros(8, 2).fill_diagonal_(1, True), t.ones(3, 3, 3).fill_diagonal_(0)
    m.T.put_(T([[1, -2], [1, 7]]), v[:4].clone(), True), T(1).put_(T(0), T(3))
    c.index_reduce_(1, T([0, 0, 3, 0]), c * 2, 'mean', include_self=False)
    [f(3, 5, k) for f in (t.tril_indices, t.triu_indices) for k in (-9, -1, 0, 2, 9)]
    t.tril_indices(0, 3, dtype=t.int32), t.scalar_tensor(2), t.scalar_tensor(2, dtype=t.int8)
    t.range(1, 4), t.range(0, 1, 0.3), t.range(5, 0, -2, dtype=t.int64)
    m.T.apply_(abs), T([1, 2]).apply_(lambda x: x + 0.5), c.map_(v.clone(), max)
    t.combinations(v, 3, True), t.combinations(v, 7), t.combinations(v, 0), t.cartesian_prod(v)
    t.block_diag(T(1), v, m.float()), t.block_diag()
    t.nonzero_static(m > 0, size=3), (m > 1).nonzero_static(size=30, fill_value=7)
    t.nonzero_static(T(1), size=2), t.nonzero_static(m[:0], size=2)
    t.mode(T([[3, 1, 3, 1, 2], [5, 4, 4, 5, 5]]), keepdim=True), t.mode(T(2.0))
    t.histc(T([1.0, 1]), 4), t.histc(T([0.5, math.nan, 3]), 2, 0, 1), t.histogram(T([]), 2)
    t.histogram(t.arange(11) / 10, 10), t.histogram(m, T([-1, 0, 2.0]).double(), density=True)
    t.histogramdd(c[..., :2], [2, 3], [-1, 1, -2, 2], c[..., 2].abs(), True)
    t.histogramdd(m[:, :2], [v.sort().values, v[:3].sort().values]), t.histogramdd(m[:, :3], 2)
    t.trapz(c, v[:4], dim=1), t.trapezoid(c, m), t.cumulative_trapezoid(m, c[1], dim=0)
    t.gradient(m, spacing=[v[:4].sort().values, v.sort().values], edge_order=2)
    t.gradient(c, spacing=[2, 0.5], dim=(2, 0)), t.gradient(T([1, 4, 9]), spacing=T(2.0))
    t.cov(m, correction=2, fweights=T([1, 2, 0, 3, 1, 1]), aweights=v.abs()), v.cov(), v.corrcoef()
    t.ldexp(T([1e-30, 0]), T([200, 5000])), t.frexp(T([1e-45, 0, math.inf])), m.ldexp_(T(2))
    t.float_power(2, T([3])), m.float_power_(2), T([4, 0]).gcd_(T(6)), T([-4, 0]).lcm_(T(6))
    t.special.multigammaln(m.abs() + 2, 4), v.sinc_(), m.heaviside_(v), m.abs().igamma_(v.abs())
    t.addr(m * math.nan, v[:4], v, beta=0, alpha=2), m.renorm_(1, 1, 2), t.addbmm(v, c.mT, c)
    t.vander(v), t.vander(v, 0), t.vander(v, 2, True), t.linalg.vander(m)
    t.aminmax(m, dim=0, out=(v.clone(), v.clone())), t.histogram(v, 2, out=(v.new(), v.new()))
    """.strip().split("\n    "),
]

# Each with a word that its message must have, beside the op's name.
MISTAKES = {
    "t.hsplit(m, 4)": "equal parts",
    "t.dsplit(m, 2)": "3 dimensions",
    "m.sum_to_size(2, 6)": "expand",
    "t.is_nonzero(v)": "one element",
    "c.fill_diagonal_(0)": "one size",
    "t.put(v, T([6]), v[:1])": "out of range",
    "t.put(v, T([0]), v)": "each of 6",
    "t.index_reduce(v, 0, T([0]), v[:1], 'sum')": "amax",
    "t.slice_scatter(m, v)": "shape",
    "t.block_diag(c)": "2 dimensions",
    "t.combinations(m)": "vector",
    "t.cartesian_prod(v, m)": "vectors",
    "t.unravel_index(v, (2, 3))": "integers",
    "t.tril_indices(2, 2, dtype=t.float32)": "int64",
    "t.hann_window(4, dtype=t.int64)": "floating",
    "t.range(0, 1, -1)": "steps",
    "v.requires_grad_().apply_(abs)": "derivative",
    "v.map_(v.float(), max)": "float64",
    "t.nonzero_static(v, size=-1)": "negative",
    "t.segment_reduce(v, 'sum', lengths=T([1, 2]))": "add up",
    "t.segment_reduce(v, 'sum')": "lengths or offsets",
    "t.histc(v, 3, 2, 1)": "low to high",
    "t.histogram(v / 0, 3)": "finite",
    "t.histogram(v, 3, weight=m)": "shape",
    "t.histogramdd(m, [2, 2])": "each of 6",
    "t.trapezoid(m, v[:3])": "each sample",
    "t.gradient(c, edge_order=2)": "more samples",
    "t.cov(m, fweights=v)": "integers",
    "t.cov(m, aweights=-v.abs())": "negative",
    "v.float().float_power_(2)": "float64",
    "t.heaviside(v, v.float())": "same dtype",
    "t.mvlgamma(v, 0)": "at least 1",
    "t.addr(m, v, v)": "broadcasts",
    "t.addbmm(m, c, c)": "batches",
    "t.renorm(m, 0, 0, 1)": "p > 0",
    "t.vander(m)": "vector",
}


def run(call, framework, device="cpu"):
    def make(data):
        return framework.tensor(data, device=device)

    names = {"v": make(DATA[1, 0]), "m": make(DATA[0]), "c": make(DATA)}
    return eval(call, {"t": framework, "T": make, "math": math, **names})


def flattened(result):
    is_nested = isinstance(result, (tuple, list))
    return [x for part in result for x in flattened(part)] if is_nested else [result]


def assert_alike(ours, theirs):
    for x, y in zip(flattened(ours), flattened(theirs), strict=True):
        # PyTorch computes windows in float32, which leaves an absolute error.
        slack = 1e-6 if x.dtype is fw.float32 else 1e-13
        np.testing.assert_allclose(x.cpu().numpy(), y.numpy(), slack, slack, strict=True)


@pytest.mark.filterwarnings("ignore:.*range.* is deprecated")
@pytest.mark.filterwarnings("ignore:index_reduce.. is in beta")
@pytest.mark.parametrize("call", CALLS)
def test_agrees_with_pytorch(torch, call):
    assert_alike(run(call, fw), run(call, torch))


@pytest.mark.cuda
@pytest.mark.filterwarnings("ignore:.*range.* is deprecated")
@pytest.mark.parametrize("call", [call for call in CALLS if "apply_" not in call])
def test_the_gpu_agrees_with_the_cpu(call):
    assert_alike(run(call, fw, "cuda"), run(call, fw))


@pytest.mark.cuda
@pytest.mark.parametrize("name", WINDOWS)
def test_windows_are_made_on_the_gpu(name):
    window = getattr(fw, f"{name}_window")
    fw.testing.assert_close(window(9, device="cuda"), window(9).cuda())


@pytest.mark.filterwarnings("ignore:.*range.* is deprecated")
@pytest.mark.parametrize(("call", "word"), MISTAKES.items())
def test_a_mistake_is_explained(call, word):
    with pytest.raises((RuntimeError, IndexError, TypeError, ValueError), match=word) as caught:
        run(call, fw)
    assert f".{str(caught.value).partition(':')[0]}(" in call


def test_a_narrow_kaiser_window_does_not_overflow():
    assert fw.kaiser_window(4, beta=800).tolist() == pytest.approx([0, 0, 1, 0])
