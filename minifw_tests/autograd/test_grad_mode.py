"""`no_grad`, `enable_grad`, `set_grad_enabled` and `inference_mode`."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import minifw
from minifw import enable_grad, inference_mode, no_grad, set_grad_enabled

BLOCKS = [no_grad, inference_mode, lambda: set_grad_enabled(False)]


def recording():
    return (minifw.ones(1, requires_grad=True) * 2).requires_grad


@pytest.mark.parametrize("block", BLOCKS)
def test_a_block_ends_even_with_an_error(block):
    with pytest.raises(KeyError, match="False"), block():
        raise KeyError(recording())
    assert recording()


def test_blocks_nest_and_can_be_reused():
    off = no_grad()
    with off:
        with enable_grad():
            with off:
                assert not recording()
            assert recording()
        assert not recording()
    assert recording()


def test_set_grad_enabled_works_as_a_plain_call():
    with enable_grad():
        set_grad_enabled(False)
        assert not recording()
        set_grad_enabled(True)
        assert recording()


@pytest.mark.parametrize("block", [*BLOCKS, lambda: no_grad, lambda: inference_mode])
def test_decorators(block):
    decorated = block()(recording)
    assert (recording(), decorated(), recording()) == (True, False, True)
    assert decorated.__name__ == "recording"


@pytest.mark.parametrize("block", BLOCKS)
def test_a_generator_has_the_mode_and_its_consumer_does_not(block):
    @block()
    def steps():
        sent = yield recording()
        try:
            yield sent, recording()
        except KeyError:
            yield "caught", recording()
        return "done"

    generator = steps()
    assert (next(generator), recording()) == (False, True)
    assert generator.send("sent") == ("sent", False)
    assert generator.throw(KeyError()) == ("caught", False)
    with pytest.raises(StopIteration, match="done"):
        next(generator)
    assert recording()


def test_a_generator_is_closed_in_its_mode():
    seen = []

    @no_grad()
    def steps():
        try:
            yield
        finally:
            seen.append(recording())

    generator = steps()
    next(generator)
    generator.close()
    assert (seen, recording()) == ([False], True)


@pytest.mark.parametrize("block", BLOCKS)
def test_each_thread_has_its_own_mode(block):
    with ThreadPoolExecutor(1) as pool:
        with block():
            assert pool.submit(recording).result()
        pool.submit(set_grad_enabled, False).result()
        assert (recording(), pool.submit(recording).result()) == (True, False)


def test_create_graph_records_under_no_grad(leaf):
    x = leaf(2)
    y = x * x
    with no_grad():
        assert minifw.autograd.grad(y, x, create_graph=True)[0].requires_grad
        assert not recording()


def test_only_inference_mode_itself_can_undo_inference_mode():
    with inference_mode():
        with enable_grad():
            assert not recording()
        with inference_mode(False):
            assert recording()


def test_what_counts_as_an_inference_tensor():
    normal = minifw.ones(2)
    with inference_mode():
        made = (normal + 1).add_(1)
        aliases = [normal[0], normal.detach(), normal.data]
    assert all(t.is_inference() for t in (made, made[0], made.detach(), made.data))
    assert not any(t.is_inference() for t in (*aliases, made.clone(), made + 1))


def test_an_inference_tensor_is_not_saved_written_to_or_made_a_leaf(leaf):
    x = leaf([1])
    with inference_mode():
        made = x * 2
    assert (x + made).requires_grad
    for misuse in (lambda: x * made, lambda: made.add_(1), made.zero_, made.requires_grad_):
        with pytest.raises(RuntimeError, match="inference tensor"):
            misuse()
