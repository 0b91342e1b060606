"""`utils.checkpoint`: its options, its second run, and results of any structure."""

import contextlib
import types
import weakref

import pytest

import minifw
from minifw.autograd import Function
from minifw.ops.base import overrides
from minifw.utils.checkpoint import CheckpointError, checkpoint, set_checkpoint_early_stop


def leaf():
    return minifw.tensor([0.5, 1.0], requires_grad=True)


@pytest.mark.parametrize(
    ("options", "setting", "runs"),
    [
        ({"use_reentrant": False}, None, 1),
        ({"use_reentrant": False, "early_stop": False}, None, 2),
        ({"use_reentrant": False}, False, 2),
        ({"use_reentrant": True}, None, 2),
    ],
)
def test_the_second_run_stops_at_the_last_value_that_is_needed(options, setting, runs):
    x, log = leaf(), []

    def block(x):
        y = x.sin().exp()
        log.append(1)
        return y + 1

    with contextlib.nullcontext() if setting is None else set_checkpoint_early_stop(setting):
        y = checkpoint(block, x, **options)
    y.sum().backward()
    assert len(log) == runs
    minifw.testing.assert_close(x.grad, (x.sin().exp() * x.cos()).detach())


def test_its_options_are_not_the_functions_and_each_run_has_its_context():
    events = []

    @contextlib.contextmanager
    def noting(run):
        events.append(run)
        yield

    def block(x, **extra):
        events.append(extra)
        return x.exp()

    options = {"use_reentrant": False, "determinism_check": "none", "debug": True, "own": 1}
    checkpoint(block, leaf(), context_fn=lambda: (noting(1), noting(2)), **options).sum().backward()
    assert events == [1, {"own": 1}, 2, {"own": 1}]
    with pytest.raises(ValueError, match="determinism_check"):
        checkpoint(block, leaf(), determinism_check="strict")


class Square(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        return 2 * grad * ctx.saved_tensors[0]


@pytest.mark.parametrize("square", [minifw.square, Square.apply])
def test_nothing_is_kept_wherever_the_results_go(square):
    x, aside, arrays = leaf(), [], []

    def block(x):
        hidden = x + 1
        arrays.append(weakref.ref(hidden._array))
        aside.append(square(hidden))
        return types.SimpleNamespace(value=square(hidden))

    result = checkpoint(block, x, use_reentrant=False)
    assert arrays[0]() is None
    (result.value + aside[0]).sum().backward()
    assert x.grad.tolist() == [6, 8]


def test_a_result_may_be_written_to_but_a_weight_may_not():
    x, weight = leaf(), leaf()
    checkpoint(minifw.exp, x, use_reentrant=False).mul_(2).sum().backward()
    minifw.testing.assert_close(x.grad, 2 * x.detach().exp())
    y = checkpoint(lambda x: x * weight, x, use_reentrant=False)
    weight.detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y.sum().backward()


def test_a_second_run_that_differs_is_reported():
    sizes = iter([2, 1])
    y = checkpoint(lambda x: x[: next(sizes)].exp(), leaf(), use_reentrant=False)
    with pytest.raises(CheckpointError, match=r"float32 \[2\], but in the second run.*\[1\]"):
        y.sum().backward()


def test_checkpoints_nest_and_may_differentiate_within():
    def slope(x):
        return minifw.autograd.grad(x.sin().sum(), x, create_graph=True)[0].exp()

    def nested(x):
        return checkpoint(lambda x: checkpoint(slope, x.tanh(), use_reentrant=False).sin(), x)

    x = leaf()
    grads = [minifw.autograd.grad(y.sum(), x) for y in (nested(x), slope(x.tanh()).sin())]
    minifw.testing.assert_close(*grads)


def doubling_sines(func, args, kwargs):
    return func(args[0] * 2) if func is minifw.sin else func(*args, **(kwargs or {}))


class DoublingMode(overrides.TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        return doubling_sines(func, args, kwargs)


class DoublingTensor(minifw.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        with overrides.DisableTorchFunctionSubclass():
            return doubling_sines(func, args, kwargs)


NO_BLOCK = contextlib.nullcontext


@pytest.mark.parametrize(
    ("kind", "forward_block", "backward_block"),
    [
        (minifw.Tensor, DoublingMode, NO_BLOCK),
        (minifw.Tensor, NO_BLOCK, DoublingMode),
        (minifw.Tensor, NO_BLOCK, lambda: minifw.device("meta")),
        (DoublingTensor, overrides.DisableTorchFunction, NO_BLOCK),
        (DoublingTensor, NO_BLOCK, overrides.DisableTorchFunctionSubclass),
    ],
)
def test_the_second_run_has_the_settings_of_the_first(kind, forward_block, backward_block):
    def gradient(call):
        given = (x := leaf()).as_subclass(kind)
        with forward_block():
            y = call(lambda x: (minifw.sin(x) * minifw.ones(2)) ** 2, given).sum()
        with backward_block():
            y.backward()
        return x.grad

    minifw.testing.assert_close(gradient(checkpoint), gradient(lambda function, x: function(x)))


def test_autocast_may_come_from_the_context_fn():
    x, layer = minifw.ones(2, 3), minifw.nn.Linear(3, 3)

    def contexts():
        return minifw.autocast("cpu"), minifw.autocast("cpu")

    with minifw.autocast("cpu"):
        plain = layer(x).tanh()
    kept = checkpoint(lambda x: layer(x).tanh(), x, context_fn=contexts)
    minifw.testing.assert_close(
        *(minifw.autograd.grad(y.sum(), layer.weight) for y in (kept, plain))
    )
