"""Each row of the op table goes through vmap and forward mode, alone and nested."""

import pytest, minifw as fw
from minifw.autograd.graph import tensors_in
from minifw.testing.op_test import Variant
from minifw_tests.ops.test_replay import call_of, with_gradients, other_values
from minifw_tests.ops.test_table import every_case, usual_dtype


def setup(case):
    call, inputs = call_of(
        case, Variant("native", fw.float64 if fw.float64 in case.dtypes else case.dtypes[0])
    )
    if not inputs:
        pytest.skip()
    return (lambda *x: tensors_in(call(*x))), inputs


@every_case
def test_vmap(case):
    call, inputs = setup(case)
    if case.row.size_from_values:
        pytest.skip()
    others = list(map(other_values, inputs))
    for dims in {
        tuple([0] * len(inputs)),
        *(tuple(-1 if j == k else None for j in range(len(inputs))) for k in range(len(inputs))),
    }:
        ex = [inputs, [o if d is not None else x for x, o, d in zip(inputs, others, dims)]]
        ws = [x if d is None else fw.stack([x, o], d) for x, o, d in zip(inputs, others, dims)]
        got = fw.vmap(call, dims)(*ws)
        want = [fw.stack(p) for p in zip(*[call(*e) for e in ex])]
        fw.testing.assert_close(got, want, equal_nan=True)
        leaves = [x for x in inputs if x.requires_grad]

        def g(ys):
            ys = [y for y in ys if y.requires_grad]
            return (
                fw.autograd.grad(
                    ys,
                    leaves,
                    [fw.linspace(1, 2, y.numel()).view(y.shape).to(y) for y in ys],
                    materialize_grads=True,
                    retain_graph=True,
                )
                if ys
                else ()
            )

        # others are separate leaves
        fw.testing.assert_close(
            [x.to_dense() for x in g(got)], [x.to_dense() for x in g(want)], equal_nan=True
        )
        if leaves:
            nums = tuple(k for k, x in enumerate(inputs) if x.requires_grad)
            loss = lambda *x: (
                sum(
                    ((y * y.conj()).real * fw.linspace(1, 2, y.numel()).view(y.shape)).sum()
                    for y in call(*x)
                    if y.dtype._is_inexact
                )
                + fw.zeros(())
            )
            gr = fw.func.grad(loss, nums)
            fw.testing.assert_close(
                list(fw.vmap(gr, dims)(*ws)),
                [fw.stack(p) for p in zip(*[gr(*e) for e in ex])],
                equal_nan=True,
            )


@every_case
def test_jvp(case):
    call, inputs = setup(case)
    nums = [k for k, x in enumerate(inputs) if x.requires_grad]
    if not nums:
        pytest.skip()
    for chosen in {tuple(nums), *((k,) for k in nums)}:
        f = lambda *xs: tuple(
            y
            for y in call(*[dict(zip(chosen, xs)).get(k, x.detach()) for k, x in enumerate(inputs)])
            if y.dtype._is_inexact
        )
        xs = tuple(inputs[k].detach() for k in chosen)
        ts = tuple(map(fw.randn_like, xs))
        want = fw.autograd.functional.jvp(f, xs, ts)
        got = fw.func.jvp(f, xs, ts)
        assert not any(y.requires_grad for y in tensors_in(got))
        fw.testing.assert_close(got, want, equal_nan=True)
        b = fw.vmap(lambda *t: fw.func.jvp(f, xs, t)[1])(*[fw.stack([t, 2 * t]) for t in ts])
        fw.testing.assert_close(list(b), [fw.stack([t, 2 * t]) for t in want[1]], equal_nan=True)
        assert not any(y.requires_grad for y in b)
