"""Under `use_deterministic_algorithms`, no result depends on the order in which threads run."""

import pytest

import minifw as fw
from minifw.compat import settings
from minifw.nn import functional as F

cuda = pytest.mark.cuda


@pytest.fixture(autouse=True)
def _restored():
    yield
    fw.use_deterministic_algorithms(False)


def gradient(function, x):
    x = x.clone().requires_grad_()
    result = function(x)
    seed = fw.randn(result.shape, dtype=x.dtype, generator=fw.Generator().manual_seed(1))
    return fw.autograd.grad(result, x, seed.to(x.device))[0]


# Each takes values [40, 4], and 40 positions below 3.
SCATTERS = {
    "embedding": lambda x, i: gradient(lambda table: F.embedding(i, table), x),
    "indexing": lambda x, i: gradient(lambda x: x[:, i], x),
    "gather": lambda x, i: gradient(lambda x: x.gather(0, i[:, None].expand(-1, 4)), x),
    "max_pool": lambda x, i: gradient(lambda x: F.max_pool1d(x.T, 15, stride=1), x),
    "unfold": lambda x, i: gradient(lambda x: x.unfold(0, 9, 1), x),
    "index_add": lambda x, i: x[:3].index_add(0, i, x),
    "apart": lambda x, i: x.view(10, 4, 4).clone().index_put_((i, i), x, accumulate=True),
    "mean": lambda x, i: x[:3, 0].scatter_reduce(0, i, x[:, 0], "mean"),
    "bincount": lambda x, i: i.bincount(x[:, 0]),
    "coalesce": lambda x, i: fw.SelectedRows(i, x, 3).coalesce().values,
    "index_put": lambda x, i: x[:3].index_put((i,), x),
    "scatter": lambda x, i: x[:3, 0].scatter(0, i, x[:, 0]),
}


@cuda
@pytest.mark.parametrize("dtype", [fw.float32, fw.float64], ids=str)
@pytest.mark.parametrize("scatter", SCATTERS.values(), ids=SCATTERS)
def test_repeated_indices_give_one_result(scatter, dtype, watch):
    from minifw_tests.cuda_on_host.driver import threads_reversed

    x, index = fw.randn(40, 4, dtype=dtype), fw.randint(3, (40,))

    def in_both_orders():
        first = scatter(x.cuda(), index.cuda())
        with threads_reversed():
            return first.cpu(), scatter(x.cuda(), index.cuda()).cpu()

    assert not fw.equal(*in_both_orders())
    fw.use_deterministic_algorithms(True)
    first, second = in_both_orders()
    assert fw.equal(first, second)
    fw.testing.assert_close(first, scatter(x, index))


@cuda
@pytest.mark.parametrize("warn_only", [False, True])
def test_terms_are_added_in_their_order_and_a_bad_index_writes_nothing(warn_only):
    fw.use_deterministic_algorithms(True, warn_only=warn_only)
    x, terms = fw.zeros(2, device="cuda"), fw.tensor([1, 1e8, 5, -1e8, 2], device="cuda")
    x.index_add_(0, fw.tensor([0, 0, 1, 0, 0], device="cuda"), terms)
    x.index_add_(0, fw.tensor([0, 2], device="cuda"), terms[:2])
    x[fw.tensor([0, 2], device="cuda")] = 9
    with pytest.raises(IndexError):
        fw.cuda.synchronize()
    assert x.tolist() == [2, 5]


@cuda
@pytest.mark.parametrize("asked", [False, True])
def test_cudnn_is_told(asked, watch, cudnn):
    from minifw_tests.cuda_on_host.cudnn import plans_run

    fw.use_deterministic_algorithms(asked)
    x = fw.ones(1, 1, 3, 8, dtype=fw.bfloat16, device="cuda")
    gradient(lambda x: F.conv2d(x, x), x)
    assert ("NONDETERMINISTIC" in plans_run[-1][0]) == asked
    gradient(lambda x: F.scaled_dot_product_attention(x, x, x), x)
    assert plans_run[-1][1]["use_deterministic_algorithm"] == asked


def test_the_switch_is_read_back_and_checked():
    for mode, warn_only in ((True, True), (True, False), (False, False)):
        fw.use_deterministic_algorithms(mode, warn_only=warn_only)
        assert fw.are_deterministic_algorithms_enabled() is mode
        assert settings.is_deterministic_algorithms_warn_only_enabled() is warn_only
    with pytest.raises(TypeError, match="bool"):
        fw.use_deterministic_algorithms("false")
