"""The ops on lists of tensors."""

import pytest

import minifw as fw

UNARY = ["abs", "exp", "log", "neg", "reciprocal", "rsqrt", "sign", "sqrt"]
BINARY = ["add", "sub", "mul", "div", "pow", "maximum", "minimum", "clamp_min", "clamp_max"]
CALLS = [
    *((name, "xs") for name in UNARY),
    *((name, f"xs, {other}") for name in BINARY for other in ("ys", "1.5", "[2, 0.5]")),
    *((name, "xs, tensor(2.0)") for name in ("add", "mul", "div", "maximum")),
    *(
        (name, f"xs, ys, ys{value}")
        for name in ("addcmul", "addcdiv")
        for value in ("", ", 2", ", value=tensor(2.0)", ", [2, 3]", ", tensor([2.0, 3.0])")
    ),
    *(("lerp", f"xs, ys, {weight}") for weight in ("weight=0.3", "ys", "[0.1, 0.2]")),
    ("add", "xs, ys, alpha=-2"),
    ("add", "xs, ys, alpha=tensor(3.0)"),
    ("mul", "xs, scalar=3"),
]
CALLS += [(f"{name}_", arguments) for name, arguments in CALLS]
CALLS += [("copy_", "xs, ys"), ("zero_", "xs"), ("pow", "2, xs"), ("norm", "xs")]
CALLS += [("norm", "xs, 1"), ("norm", "xs, ord=float('inf')")]


@pytest.mark.oracle
@pytest.mark.parametrize(("name", "arguments"), CALLS)
def test_results_and_writes(torch, name, arguments):
    def run(lib):
        xs = [lib.tensor([1.0, 2.0]), lib.tensor([[0.5, 3.0], [4.0, 1.0]])]
        names = {"xs": xs, "ys": [x.flip(0) + 0.25 for x in xs], "tensor": lib.tensor}
        results = eval(f"call({arguments})", {"call": getattr(lib, f"_foreach_{name}"), **names})
        return type(results), [fw.tensor(x.tolist()) for x in (*results, *xs)]

    (kind, found), (their_kind, expected) = run(fw), run(torch)
    assert kind is their_kind
    fw.testing.assert_close(found, expected)


def test_gradients_flow():
    x = fw.ones(2, requires_grad=True)
    sum(fw._foreach_mul([x, x], [2, 3])).sum().backward()
    assert x.grad.tolist() == [5, 5]


@pytest.mark.parametrize("other", [[1], [fw.ones(2)] * 3, fw.ones(2)])
def test_operands_that_do_not_fit_are_refused_before_any_write(other):
    xs = [fw.zeros(2), fw.zeros(2)]
    with pytest.raises(RuntimeError, match="_foreach_add_: "):
        fw._foreach_add_(xs, other)
    assert not xs[0].any()
