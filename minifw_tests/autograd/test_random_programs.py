"""Random programs of views, writes, indexing and broadcasting, against PyTorch."""

import hypothesis
import numpy as np
from hypothesis import strategies as st

import minifw


def same_size(t, k):
    """Another shape with as many elements."""
    return [(-1,), (1, -1), tuple(reversed(t.shape))][k % 3]


def like(source, target):
    """Values from `source`, in new memory, with a shape that broadcasts to the target's."""
    fits = source.ndim <= target.ndim and all(
        n in (1, m) for n, m in zip(reversed(source.shape), reversed(target.shape), strict=False)
    )
    return source.clone() if fits else source.mean()


def rows(t, k):
    """Distinct positions along the first axis."""
    return sorted({k % len(t), k // 3 % len(t)}, reverse=True)


def assign(t, key, source):
    t[key] = like(source, t[key]) if hasattr(source, "shape") else source
    return t


def pattern(t, k):
    """A mask that does not depend on the values, which may differ in the last bit."""
    return t.new_tensor((np.arange(t.numel()) + k).reshape(t.shape) % 2) > 0


# Each step takes two tensors and a number. No step saves a tensor that a later one may write to.
# New results are made contiguous, so that both libraries agree on which reshapes are views.
STEPS = {
    "select": lambda t, u, k: t.select(k % t.ndim, k % t.shape[k % t.ndim]) if t.ndim else t[None],
    "slice": lambda t, u, k: t[..., k % t.shape[-1] :: 1 + k % 2] if t.ndim else t[...],
    "transpose": lambda t, u, k: t.transpose(0, -1),
    "reshape": lambda t, u, k: (t if t.is_contiguous() else t.clone()).reshape(same_size(t, k)),
    "expand": lambda t, u, k: t.expand(2, *t.shape)[k % 2],
    "index": lambda t, u, k: t[[k % len(t), 0, 0]].contiguous() if t.ndim else t.clone(),
    "multiply": lambda t, u, k: (t.clone() * like(u, t)).contiguous(),
    "add_": lambda t, u, k: t.add_(like(u, t), alpha=k % 3 - 1),
    "scale_": lambda t, u, k: t.mul_(0.5),
    "mul_": lambda t, u, k: t.mul_(like(u, t).sin()),
    "sin_": lambda t, u, k: t.sin_(),
    "copy_": lambda t, u, k: t.copy_(like(u, t)),
    "fill_": lambda t, u, k: t.fill_(0.25),
    "set item": lambda t, u, k: assign(t, k % len(t) if t.ndim else ..., u),
    "set rows": lambda t, u, k: assign(t, rows(t, k) if t.ndim else ..., u),
    "set mask": lambda t, u, k: assign(t, pattern(t, k) if t.ndim else ..., u if k % 2 else 0.5),
}

picks = st.integers(0, 11)
programs = st.lists(
    st.tuples(st.sampled_from(list(STEPS)), picks, picks, picks), min_size=4, max_size=14
)


def run(library, program, steps):
    """Every tensor's final value, and the first and second derivatives of a loss on all of them."""
    random = np.random.default_rng(0)
    leaves = [
        library.tensor(random.uniform(-1, 1, shape), requires_grad=True)
        for shape in [(2, 3, 2), (3, 2), (2,)]
    ]
    buffer = library.from_numpy(random.uniform(-1, 1, (4, 7))[1::2, ::3].T)
    pool = [buffer, *(leaf.clone() for leaf in leaves)]
    for name, first, second, k in program:
        target = pool[-1 - first % len(pool)]
        if library is not minifw:
            _ = target.grad_fn  # until asked, PyTorch takes a view of a written buffer for a leaf
        result = steps[name](target, pool[second % len(pool)], k)
        if not any(result is tensor for tensor in pool):
            pool.append(result)
    loss = sum(
        (t * t * t * t.new_tensor(random.uniform(1, 2, tuple(t.shape)))).sum()
        for t in pool + leaves
    )
    plain = library.autograd.grad(loss, leaves, retain_graph=True)
    recorded = library.autograd.grad(loss, leaves, create_graph=True)
    curvature = library.autograd.grad(sum((g * g).sum() for g in recorded), leaves)
    return [t.detach().numpy() for t in (*pool, *plain, *recorded, *curvature)]


# PyTorch refuses some second derivatives through these, so it computes them on a copy.
ORACLE_STEPS = STEPS | {
    "mul_": lambda t, u, k: t.copy_(t.clone() * like(u, t).sin()),
    "sin_": lambda t, u, k: t.copy_(t.clone().sin()),
}


@hypothesis.settings(max_examples=150)
@hypothesis.given(program=programs)
def test_values_and_two_derivatives_are_pytorchs(torch, program):
    expected = run(torch, program, ORACLE_STEPS)
    for ours, theirs in zip(run(minifw, program, STEPS), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9, strict=True)
