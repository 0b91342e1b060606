"""The short cut for repeated calls gives what the Python gives, and is really taken."""

import warnings

import pytest

import minifw as fw
from minifw.autograd.graph import tensors_in
from minifw.backends import native
from minifw.ops import registry
from minifw.ops.array import indexing
from minifw.ops.base import elementwise, recipes
from minifw.testing.op_test import Variant
from minifw_tests.ops.test_replay import call_of, other_values
from minifw_tests.ops.test_table import every_case, usual_dtype
from minifw_tests.tracing import copies

pytestmark = pytest.mark.skipif(not native.is_available(), reason="the short cut is native")

OFTEN = range(14)  # calls, after which there is a recipe


@pytest.fixture
def slowly(monkeypatch):
    """Calls a function without the short cut."""

    def call(function, *args):
        with monkeypatch.context() as patch:
            for module in registry, elementwise, indexing:
                patch.setattr(module, "recall", lambda *call: NotImplemented)
            return function(*args)

    return call


def facts(call, inputs):
    """All that a program could tell of a call on copies of the inputs."""
    given, state = [x.detach().clone() for x in inputs], fw.get_rng_state()
    results = tensors_in(call(*given))
    drawn = fw.get_rng_state().tolist()
    fw.set_rng_state(state)
    everything = [x.to_dense() for x in (*given, *results)]
    kin = [[x is y or (x._counter is y._counter) * 2 for y in everything] for x in everything]
    layouts = [(x.shape, x.stride(), x.dtype, x._view is None) for x in everything]
    layouts += [x._version for x in everything]
    return [x._array.tobytes() for x in everything], kin, layouts, drawn


def assert_same_on_other_values(call, inputs, slowly):
    others = list(map(other_values, inputs))
    for _ in OFTEN:
        call(*[x.detach().clone() for x in inputs])
    for given in others, inputs:
        assert facts(call, given) == slowly(facts, call, given)


@every_case
def test_a_row_is_the_same_by_its_recipe(case, slowly):
    for dtype in {usual_dtype(case), *{fw.bfloat16, fw.int64} & set(case.dtypes)}:
        assert_same_on_other_values(*call_of(case, Variant("native", dtype)), slowly)


def gradients(call, inputs):
    given, state = copies(inputs), fw.get_rng_state()
    results = [y.to_dense() for y in tensors_in(call(*given))]
    fw.set_rng_state(state)
    names = [y.grad_fn and y.grad_fn.name() for y in results]
    if recorded := [y for y in results if y.requires_grad]:
        fw.autograd.backward(recorded, [fw.ones_like(y) for y in recorded])
    return names, [x.grad.to_dense()._array.tobytes() for x in given if x.grad is not None]


@every_case
def test_a_row_is_recorded_the_same_by_its_recipe(case, slowly):
    call, inputs = call_of(case, Variant("native", usual_dtype(case)))
    for _ in OFTEN:
        call(*copies(inputs))
    assert gradients(call, inputs) == slowly(gradients, call, inputs)


def test_a_recorded_recipe_minds_writes_and_tells_tensors_apart(monkeypatch):
    x = fw.ones(2, requires_grad=True)
    twin = x.detach().requires_grad_()
    for _ in OFTEN:
        x * x, x.exp()
    (x * twin).sum().backward()
    assert x.grad.tolist() == twin.grad.tolist() == [1, 1]
    with monkeypatch.context() as patch:
        patch.setattr(recipes.Op, "apply", None)
        square, power = x * x, x.exp()
    with fw.no_grad():
        x.add_(1), power.add_(1)
    for result in square, power:
        with pytest.raises(RuntimeError, match="modified"):
            result.sum().backward()


def test_a_sparse_result_has_no_recipe():
    for _ in OFTEN:
        assert fw.sparse_coo_tensor([[0, 1]], [1.0, 2.0], (3,)).is_sparse


@pytest.mark.parametrize(
    "call",
    [
        *(lambda x, y: x.add_(y, alpha=2), lambda x, y: x.T[0].mul_(y[0]), lambda x, y: x.add_(x)),
        *(lambda x, y: x[1:].copy_(x[:-1]), lambda x, y: x.__setitem__((0, [1, 2]), y[1, :2])),
        *(lambda x, y: x.normal_(), lambda x, y: fw.rand_like(x), lambda x, y: x.unsqueeze_(0)),
        *(lambda x, y: fw.add(x, y, out=y), lambda x, y: x.resize_(2), lambda x, y: x.chunk(2)),
        *(lambda x, y: fw.zeros(3).add_(x[0]), lambda x, y: fw.tensor([1.0, 2.0]).mul_(x[0, 0])),
        lambda x, y: fw.nn.functional.batch_norm(x, y[0], y[1], training=True),
    ],
)
def test_writes_draws_and_views_are_the_same(call, slowly):
    assert_same_on_other_values(call, [fw.rand(3, 3), fw.rand(3, 3)], slowly)


def test_the_short_cut_is_taken(monkeypatch):
    x, index = fw.rand(4, 4), fw.tensor([1, 0])

    def calls():
        return x + 1, x.add_(0), x[index], x[0], x.max(1), fw.zeros(2), x.view(-1), x.uniform_()

    for _ in OFTEN:
        calls()
    monkeypatch.setattr(recipes.Op, "apply", None)
    assert len(calls()) == 8


def test_a_recipe_does_not_outlast_what_it_depends_on():
    x, data, weight = fw.ones(2), [1.0, 2.0], fw.ones(2, requires_grad=True)
    for _ in OFTEN:
        fw.tensor(data), fw.zeros(2), x * 2, fw.rand(1), x[None] @ x[:, None]
        with fw.no_grad():
            x * weight, weight[0], x.add_(0)
    data[0] = 5.0
    assert fw.tensor([1.0, 2.0]).tolist() == [1, 2]
    assert (x * weight).requires_grad
    fw.manual_seed(1)
    assert fw.rand(1).equal(fw.rand(1, generator=fw.Generator().manual_seed(1)))
    with fw.device("meta"):
        assert fw.zeros(2).is_meta
    with fw.inference_mode():
        frozen = x * 2
    with fw.autocast("cpu"):
        assert (x[None] @ x[:, None]).dtype is fw.bfloat16
    with fw.no_grad(), pytest.raises(RuntimeError, match="inference tensor"):
        frozen.add_(0)
    fw.set_default_dtype(fw.float64)
    try:
        assert fw.zeros(2).dtype is fw.float64
    finally:
        fw.set_default_dtype(fw.float32)


def test_errors_and_warnings_come_every_time():
    x, mask = fw.ones(2, 2), fw.ones(2, dtype=fw.uint8)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in OFTEN:
            fw.tensor(x), x[mask], x.gather(0, fw.tensor([[1]]))
            fw.nn.functional.cross_entropy(x, fw.tensor([0, 1]))
    assert len(caught) == 2 * len(OFTEN)
    with pytest.raises(RuntimeError, match="index 2 is out of bounds"):
        x.gather(0, fw.tensor([[2]]))
    with pytest.raises(IndexError, match="target 7"):
        fw.nn.functional.cross_entropy(x, fw.tensor([0, 7]))


def test_a_write_by_a_recipe_is_noticed_by_the_tape():
    x, weight = fw.ones(2), fw.ones(2, requires_grad=True)
    for _ in OFTEN:
        x[0] = 2.0
    y = x * weight
    x[0] = 2.0
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_the_first_draw_after_a_seed_follows_that_seed():
    for seed in range(2 * len(OFTEN)):
        fw.manual_seed(seed)
        assert fw.rand(2).equal(fw.rand(2, generator=fw.Generator().manual_seed(seed)))
