"""An optimizer's update is repeated from its last calls only while those would be the same."""

import copy
import weakref

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minifw as fw
from minifw import nn, optim
from minifw.compiler import updating
from minifw_tests.compiler.checking import CALLS, agree

OPTIMIZERS = {
    "adam": lambda groups: optim.Adam(groups, 0.1),
    "adamw": lambda groups: optim.AdamW(groups, fw.tensor(0.1)),
    "sgd": lambda groups: optim.SGD(groups, 0.1, dampening=0.3),
    "momentum": lambda groups: optim.SGD(groups, 0.1, 0.9, dampening=0.3),
}


def set_all(**values):
    return lambda optimizer, _: [group.update(values) for group in optimizer.param_groups]


def in_each_state(change):
    return lambda optimizer, net: [
        change(state, name) for state in optimizer.state.values() for name in list(state)
    ]


CHANGES = [
    set_all(lr=0.02, weight_decay=0.5),
    set_all(momentum=0.5),
    set_all(momentum=0),
    set_all(amsgrad=True),
    set_all(maximize=True),
    set_all(maximize=False),
    lambda optimizer, _: optimizer.param_groups[1].update(lr=0.3, betas=(0.5, 0.6)),
    lambda optimizer, _: optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict())),
    lambda optimizer, _: optimizer.state.clear(),
    lambda optimizer, net: optimizer.state.pop(net[0].bias, None),
    lambda optimizer, _: optimizer.step(),
    lambda _, net: setattr(net[0].bias, "grad", None),
    in_each_state(lambda state, name: state.update({name: state[name] * 2})),
    in_each_state(lambda state, name: state[name].mul_(2)),
    in_each_state(lambda state, name: setattr(state[name], "data", state[name] * 2)),
]


def trained(make_optimizer, changes, only_steps=False):
    def scenario(compile):
        net = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2))
        optimizer = make_optimizer([{"params": net[k].parameters()} for k in (0, 2)])

        def go_backward(x):
            optimizer.zero_grad()
            net(x).square().sum().backward()

        @compile
        def step(x):
            if not only_steps:
                go_backward(x)
            optimizer.step()

        for change in (*changes, None):
            for _ in range(5):
                step(fw.randn(6, 3))
                state = [x for each in optimizer.state.values() for x in each.values()]
                yield [(x, x._version) for x in (*net.parameters(), *state)]
            if only_steps:
                go_backward(fw.randn(6, 3))
            if change:
                change(optimizer, net)

    return agree(scenario, 1e-3)


@pytest.mark.parametrize("change", range(len(CHANGES)))
@pytest.mark.parametrize("kind", OPTIMIZERS)
def test_one_change_between_updates(kind, change):
    assert trained(OPTIMIZERS[kind], [CHANGES[change]]).replays >= 6


@settings(max_examples=30)
@given(
    st.sampled_from(list(OPTIMIZERS.values())),
    st.lists(st.sampled_from(CHANGES), min_size=2, max_size=4),
    st.booleans(),
)
def test_random_changes_between_updates(make_optimizer, changes, only_steps):
    assert trained(make_optimizer, changes, only_steps).replays >= 6


@pytest.mark.parametrize("make_optimizer", [optim.RMSprop, optim.Adam, optim.SparseAdam])
def test_an_optimizer_without_gradients_does_nothing(make_optimizer):
    weight = fw.ones(2, requires_grad=True)
    optimizer = make_optimizer([weight])
    step = fw.compile(lambda: optimizer.step())
    for _ in CALLS:
        step()
    assert fw.compiler.explain(step).replays
    assert weight.tolist() == [1, 1]


def test_the_groups_before_a_bad_setting_take_their_step():
    def scenario(compile):
        weights = [fw.ones(2, requires_grad=True) for _ in range(2)]
        optimizer = optim.Adam([{"params": weight} for weight in weights], 0.1)
        sum(weights).sum().backward()
        step = compile(lambda: optimizer.step())
        for _ in CALLS:
            step()
        optimizer.param_groups[1]["lr"] = None
        with pytest.raises(TypeError):
            step()
        yield weights

    assert agree(scenario).replays


def test_a_large_state_is_freed_when_it_is_dropped():
    weight = fw.ones(1 << 21, requires_grad=True)
    weight.grad, optimizer = fw.ones_like(weight), optim.Adam([weight])
    step = fw.compile(lambda: optimizer.step())
    for _ in CALLS:
        step()
    average = weakref.ref(optimizer.state.pop(weight)["exp_avg"])
    assert fw.compiler.explain(step).replays
    assert average() is None


def test_under_a_schedule_the_calls_are_not_gathered_again(monkeypatch):
    checks, are_plain = [], updating._are_plain
    monkeypatch.setattr(updating, "_are_plain", lambda *x: checks.append(1) or are_plain(*x))
    rates = [set_all(lr=0.1 / k) for k in range(1, 4)]
    assert trained(OPTIMIZERS["adam"], rates).replays == 18
    assert len(checks) == 1


@pytest.mark.parametrize("make_optimizer", [optim.SparseAdam, optim.SGD, optim.Adagrad])
def test_a_step_with_sparse_gradients_is_replayed(kernel_set, make_optimizer):
    def scenario(compile):
        table = nn.Embedding(9, 2, padding_idx=3, sparse=True)
        optimizer = make_optimizer(table.parameters(), 0.1)

        @compile
        def step(ids):
            optimizer.zero_grad()
            (table(ids).square().sum() + table(ids[:1]).sum()).backward()
            optimizer.step()

        for _ in CALLS:
            step(fw.randint(9, (4, 2)))
            yield table.weight, table.weight.grad, table.weight.grad.rows

    assert agree(scenario, 1e-5).replays >= 3


@pytest.mark.parametrize("way", ["adds to it", "measures it", "empties the new one"])
def test_a_sparse_gradient_that_no_guard_sees_keeps_the_step_in_python(way):
    def scenario(compile):
        table = nn.Embedding(9, 2, sparse=True)
        optimizer = optim.SGD(table.parameters(), 0.1)

        @compile
        def step(ids):
            count = len(table.weight.grad.rows) if way == "measures it" else 0
            if way != "adds to it":
                optimizer.zero_grad()
            table(ids).sum().backward()
            optimizer.step()
            if way == "empties the new one":
                optimizer.zero_grad(set_to_none=False)
            return count

        for k in CALLS:
            table(fw.randint(9, (k + 1,))).sum().backward()
            yield step(fw.randint(9, (3,))), table.weight, table.weight.grad.rows

    assert not agree(scenario).replays
