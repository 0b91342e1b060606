"""A hint is given where the errors bear it out, and nowhere else."""

import pytest

import minifw as fw
from minifw.autograd import Function, GradcheckError, gradcheck_report, gradgradcheck
from minifw_tests.testing.gradients.cases import WRONG, sine, times_at, unbiased_layer_norm
from minifw_tests.testing.gradients.test_gradcheck import custom, draw, given, sine_off_by


def hint_for(function, inputs):
    report = gradcheck_report(function, inputs)
    assert report.status == "failed"
    return report.hint


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("off by 0.01%", "1.0001 times"),
        ("no gradient", "no gradient arrives"),
        ("a running sum not reversed", "Jacobian's transpose"),
        ("the upstream gradient averaged", "sum() misses"),
        ("NaN", "0 / 0"),
    ],
)
def test_a_pattern_is_named(name, hint):
    assert hint in hint_for(*WRONG[name](fw))


def test_only_values_in_the_wrong_places_are_mixed_up():
    assert "mixed up" not in hint_for(unbiased_layer_norm(fw), draw(2, 256, dtype="float32"))
    assert "mixed up" in hint_for(custom(lambda x: 2 * x, lambda g, x: 2 * g.roll(1)), draw(5))


@pytest.mark.parametrize("values", [(0.7,), (0.7, 0.7, 0.7)])
def test_one_value_shows_no_constant_factor(values):
    assert hint_for(custom(sine, lambda g, x: g * x), given(*values)) is None


def test_a_tiny_error_fits_no_pattern():
    function = custom(fw.exp, lambda g, x: times_at(g * x.exp(), 0, 1.5))
    assert hint_for(function, given([-14.0], [0.0], [12.0])) is None


def test_another_input_does_not_make_a_gradient_nonlinear():
    function = custom(lambda x, y: x + y, lambda g, x, y: (-g, g * g))
    assert hint_for(function, (draw(3), draw(3))) == "the sign is flipped"


def test_an_infinite_slope_is_not_zero_over_zero():
    assert "infinite slope" in hint_for(fw.sqrt, given(0.0, 1.0))


def test_a_value_kept_on_the_class():
    class Square(Function):
        @staticmethod
        def forward(ctx, x):
            Square.kept = x.clone()
            return x * x

        @staticmethod
        def backward(ctx, grad):
            return 2 * grad * Square.kept

    report = gradcheck_report(lambda x: Square.apply(x) + Square.apply(x.exp()), draw(4))
    assert report.culprit == "Square"
    assert "on ctx" in report.hint
    assert "detach" not in report.hint


def unrecorded(x):
    with fw.no_grad():
        y = x.exp()
    return x * y


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * x.detach(),
        lambda x: x * x.data,
        lambda x: x.exp().detach(),
        lambda x: x * x[0].item(),
        unrecorded,
    ],
)
def test_a_cut_in_the_tape(function):
    assert "detach()" in hint_for(function, draw(4))


def hooked(x):
    y = sine_off_by(1)(x)
    y.register_hook(lambda grad: 2 * grad)
    return y * 3


@pytest.mark.parametrize(
    "function", [hooked, lambda x: fw.where(x > 0, x.sqrt(), 0)], ids=["a hook", "NaN from where"]
)
def test_no_cut_is_blamed_where_there_is_none(function):
    assert "detach" not in hint_for(function, given(-1.0, 2.0))


def test_kinks_are_blamed_only_for_a_failure_at_one():
    assert "kinks meet" in hint_for(lambda x: x.relu() - 2 * (-x).relu(), given(0.0, 1.0))
    assert "kinks" not in hint_for(lambda x: x.relu() * x.detach().exp(), given(0.0, 1.0))


def test_a_second_derivative_is_called_so():
    detached = custom(sine, lambda g, x: g * x.detach().cos())
    with pytest.raises(GradcheckError, match="gradgradcheck failed: in the second deriv") as caught:
        gradgradcheck(detached, draw(4))
    assert "saved_tensors" in caught.value.report.hint


def test_a_missing_conjugate_is_named():
    z = fw.complex(draw(3), draw(3, seed=1)).detach().requires_grad_()
    assert "conj()" in hint_for(custom(fw.exp, lambda g, x: g * x.exp()), z)


def test_a_mask_of_detached_values_is_not_blamed():
    hint = hint_for(lambda x: (x.relu() - (-x).relu()) * (x.detach() > -1), given(0.0, 0.0))
    assert "kinks meet" in hint
