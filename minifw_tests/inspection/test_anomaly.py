import inspect
import math
import threading

import pytest

import minifw
from minifw import nn
from minifw.autograd import Function, detect_anomaly, gradcheck, set_detect_anomaly
from minifw.autograd.grad_mode import thread
from minifw.nn import functional as F


def leaf(*values, **options):
    return minifw.tensor(values, requires_grad=True, **options)


def alarm(program, **options):
    with pytest.raises(RuntimeError, match="detect_anomaly") as caught, detect_anomaly(**options):
        program()
    assert not thread.modes
    return str(caught.value)


@pytest.mark.parametrize("dtype", [minifw.float32, minifw.float64, minifw.float16, minifw.bfloat16])
def test_a_forward_nan_gives_the_op_its_inputs_and_the_users_line(dtype):
    def program():
        shifted = minifw.tensor([1.0, 5.0], dtype=dtype) - 2
        shifted.log().sum()

    message = alarm(program)
    assert "log made NaN" in message
    assert "[2], from -1 to 3" in message
    line = inspect.getsourcelines(program)[1] + 2
    assert f"{__file__}:{line}: shifted.log().sum()" in message
    assert "where" not in message  # nothing here requires grad


def test_a_number_among_the_operands_is_shown():
    message = alarm(lambda: 0 / minifw.zeros(3))
    assert "input 0: the number 0\n  input 1: float32 [3], from 0 to 0, 3 zero" in message


def test_an_op_within_a_layer_is_traced_to_the_users_forward():
    class Model(nn.Module):
        def forward(self, x):
            return nn.Softmax(0)(x)

    message = alarm(lambda: Model()(minifw.full((2,), -math.inf)))
    assert "softmax made NaN" in message
    assert "2 infinite" in message
    assert "return nn.Softmax(0)(x)" in message


def test_an_in_place_op_shows_its_input_as_it_was():
    assert "from -4 to 4" in alarm(lambda: minifw.tensor([-4.0, 4.0]).sqrt_())


def test_a_backward_nan_gives_the_line_of_the_forward_call():
    def program():
        root = leaf(0.0, 4.0).sqrt()
        (root * 0).sum().backward()

    message = alarm(program)
    assert "the gradient of sqrt (SqrtBackward0) made NaN" in message
    assert "root = leaf(0.0, 4.0).sqrt()" in message
    assert "where" not in message


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("branch", [minifw.log, minifw.sqrt, lambda x: 2 * (1 / x) + 1])
def test_the_branch_that_where_did_not_choose_is_explained(branch, create_graph):
    def program():
        x = leaf(0.0, 2.0)
        y = minifw.where(x > 0, branch(x), 0)
        minifw.autograd.grad(y.sum(), x, create_graph=create_graph)

    message = alarm(program)
    assert "Its result went into `where`" in message
    assert "y = minifw.where(x > 0, branch(x), 0)" in message


def test_a_forward_nan_that_where_would_hide_is_explained_too():
    x = leaf(-1.0, 2.0)
    assert "where(c, f(where(c, x, 1)), y)" in alarm(lambda: minifw.where(x > 0, x.sqrt(), 0))


def test_the_advice_on_where_works():
    x = leaf(-1.0, 0.0, 4.0)
    with detect_anomaly(check_inf=True):
        minifw.where(x > 0, minifw.where(x > 0, x, 1).sqrt(), 0).sum().backward()
    assert x.grad.tolist() == [0, 0, 0.25]


def test_infinities_count_only_on_request():
    x = leaf(0.0, 100.0)
    with detect_anomaly():
        x.exp(), x.sqrt().sum().backward()
    assert "exp made an infinity" in alarm(x.exp, check_inf=True)
    assert "gradient of sqrt" in alarm(lambda: x.sqrt().sum().backward(), check_inf=True)


def test_a_mask_of_infinities_is_no_anomaly():
    scores, mask = leaf(1.0, 2.0), minifw.tensor([True, False])
    with detect_anomaly(check_inf=True):
        scores.masked_fill(mask, -math.inf).softmax(0)[1].backward()
    assert scores.grad.tolist() == [0, 0]


def test_a_nan_in_the_data_is_told_apart():
    data = minifw.tensor([1.0, math.nan])
    message = alarm(lambda: (leaf(1.0, 1.0) * data).sum().backward())
    assert "1 NaN" in message
    assert "check data and weights" in message


def test_a_nan_from_the_starting_gradient_is_not_blamed_on_an_op():
    assert "starting gradient" in alarm(lambda: leaf(1.0).exp().backward(minifw.tensor([math.nan])))


@pytest.mark.parametrize("kind", [minifw.optim.Adam, minifw.optim.RMSprop, minifw.optim.Adagrad])
def test_an_optimizer_that_turns_an_infinite_gradient_into_nan_is_named(kind):
    weight = leaf(0.0, 1.0)
    weight.sqrt().sum().backward()
    optimizer = kind([leaf(1.0), weight])
    message = alarm(lambda: optimizer.step())
    assert (
        f"{kind.__name__}.step made NaN\n  parameter 1 before: float32 [2], from 0 to 1" in message
    )
    assert "1 infinite" in message
    assert message.endswith("alarm(lambda: optimizer.step())")


def test_a_nan_from_adding_up_gradients_is_found():
    x, signs = leaf(0.0), minifw.tensor([1.0, -1.0])

    def grad(loss):
        return minifw.autograd.grad(loss.sum(), x)

    assert "gradient of add" in alarm(lambda: grad((x + minifw.zeros(2)).sqrt() * signs))
    assert "a leaf, float32 [1] on cpu, has NaN" in alarm(lambda: grad(x.sqrt() - x.sqrt()))
    x.sqrt().backward()
    assert "adding to .grad made NaN" in alarm(lambda: (-x.sqrt()).backward())


def test_an_overflow_in_a_half_type_is_traced_to_the_users_op():
    x = leaf(300.0, dtype=minifw.float16)
    assert "pow made an infinity" in alarm(lambda: x**2, check_inf=True)
    tiny = leaf(1e-6, dtype=minifw.float16)
    message = alarm(lambda: tiny.log().backward(), check_inf=True)
    assert "the gradient of" in message
    assert "tiny.log()" in message


def test_a_new_nan_is_found_beside_an_old_one():
    with detect_anomaly():
        minifw.tensor([math.nan, 1.0]).log() + minifw.ones(3, 1)
    assert "log made NaN" in alarm(minifw.tensor([math.nan, -1.0]).log)


def test_where_is_not_blamed_for_a_branch_that_it_chose():
    x, weights = leaf(0.0, 2.0), minifw.tensor([0.0, 1.0])
    message = alarm(lambda: minifw.where(x >= 0, x.sqrt() * weights, 0).sum().backward())
    assert "went into" not in message
    message = alarm(lambda: x.sqrt().masked_fill(x == 0, 0).sum().backward())
    assert "went into `masked_fill`" in message


def test_one_object_serves_for_several_blocks_and_as_a_decorator():
    watching = detect_anomaly()
    with watching, watching:
        assert minifw.is_anomaly_enabled()
    assert watching(minifw.is_anomaly_enabled)()
    assert not minifw.is_anomaly_enabled()


def test_an_overwritten_input_of_a_checkpoint_names_the_writer():
    x = leaf(1.0) * 1
    y = minifw.utils.checkpoint.checkpoint(lambda v: v.exp(), x)
    x.add_(1)
    with pytest.raises(RuntimeError, match=r"checkpoint saved .* and add_ left it"):
        y.backward()


def test_a_users_function_is_named():
    class Broken(Function):
        @staticmethod
        def forward(ctx, x):
            return x + 1, x - 1

        @staticmethod
        def backward(ctx, first, second):
            return second / second

    assert "gradient of Broken" in alarm(lambda: Broken.apply(leaf(1.0))[0].backward())


def test_a_tape_from_outside_the_block_is_checked_too():
    loss = (leaf(0.0).sqrt() * 0).sum()
    assert "ran outside detect_anomaly" in alarm(loss.backward)


def test_an_overwritten_value_names_both_ops_and_here_the_line():
    with detect_anomaly():
        saved = leaf(1.0).exp()
        saved.mul_(2)
        with pytest.raises(RuntimeError, match=r"exp saved .* and mul_ left it") as caught:
            saved.backward()
    assert "saved = leaf(1.0).exp()" in caught.value.__notes__[0]


def test_a_sound_model_gets_the_same_gradients():
    def gradients():
        minifw.manual_seed(0)
        table, block = nn.Embedding(9, 8, sparse=True), nn.TransformerEncoderLayer(8, 2, 16)
        recurrent, tokens = nn.LSTM(8, 9), minifw.randint(9, (5, 3))
        F.cross_entropy(recurrent(block(table(tokens)))[0][-1], tokens[0]).backward()
        return [table.weight.grad.to_dense(), *(p.grad for p in block.parameters())]

    with detect_anomaly(check_inf=True):
        watched = gradients()
    assert all(map(minifw.equal, watched, gradients()))


def test_gradcheck_works_within_it():
    with detect_anomaly():
        assert gradcheck(minifw.tanh, leaf(0.5, 1.0))
        assert thread.modes


def test_the_switch_nests_and_keeps_to_its_thread():
    seen = []
    set_detect_anomaly(True)
    try:
        with set_detect_anomaly(False):
            assert minifw.tensor(-1.0).log().isnan()
        other = threading.Thread(target=lambda: seen.append(minifw.is_anomaly_enabled()))
        other.start()
        other.join()
        assert minifw.is_anomaly_enabled()
    finally:
        set_detect_anomaly(False)
    assert (seen, thread.modes) == ([False], ())


def test_nothing_is_kept_while_it_is_off():
    assert not hasattr(leaf(1.0).exp().grad_fn, "origin")


@pytest.mark.cuda
def test_on_a_gpu():
    x = leaf(0.0, 2.0, device="cuda")
    assert "`where`" in alarm(lambda: minifw.where(x > 0, x.log(), 0).sum().backward())
