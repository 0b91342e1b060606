"""The gradient checker on forward mode and vmap."""

import numpy as np
import pytest

import minifw as fw
from minifw import nn
from minifw.autograd import Function, gradcheck, gradcheck_report, gradgradcheck
from minifw_tests.testing.gradients.cases import AWKWARD, custom, times_at
from minifw_tests.testing.gradients.test_gradcheck import draw, given

FORWARD_ONLY = {"check_forward_ad": True, "check_backward_ad": False}
EVERYTHING = dict.fromkeys(
    ["check_forward_ad", "check_batched_grad", "check_batched_forward_grad"], True
)


def planted(forward, jvp=None, backward=None, vmap=None):
    """A Function. `jvp` and `backward` get their seeds, and then the inputs."""

    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)
        ctx.save_for_forward(*inputs)

    def with_saved(rule):
        return rule and (lambda ctx, *seeds: rule(*seeds, *ctx.saved_tensors))

    members = {"forward": forward, "setup_context": setup_context, "vmap": vmap}
    members |= {"jvp": with_saved(jvp), "backward": with_saved(backward)}
    return type("Planted", (Function,), {k: staticmethod(v) for k, v in members.items() if v}).apply


def sine(x):
    return x.sin()


def right(seed, x):
    return seed * x.cos()


def blame(report):
    assert report.status == "failed", report
    return f"{report.culprit}.{report.rule}"


# fmt: off
WRONG_TANGENTS = {
    "one element": (sine, lambda t, x: times_at(right(t, x), 2, 1.0001), lambda: [draw(5)]),
    "float32": (sine, lambda t, x: right(t, x) * 1.0001, lambda: [draw(5, dtype="float32")]),
    "one of 3000": (sine, lambda t, x: times_at(right(t, x), 77, 1.0001), lambda: [draw(3000)]),
    "one of 3000, under a sum": (
        lambda x: x.sin().sum(), lambda t, x: times_at(right(t, x), 77, 1.0001).sum(),
        lambda: [draw(3000, low=-1, high=1)]),
    "a small element": (
        lambda x: x.exp(), lambda t, x: times_at(t * x.exp(), 0, 1.5),
        lambda: [given(-14.0, 0.0, 9.0)]),
    "a conjugate": (sine, lambda t, x: t * x.cos().conj(), lambda: [complex_input()]),
    "not complex-linear": (sine, lambda t, x: t.conj() * x.cos(), lambda: [complex_input()]),
    "squared": (sine, lambda t, x: right(t * t, x), lambda: [given(1.0, 1.0)]),
    "clipped": (sine, lambda t, x: right(t.clamp(-9, 9), x), lambda: [draw(5)]),
    "averaged": (sine, lambda t, x: right(t.mean(), x), lambda: [draw(5)]),
    "NaN": (sine, lambda t, x: t * np.nan, lambda: [draw(5)]),
    "None": (sine, lambda t, x: None, lambda: [draw(5)]),
    "another shape": (sine, lambda t, x: t[:2], lambda: [draw(5)]),
    "in float16 only": (
        sine, lambda t, x: right(t, x) * (1 + (x.itemsize == 2) / 4),
        lambda: [draw(5, dtype="float16")]),
    "an input forgotten": (
        lambda x, y: x * y, lambda t, u, x, y: t * y, lambda: [draw(3), draw(3, seed=1)]),
    "too steep at a kink": (
        lambda x: x.relu(), lambda t, x: t * ((x > 0) + 1.2 * (x == 0)),
        lambda: [given(-1.0, 0.0, 2.0)]),
    "one kink of 1000": (
        lambda x: x.relu(), lambda t, x: t * ((x > 0) + times_at(0.5 * (x == 0), 600, 3)),
        lambda: [given(*[0.0] * 1000)]),
    "one side of a kink": (lambda x: x.abs(), lambda t, x: t * 1, lambda: [given(0.0, 2.0)]),
    "both ties": (
        lambda x: x.max(), lambda t, x: (t * (x == x.max())).sum(), lambda: [given(1.0, 1.0)]),
    "neither tie": (
        lambda x, y: x.maximum(y), lambda t, u, x, y: t * (x > y) + u * (y > x),
        lambda: [given(1.0, 3.0), given(1.0, 2.0)]),
}
# fmt: on


def complex_input():
    return fw.tensor([0.3 + 1j, -1 + 0.2j], requires_grad=True)


@pytest.mark.parametrize("name", WRONG_TANGENTS)
def test_a_wrong_jvp_is_caught(name):
    forward, jvp, inputs = WRONG_TANGENTS[name]
    assert blame(gradcheck_report(planted(forward, jvp), inputs(), **FORWARD_ONLY)) == "Planted.jvp"


@pytest.mark.parametrize("name", AWKWARD)
def test_an_awkward_function_passes_every_check(name):
    assert gradcheck(*AWKWARD[name](fw), **EVERYTHING)


def filled(x):
    result = fw.zeros(2)
    result[0] = x[0] * x[1]
    return result * result


@pytest.mark.parametrize(
    ("function", "make"),
    [
        (filled, lambda: draw(2)),
        (lambda z: (z * z.conj()).exp() + z.abs(), complex_input),
        (lambda x: x.clamp(0, 1).sum(), lambda: given(*[0.0, 1.0] * 20)),
        (lambda x: x.relu()[0] - x.relu()[1], lambda: given(0.0, 0.0)),
        (lambda x: (x, x.argmax(), fw.ones(2)), lambda: draw(3)),
        (fw.sin, lambda: draw(0)),
    ],
)
def test_a_right_function_passes_every_check(function, make):
    assert gradcheck(function, make(), **EVERYTHING)


def test_a_jump_is_no_pass():
    assert gradcheck_report(fw.floor, given(1.0, 1.5), **FORWARD_ONLY).status == "undecided"


def test_a_function_needs_no_backward_for_forward_mode():
    assert gradcheck(planted(sine, right), draw(4), **FORWARD_ONLY)
    assert not gradcheck_report(planted(sine, right), draw(4), check_forward_ad=True)


@pytest.mark.parametrize("options", [{}, {"check_forward_ad": True}])
@pytest.mark.parametrize("factor", [1, 1.0001])
def test_an_own_jvp_is_checked_within_a_random_module(factor, options):
    function = planted(sine, lambda t, x: right(t, x) * factor, right)

    class Model(nn.Sequential):
        def forward(self, x):
            return function(super().forward(x)) * 2

    model = Model(nn.Linear(3, 4), nn.Dropout())
    state = fw.get_rng_state()
    report = gradcheck_report(model, fw.ones(2, 3), **options)
    assert report.passed if factor == 1 else "culprit: Planted.jvp" in repr(report)
    assert fw.equal(state, fw.get_rng_state())
    assert gradcheck(model, fw.ones(2, 3), check_forward_ad=False)


def test_tolerances_apply_to_tangents():
    rough = planted(sine, lambda t, x: right(t, x) * 1.01, right)
    assert gradcheck(rough, draw(4), rtol=0.02)
    assert not gradcheck_report(rough, draw(4), rtol=0.005)


def in_numpy(seed, x):
    return fw.from_numpy(seed.numpy() * np.cos(x.detach().numpy()))


def test_rules_that_cannot_be_mapped():
    function = planted(sine, in_numpy, in_numpy)
    assert gradcheck(function, draw(3), check_forward_ad=True)
    assert blame(gradcheck_report(function, draw(3), check_batched_grad=True)) == "Planted.backward"
    report = gradcheck_report(function, draw(3), check_batched_forward_grad=True, **FORWARD_ONLY)
    assert blame(report) == "Planted.jvp"


def test_a_batched_gradient_with_wrong_values():
    double = planted(
        lambda x: 2 * x, None, lambda g, x: 2 * g, lambda info, dims, x: (2.0002 * x, dims[0])
    )
    function = custom(fw, lambda x: 2 * x, lambda g, x: double(g))
    assert "disagrees with a loop" in repr(gradcheck_report(function, draw(3), **EVERYTHING))


def product_rule(info, dims, x, y):
    x, y = (a[None] if d is None else a.movedim(d, 0) for a, d in zip((x, y), dims, strict=True))
    return x * y, 0


def product(rule):
    return planted(lambda x, y: x * y, None, lambda g, x, y: (g * y.conj(), g * x.conj()), rule)


def only_first(info, dims, x, y):
    if dims != (0, 0):
        raise NotImplementedError
    return x * y, 0


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16", "complex64"])
@pytest.mark.parametrize(
    "rule", [product_rule, only_first, lambda *args: (product_rule(*args)[0].movedim(0, -1), -1)]
)
def test_a_right_vmap_rule_passes(rule, dtype):
    assert gradcheck(product(rule), (draw(3, 3, dtype=dtype), draw(3, 3, dtype=dtype, seed=1)))


WRONG_MAPPINGS = {
    "one element": lambda *args: (times_at(product_rule(*args)[0], (1, 2, 0), 1.0001), 0),
    "in_dims ignored": lambda info, dims, x, y: (x * y, 0),
    "None not expected": lambda i, d, x, y: (x.movedim(d[0], 0) * y.movedim(d[1], 0), 0),
    "wrong out_dims": lambda *args: (product_rule(*args)[0], 1),
    "examples swapped": lambda *args: (product_rule(*args)[0].flip(0), 0),
    "the first for all": lambda *args: (product_rule(*args)[0][0], None),
    "another dtype": lambda *args: (product_rule(*args)[0].double(), 0),
    "no out_dims": lambda *args: product_rule(*args)[0],
}


@pytest.mark.parametrize("name", WRONG_MAPPINGS)
def test_a_wrong_vmap_rule_is_caught(name):
    function, inputs = product(WRONG_MAPPINGS[name]), [draw(3, 3, dtype="float32")] * 2
    report = gradcheck_report(lambda x, y: function(x, y.exp()).sum(), inputs)
    assert "culprit: Planted.vmap" in repr(report)
    assert gradcheck(function, inputs, check_batched_grad=False)


def test_equal_elements_still_give_examples_that_differ():
    ones = fw.ones(3, 3, requires_grad=True)
    assert (
        gradcheck_report(product(WRONG_MAPPINGS["examples swapped"]), (ones, ones)).rule == "vmap"
    )


@pytest.mark.parametrize("shift", [0, 1])
def test_the_vmap_rule_of_a_function_without_a_gradient(shift):
    rank = planted(
        lambda x: x.argsort(), vmap=lambda _, d, x: (x.movedim(d[0], 0).argsort().roll(shift, 0), 0)
    )
    assert gradcheck_report(lambda x: x[rank(x.detach())], draw(5)).passed == (shift == 0)


@pytest.mark.parametrize("factor", [1, 1.0001])
def test_the_vmap_rule_of_a_random_function(factor):
    def rule(info, dims, x):
        x = x.movedim(dims[0], 0)
        return x * factor + fw.rand(x.shape[1:]), 0

    noisy = planted(lambda x: x + fw.rand(x.shape), None, lambda g, x: g, rule)
    assert gradcheck_report(noisy, draw(4)).passed == (factor == 1)


def test_a_vmap_rule_for_a_narrow_domain():
    def forward(x):
        assert x[-1] > x[0] + 1
        return 2 * x

    function = planted(forward, None, lambda g, x: 2 * g, lambda _, dims, x: (2 * x, dims[0]))
    assert gradcheck(function, given(1.0, 3.0))


def test_second_derivatives():
    options = {"check_fwd_over_rev": True, "check_batched_grad": True}
    assert gradgradcheck(lambda x: planted(sine, right, right)(x).tanh(), draw(4), **options)
    assert gradgradcheck(nn.Sequential(nn.Linear(2, 2), nn.Tanh()), fw.ones(2), **options)
    off = planted(sine, lambda t, x: right(t, x) * 1.0001, right)
    assert gradgradcheck(lambda x: off(x) ** 2, draw(4))
    with pytest.raises(fw.autograd.GradcheckError, match="second derivative, forward mode"):
        gradgradcheck(
            lambda x: off(x) ** 2, draw(4), check_fwd_over_rev=True, check_rev_over_rev=False
        )


@pytest.mark.parametrize(
    ("check", "options", "error"),
    [
        (gradcheck, {"check_backward_ad": False}, ValueError),
        (gradcheck, {"check_batched_forward_grad": True}, ValueError),
        (gradcheck, {"check_batched_grad": True, **FORWARD_ONLY}, ValueError),
        (gradcheck, {"check_fwd_over_rev": True}, TypeError),
        (gradgradcheck, {"check_rev_over_rev": False}, ValueError),
        (gradgradcheck, {"check_forward_ad": True}, TypeError),
    ],
)
def test_options_that_cannot_work_are_refused(check, options, error):
    with pytest.raises(error, match="check_"):
        check(fw.sin, draw(2), **options)


def sine_with_rules(factor=1, mapped=True):
    rule = (lambda info, dims, x: (x.sin(), dims[0])) if mapped else None
    return planted(sine, lambda t, x: right(t, x) * factor, right, rule)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("mapped", [False, True])
def test_a_function_that_is_called_under_vmap(mapped, dtype):
    x = draw(2, 3, dtype=dtype)
    assert gradcheck(fw.vmap(sine_with_rules(1, mapped)), x)
    assert blame(gradcheck_report(fw.vmap(sine_with_rules(1.0001, mapped)), x)) == "Planted.jvp"
    wrong = planted(sine, None, lambda g, x: 2 * right(g, x))
    assert blame(gradcheck_report(fw.vmap(wrong), x)) == "Planted.backward"


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: lambda x: fw.func.jvp(f, (x,), (x * x,))[1],
        lambda f: fw.func.grad(lambda x: f(x).sum()),
        fw.func.jacrev,
        fw.func.jacfwd,
    ],
    ids=["jvp", "grad", "jacrev", "jacfwd"],
)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_function_that_uses_a_transform_itself(transform, dtype):
    assert gradcheck(transform(lambda x: x.exp() * fw.ones(3)), draw(3, dtype=dtype), **EVERYTHING)
    assert gradcheck(transform(sine_with_rules()), draw(3, dtype=dtype))


@pytest.mark.parametrize("copes", [True, False])
def test_a_jvp_with_numbers_unused_tangents_and_a_write(copes):
    class AddInto(Function):
        @staticmethod
        def forward(ctx, x, y, scale):
            ctx.scale = scale
            ctx.set_materialize_grads(False)
            ctx.mark_dirty(x)
            return x.add_(y, alpha=scale), y.argmax(), "a note"

        @staticmethod
        def backward(ctx, grad, *_):
            return grad, grad * ctx.scale, None

        @staticmethod
        def jvp(ctx, t, u, _):
            t, u = (0 if copes and each is None else each for each in (t, u))
            return t + ctx.scale * u, None, None

    report = gradcheck_report(lambda x, y: AddInto.apply(x * 1, y, 3)[0], (draw(3), draw(3)))
    assert report.passed if copes else blame(report) == "AddInto.jvp"
