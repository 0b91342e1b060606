"""The schedulers."""

import copy
import math

import pytest

import minifw
from minifw.optim import lr_scheduler

SCHEDULES = {
    "lambda": lambda s, o: s.LambdaLR(o, [lambda k: 1 / (1 + k), lambda k: 0.9**k]),
    "step": lambda s, o: s.StepLR(o, 3, 0.5),
    "milestones": lambda s, o: s.MultiStepLR(o, [0, 4, 4, 9]),
    "exponential": lambda s, o: s.ExponentialLR(o, 0.9),
    "linear": lambda s, o: s.LinearLR(o, 0.1, 0.8, 7),
    "cosine": lambda s, o: s.CosineAnnealingLR(o, 6, 0.01),
    "one cycle": lambda s, o: s.OneCycleLR(o, [1, 2], 20),
    "three phases": lambda s, o: s.OneCycleLR(o, 1, None, 4, 5, 0.25, "linear", three_phase=True),
    "sequential": lambda s, o: s.SequentialLR(
        o, [s.LinearLR(o, 0.1), s.CosineAnnealingLR(o, 9), s.StepLR(o, 2)], [5, 12]
    ),
    "constant, then polynomial": lambda s, o: s.SequentialLR(
        o, [s.ConstantLR(o, 0.25, 3), s.PolynomialLR(o, 9, 2)], [6]
    ),
    "multiplicative": lambda s, o: s.MultiplicativeLR(o, lambda k: k / (1 + k)),
    "restarts": lambda s, o: s.CosineAnnealingWarmRestarts(o, 3, 2, 0.01),
    "warm-up, then restarts": lambda s, o: s.SequentialLR(
        o, [s.LinearLR(o), s.CosineAnnealingWarmRestarts(o, 4)], [5]
    ),
    "cyclic": lambda s, o: s.CyclicLR(o, 0.1, [1, 2], 3, 4, "triangular2"),
    "cyclic by steps": lambda s, o: s.CyclicLR(o, [0.1, 0.2], 1, 3, mode="exp_range", gamma=0.9),
    "cyclic after a warm-up": lambda s, o: s.SequentialLR(
        o, [s.LinearLR(o, 0.1, 1, 2), s.CyclicLR(o, 0.01, 1, 3)], [2]
    ),
    "cyclic by a function": lambda s, o: s.CyclicLR(
        o, 0.1, 1, 2, scale_fn=lambda k: 1 / k, cycle_momentum=False
    ),
    "chained": lambda s, o: s.ChainedScheduler([s.ConstantLR(o), s.ExponentialLR(o, 0.9)]),
    "plateau": lambda s, o: s.ReduceLROnPlateau(o, factor=0.5, patience=1, cooldown=2, min_lr=0.02),
    "plateau of a maximum": lambda s, o: s.ReduceLROnPlateau(o, "max", 0.5, 2, 0.3, "abs"),
}


def run(fw, name, kind="SGD", restart_at=None):
    def start():
        groups = [{"params": [fw.zeros(1)], "lr": lr} for lr in (0.1, 0.5)]
        optimizer = getattr(fw.optim, kind)(groups)
        return optimizer, SCHEDULES[name](fw.optim.lr_scheduler, optimizer)

    (optimizer, scheduler), history = start(), []
    for epoch in range(20):
        if epoch == restart_at:
            states = copy.deepcopy([optimizer.state_dict(), scheduler.state_dict()])
            optimizer, scheduler = start()
            optimizer.load_state_dict(states[0])
            scheduler.load_state_dict(states[1])
        for group in optimizer.param_groups:
            history += [group["lr"], group.get("betas", [group.get("momentum")])[0]]
        optimizer.step()
        scheduler.step(*[math.sin(epoch)] * name.startswith("plateau"))
        history += scheduler.get_last_lr()
    return history


@pytest.mark.parametrize("kind", ["SGD", "Adam"])
@pytest.mark.parametrize("name", SCHEDULES)
def test_the_rates_are_pytorchs(torch, name, kind):
    assert run(minifw, name, kind) == pytest.approx(run(torch, name, kind), rel=1e-9, abs=1e-15)


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_restart_changes_nothing(name):
    straight = run(minifw, name)
    assert run(minifw, name, restart_at=7) == straight
    assert len(set(straight)) > 4


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("StepLR", (2,)),
        ("MultiStepLR", ([4, 5],)),
        ("ExponentialLR", (0.5,)),
        ("LinearLR", ()),
        ("ConstantLR", ()),
        ("PolynomialLR", (9,)),
        ("MultiplicativeLR", (lambda epoch: 0.5,)),
        ("CosineAnnealingWarmRestarts", (3, 2)),
        ("CosineAnnealingLR", (9,)),
    ],
)
def test_resuming_at_last_epoch_matches_pytorch(torch, name, args):
    def rates(fw):
        optimizer = fw.optim.SGD([{"params": [fw.zeros(1)], "initial_lr": 1.0}], 0.7)
        scheduler = getattr(fw.optim.lr_scheduler, name)(optimizer, *args, last_epoch=3)
        first = scheduler.get_last_lr()
        optimizer.step()
        scheduler.step()
        return first + scheduler.get_last_lr()

    assert rates(minifw) == pytest.approx(rates(torch))


@pytest.mark.parametrize("T_mult", [1, 3])
def test_restarts_take_fractional_epochs(torch, T_mult):
    def rates(fw):
        optimizer = fw.optim.SGD([fw.zeros(1)], 1)
        scheduler = fw.optim.lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 2, T_mult)
        return [scheduler.step(k / 4) or optimizer.param_groups[0]["lr"] for k in range(60)]

    assert rates(minifw) == pytest.approx(rates(torch))


@pytest.mark.parametrize(("at", "expected"), [(0, [4, 2, 2, 8, 8]), (1, [8, 8, 8, 4, 2])])
def test_a_chain_can_be_a_phase(at, expected):
    optimizer, rates = minifw.optim.SGD([minifw.zeros(1)], 8), []
    links = [lr_scheduler.ConstantLR(optimizer, 0.5, 2), lr_scheduler.ExponentialLR(optimizer, 0.5)]
    phases = [lr_scheduler.StepLR(optimizer, 9)]
    phases.insert(at, lr_scheduler.ChainedScheduler(links))
    schedule = lr_scheduler.SequentialLR(optimizer, phases, [3])
    for _ in range(5):
        rates += schedule.get_last_lr()
        optimizer.step(), schedule.step()
    assert rates == expected


def test_schedulers_chain_and_users_can_write_their_own():
    class Halving(lr_scheduler.LRScheduler):
        def get_lr(self):
            return [group["lr"] / 2 for group in self.optimizer.param_groups]

    optimizer = minifw.optim.SGD([minifw.zeros(1)], 8)
    for scheduler in (Halving(optimizer), lr_scheduler.ExponentialLR(optimizer, 0.25)):
        optimizer.step()
        scheduler.step()
    assert optimizer.param_groups[0]["lr"] == 0.5


def test_a_warm_up_of_no_epochs_is_skipped():
    optimizer, rates = minifw.optim.SGD([minifw.zeros(1)], 1), []
    phases = [lr_scheduler.LinearLR(optimizer, 0.01, 1, 0), lr_scheduler.StepLR(optimizer, 2, 0.5)]
    schedule = lr_scheduler.SequentialLR(optimizer, phases, [0])
    for _ in range(4):
        rates += schedule.get_last_lr()
        optimizer.step(), schedule.step()
    assert rates == [1, 1, 0.5, 0.5]


def test_a_rate_that_is_a_tensor_is_written_to():
    optimizer = minifw.optim.SGD([minifw.zeros(1)], rate := minifw.tensor(1.0))
    schedule = lr_scheduler.ExponentialLR(optimizer, 0.5)
    optimizer.step(), schedule.step()
    assert (rate, schedule.base_lrs) == (0.5, [1])
