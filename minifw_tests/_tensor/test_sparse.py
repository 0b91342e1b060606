"""Sparse COO tensors."""

import copy
import pickle
import tracemalloc

import pytest

import minifw as fw
from minifw.testing import assert_close

INDICES = [[2, 0, 2, 1, 0], [1, 3, 1, 0, 0]]  # one position is named twice


def matrix(T, **options):
    return T.sparse_coo_tensor(INDICES, [1.0, 2.0, 3.0, 4.0, 5.0], (3, 4), **options)


def dense(T, *shape):
    return T.linspace(-1, 2, T.Size(shape).numel()).view(shape)


PROGRAMS = {
    "inferred size": lambda T, a: T.sparse_coo_tensor(INDICES, [1, 2, 3, 4, 5]),
    "no entries": lambda T, a: T.sparse_coo_tensor(size=(2, 3)),
    "parts": lambda T, a: T.cat([a.coalesce().indices(), a.coalesce().values()[None]]),
    "transposed": lambda T, a: a.t(),
    "converted": lambda T, a: a.double(),
    "to_sparse": lambda T, a: dense(T, 2, 2).to_sparse(),
    "rows": lambda T, a: a.to_dense().to_sparse(1),
    "mm": lambda T, a: T.sparse.mm(a, dense(T, 4, 2)) + T.spmm(a, dense(T, 4, 2)),
    "mv": lambda T, a: a @ dense(T, 4) + T.mv(a, dense(T, 4)),
    "from the left": lambda T, a: T.matmul(dense(T, 2, 3), a),
    "both sparse": lambda T, a: T.sparse.mm(a, a.t()),
    "addmm": lambda T, a: T.sparse.addmm(dense(T, 3, 2), a, dense(T, 4, 2), beta=2, alpha=3),
    "arithmetic": lambda T, a: 2 * a - a / 4 + a * dense(T, 3, 4),
    "with dense": lambda T, a: dense(T, 3, 4) + a,
    "sums": lambda T, a: T.sparse.sum(a, 1) * T.sparse.sum(a),
    "softmax": lambda T, a: T.sparse.softmax(a, 1),
    "mask": lambda T, a: dense(T, 3, 4).sparse_mask(a.coalesce()),
    "functions": lambda T, a: T.add(dense(T, 4, 3), T.transpose(a, 0, 1)).add_(T.t(a)),
    "linear": lambda T, a: T.nn.functional.linear(a, dense(T, 2, 4), dense(T, 2)),
    "select": lambda T, a: T.select(a, 1, -3),
    "an element": lambda T, a: a[2][1],
    "rows, stacked": lambda T, a: T.stack(list(a), 1),
    "unsqueeze": lambda T, a: a.unsqueeze(0),
    "by element": lambda T, a: (a * dense(T, 3, 4).triu().to_sparse()).to_dense(),
    "nothing in common": lambda T, a: (a * T.zeros(3, 4).to_sparse()).to_dense(),
    "power": lambda T, a: a**2,
    "the older name": lambda T, a: T.sparse.FloatTensor(a._indices(), a._values(), a.shape),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_a_program_agrees_with_pytorch(torch, program):
    ours, theirs = (program(T, matrix(T)) for T in (fw, torch))
    assert ours.is_sparse == theirs.is_sparse
    assert_close(ours.to_dense().numpy(), theirs.to_dense().numpy())
    if ours.is_sparse:
        assert repr(ours.coalesce()).replace("minifw.", "torch.") == repr(theirs.coalesce())


@pytest.mark.parametrize("dtype", [fw.float64, fw.complex128])
def test_products_have_derivatives_of_any_order(device, dtype):
    def products(values, x):
        a = fw.sparse_coo_tensor(INDICES, values, (3, 4))
        return a @ x, (a.t() @ a).to_dense(), a.coalesce().values()

    inputs = [fw.randn(*s, dtype=dtype).to(device).requires_grad_() for s in ([5], [4, 2])]
    assert fw.autograd.gradcheck(products, inputs, fast_mode=True)
    assert fw.autograd.gradgradcheck(products, inputs, fast_mode=True)


def test_a_sparse_leaf_gets_a_gradient_at_its_entries():
    a, x = matrix(fw, requires_grad=True), dense(fw, 4, 2)
    (found,) = fw.autograd.grad((a @ x).sum(), a)
    (a @ x).sum().backward()
    expected = x.sum(1) * (a.to_dense() != 0)
    assert_close([found.to_dense(), a.grad.to_dense()], [expected, expected])


def test_a_product_makes_neither_a_dense_matrix_nor_a_row_for_each_entry():
    size, count = 20_000, 200_000
    values, x = fw.ones(count, requires_grad=True), fw.ones(size, 64, requires_grad=True)
    a = fw.sparse_coo_tensor(fw.randint(size, (2, count)), values, (size, size))
    tracemalloc.start()
    (a @ x).sum().backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < count * 64 * 4 / 2
    assert (values.grad == 64).all()


def test_it_serves_as_a_buffer():
    model = fw.nn.Module()
    model.register_buffer("graph", matrix(fw))
    other = pickle.loads(pickle.dumps(copy.deepcopy(model).double()))
    other.graph = other.graph * 2
    model.load_state_dict(other.state_dict())
    assert_close(model.graph.to_dense(), 2 * matrix(fw).to_dense())


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda a: a.values(), "coalesce"),
        (lambda a: a.cos(), "cos: .*to_dense"),
        (lambda a: a[1:], "one int as an index"),
        (lambda a: a + 1, "tensor of that shape"),
        (lambda a: a @ fw.ones(3, 2), "cannot be multiplied"),
        (lambda a: a @ fw.ones(4).double(), "same dtype"),
        (lambda a: fw.sparse_coo_tensor([[3]], [1], [3]), "index 3 is out of range"),
        (lambda a: fw.sparse_coo_tensor([[0]], [1, 2]), "needs indices"),
    ],
)
def test_bad_input_is_refused(call, complaint):
    with pytest.raises((RuntimeError, IndexError), match=complaint):
        call(matrix(fw))


def test_each_sparse_tensor_has_a_gradient_of_its_own():
    values, x = fw.ones(2, requires_grad=True), fw.ones(2, 1)
    twice = fw.sparse_coo_tensor([[0, 0], [1, 1]], values, (2, 2))
    turned = twice.t()
    grads = fw.autograd.grad((turned @ x).sum() + 3 * (twice @ x).sum(), [twice, turned, values])
    assert [g.to_dense().tolist() for g in grads] == [[[0, 4], [0, 0]], [[0, 0], [1, 0]], [4, 4]]


def test_copies_share_no_memory():
    a = matrix(fw)
    a.clone()._indices().zero_(), a.t()._values().zero_()
    assert_close(a.to_dense(), matrix(fw).to_dense())


def test_it_passes_through_autocast_and_a_function():
    class Product(fw.autograd.Function):
        @staticmethod
        def forward(ctx, a, x):
            ctx.save_for_backward(a)
            return a @ x

        @staticmethod
        def backward(ctx, grad):
            return None, ctx.saved_tensors[0].t() @ grad

    a, x = matrix(fw), dense(fw, 4, 2).requires_grad_()
    assert_close(*(fw.autograd.grad(y.square().sum(), x) for y in (Product.apply(a, x), a @ x)))
    with fw.autocast("cpu"):
        assert_close(a @ x.bfloat16(), a.to_dense() @ x)


def test_slices_stacks_and_products_check_their_arguments():
    with pytest.raises(IndexError, match="no index 3"):
        matrix(fw).select(0, 3)
    with pytest.raises(RuntimeError, match="dimension 1 is not a sparse one"):
        dense(fw, 3, 4).to_sparse(1).select(1, 0)
    with pytest.raises(RuntimeError, match="stack: the shapes and numbers of sparse axes differ"):
        fw.stack([dense(fw, 3, 4), matrix(fw)])
    with pytest.raises(RuntimeError, match="mul: the shapes"):
        matrix(fw) * matrix(fw).t()
