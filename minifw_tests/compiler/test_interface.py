"""`compile`'s forms and options, what it does with an impure function, and `explain`."""

import copy
import gc
import inspect
import itertools
import pickle
import weakref

import pytest

import minifw as fw
from minifw import nn
from minifw.compiler import Unreplayable, explain
from minifw_tests.compiler.checking import CALLS, agree


class Net(nn.Module):
    def __init__(self, log=None):
        super().__init__()
        self.body = nn.Sequential(
            nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 3)
        )
        self.log = log

    def forward(self, x):
        y = self.body(x)
        if self.log is not None:
            self.log.append(y.sum().item())
        return y

    def twice(self, x):
        return self(self(x))


@fw.compile
def decorated(x, *, scale=2):
    """Its own."""
    return x * scale


def warmed(function, *args):
    for _ in CALLS:
        function(*args)
    return explain(function)


def test_a_compiled_module_stands_for_the_module():
    net, x = Net(), fw.ones(2, 3)
    compiled = fw.compile(net).float().eval()
    assert warmed(compiled, x).replays == 4
    assert isinstance(compiled, Net)
    assert compiled._orig_mod is net
    assert not net.training
    assert (repr(compiled), list(compiled.state_dict())) == (repr(net), list(net.state_dict()))
    assert compiled.twice(x).equal(net.twice(x))
    compiled.label = "ours"
    assert net.label == "ours"
    assert len(fw.compile(net.body)) == 5
    assert list(nn.Sequential(compiled).state_dict()) == [f"0.{key}" for key in net.state_dict()]
    with pytest.raises(AttributeError, match="absent"):
        _ = compiled.absent


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("in_place", [False, True])
def test_a_copy_is_compiled_and_has_its_own_parameters(duplicate, in_place):
    net, x = Net(), fw.ones(2, 3)
    compiled = (net.compile(), net)[1] if in_place else fw.compile(net)
    assert warmed(compiled, x).replays
    other = duplicate(compiled)
    nn.init.zeros_(other.body[4].weight), nn.init.zeros_(other.body[4].bias)
    assert warmed(other, x).replays == 4
    assert compiled(x).any()
    assert not other(x).any()


def test_a_checkpoint_of_pytorchs_compiled_module_loads():
    net, other = Net(), Net()
    other.load_state_dict({f"_orig_mod.{key}": x for key, x in net.state_dict().items()})
    nn.Sequential(other).load_state_dict(
        {f"0._orig_mod.{k}": x for k, x in net.state_dict().items()}
    )
    fw.testing.assert_close(other.state_dict(), net.state_dict())


def test_a_decorated_function_or_method():
    class Scaler:
        scale = 3

        @fw.compile(mode="max-autotune", dynamic=True)
        def apply(self, x):
            return x * self.scale

    first, second, x = Scaler(), Scaler(), fw.ones(1)
    second.scale = 4
    assert warmed(first.apply, x).replays == 4
    assert (first.apply(x), second.apply(x)) == (3, 4)
    assert (decorated.__doc__, list(inspect.signature(decorated).parameters)) == (
        "Its own.",
        ["x", "scale"],
    )
    assert pickle.loads(pickle.dumps(decorated)) is decorated


def test_the_pure_modules_of_an_impure_function_are_replayed():
    def scenario(compile):
        net = Net([])
        optimizer = fw.optim.SGD(net.parameters(), 0.1)

        @compile
        def step(x):
            optimizer.zero_grad()
            (loss := net(x).square().mean()).backward()
            optimizer.step()
            return loss.item()

        for _ in range(9):
            yield fw.tensor([step(fw.randn(2, 3)), *net.log])

    report = agree(scenario, 1e-5)
    assert "reads a tensor's values" in report.reason
    assert f"{__file__}:{inspect.getsourcelines(Net.forward)[1] + 3}" in report.reason
    assert {part.name: part.replays for part in report.parts} == {"Net": 0, "Sequential": 4}


class Slight(nn.Module):
    def forward(self, x):
        return (x * 2 + 1).tanh()


def logged_calls(model, x, count):
    """The report on an impure function around the model."""
    log, want = [], model(x)
    compiled = fw.compile(lambda x: log.append(1) or model(x))
    for _ in range(count):
        fw.testing.assert_close(compiled(x), want)
    assert len(log) == count
    return fw.compiler.explain(compiled)


def test_parts_that_do_not_pay_rest_and_are_tried_again():
    (first,), (later,) = (logged_calls(Slight(), fw.ones(2), n).parts for n in (60, 230))
    assert 0 < first.replays <= 32
    assert 32 < later.replays - first.replays < 40  # after rests of 32 and 128, in a third trial
    assert "gained too little" in first.reason
    assert later.reason is None


@pytest.mark.parametrize(("shape", "replayed"), [((2,), 4), ((500, 500), 10)])
def test_many_like_modules_are_all_traced_only_if_the_first_ones_pay(shape, replayed):
    blocks = [Slight() for _ in range(10)]

    def model(x):
        return sum(block(x) for block in blocks)

    early, late = (logged_calls(model, fw.ones(shape), count).parts for count in (12, 80))
    assert [bool(part.replays) for part in early].count(True) == 4
    assert sum("waits for others" in (part.reason or "") for part in early) == 6
    assert [bool(part.replays) for part in late].count(True) == replayed


def test_an_obstacle_that_lasts_is_tried_ever_more_rarely():
    compiled, attempts = fw.compile(lambda x: x * x.sum().item()), []
    for call in range(400):
        compiled(fw.ones(2))
        if compiled.whole.traces > len(attempts):
            attempts.append(call)
    waits = [later - earlier for earlier, later in itertools.pairwise(attempts)]
    assert waits == [17, 257]  # a new obstacle each time would give 17, 65 and 257


@pytest.mark.parametrize("use", ["whole", "parts", "backward within", "backward after"])
def test_reset_frees_the_weights_without_the_cycle_collector(use):
    models, log = [nn.Sequential(*(nn.Linear(4, 4) for _ in range(8)))], []

    @fw.compile
    def loss_of(x):
        loss = models[0](x).sum()
        if use == "parts":
            log.append(1)
        if use == "backward within":
            models[0].zero_grad()
            loss.backward()
            return loss.detach()
        return loss

    gc.disable()
    try:
        for _ in range(9):
            loss = loss_of(fw.ones(1, 4))
            if use == "backward after":
                loss.backward()
        assert (explain(loss_of).parts[0] if use == "parts" else explain(loss_of)).replays
        memory = weakref.ref(models.pop()[0].weight._array)
        del loss
        fw.compiler.reset()
        assert memory() is None
    finally:
        gc.enable()


def test_parts_that_lose_a_trial_to_changing_shapes_soon_return():
    model, log = nn.Sequential(*(nn.Linear(4, 4) for _ in range(8))), []
    compiled = fw.compile(lambda x: log.append(1) or model(x))
    for rows in [*range(1, 33), *[100] * 200]:
        compiled(fw.ones(rows, 4))
    assert explain(compiled).parts[0].replays > 150


@pytest.mark.parametrize(
    ("model", "shape"),
    [(Slight(), (500, 500)), (nn.Sequential(*(nn.Linear(4, 4) for _ in range(8))), (1, 4))],
)
def test_parts_that_pay_go_on(model, shape):
    assert logged_calls(model, fw.ones(shape), 100).parts[0].replays > 90


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x * 2 if x.sum() > 0 else x, "reads a tensor's values"),
        (lambda x: x[x > 0], "depends on values"),
        (lambda x: print(x.shape), "calls print"),
        (lambda x, log=[]: log.append(1), "it changes"),
        (lambda x: fw.compiler.disable(fw.sin, reason="a test")(x), "disabled .a test."),
    ],
)
def test_fullgraph_raises_with_the_line_and_the_reason(function, reason):
    with pytest.raises(Unreplayable, match=reason) as caught:
        warmed(fw.compile(function, fullgraph=True), fw.ones(2))
    assert caught.value.place == f"{__file__}:{function.__code__.co_firstlineno}"


def test_fullgraph_takes_what_can_be_replayed():
    assert warmed(fw.compile(Net(), fullgraph=True), fw.ones(2, 3)).replays == 4


def test_disabling():
    net, x = Net(), fw.ones(2, 3)
    assert fw.compile(net, disable=True) is net
    for recursive in True, False:
        report = warmed(fw.compile(nn.Sequential(fw.compiler.disable(net, recursive))), x)
        assert not report.replays
        assert any(part.replays for part in report.parts) != recursive
    with fw.compiler.set_stance("force_eager"):
        assert not warmed(compiled := fw.compile(net), x).replays
    assert warmed(compiled, x).replays
    fw.compiler.reset()
    assert not explain(compiled).programs


def test_bad_arguments():
    with pytest.raises(NotImplementedError, match="backend"):
        fw.compile(Net(), backend=lambda graph, inputs: graph)
    with pytest.raises(TypeError, match="function or a Module"):
        fw.compile(3)
    with pytest.raises(TypeError, match="what compile gave"):
        explain(Net())
    with pytest.raises(ValueError, match="force_eager"):
        fw.compiler.set_stance("fail_on_recompile")


def test_an_explanation_is_printed_and_drawn():
    report = warmed(fw.compile(Net()), fw.ones(2, 3))
    assert repr(report).startswith("Net: 4 of 6 calls replayed\n")
    assert "addmm" in repr(report)
    assert "<svg" in report._repr_html_()
    assert "float32[2, 3]" in report.graph().to_dot()
