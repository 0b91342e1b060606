"""Whatever changes between calls, a compiled function does what the plain one does."""

import collections
import contextlib
import contextvars
import copy
import dataclasses
import functools
import itertools
import math
import random
import sys
import threading
import types
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minifw as fw
from minifw import nn
from minifw_tests.compiler.checking import CALLS, agree, on_inputs

F = nn.functional
GAIN = 1.0


class Slotted:
    __slots__ = ("gain",)


@dataclasses.dataclass
class Config:
    gain: float = 1.0
    factor = 1.0

    @property
    def twice(self):
        return 2 * self.gain


class World:
    """A model with state of many kinds, and a step that trains it."""

    def __init__(self):
        self.config, self.slotted, self.table = Config(), Slotted(), {"gains": [1.0, 2.0]}
        self.slotted.gain, self.key, self.generator = 1.0, "gain", fw.Generator()
        self.net = nn.Sequential(
            nn.Linear(6, 8), nn.BatchNorm1d(8), nn.LeakyReLU(0.1), nn.Dropout(0.3), nn.Linear(8, 3)
        )
        self.optimizer = fw.optim.SGD(self.net.parameters(), 0.05, momentum=0.5)
        self.offset, self.squash, self.clears, self.rows, self.handles = (
            fw.zeros(3),
            fw.tanh,
            True,
            4,
            [],
        )

    def step(self, x, target, scale=1.0):
        if self.clears:
            self.optimizer.zero_grad()
        gain = getattr(self.config, self.key) * self.config.factor * self.slotted.gain
        noise = fw.randn(3, generator=self.generator)
        logits = self.squash(self.net(x) * gain * sum(self.table["gains"]) + self.offset + noise)
        loss = F.cross_entropy(logits * scale, target)
        loss.backward()
        nn.utils.clip_grad_norm_(self.net.parameters(), 1.0)
        self.optimizer.step()
        return loss, logits.detach()


def hook(kind):
    def add(world):
        world.handles.append(kind(world.net))

    return add


CHANGES = [
    lambda w: None,
    lambda w: setattr(w.config, "gain", w.config.gain + 0.1),
    lambda w: setattr(w.config, "factor", 0.7),
    lambda w: setattr(w, "config", Config(0.3)),
    lambda w: setattr(w, "key", "twice"),
    lambda w: setattr(w.slotted, "gain", -w.slotted.gain),
    lambda w: w.table["gains"].append(0.25),
    lambda w: w.table["gains"].__setitem__(0, 0.5),
    lambda w: w.offset.add_(0.2),
    lambda w: w.offset.numpy().fill(-0.3),
    lambda w: setattr(w, "offset", fw.ones(3)),
    lambda w: setattr(w, "squash", fw.sin),
    lambda w: setattr(w, "clears", not w.clears),
    lambda w: setattr(w, "rows", 9 - w.rows),
    lambda w: w.generator.manual_seed(5),
    lambda w: fw.manual_seed(3),
    lambda w: w.net.train(not w.net.training),
    lambda w: w.net[1].eval(),
    lambda w: setattr(w.net[2], "negative_slope", 0.6),
    lambda w: w.net.__setitem__(2, nn.GELU()),
    lambda w: w.net.append(nn.Softplus()),
    lambda w: w.net[0].weight.data.mul_(0.5),
    lambda w: setattr(w.net[0].weight, "data", fw.ones(8, 6) / 6),
    lambda w: w.net[0].bias.requires_grad_(not w.net[0].bias.requires_grad),
    lambda w: setattr(w.net[4], "forward", lambda x: x[:, :3]),
    lambda w: w.net.zero_grad(set_to_none=False),
    lambda w: w.net.load_state_dict(copy.deepcopy(w.net.state_dict()), assign=True),
    lambda w: w.optimizer.param_groups[0].update(lr=0.2, weight_decay=0.1),
    lambda w: w.optimizer.state.clear(),
    lambda w: setattr(w, "optimizer", fw.optim.SGD(w.net[0].parameters(), 0.1)),
    lambda w: w.handles.append(
        w.optimizer.register_step_pre_hook(lambda *_: w.offset.add_(0.1) is None or None)
    ),
    hook(lambda net: net[0].register_forward_hook(lambda module, args, y: y * 2)),
    hook(lambda net: net[0].register_forward_pre_hook(lambda module, args: args[0] + 1)),
    hook(lambda net: net[0].weight.register_hook(lambda grad: -grad)),
    hook(
        lambda net: net[0].weight.register_post_accumulate_grad_hook(
            lambda p: p.grad.zero_() is None or None
        )
    ),
    hook(
        lambda net: nn.modules.module.register_module_forward_hook(lambda module, args, y: y + 0.1)
    ),
    lambda w: w.handles and w.handles.pop().remove(),
]


def lived_through(changes):
    def scenario(compile):
        world = World()
        step = compile(world.step)
        try:
            for change in (0, *changes):
                CHANGES[change](world)
                for _ in range(4):
                    x, target = fw.randn(world.rows, 6), fw.randint(3, (world.rows,))
                    yield step(x, target), world.net.state_dict()
                    yield [(p.grad, p._version) for p in world.net.parameters()]
        finally:
            for handle in world.handles:
                handle.remove()

    return agree(scenario, 1e-3)


@pytest.mark.parametrize("change", range(len(CHANGES)))
def test_one_change_during_training(kernel_set, change):
    assert (report := lived_through([change])).replays >= 2, report.reason


@settings(max_examples=25)
@given(st.lists(st.integers(0, len(CHANGES) - 1), min_size=2, max_size=5))
def test_random_changes_during_training(changes):
    assert (report := lived_through(changes)).replays >= 2, report.reason


def test_a_schedule_never_retraces(device):
    def scenario(compile):
        net = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1)).to(device)
        optimizer = fw.optim.AdamW(net.parameters(), 0.1)
        schedule = fw.optim.lr_scheduler.ExponentialLR(optimizer, 0.7)

        @compile
        def step(x):
            (loss := net(x).square().mean()).backward()
            optimizer.step()
            optimizer.zero_grad()
            return loss

        for _ in range(12):
            yield step(fw.randn(5, 4).to(device)), net.state_dict()
            schedule.step()

    report = agree(scenario, 1e-4)
    assert (report.replays, report.programs) == (10, 1), report


def by_import():
    import minifw_tests.compiler.checking as module

    return module.CALLS.stop


def readers():
    """Pairs of a function that gives a number, and a change to that."""
    box, config, module = types.SimpleNamespace(n1=1), Config(), types.ModuleType("settings")
    module.gain, queue, table, cell, rest = 1, collections.deque([1]), {1: 1, 2: 5}, 1, {1}

    class Base:
        gain = 1

    class Child(Base):
        pass

    class Dynamic:
        def __getattr__(self, name):
            return vars(self)[f"_{name}"]

    def with_default(gain=1, *, other=1):
        return gain * other

    def rebind():
        nonlocal cell
        cell = 2

    child, dynamic, patch = Child(), Dynamic(), pytest.MonkeyPatch()
    dynamic._gain = with_default.gain = 1
    first = functools.partial(next, iter([1] * 4 + [2] * 9))
    cached = functools.cache(lambda: config.gain)
    local, array, counter = threading.local(), np.ones(1), itertools.count(1)
    local.gain, variable = 1, contextvars.ContextVar("gain")
    return patch, {
        "a global": (lambda: GAIN, lambda: patch.setitem(globals(), "GAIN", 2.0)),
        "a builtin, hidden": (lambda: abs(-1), lambda: patch.setitem(globals(), "abs", float)),
        "a cell": (lambda: cell, rebind),
        "a module": (lambda: module.gain, lambda: setattr(module, "gain", 2)),
        "math": (lambda: math.e, lambda: patch.setattr(math, "e", 3)),
        "an import": (
            by_import,
            lambda: patch.setattr(sys.modules[agree.__module__], "CALLS", range(9)),
        ),
        "a base class": (lambda: child.gain, lambda: setattr(Base, "gain", 2)),
        "a class, hiding": (lambda: child.gain, lambda: setattr(Child, "gain", 2)),
        "an instance, hiding": (lambda: child.gain, lambda: setattr(child, "gain", 2)),
        "another class": (
            lambda: child.gain,
            lambda: setattr(child, "__class__", Config) or setattr(child, "gain", 2),
        ),
        "hasattr": (lambda: 1 + hasattr(box, "more"), lambda: setattr(box, "more", 0)),
        "a built name": (lambda: getattr(box, f"n{cell}"), lambda: setattr(box, "n1", 2)),
        "vars": (lambda: sum(vars(box).values()), lambda: setattr(box, "n1", 2)),
        "getattr of a class": (lambda: dynamic.gain, lambda: setattr(dynamic, "_gain", 2)),
        "a property": (lambda: config.twice, lambda: setattr(config, "gain", 2)),
        "a default": (with_default, lambda: setattr(with_default, "__defaults__", (2,))),
        "a keyword default": (with_default, lambda: with_default.__kwdefaults__.update(other=2)),
        "a function's attribute": (
            lambda: with_default.gain,
            lambda: setattr(with_default, "gain", 2),
        ),
        "a context variable": (lambda: variable.get(1), lambda: variable.set(2)),
        "a deque": (lambda: queue[-1], lambda: queue.append(2)),
        "a set": (lambda: max(rest), lambda: (rest.clear(), rest.add(2))),
        "the order of a dict": (
            lambda: next(iter(table.values())),
            lambda: table.update({1: table.pop(1)}),
        ),
        "the sign of zero": (
            lambda: math.copysign(1, config.factor - 1 or box.n1 * 1.0),
            lambda: setattr(box, "n1", -0.0),
        ),
        "a bound method": (functools.partial(table.get, 1), lambda: table.update({1: 2})),
        "an op": (
            lambda: fw.ones(()).exp(),
            lambda: patch.setattr(fw.Tensor, "exp", fw.Tensor.sin),
        ),
        "an operator": (
            lambda: fw.ones(()) - 3,
            lambda: patch.setattr(fw.Tensor, "__sub__", fw.add),
        ),
        "a function of minifw": (
            lambda: F.relu(fw.ones(())),
            lambda: patch.setattr(F, "relu", fw.sin),
        ),
        "*an iterator": (first, lambda: None),
        "*a counter": (lambda: next(counter), lambda: None),
        "*a cache": (cached, lambda: (cached.cache_clear(), setattr(config, "gain", 2))),
        "*a thread's own": (lambda: local.gain, lambda: setattr(local, "gain", 2)),
        "*an array": (lambda: float(array[0]), lambda: array.fill(2)),
        "*Python's random": (random.random, lambda: None),
        "*NumPy's random": (lambda: np.random.rand(), lambda: None),
        "*a mapped call": (lambda: sum(map(random.getrandbits, [8])), lambda: None),
        "*globals": (lambda: globals()["GAIN"], lambda: patch.setitem(globals(), "GAIN", 2.0)),
    }


@pytest.mark.parametrize("name", readers()[1])
def test_a_number_that_is_read_from(name):
    """A name with a star is of what cannot be guarded."""

    def scenario(compile):
        patch, pairs = readers()
        (read, change), _, _ = pairs[name], random.seed(0), np.random.seed(0)
        scaled, x = compile(lambda x: x * read()), fw.ones(2)
        try:
            before = [scaled(x) for _ in range(4)]
            change()
            after = [scaled(x) for _ in range(4)]
        finally:
            patch.undo()
        assert not before[-1].equal(after[-1])
        return before + after

    assert (agree(scenario).replays == 0) == name.startswith("*")


def test_side_effects_happen_at_each_call(capsys):
    def printing(x):
        print("called")
        return x + 1

    def warning(x):
        warnings.warn("called", stacklevel=1)
        return x + 1

    def appending(x, log):
        log.append(1)
        return x + 1

    log, x = [], fw.ones(1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for function in map(fw.compile, (printing, warning, lambda x: fw.tensor(x))):
            for _ in CALLS:
                function(x)
    compiled = fw.compile(appending)
    for _ in CALLS:
        compiled(x, fresh := [])
        log += fresh
    assert capsys.readouterr().out.count("called") == len(log) == len(caught) / 2 == len(CALLS)


@pytest.mark.parametrize(
    "setting",
    [
        *(fw.no_grad, fw.inference_mode, lambda: fw.autocast("cpu"), lambda: fw.device("meta")),
        lambda: fw.backends.native.flags(enabled=False),
        lambda: fw.autograd.graph.saved_tensors_hooks(lambda x: x + 1, lambda x: x),
    ],
)
def test_a_setting_around_the_call(setting):
    def scenario(compile):
        net = nn.Linear(3, 3)
        function = compile(lambda x: (net(x).sin(), fw.zeros(2).device.type))
        for block in (contextlib.nullcontext, setting, contextlib.nullcontext):
            with block():
                results = [function(fw.ones(2, 3, device="cpu")) for _ in range(4)]
            yield [(y.is_meta or y, place, y.is_inference()) for y, place in results]
            if results[-1][0].requires_grad:
                yield fw.autograd.grad(results[-1][0].sum(), net.weight)

    assert agree(scenario).replays >= 6


def test_an_error_is_pythons_own_and_leaves_what_python_leaves():
    def scenario(compile):
        norm = nn.BatchNorm1d(3)

        @compile
        def step(x, target):
            logits = F.dropout(norm(x))
            try:
                return F.cross_entropy(logits, target) + target // target[0]
            except (IndexError, RuntimeError) as error:
                return str(error)

        for first in (1, 1, 1, 7, 1, 0, 1):
            yield step(fw.randn(2, 3), fw.tensor([first, 2])), norm.state_dict()

    assert agree(scenario).replays == 3


def test_a_branch_on_a_value_is_replayed_while_it_goes_the_same_way():
    def scenario(compile):
        total = fw.zeros(2)
        function = compile(lambda x: total.add_(fw.rand(2)) * (2 if x.sum() > 0 else 3))
        for sign in (1, 1, 1, 1, -1, -1, -1, 1):
            yield function(fw.full((2,), float(sign))), total._version

    assert (report := agree(scenario)).replays >= 3, report


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: x,
        lambda x, y: (x[1:], x.T, y.detach(), y.data),
        lambda x, y: {"a": [z := x + y, z, z[0]], "b": (None, 2, x.shape, x.dtype)},
        lambda x, y: x.mul_(2).add_(y),
        lambda x, y: x[0].copy_(y[1]),
        lambda x, y: fw.zeros(3, 3).index_add_(0, fw.arange(3), x).relu_(),
        lambda x, y: (z := x * 2, z[0].zero_(), z + 1)[2],
        lambda x, y: (z := x.clone(), w := z.clone(), z.add_(y), w * z)[3],
        lambda x, y: fw.add(x, y, out=y),
        lambda x, y: x.max(1),
    ],
)
def test_results_and_arguments_share_memory_as_they_would(kernel_set, function):
    def scenario(compile):
        compiled = compile(function)
        for _ in CALLS:
            x, y = fw.randn(2, 3, 3).unbind()[0].clone(), fw.randn(3, 3)
            result = compiled(x, y)
            tensors = [x, y, *fw.autograd.graph.tensors_in(result)]
            yield type(result), result, [[a is b for a in tensors] for b in tensors]
            for tensor in tensors:
                tensor.add_(1)
                yield tensors, [each._version for each in tensors]

    assert agree(scenario).replays == 4


def test_an_argument_that_becomes_a_parameter_or_a_view_of_a_buffer():
    def scenario(compile):
        weight, total = fw.ones(3, requires_grad=True), fw.ones(6)
        same = compile(lambda x: x * 2 if x is weight else x * weight)
        shifted = compile(lambda x: total[1:4].copy_(x).add_(x))
        for late in (False,) * 4 + (True,) * 4 + (False,):
            yield same(weight if late else fw.ones(3, requires_grad=True))
            yield shifted(total[:3] if late else fw.arange(4.0)[:3])

    assert (report := agree(scenario)).replays >= 2, report


def test_changing_shapes_cost_bounded_time_and_memory():
    function = fw.compile(lambda x: (x * 2).sum())
    for size in range(1, 600):
        for _ in range(2):
            assert function(fw.ones(size)) == 2 * size
    assert function.whole.traces < 20
    assert len(function.whole._seen) < 300


def test_threads_share_a_compiled_function():
    function, wrong = fw.compile(lambda x: (x * 2 + 1).tanh().sum()), []

    def work(value):
        x = fw.full((20_000,), value)
        wrong.extend(k for k in range(30) if not function(x).isclose((x * 2 + 1).tanh().sum()))

    threads = [threading.Thread(target=work, args=(k / 9,)) for k in range(3)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert not wrong
    replays = fw.compiler.explain(function).replays  # how many depends on who ran when
    work(1.0)
    assert not wrong
    assert fw.compiler.explain(function).replays == replays + 30


def test_it_works_within_transforms():
    function = fw.compile(lambda x: (x * x).sin().sum())
    agree(on_inputs(function, (3,)))
    x = fw.randn(2, 3)
    fw.testing.assert_close(fw.vmap(fw.func.grad(function))(x), 2 * x * (x * x).cos())
    assert fw.autograd.gradcheck(function, x.requires_grad_())
