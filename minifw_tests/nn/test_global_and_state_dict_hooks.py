"""Hooks on all modules, hooks that run after errors, and hooks on a `state_dict`."""

import copy
import gc
import pickle
import weakref
from contextlib import ExitStack

import pytest

import minifw
from minifw import nn
from minifw_tests.comparing import assert_agree


def test_global_hooks_run_as_pytorchs(torch):
    def program(fw):
        home, log = fw.nn.modules.module, []
        model = fw.nn.Sequential(fw.nn.Linear(2, 2), fw.nn.Tanh())
        x = fw.rand(2, requires_grad=True)
        model[0].register_forward_hook(lambda _, args, y: y + 1)
        with (
            home.register_module_forward_pre_hook(lambda m, args: args[0] * 2),
            home.register_module_forward_hook(lambda m, args, y: y * 3),
            home.register_module_forward_hook(lambda m, a, k, y: log.append(y), with_kwargs=True),
            home.register_module_full_backward_pre_hook(lambda m, grads: (grads[0] / 2,)),
            home.register_module_full_backward_hook(lambda m, *grads: log.append(grads)),
        ):
            model(x).sum().backward()
        return log, x.grad, model(x)

    assert_agree(torch, program, 1e-5)


def test_calls_take_the_fast_way_again_once_the_global_hooks_are_gone():
    plain, hooked = nn.ReLU(), nn.ReLU()
    plain.register_state_dict_pre_hook(print)
    with nn.modules.module.register_module_forward_pre_hook(print):
        with nn.modules.module.register_module_backward_hook(print):
            hooked.register_forward_hook(print)
        assert plain._hooked
    assert (plain._hooked, hooked._hooked) == (False, True)


def test_registration_hooks_run_as_pytorchs(torch):
    def program(fw):
        home, log = fw.nn.modules.module, []
        with ExitStack() as stack:
            for kind in ("parameter", "buffer", "module"):
                register = getattr(home, f"register_module_{kind}_registration_hook")
                stack.enter_context(register(lambda m, name, _, k=kind: log.append((k, name))))
            stack.enter_context(home.register_module_buffer_registration_hook(lambda *a: a[2] + 1))
            model = fw.nn.Sequential(fw.nn.Linear(1, 1, bias=False))
            model.register_buffer("count", fw.zeros(1))
            model.count = model.count
        return log, model.count

    assert_agree(torch, program)


@pytest.mark.parametrize("failing", ["pre-hook", "forward", "hook"])
def test_always_call(torch, failing):
    def program(fw):
        layer, log = fw.nn.Linear(2, 2), []

        def note(name):
            return lambda m, args, y: log.append((name, y is None))

        layer.register_forward_pre_hook(lambda *_: 1 / 0 if failing == "pre-hook" else None)
        layer.register_forward_hook(note("first"), always_call=True)
        layer.register_forward_hook(lambda *_: 1 / 0)
        layer.register_forward_hook(note("last"), always_call=True)
        with (
            fw.nn.modules.module.register_module_forward_hook(note("global"), always_call=True),
            pytest.raises(RuntimeError if failing == "forward" else ZeroDivisionError),
        ):
            layer(fw.ones(3 if failing == "forward" else 2))
        return log

    assert_agree(torch, program)


def test_a_removed_hook_leaves_no_mark():
    layer = nn.Linear(2, 2)
    layer.register_forward_hook(print, always_call=True).remove()
    layer.register_state_dict_post_hook(print).remove()
    assert layer._forward_hooks_always_called == layer._state_dict_hooks_in_place == {}


def test_the_first_error_is_the_one_that_is_raised():
    layer = nn.Linear(2, 2)
    layer.register_forward_hook(lambda *_: 1 / 0, always_call=True)
    with pytest.raises(RuntimeError, match="features"), pytest.warns(match="division by zero"):
        layer(minifw.ones(3))


def test_state_dict_hooks_run_as_pytorchs(torch):
    def rename(state, old, new):
        state[new] = state.pop(old)

    def program(fw):
        model, log = fw.nn.Sequential(layer := fw.nn.Linear(2, 2)), []
        layer.register_state_dict_pre_hook(lambda m, *rest: log.append(rest))
        layer.register_state_dict_post_hook(lambda m, s, at, _: rename(s, at + "bias", at + "b"))
        model._register_state_dict_hook(lambda m, state, *_: {k: v + 1 for k, v in state.items()})
        layer.register_load_state_dict_pre_hook(lambda m, s, *_: rename(s, "0.b", "0.bias"))
        layer._register_load_state_dict_pre_hook(lambda s, at, *_: log.append((list(s), at)))
        layer.register_load_state_dict_post_hook(lambda m, keys: log.append(m.bias.clone()))
        model.register_load_state_dict_post_hook(lambda m, keys: keys.unexpected_keys.clear())
        model.load_state_dict(saved := model.state_dict() | {"extra": fw.ones(1)})
        return log, saved

    assert_agree(torch, program, 1e-6)


def test_a_post_hook_may_not_return_a_value_and_a_failed_load_is_undone():
    layer = nn.Linear(2, 2)
    before = layer.bias.tolist()
    layer.register_state_dict_post_hook(lambda *_: {})
    layer.register_load_state_dict_post_hook(lambda m, keys: keys)
    with pytest.raises(RuntimeError, match="return None"):
        layer.state_dict()
    with pytest.raises(AssertionError, match="return None"):
        layer.load_state_dict(nn.Linear(2, 2).state_dict())
    assert layer.bias.tolist() == before


def mark(module, *_):
    module.marked = True


def test_a_loading_hook_follows_copies_and_keeps_no_module_alive():
    layer = nn.ReLU()
    layer.register_load_state_dict_pre_hook(mark)
    for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        twin.load_state_dict({})
        assert twin.marked
    assert not hasattr(layer, "marked")
    reference = weakref.ref(layer)
    gc.disable()
    del layer
    gc.enable()
    assert reference() is None
