"""A conjugate acts as a view, although it has memory of its own."""

import gc
import weakref

import pytest

import minifw as fw


def numbers(T, **options):
    return T.tensor([[1 + 2j, 3 - 1j], [-2j, 4 + 5j]], dtype=T.cdouble, **options)


WRITES = {
    "whole": lambda x, y: y.mul_(1j),
    "element": lambda x, y: y.__setitem__((0, 1), 7j),
    "view": lambda x, y: y.T[0].add_(1j),
    "imaginary parts": lambda x, y: y.imag.fill_(1),
    "adjoint": lambda x, y: x.mH[0].zero_(),
    "twice": lambda x, y: y.conj().add_(2j),
    "original": lambda x, y: x[1].mul_(2j),
    "itself": lambda x, y: x.add_(y.clone()),
    "column": lambda x, y: x[:, 0].conj().add_(1j),
    "resolved": lambda x, y: y.resolve_conj().zero_(),
    "resolved parts": lambda x, y: y.imag.resolve_neg().zero_(),
    "made contiguous": lambda x, y: x[:, 0].conj().contiguous().zero_(),
}
UNRECORDED = {
    "data": lambda x, y: y.data.zero_(),
    "original's data": lambda x, y: x.data.add_(1j),
    "detached": lambda x, y: x.conj().detach().add_(1j),
}


@pytest.mark.parametrize("write", (WRITES | UNRECORDED).values(), ids=WRITES | UNRECORDED)
def test_a_write_reaches_both_sides(torch, write):
    def run(T):
        y = (x := numbers(T)).conj()
        write(x, y)
        flags = y.is_conj(), x.is_conj(), y.conj().is_conj(), y.real.is_neg(), y.imag.is_neg()
        return x.tolist(), y.tolist(), flags

    assert run(fw) == run(torch)


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_gradients_follow_a_write(write, device):
    def run(leaf):
        y = (x := leaf * 1).conj()
        write(x, y)
        return x * 1, y * 1

    assert fw.autograd.gradcheck(run, numbers(fw, requires_grad=True, device=device))


def test_a_leaf_is_not_written_through_its_conjugate():
    leaf = numbers(fw, requires_grad=True)
    with pytest.raises(RuntimeError, match="a view of a leaf"):
        leaf.conj().zero_()
    assert leaf.tolist() == numbers(fw).tolist()


def test_conjugates_are_freed_and_forgotten():
    x = numbers(fw)
    gc.disable()
    try:
        copies = [weakref.ref(x.conj()._array) for _ in range(5)]
    finally:
        gc.enable()
    assert not any(copy() is not None for copy in copies)
    assert len(x._counter) == 3
