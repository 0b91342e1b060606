"""A gather and the scatter after it become one step, where that changes nothing."""

import pytest

import minifw as fw
from minifw.backends import native
from minifw_tests.compiler.checking import CALLS, agree

pytestmark = pytest.mark.skipif(not native.is_available(), reason="the joint step is native")
JOINT = "index + add_at"


def on_graphs(function, *shape, edges=50, index=fw.int64, dtype=fw.float32, turned=False):
    """Each call has other edges, of which some sources count from the end."""

    def scenario(compile):
        compiled = compile(function)
        for _ in CALLS:
            x = fw.randn(shape[::-1], dtype=dtype).T if turned else fw.randn(shape, dtype=dtype)
            source = fw.randint(-len(x), len(x), (edges, 2), dtype=index)[:, 0]
            target = fw.randint(len(x), (edges,), dtype=index)
            yield (result := compiled(x.requires_grad_(), source, target))
            result.backward(fw.randn_like(result))
            yield x.grad

    return scenario


def send(x, source, target):
    return fw.ones(x.shape, dtype=x.dtype).index_add(0, target, x[source])


@pytest.mark.parametrize("index", [fw.int32, fw.int64])
@pytest.mark.parametrize("shape", [(9,), (9, 1), (9, 37), (9, 2, 8), (1, 20)])
def test_the_sums_are_the_same_to_the_bit(build, shape, index):
    report = agree(on_graphs(send, *shape, index=index), tolerance=0)
    assert JOINT in report.kernels
    assert JOINT in report.backward


@pytest.mark.parametrize("graph", [dict(edges=9000), dict(turned=True)])
def test_many_edges_and_a_turned_table(build, graph):
    assert JOINT in agree(on_graphs(send, 300, 40, **graph), tolerance=0).kernels


def with_a_second_reader(x, source, target):
    rows = x[source]
    return fw.zeros_like(x).index_add(0, target, rows) + rows.sum(0)


def with_a_write_between(x, source, target):
    table = x * 2
    rows = table[source]
    table[0] = 7
    return fw.zeros_like(x).index_add(0, target, rows) + table


def into_the_table(x, source, target):
    table = x * 2
    return table.index_add_(0, target, table[source])


def into_a_turned_target(x, source, target):
    return fw.zeros(x.shape[::-1]).T.index_add_(0, target, x[source])


@pytest.mark.parametrize(
    "function", [with_a_second_reader, with_a_write_between, into_the_table, into_a_turned_target]
)
def test_they_stay_apart(function):
    report = agree(on_graphs(function, 9, 20))
    assert report.replays
    assert JOINT not in report.kernels


@pytest.mark.parametrize("graph", [dict(dtype=fw.float64), dict(edges=0)])
def test_other_dtypes_and_no_edges(graph):
    assert JOINT not in agree(on_graphs(send, 9, 20, **graph)).kernels


def test_a_bad_index_raises_as_it_does_without_compile():
    compiled, x, index = fw.compile(send), fw.ones(4, 3), fw.tensor([0, 3])
    for _ in CALLS:
        compiled(x, index, index + 0)
    assert JOINT in fw.compiler.explain(compiled).kernels
    with pytest.raises(IndexError, match="index 4 is out of bounds"):
        compiled(x, index + 1, index)
