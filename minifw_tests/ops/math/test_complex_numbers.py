"""What the op table does not show of complex numbers: promotion, printing, draws and checking."""

import copy
import itertools
import pickle

import numpy as np
import pytest

import minifw as fw
from minifw.core import dtypes


def test_promotion_agrees_with_pytorch(torch):
    def kinds(T):
        names = "bool", "int32", "float32", "float64", "complex64", "complex128"
        tensors = [T.ones(s, dtype=getattr(T, name)) for name in names for s in ((), (2,))]
        pairs = itertools.product(tensors, [*tensors, 2.0, 1j])
        return [str((x * y).dtype).partition(".")[2] for x, y in pairs]

    assert kinds(fw) == kinds(torch)


@pytest.mark.parametrize(
    "make",
    [
        lambda T: T.tensor([1 + 2j, -3.5 - 0.25j, complex("nan+infj")]),
        lambda T: T.tensor(1j, dtype=T.cdouble, requires_grad=True),
        lambda T: T.zeros(0, dtype=T.cfloat),
        lambda T: T.randn(3, 7, dtype=T.cfloat),
        lambda T: T.rand(40, 40, dtype=T.cdouble),
        lambda T: T.linspace(0, 1e9 + 4j, 3),
        lambda T: T.full((2,), 1 - 1j).conj().exp(),
        lambda T: T.tensor([1, 65535], dtype=T.uint16),
        lambda T: T.tensor([2**63], dtype=T.uint64),
        lambda T: T.tensor([0.3, 200]).to(T.float8_e4m3fn),
    ],
)
def test_a_tensor_is_made_and_printed_as_in_pytorch(torch, make):
    for T in fw, torch:
        T.manual_seed(0)
    ours, theirs = make(fw), make(torch)
    assert (repr(ours).replace("minifw.", "torch."), ours.type()) == (repr(theirs), theirs.type())


@pytest.mark.parametrize("dtype", [*dtypes.COMPLEX, *dtypes.FOR_STORAGE])
def test_a_rare_dtype_is_stored_moved_and_compared(dtype, tmp_path):
    x = fw.tensor([[1, 2], [4, 8]]).to(dtype)
    fw.save({"x": x}, path := tmp_path / ("x.pt" if dtype.itemsize == 16 else "x.safetensors"))
    copies = pickle.loads(pickle.dumps(x)), copy.deepcopy(x), fw.from_numpy(x.numpy())
    for other in (*copies, fw.load(path)["x"], fw.cat([x[:1], x[[1]]]).T.T):
        assert (other.dtype, other.tolist(), other.equal(x)) == (dtype, [[1, 2], [4, 8]], True)


def test_the_limits_agree_with_pytorch(torch):
    for dtype in (*dtypes.FLOATS, *dtypes.FLOAT8S[:3], *dtypes.COMPLEX):
        ours, theirs = fw.finfo(dtype), torch.finfo(getattr(torch, dtype._name))
        assert (ours.eps, ours.max, ours.tiny) == (theirs.eps, theirs.max, theirs.tiny)


def test_a_real_leaf_gets_a_real_gradient():
    x = fw.tensor([1.0, 2.0], requires_grad=True)
    (x * (2 + 3j)).imag.sum().backward()
    assert (x.grad.dtype, x.grad.tolist()) == (fw.float32, [3, 3])


def test_the_parts_can_be_assigned():
    z = fw.zeros(2, dtype=fw.cfloat)
    z.real, z.imag = fw.tensor([1.0, 2.0]), 5
    assert (z[None].H.tolist(), complex(z[0])) == ([[1 - 5j], [2 - 5j]], 1 + 5j)


def test_a_small_logarithm_keeps_its_digits():
    assert fw.tensor(1e-20 + 1e-20j).log1p().item() == pytest.approx(1e-20 + 1e-20j, abs=1e-26)


@pytest.mark.parametrize("dtype", dtypes.COMPLEX)
@pytest.mark.parametrize("conjugates", [True, False])
def test_gradcheck_finds_a_forgotten_conjugate(dtype, conjugates):
    class Square(fw.autograd.Function):
        @staticmethod
        def forward(ctx, z):
            ctx.save_for_backward(z)
            return z * z

        @staticmethod
        def backward(ctx, grad):
            (z,) = ctx.saved_tensors
            return 2 * grad * (z.conj() if conjugates else z)

    z = fw.randn(3, dtype=dtype, requires_grad=True)
    report = fw.autograd.gradcheck_report(lambda z: Square.apply(z).sin(), z)
    assert (report.passed, report.culprit) == (conjugates, None if conjugates else "Square")


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda z: z.max(), "not defined for complex64"),
        (lambda z: z < z, "not defined for complex64"),
        (lambda z: z.requires_grad_().sum().backward(), "real scalar"),
        (lambda z: float(z[0]), "not a real number"),
        (lambda z: z.real.add_(z), "can't be cast"),
        (lambda z: z.real.fill_(1j), "cannot be converted"),
        (lambda z: z.real.imag, "needs a complex"),
        (lambda z: fw.view_as_complex(fw.ones(2, 2).T), "stride"),
        (lambda z: fw.complex(z.real, z.imag.double()), "same dtype"),
    ],
)
def test_what_has_no_meaning_is_refused(call, complaint):
    with pytest.raises(RuntimeError, match=complaint):
        call(fw.tensor(np.array([1 + 1j, 2], np.complex64)))


def test_a_cast_to_reals_warns():
    with pytest.warns(UserWarning, match="discards the imaginary"):
        assert fw.tensor([1 + 1j]).float().tolist() == [1]
