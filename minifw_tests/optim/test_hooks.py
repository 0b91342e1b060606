"""An optimizer's hooks."""

import copy
import importlib

import pytest

import minifw
from minifw_tests.comparing import assert_agree


def own_optimizer(fw):
    class Own(fw.optim.Optimizer):
        def step(self, closure=None):
            return closure()

    return Own([fw.zeros(1)], {})


@pytest.mark.parametrize("make", [own_optimizer, lambda fw: fw.optim.SGD([fw.zeros(1)])])
def test_step_hooks_run_as_pytorchs(torch, make):
    def program(fw):
        everywhere = importlib.import_module(f"{fw.__name__}.optim.optimizer")
        optimizer, log = make(fw), []

        def note(name):
            return lambda own, args, kwargs: log.append((name, len(args), list(kwargs)))

        with (
            optimizer.register_step_post_hook(note("post")),
            optimizer.register_step_pre_hook(lambda _, args, __: (args, {"closure": lambda: 5})),
            everywhere.register_optimizer_step_pre_hook(note("global pre")),
            everywhere.register_optimizer_step_post_hook(note("global post")),
        ):
            log.append(optimizer.step())
        return log, optimizer.step(lambda: 6)

    assert_agree(torch, program)


def test_hooks_run_once_around_a_whole_step_and_are_not_copied():
    class Mixin:
        def step(self):
            log.append("step")
            super().step()

    class Mixed(Mixin, minifw.optim.SGD):
        pass

    optimizer, log = Mixed([minifw.zeros(1)]), []
    optimizer.register_step_pre_hook(lambda *_: log.append("pre"))
    optimizer.step()
    copy.deepcopy(optimizer).step()
    assert log == ["pre", "step", "step"]


def test_state_dict_hooks_run_as_pytorchs(torch):
    def program(fw):
        optimizer, log = fw.optim.SGD([fw.zeros(1)], 0.5), []
        optimizer.register_state_dict_pre_hook(lambda _: log.append("second"))
        optimizer.register_state_dict_pre_hook(lambda _: log.append("first"), prepend=True)
        optimizer.register_state_dict_post_hook(lambda _, state: {"wrapped": state})
        optimizer.register_load_state_dict_pre_hook(lambda _, state: state.pop("wrapped"))
        optimizer.register_load_state_dict_post_hook(lambda o: log.append(o.param_groups[0]["lr"]))
        saved = optimizer.state_dict()
        optimizer.param_groups[0]["lr"] = 1
        optimizer.load_state_dict(saved)
        return log, list(saved)

    assert_agree(torch, program)
