"""Products and factorisations: refusals, singular input, and the order of contractions."""

import math

import numpy as np
import pytest

import minifw as fw
from minifw import linalg
from minifw.nn import functional as F
from minifw.ops.linalg import einsum as einsum_module
from minifw.testing import assert_close

SINGULAR = [[1.0, 2.0], [2.0, 4.0]]
FAILURES = pytest.mark.parametrize(
    ("call", "text"),
    [
        (linalg.inv, "singular"),
        (lambda a: linalg.solve(a, a), "singular"),
        (linalg.cholesky, "not positive-definite"),
    ],
)


@FAILURES
def test_one_bad_matrix_in_a_batch_is_an_error(call, text):
    with pytest.raises(linalg.LinAlgError, match=text):
        call(fw.stack([fw.eye(2), fw.tensor(SINGULAR)]))


@pytest.mark.cuda
@FAILURES
def test_a_gpu_reports_a_bad_matrix_at_the_next_read(call, text):
    result = call(fw.stack([fw.eye(2), fw.tensor(SINGULAR)]).cuda())
    with pytest.raises(RuntimeError, match=text):
        result.cpu()


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda x: fw.einsum("ij,jk", x, x), "subscript j has the sizes 3 and 2"),
        (lambda x: fw.einsum("ijk", x), r"'ijk' do not fit an operand of shape \[2, 3\]"),
        (lambda x: fw.einsum("ij,jk", x), "is for 2 operands, but got 1"),
        (lambda x: fw.einsum("ii", x[:1]), "axes of different sizes"),
        (lambda x: fw.einsum("ij->ii", x), "repeats a subscript"),
        (lambda x: fw.einsum("ij->k", x), "no input has"),
        (lambda x: fw.einsum("i.j", x), "subscripts are letters"),
        (lambda x: fw.einsum("ij,kj", x, x.double()), "einsum: needs operands of the same dtype"),
        (lambda x: fw.tensordot(x, x, 1), r"axes \[1\] of \[2, 3\] do not match axes \[0\]"),
        (lambda x: fw.addmm(x, x, x.T), r"input \[2, 3\] does not broadcast"),
        (lambda x: linalg.cross(x, x, dim=0), "size 3 along dim 0"),
        (lambda x: fw.cdist(x, x.T), r"cdist: needs .* \[2, 3\] and \[3, 2\]"),
        (lambda x: fw.cdist(x, x, -1), "p must not be negative"),
        (lambda x: F.bilinear(x, x, fw.ones(4, 3, 1)), r"bilinear: .* \[4, 3, 1\]"),
        (lambda x: linalg.norm(x, 3), "ord must be"),
        (lambda x: linalg.norm(x, "fro", 0), r"ord 'fro' is not defined over dims \[0\]"),
        (lambda x: linalg.vector_norm(x, dtype=fw.float16), "cannot hold the input's"),
        (linalg.inv, r"linalg.inv: needs a square matrix .* \[2, 3\]"),
        (lambda x: linalg.solve(fw.eye(3), x), "do not fit the equation A @ X = B"),
        (lambda x: linalg.eigvalsh(fw.eye(2), "X"), "UPLO must be"),
        (lambda x: linalg.lstsq(x, x, driver="qr"), "driver must be"),
        (lambda x: linalg.svdvals(x * math.inf), "needs finite values"),
    ],
)
def test_bad_arguments_are_refused(call, text):
    with pytest.raises(RuntimeError, match=text):
        call(fw.ones(2, 3))


def test_einsum_keeps_intermediate_results_small(monkeypatch):
    sizes = []

    def noting(a, b):
        sizes.append((a @ b).numel())
        return a @ b

    monkeypatch.setattr(einsum_module, "matmul", noting)
    a, b, v = fw.randn(9, 9), fw.randn(9, 9), fw.randn(9)
    assert_close(fw.einsum("ij,jk,k->i", a, b, v), a @ (b @ v))
    assert sizes == [9, 9]


def test_einsum_takes_lists_of_operands_and_of_subscripts():
    a, b = fw.randn(2, 3), fw.randn(3, 4)
    assert_close(fw.einsum("ij, jk -> ik", [a, b]), a @ b)
    assert_close(fw.einsum(a, [..., 30], b, [30, 1], [1, ...]), (a @ b).T)


def test_a_beta_of_zero_keeps_nan_out():
    start = fw.full((2, 2), math.nan, requires_grad=True)
    result = fw.addmm(start, fw.eye(2), fw.eye(2), beta=0)
    result.sum().backward()
    assert_close((result, start.grad), (fw.eye(2), fw.zeros(2, 2)))


@pytest.mark.parametrize("mode", ["use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist"])
def test_a_distance_of_zero_has_a_gradient_of_zero(mode):
    x = fw.ones(2, 3, requires_grad=True)
    fw.cdist(x, x, compute_mode=mode).sum().backward()
    assert_close(x.grad, fw.zeros(2, 3))


def test_a_norm_of_order_below_one_gives_zeros_no_gradient():
    x = fw.tensor([0.0, 1.0, -4.0], requires_grad=True)
    linalg.vector_norm(x, 0.5).backward()
    assert_close(x.grad, fw.tensor([0, 3, -1.5]))


def test_a_hermitian_pinv_reads_the_lower_triangle():
    a = fw.tensor([[1.0, 9.0], [2.0, 4.0]]).double()
    assert_close(linalg.pinv(a, hermitian=True), fw.tensor(SINGULAR).double() / 25)


def test_the_gradient_of_det_is_the_cofactors_even_of_a_singular_matrix():
    a = fw.tensor([SINGULAR, [[math.nan, 0], [0, 1]]], requires_grad=True)
    a.det().sum().backward()
    assert_close(a.grad[0], fw.tensor([[4.0, -2.0], [-2.0, 1.0]]))
    assert a.grad[1].isnan().all()


def test_a_singular_matrix_spoils_only_its_own_part_of_slogdet():
    a = fw.stack([fw.eye(2), fw.tensor(SINGULAR)]).requires_grad_()
    result = linalg.slogdet(a)
    result.logabsdet.sum().backward()
    assert (result.sign.tolist(), result.logabsdet.tolist()) == ([1, 0], [0, -math.inf])
    assert_close(a.grad[0], fw.eye(2))


def test_repeated_eigenvalues_have_a_gradient():
    a = fw.eye(3, requires_grad=True)
    linalg.eigh(a).eigenvalues.sum().backward()
    assert_close(a.grad, fw.eye(3))


@pytest.mark.parametrize("rank", [2, 3])
def test_lstsq_gives_the_least_norm_solution(rank):
    a, b = fw.randn(5, rank).double() @ fw.randn(rank, 3).double(), fw.randn(5, 2).double()
    expected = np.linalg.lstsq(a.numpy(), b.numpy())
    for found, wanted in zip(linalg.lstsq(a, b, driver="gelsd"), expected, strict=True):
        assert_close(found, fw.tensor(np.asarray(wanted)), check_dtype=False)
    assert [x.numel() for x in linalg.lstsq(a, b[:, 0])] == [3, 0, 1, 0]


def test_the_determinant_has_second_derivatives_at_a_singular_matrix_and_third_ones_elsewhere():
    def slopes(a):
        (cofactors,) = fw.autograd.grad(fw.det(a), a, create_graph=True)
        return cofactors

    for values in (fw.zeros(2, 2), fw.ones(3, 3), fw.arange(9.0).view(3, 3)):
        assert fw.autograd.gradgradcheck(fw.det, values.double().requires_grad_())
    a = fw.randn(3, 3, dtype=fw.float64, requires_grad=True)
    assert fw.autograd.gradgradcheck(slopes, a)


def test_a_half_product_is_scaled_before_it_is_rounded():
    large = fw.full((1, 1, 2), 256.0).half()
    scores = fw.baddbmm(fw.zeros(1).half(), large, large.mT, alpha=0.125)
    assert (scores.dtype, scores.item()) == (fw.float16, 16384)


@pytest.mark.parametrize(("product", "batch"), [(fw.mm, ()), (fw.bmm, (1,))])
def test_a_product_of_half_types_can_keep_its_digits(product, batch):
    a = fw.tensor([256, 1], dtype=fw.bfloat16).view(*batch, 1, 2)
    result = product(a, a.mT, out_dtype=fw.float32)
    assert (result.dtype, result.item()) == (fw.float32, 65537)
    with pytest.raises(RuntimeError, match="out_dtype is the inputs' dtype, or float32"):
        product(a, a.mT, out_dtype=fw.float64)
