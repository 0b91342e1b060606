"""The gradient checker's verdicts, options and reports."""

import numpy as np
import pytest

import minifw
from minifw import nn
from minifw.autograd import GradcheckError, gradcheck, gradcheck_report, gradgradcheck
from minifw_tests.testing.gradients import cases
from minifw_tests.testing.gradients.cases import AWKWARD, WRONG, sine, times_at


def draw(*shape, **options):
    return cases.draw(minifw, *shape, **options)


def given(*values):
    return cases.given(minifw, *values)


def custom(forward, backward, name="Planted"):
    return cases.custom(minifw, forward, backward, name)


def sine_off_by(factor, name="Planted"):
    return custom(sine, lambda g, x: g * x.cos() * factor, name)


@pytest.mark.parametrize("name", WRONG)
def test_wrong_rule_is_caught(name):
    report = gradcheck_report(*WRONG[name](minifw))
    assert report.status == "failed", report
    assert report.culprit == (None if name == "a detached factor" else "Planted")


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_function_passes(name):
    assert gradcheck(*AWKWARD[name](minifw)) is True


def test_fast_mode_reaches_the_same_verdicts():
    assert gradcheck(minifw.sin, draw(3, 4), fast_mode=True)
    assert not gradcheck(sine_off_by(1.0001), draw(3, 4), fast_mode=True, raise_exception=False)


@pytest.mark.parametrize(
    ("function", "values"),
    [
        (minifw.floor, (1.0, 1.5)),
        (lambda x: x + (x > 0), (0.0, 1.5)),
        (lambda x: x * np.random.default_rng().uniform(), (1.0, 2.0)),
        (minifw.log, (-1.0, 2.0)),
        (lambda x: None, (1.0,)),
    ],
    ids=["a jump", "a jump on one side", "foreign noise", "outside the domain", "no result"],
)
def test_what_cannot_be_decided_is_no_pass(function, values):
    with pytest.raises(GradcheckError, match="cannot decide"):
        gradcheck(function, given(*values))
    assert gradcheck(function, given(*values), raise_exception=False) is False


def test_kinks_are_reported():
    report = gradcheck_report(minifw.relu, given(-1.0, 0.0, 2.0))
    assert report.passed
    assert report.inputs[0].kinks.tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("factor", "options", "passes"),
    [
        (1.01, {"rtol": 0.02}, True),
        (1.01, {"rtol": 0.005}, False),
        (1.01, {"atol": 0.02}, True),
        (1 + 1e-8, {"rtol": 1e-10, "atol": 0}, False),
        (1, {"eps": 1e-6}, True),
        (1, {"eps": 0.5}, False),
    ],
)
def test_step_and_tolerances_are_obeyed(factor, options, passes):
    assert gradcheck(sine_off_by(factor), draw(3, 4), raise_exception=False, **options) is passes


def test_tolerances_apply_to_each_entry_of_a_dense_jacobian():
    running_sum = custom(lambda x: x.cumsum(0), lambda g, x: g.flip(0).cumsum(0).flip(0) * 1.009)
    assert gradcheck(running_sum, draw(30), rtol=0.01)
    assert not gradcheck(running_sum, draw(30), rtol=0.008, raise_exception=False)


def test_bad_calls_are_refused():
    with pytest.raises(ValueError, match="require gradient"):
        gradcheck(minifw.sin, minifw.ones(2))
    with pytest.raises(TypeError, match="kwargs="):
        gradcheck(minifw.sum, draw(2), dim=0)
    with pytest.raises(ValueError, match="eps=0"):
        gradcheck(minifw.sin, draw(2), eps=0)


@pytest.mark.parametrize(
    "make",
    [
        lambda: draw(3) * 2,
        lambda: draw(4, 6).T[::2],
        lambda: draw(1, 3).expand(4, 3),
        draw,
    ],
    ids=["non-leaf", "non-contiguous", "expanded", "scalar"],
)
def test_any_layout(make):
    assert gradcheck(minifw.sin, make())
    assert gradcheck_report(sine_off_by(2), make()).status == "failed"


def test_nothing_to_check():
    assert gradcheck(minifw.sin, draw(0, 3))
    assert gradcheck(minifw.argmax, draw(3))


def test_an_input_given_twice():
    x = draw(3)
    assert gradcheck(minifw.mul, (x, x))


def test_nested_inputs_and_several_outputs():
    def function(pair, named, power):
        return {"y": pair[0] ** power * sine_off_by(2)(named["w"]), "index": pair[1].argmax()}

    report = gradcheck_report(function, ([draw(3), draw(2)], {"w": draw(3, seed=1)}, 2))
    assert [item.name for item in report.inputs if item.differing] == ["input 1['w']"]


def test_keyword_arguments():
    def function(a, *, b):
        return a * sine_off_by(2)(b)

    assert "b, of shape [3]" in repr(gradcheck_report(function, {"a": draw(3), "b": draw(3)}))
    assert "b, of shape [3]" in repr(gradcheck_report(function, draw(3), kwargs={"b": draw(3)}))


def test_parameters_of_a_module_and_captured_ones_are_checked():
    model, x = nn.Linear(3, 2), minifw.randn(4, 3)
    assert [item.name for item in gradcheck_report(model, x).inputs] == ["weight", "bias"]
    assert gradcheck(lambda *_: model(x), tuple(model.parameters()))
    assert not gradcheck_report(lambda *_: sine_off_by(2)(model(x)), tuple(model.parameters()))


@pytest.mark.parametrize("captured", [False, True])
@pytest.mark.parametrize("factor", [1, 2])
def test_everything_is_left_as_it_was_found(captured, factor):
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout())
    x, generator = draw(5, 3, dtype="float32"), minifw.Generator().manual_seed(1)
    x.grad = minifw.ones_like(x)

    def function(x, given_model=model):
        return sine_off_by(factor)(given_model(x)) * minifw.rand(4, generator=generator)

    def state():
        tensors = [x, x.grad, *model.state_dict().values()]
        tensors += [minifw.get_rng_state(), generator.get_state()]
        return [(t.dtype, t.requires_grad, t.tolist()) for t in tensors]

    before = state()
    assert gradcheck_report(function, x if captured else (x, model)).passed == (factor == 1)
    assert state() == before
    assert all(parameter.grad is None for parameter in model.parameters())
    model(x).sum().backward()
    assert all(parameter.grad.dtype == minifw.float32 for parameter in model.parameters())


def test_the_check_is_seeded():
    first, second = (repr(gradcheck_report(sine_off_by(2), draw(70))) for _ in range(2))
    assert first == second


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_function_written_in_numpy(dtype):
    def in_numpy(factor):
        return custom(
            lambda x: minifw.from_numpy(np.sin(x.detach().numpy())),
            lambda g, x: minifw.from_numpy(g.numpy() * np.cos(x.detach().numpy()) * factor),
        )

    assert gradcheck(in_numpy(1), draw(5, dtype=dtype))
    assert gradcheck_report(in_numpy(1.0001), draw(5, dtype=dtype)).status == "failed"


@pytest.mark.parametrize(
    ("op", "dtype"), [(minifw.sin, "float64"), (minifw.relu, "float64"), (minifw.tanh, "float32")]
)
def test_a_large_input_takes_few_calls(op, dtype):
    calls = []
    assert gradcheck(lambda x: calls.append(None) or op(x), draw(100_000, dtype=dtype))
    assert len(calls) < 200


def test_one_wrong_element_is_located():
    planted = custom(sine, lambda g, x: times_at(g * x.cos(), (7, 13), 1.0001))
    (item,) = gradcheck_report(planted, draw(9, 14)).inputs
    assert (item.worst_index, item.differing) == ((7, 13), 1)


def test_the_culprit_in_a_composite_is_named():
    good, bad = sine_off_by(1, "Good"), sine_off_by(-1, "Bad")
    report = gradcheck_report(lambda x: good(bad(good(x) @ x.T).exp()).sum(), draw(3, 4))
    assert (report.culprit, report.hint) == ("Bad", "in Bad, the sign is flipped")


def test_a_backward_that_raises_is_the_culprit():
    broken = custom(sine, lambda g, x: g.numpy().reshape(7))
    report = gradcheck_report(lambda x: broken(x * 2), draw(5))
    assert report.culprit == "Planted"
    assert "ValueError" in report.summary


def test_second_derivatives():
    assert gradgradcheck(lambda x: sine_off_by(1)(x).tanh(), draw(4, dtype="float32"))
    assert gradgradcheck(minifw.sin, draw(4), draw(4, seed=1))
    detached = custom(sine, lambda g, x: g * x.detach().cos(), "Detached")
    assert gradcheck(detached, draw(4))
    with pytest.raises(GradcheckError, match=r"culprit: Detached\.backward"):
        gradgradcheck(lambda x: detached(x * 2).exp(), draw(4))


def test_the_message():
    square = custom(lambda x: x * x, lambda g, x: g * x, "Square")
    with pytest.raises(GradcheckError) as caught:
        gradcheck(square, given(1.0, 3.0, 2.0))
    assert str(caught.value).splitlines()[1:] == [
        "  input 0, of shape [3]: 3 of 3 elements differ. "
        "The worst is at [1]: analytic 3, numeric 6",
        "  culprit: Square.backward",
        "  hint: the gradient is 0.5 times what it should be: a constant factor",
    ]


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("a flipped sign", "sign is flipped"),
        ("not transposed back", "transposed"),
        ("the upstream gradient squared", "not linear"),
        ("a detached factor", "detach()"),
    ],
)
def test_hints(name, hint):
    assert hint in gradcheck_report(*WRONG[name](minifw)).hint


@pytest.mark.parametrize(
    "noise",
    [
        lambda x: x * minifw.poisson(minifw.full((4,), 30.0)),
        lambda x: x * minifw.distributions.Gamma(2.0, 1.0).sample((4,)),
        lambda x: x * minifw.distributions.Gamma(2.0, x * x).rsample(),
        lambda x: minifw.rrelu(x, training=True),
    ],
    ids=["poisson", "gamma", "a gamma's rate", "rrelu"],
)
def test_every_kind_of_draw_is_replayed(noise):
    state = minifw.get_rng_state()
    assert gradcheck(noise, draw(4))
    assert gradcheck_report(lambda x: sine_off_by(1.0001)(noise(x)), draw(4)).status == "failed"
    assert minifw.equal(state, minifw.get_rng_state())


def test_a_variate_that_moves_with_the_input_is_not_called_wrong():
    assert gradcheck_report(minifw._standard_gamma, given(2.0, 3.0)).status == "undecided"


@pytest.mark.parametrize("op", [minifw.sin, minifw.relu])
def test_a_right_element_takes_few_calls(op):
    calls = []
    assert gradcheck(lambda x: calls.append(None) or op(x), draw(64))
    assert len(calls) < 5 * 64


@pytest.mark.parametrize(
    "hidden", [lambda x: 1e11 + 1e-3 * x, lambda x: x.exp() - 1], ids=["offset", "cancelled"]
)
def test_a_slope_that_a_short_step_loses_is_not_taken_for_zero(hidden):
    function = custom(lambda x: (x.sin(), hidden(x)), lambda g, h, x: g * x.cos())
    assert gradcheck_report(function, given(1e-20, 1.3e-20)).status == "failed"


def test_html_has_a_heat_map_and_escapes_names():
    function = sine_off_by(2, "<i>")
    page = gradcheck_report(
        lambda named: function(named["<u>"]), [{"<u>": draw(3, 4)}]
    )._repr_html_()
    assert page.count("<rect") == 12
    assert "&lt;i&gt;" in page
    assert "&lt;u&gt;" in page
    assert "<i>" not in page
    assert "<u>" not in page


@pytest.mark.cuda
def test_on_cuda():
    x = minifw.tensor([-1.0, 0.0, 2.0], device="cuda", requires_grad=True)
    assert gradcheck(lambda x: x.relu() * minifw.rand_like(x), x)
    assert gradcheck_report(sine_off_by(1.0001), x).culprit == "Planted"
    assert (x.device.type, x.dtype, x.grad) == ("cuda", minifw.float32, None)


def test_a_step_alone_loosens_nothing():
    def slightly_off(x):
        return x.sin() + 1e-4 * (x - x.detach())

    x = minifw.tensor([0.3, 0.7], dtype=minifw.float64, requires_grad=True)
    assert not gradcheck(slightly_off, x, eps=1e-6, raise_exception=False)
    assert gradcheck(slightly_off, x, eps=1e-6, rtol=1e-3)


@pytest.mark.parametrize("options", [{}, {"eps": 1e-6}, {"atol": 1e-3}])
def test_outputs_that_change_their_shape_at_the_point_are_no_pass(options):
    def positives(x):
        return x[x > 0]

    x = minifw.tensor([0.0, 1.0, 2.0], dtype=minifw.float64, requires_grad=True)
    with pytest.raises(GradcheckError, match="shapes of the outputs change"):
        gradcheck(positives, x, **options)
    assert gradcheck(positives, (x.detach() - 0.5).requires_grad_(), **options)


def test_a_function_whose_values_depend_on_the_tape_is_sampled_with_one():
    def scaled_on_tape(x):
        y = x.sin()
        return 2 * y if y.requires_grad else y

    def hooked(x):
        y = x.sin()
        y.grad_fn.register_prehook(lambda grads: None)
        return y

    for function in scaled_on_tape, hooked:
        assert gradcheck(function, cases.draw(minifw, 3))
