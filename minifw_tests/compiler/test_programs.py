"""Programs that a replay could easily get wrong, or could be needlessly kept from."""

import collections
import contextlib
import dataclasses
import functools
import gc
import logging
import random
import subprocess
import sys
import types
import weakref

import pytest

import minifw as fw
from minifw import nn
from minifw.compiler import explain, passes
from minifw.ops.reduce.scans import Cumsum
from minifw_tests.compiler.checking import CALLS, agree, on_inputs

F = nn.functional


@dataclasses.dataclass
class Config:
    gain: float = 1.0


def changed(function, change):
    """The scenario with calls before a change and after it."""

    def scenario(compile):
        compiled = compile(function)
        yield [compiled(fw.randn(3)) for _ in CALLS]
        change()
        yield [compiled(fw.randn(3)) for _ in CALLS]

    return scenario


def by_position(config):
    match config:
        case Config(value):
            return value


def or_one(holder):
    return getattr(holder, "gain", 1)


def set_gain(holder):
    holder.gain = 2


@pytest.mark.parametrize(
    ("make", "read", "change"),
    [
        (lambda: types.ModuleType("settings"), or_one, set_gain),
        (lambda: lambda: None, or_one, set_gain),
        (lambda: types.SimpleNamespace(old=0), or_one, lambda x: (set_gain(x), delattr(x, "old"))),
        (Config, or_one, lambda x: setattr(x, "__dict__", {"gain": 2})),
        (Config, by_position, set_gain),
        (Config, lambda x: float("{0.gain}".format(x)), set_gain),  # noqa: UP030, UP032
    ],
    ids=["module", "function", "exchanged", "__dict__", "match", "format"],
)
def test_an_attribute_that_is_hard_to_see(make, read, change):
    def scenario(compile):
        holder = make()
        return changed(lambda x: x * read(holder), lambda: change(holder))(compile)

    assert agree(scenario).replays


@pytest.mark.parametrize(
    "draw",
    [
        lambda: collections.defaultdict(random.random)[0],
        lambda: next(iter(random.random, None)),
        lambda: max(range(1, 30), key=random.getrandbits),
    ],
)
def test_a_function_that_only_c_calls(draw):
    def scenario(compile):
        random.seed(0)
        return on_inputs(lambda x: x * draw(), (3,))(compile)

    agree(scenario)


def test_the_precision_is_read_and_set():
    def scenario(compile):
        read = compile(lambda: fw.backends.cuda.matmul.allow_tf32)
        allow = compile(lambda: fw.set_float32_matmul_precision("high"))
        for _ in CALLS:
            yield read(), allow(), read()
            fw.set_float32_matmul_precision("highest")

    agree(scenario)


def test_a_rate_that_holds_only_for_the_step():
    def scenario(compile):
        layer = nn.Linear(3, 2)
        optimizer = fw.optim.SGD(layer.parameters(), 0.1)

        @compile
        def step(x):
            optimizer.zero_grad()
            layer(x).sum().backward()
            optimizer.param_groups[0]["lr"] = 0.5
            optimizer.step()
            optimizer.param_groups[0]["lr"] = 0.1

        return ((step(fw.randn(3)), layer.weight) for _ in CALLS)

    agree(scenario)


def test_a_bad_label_is_caught_although_the_loss_goes_unused():
    def is_valid(labels):
        try:
            F.nll_loss(fw.zeros(1, 3), labels)
        except IndexError:
            return False
        return True

    compiled = fw.compile(is_valid)
    assert all(compiled(fw.tensor([1])) for _ in CALLS)
    assert not compiled(fw.tensor([3]))


def test_a_view_that_is_returned_passes_a_history_on_to_its_base():
    def row_and_all(x):
        return (made := x + 1)[0], made

    def scenario(compile):
        first_row, both = compile(lambda x: x[0]), compile(row_and_all)
        for _ in CALLS:
            base, weight = fw.zeros(3, 2), fw.ones(2, requires_grad=True)
            row, made = both(fw.zeros(3, 2))
            yield row.add_(weight), made, first_row(base[1:]).add_(weight), base

    assert agree(scenario).replays


def test_a_list_that_is_returned_twice_is_one():
    compiled = fw.compile(lambda x: [[x + 1]] * 2)
    for _ in CALLS:
        first, second = compiled(fw.ones(2))
        assert first is second


def test_arguments_that_have_no_end_or_no_repr():
    endless, compiled = [], fw.compile(lambda x, _: x + 1)
    endless.append(endless)
    for other in [endless, 10**5000] * 4:
        assert compiled(fw.ones(()), other) == 2


def test_a_lazy_module_is_replayed_once_it_has_its_parameters():
    def scenario(compile):
        return on_inputs(nn.Sequential(nn.LazyLinear(2), nn.Tanh()), (4, 3))(compile)

    assert agree(scenario).replays


def test_a_fault_of_the_compiler_does_not_lose_the_call(monkeypatch):
    monkeypatch.setattr(passes, "improved", None)
    assert "the compiler has failed" in agree(on_inputs(fw.sin, (3,))).reason


def test_what_is_reached_but_not_used_is_no_obstacle():
    logger, warn_once, config = logging.Logger("loud"), functools.cache(print), Config()
    logger.addHandler(logging.StreamHandler())

    def function(x):
        if x.ndim > 1:
            warn_once("too many axes"), logger.warning("too many axes")
        return x * vars(config)["gain"] * isinstance(x, nn.Parameter)

    assert agree(on_inputs(function, (3,))).replays


def test_what_only_the_first_call_uses_is_no_obstacle():
    def scenario(compile):
        settings, source = {}, iter([2])

        def load():
            settings["gain"] = next(source)

        return on_inputs(lambda x: x * (settings or load() or settings)["gain"], (3,))(compile)

    assert agree(scenario).replays


def test_a_step_with_autocast_is_replayed():
    def scenario(compile):
        layer = nn.Linear(3, 2)

        def function(x):
            with fw.autocast("cpu"):
                return layer(x)

        return on_inputs(function, (4, 3))(compile)

    assert agree(scenario).replays


@pytest.mark.parametrize("length", [5_000, 50_000])
def test_guards_that_would_cost_more_than_the_call_are_not_made(length):
    table = list(range(length))
    assert not agree(on_inputs(lambda x: x + table[3], (3,))).replays


def test_a_module_that_is_made_for_one_call_is_freed():
    made = []

    @fw.compile
    def function(x):
        made.append(weakref.ref(layer := nn.Linear(3, 2)))
        return layer(x).detach()

    for _ in CALLS:
        function(fw.ones(3))
    assert explain(function).reason
    assert not any(layer() for layer in made)


STANDING_IN = """
import torch
torch.gain = 2
compiled = torch.compile(lambda x: x.to(torch.float64) * torch.gain)
assert all(compiled(torch.ones(())) == 2 for _ in range(6))
assert torch.compiler.explain(compiled).replays
torch.gain = 3
assert compiled(torch.ones(())) == 3
"""


def test_a_program_that_imports_torch_is_replayed(tmp_path):
    (script := tmp_path / "program.py").write_text(STANDING_IN)
    subprocess.run([sys.executable, "-m", "minifw", "run", script], check=True)


def test_state_that_keeps_changing_is_seldom_traced_and_is_let_go():
    box = types.SimpleNamespace()
    compiled, states = fw.compile(lambda x: x + box.state), []
    for _ in range(1000):
        box.state = fw.ones(3)
        states.append(weakref.ref(box.state))
        compiled(fw.ones(3))
    gc.collect()
    assert compiled.whole.traces <= 12
    assert not any(state() is not None for state in states[:-1])


def test_a_result_is_its_own_gradient():
    def scenario(compile):
        compiled = compile(lambda x: x.exp())
        for _ in CALLS:
            (y := compiled(x := fw.randn(3, requires_grad=True))).backward(y.detach())
            yield x.grad

    assert agree(scenario).replays


@pytest.mark.parametrize("manager", [False, True])
def test_a_try_catches_an_error_from_the_optimizer(manager):
    def scenario(compile):
        layer = nn.Linear(3, 2)
        optimizer = fw.optim.Adam(layer.parameters())

        def trying(x):
            layer(x).sum().backward()
            try:
                optimizer.step()
            except (RuntimeError, ValueError):
                return "failed"

        def suppressing(x):
            layer(x).sum().backward()
            with contextlib.suppress(RuntimeError, ValueError):
                return optimizer.step()
            return "failed"

        step = compile(suppressing if manager else trying)
        yield [step(fw.ones(4, 3)) for _ in CALLS]
        optimizer.state[layer.weight]["exp_avg"] = fw.ones(7)
        assert step(fw.ones(4, 3)) == "failed"

    assert "within a `try`" in agree(scenario).reason


def test_a_try_catches_a_lack_of_memory_and_is_replayed_otherwise(monkeypatch):
    is_full, forward = [], Cumsum._forward

    def scarce(*args):
        if is_full:
            raise MemoryError
        return forward(*args)

    def function(x):
        try:
            return x.cumsum(0)
        except MemoryError:
            return x * 0

    scarce = types.FunctionType(
        scarce.__code__, {"__name__": "minifw.ops"}, closure=scarce.__closure__
    )
    monkeypatch.setattr(Cumsum, "_forward", staticmethod(scarce))
    compiled = fw.compile(function)
    assert [compiled(fw.ones(2)).tolist() for _ in CALLS] == [[1, 2]] * len(CALLS)
    assert explain(compiled).replays
    is_full.append(True)
    assert compiled(fw.ones(2)).tolist() == [0, 0]


def test_a_compiled_container_keeps_its_operators():
    layers = nn.Sequential(nn.Tanh(), nn.ReLU())
    compiled = fw.compile(layers)
    assert (
        list(compiled + layers) == list(compiled + compiled) == list(2 * compiled) == [*layers] * 2
    )
    assert layers[0] in compiled
