"""Factorisations and functions of matrices, beyond their rows in the op table."""

import math

import pytest

import minifw as fw
from minifw import linalg
from minifw.testing import assert_close

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")


def square(a):
    return a[..., :5, :]


def definite(a):
    return a.mH @ a


def low_rank(m, name, a, **options):
    m.manual_seed(0)
    u, values, v = getattr(m, name)(a, **options)
    return values, u * values[..., None, :] @ v.mH


# Each gets the framework, and a batch of 7 x 5 matrices.
CALLS = {
    "qr, complete": lambda m, a: a.detach().qr(some=False),
    "qr, only R": lambda m, a: m.linalg.qr(a.detach().mT, "r"),
    "orgqr": lambda m, a: m.orgqr(*a.detach().geqrf()),
    "ormqr": lambda m, a: m.ormqr(*a.detach().geqrf(), a, transpose=True),
    "svd": lambda m, a: [x.abs() for x in a.svd()],
    "svd, no vectors": lambda m, a: a.detach().svd(compute_uv=False),
    "cholesky": lambda m, a: definite(a).cholesky(True),
    "lu, tall": lambda m, a: m.linalg.lu(a),
    "lu, wide": lambda m, a: m.linalg.lu(a.mT),
    "lu, with infos": lambda m, a: a.lu(get_infos=True),
    "lu_solve": lambda m, a: a.mT.lu_solve(*square(a).lu()),
    "lu_solve, adjoint": lambda m, a: m.linalg.lu_solve(*square(a).lu(), a.mT[0], adjoint=True),
    "lu_unpack, no data": lambda m, a: m.lu_unpack(*a.detach().lu(), unpack_data=False),
    "matrix_power": lambda m, a: [square(a).matrix_power(n) for n in (-3, 0, 1, 6)],
    "matrix_exp": lambda m, a: m.linalg.matrix_exp(9 * (square(a) - square(a).mH)),
    "chain_matmul": lambda m, a: m.chain_matmul(a[0], a[1].T, a[0]),
    "diagonal": lambda m, a: m.linalg.diagonal(a, offset=1),
    "matrix_rank": lambda m, a: m.linalg.matrix_rank(a, rtol=m.tensor([0.3, 0.6])),
    "pinv": lambda m, a: m.linalg.pinv(a.detach(), atol=m.tensor([0.0, 2.0])),
    "svd_lowrank": lambda m, a: low_rank(m, "svd_lowrank", a.real.mT, q=3, M=a.real[0, :, 0]),
    "pca_lowrank": lambda m, a: low_rank(m, "pca_lowrank", a.real, q=2),
}


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("name", CALLS)
def test_values_and_gradients_are_pytorchs(torch, name, dtype):
    def results(m):
        a = m.tensor(values, requires_grad=True)
        found = CALLS[name](m, a)
        found = list(found) if isinstance(found, (tuple, list)) else [found]
        sum(((x + 1).abs() ** 2).sum() for x in [a, *found]).backward()
        return [fw.tensor(x.numpy(force=True)) for x in [*found, a.grad]]

    values = fw.randn(2, 7, 5, dtype=getattr(fw, dtype)).numpy()
    assert_close(results(fw), results(torch))


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda x: linalg.qr(x, "raw"), "mode must be"),
        (lambda x: linalg.qr(x.T, "complete").R.sum().backward(), "has no derivative"),
        (lambda x: x.geqrf().tau.sum().backward(), "geqrf: has no derivative"),
        (lambda x: fw.orgqr(x, x[0, :2]), "at least as many rows as columns"),
        (lambda x: fw.orgqr(x.T, x[0]), r"tau \[3\] needs"),
        (lambda x: fw.ormqr(x, x[0, :2], x.T), r"Q of \[2, 3\] cannot be multiplied"),
        (lambda x: linalg.svd(x, driver="gels"), "driver must be"),
        (lambda x: linalg.eig(x[:, :2] * math.inf), "needs finite values"),
        (linalg.lu_factor, "singular"),
        (lambda x: fw.lu_unpack(x, fw.tensor([1, 2])), r"must be int32 \[2\], but are int64"),
        (lambda x: fw.lu_unpack(x, fw.tensor([0, 1]).int()), "a pivot must be a row"),
        (lambda x: linalg.inv_ex(x[:, :2], check_errors=True), "singular"),
        (lambda x: linalg.solve_ex(x[:, :2], x, check_errors=True), "singular"),
        (lambda x: linalg.cholesky_ex(x[:, :2], check_errors=True), "not positive-definite"),
        (lambda x: fw.cholesky_inverse(0 * x[:, :2]), "singular"),
        (lambda x: linalg.tensorinv(x, 1), r"first 1 dimensions of \[2, 3\]"),
        (lambda x: linalg.tensorinv(x, 0), "ind must be positive"),
        (lambda x: linalg.multi_dot([x, x[0], x]), "two or more matrices"),
        (lambda x: fw.chain_matmul(x, x[0]), "one or more matrices"),
        (lambda x: linalg.matrix_rank(x, atol=fw.tensor(1j)), "atol must be real"),
        (lambda x: linalg.cond(x, 1), "linalg.cond: needs a square matrix"),
        (lambda x: linalg.vector_norm(x, dtype=fw.complex64), "only one of them is complex"),
        (lambda x: fw.pca_lowrank(x, 3), r"q in \[0, 2\]"),
    ],
)
def test_bad_arguments_are_refused(call, text):
    with pytest.raises((RuntimeError, ValueError), match=text):
        call(fw.ones(2, 3, requires_grad=True))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize(
    "call",
    [linalg.cholesky_ex, linalg.inv_ex, linalg.lu_factor_ex, lambda a: linalg.solve_ex(a, a)],
)
def test_info_says_where_each_matrix_failed_and_the_others_are_unharmed(call, device):
    a = fw.tensor([[4.0, 1, 9], [4, 0, 9], [4, 1, 0], [0, 0, 1]], device=device).diag_embed()
    result = call(a)
    assert (result.info.tolist(), result.info.dtype) == ([0, 2, 3, 1], fw.int32)
    assert_close(result[0][0], call(a[0])[0])


@pytest.mark.parametrize("shape", [(70, 70), (2, 33, 50), (50, 33), (1, 4), (4, 1), (2, 0, 3)])
def test_lu_has_lapacks_pivots(torch, shape):
    a = fw.randn(shape, dtype=fw.float64)
    expected = torch.linalg.lu_factor(torch.tensor(a.numpy()))
    assert_close(list(linalg.lu_factor(a)), [fw.tensor(x.numpy()) for x in expected])


def test_lu_without_pivoting_keeps_the_rows_in_order():
    a = fw.tensor([[1.0, 2.0], [3.0, 4.0]])
    found = [x.tolist() for x in linalg.lu(a, pivot=False)]
    assert found == [[], [[1, 0], [3, 1]], [[1, 2], [0, -2]]]


@pytest.mark.parametrize("p", [None, 1, "fro", "nuc"])
def test_a_singular_matrix_has_an_infinite_condition_number(p):
    a = fw.tensor([[1.0, 0.0], [0.0, 0.0]]).diag_embed()
    assert linalg.cond(a, p).tolist() == [math.inf] * 2


@pytest.mark.parametrize("vectors", [lambda a: linalg.svd(a).U, lambda a: linalg.eig(a)[1]])
def test_a_loss_may_not_depend_on_the_phase_of_a_complex_vector(vectors):
    a = fw.randn(3, 3, dtype=fw.complex128, requires_grad=True)
    with pytest.raises(RuntimeError, match="phases"):
        vectors(a).imag.sum().backward()


def test_a_real_matrix_has_a_gradient_through_complex_eigenvectors():
    a = fw.tensor([[0.1, -1, 0], [2, 0, 0.3], [0, 1, 3]], dtype=fw.float64, requires_grad=True)
    assert fw.autograd.gradcheck(lambda a: linalg.eig(a).eigenvectors.abs(), a)


def test_the_complex_norm_is_smooth_at_a_zero_element():
    z = fw.tensor([0, 3 + 4j], dtype=fw.complex128, requires_grad=True)
    assert fw.autograd.gradgradcheck(linalg.vector_norm, z)


def test_matrix_exp_scales_each_matrix_by_itself_and_not_by_its_gradient():
    a = fw.tensor([[1e-3, 0.5], [-60, -1e4], [math.nan, 0]]).diag_embed().requires_grad_()
    result = a.matrix_exp()
    result[0].backward(1e30 * fw.eye(2))
    expected = a.detach()[:2].diagonal(0, 1, 2).exp().diag_embed()
    assert_close((result[0], a.grad[0] / 1e30), (expected[0], expected[0]))
    assert_close(result[1], expected[1], rtol=2e-3, atol=0)
    assert result[2].isnan().any()


def test_multi_dot_takes_the_cheapest_order():
    column = fw.tensor([1.0]).expand(10**6, 1)  # the other order would take terabytes
    assert (linalg.multi_dot([column, column.T, column]) == 10**6).all()


@pytest.mark.parametrize("shape", [(2, 3), (3, 5), (2, 4, 30), (8, 20)])
@pytest.mark.parametrize("full", [False, True])
def test_a_small_wide_svd_has_the_signs_of_pytorch_with_mkl(torch, shape, full):
    if not torch.backends.mkl.is_available():
        pytest.skip("another LAPACK has other signs")
    a = fw.randn(shape, dtype=fw.float64, generator=fw.Generator().manual_seed(0))
    expected = torch.linalg.svd(torch.from_numpy(a.numpy()), full)
    assert_close(tuple(linalg.svd(a, full)), tuple(fw.tensor(x.numpy()) for x in expected))


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
def test_a_wide_svd_of_any_rank_and_scale_is_orthogonal(scale):
    chances = fw.linspace(0, 0.5, 40)[:, None, None].expand(40, 4, 9)
    a = fw.bernoulli(chances, generator=fw.Generator().manual_seed(0)).double()
    u, values, vh = linalg.svd(a * scale)
    assert_close(u * (values / scale)[:, None] @ vh[:, :4], a)
    for vectors in u, vh:
        assert_close(vectors @ vectors.mT, fw.eye(vectors.shape[1]).double().expand_as(vectors))
