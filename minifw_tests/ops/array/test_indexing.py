"""Reading and assigning by index."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minifw
from minifw_tests.comparing import assert_same

SHAPE = (3, 3, 2, 3)


def numbered(fw):
    return fw.arange(54.0).reshape(SHAPE)


bounds = st.none() | st.integers(-4, 4)
positions = st.integers(-2, 1)
items = st.one_of(
    positions,
    st.builds(slice, bounds, bounds, st.none() | st.integers(1, 3)),
    st.sampled_from([None, ..., True]),
    st.lists(positions, min_size=1, max_size=2),
    st.lists(st.lists(positions, min_size=1, max_size=1), min_size=1, max_size=2).map(np.array),
    st.lists(st.booleans(), min_size=3, max_size=3).map(np.array),
    st.lists(st.booleans(), min_size=9, max_size=9).map(lambda m: np.reshape(m, (3, 3))),
)
keys = st.lists(items, max_size=4).filter(lambda key: sum(item is ... for item in key) < 2)


def exercise(fw, key):
    """Read, differentiate and assign. Repeated positions get equal values, as any may win."""
    key = tuple(fw.tensor(item) if isinstance(item, np.ndarray) else item for item in key)
    x = numbered(fw).requires_grad_()
    try:
        picked = x[key]
    except IndexError:
        return "IndexError"
    (picked * fw.arange(picked.numel()).reshape(picked.shape)).sum().backward()
    by_tensor, by_number, through = numbered(fw), numbered(fw), numbered(fw)
    by_tensor[key] = -picked.detach()
    by_number[key] = 0.5
    through[key].zero_()
    return picked, x.grad, by_tensor, by_number, through


@settings(max_examples=400)
@given(key=keys)
def test_any_key_works_as_in_pytorch(torch, key):
    assert_same(exercise(minifw, key), exercise(torch, key))


@pytest.mark.parametrize(
    "key",
    [
        np.s_[::-1],
        np.s_[1, ::-2, None],
        np.s_[..., 2:0:-1],
        np.s_[::-1, [2, 0]],
        np.s_[[0, 2], :, [1, 0]],
        np.s_[[]],
        np.arange(54).reshape(SHAPE) % 5 == 0,
    ],
)
def test_keys_that_work_as_in_numpy(key):
    x, array = numbered(minifw), numbered(minifw).numpy()
    np.testing.assert_array_equal(x[key].numpy(), array[key], strict=True)
    x[key] = -x[key]
    array[key] = -array[key]
    assert x.tolist() == array.tolist()


def test_integers_apply_before_index_tensors():
    assert numbered(minifw)[0, :, [1]].shape == (3, 1, 3)


def test_a_uint8_array_is_a_mask():
    with pytest.warns(UserWarning, match="is a mask"):
        assert minifw.arange(3)[np.array([1, 0, 1], np.uint8)].tolist() == [0, 2]


def test_assignment_passes_gradients_to_both_sides():
    x, value = minifw.ones(3, requires_grad=True), minifw.ones(1, requires_grad=True)
    y = x.clone()
    y[[0, 2]] = value
    (y * minifw.arange(1, 4)).sum().backward()
    assert (x.grad.tolist(), value.grad.tolist()) == ([0, 2, 0], [4])


def test_split_takes_its_size_by_name_and_as_a_tensor():
    parts = minifw.arange(3).split(split_size=minifw.tensor(2))
    assert [part.tolist() for part in parts] == [[0, 1], [2]]


REFUSED = [
    (lambda x: x[3], IndexError),
    (lambda x: x[[-4]], IndexError),
    (lambda x: x[0, 0, 0, 0, 0], IndexError),
    (lambda x: x[1.0], IndexError),
    (lambda x: x[["1"]], TypeError),
    (lambda x: x[::0], ValueError),
    (lambda x: x[[True, False]], IndexError),
    (lambda x: x[[0, 1], [0, 1, 2]], IndexError),
    (lambda x: x.__setitem__(0, x.new_ones(5)), RuntimeError),
    (lambda x: x.requires_grad_().__setitem__(0, 1), RuntimeError),
    (lambda x: x.narrow(0, 2, 2), RuntimeError),
    (lambda x: x.narrow(0, 5, 0), IndexError),
    (lambda x: x.gather(0, x.long()), RuntimeError),
    (lambda x: x.index_select(0, x.new_zeros(1)), RuntimeError),
    (lambda x: x.sum().unbind(), IndexError),
]


@pytest.mark.parametrize(("use", "error"), REFUSED)
def test_bad_indices(use, error):
    with pytest.raises(error):
        use(numbered(minifw))


def test_pytorch_refuses_the_same(torch):
    for use, error in REFUSED:
        with pytest.raises(error):
            use(numbered(torch))
