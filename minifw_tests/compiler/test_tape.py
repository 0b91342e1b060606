"""The result of a replayed call has a history that serves for all that the real one does."""

import gc
import weakref

import pytest

import minifw as fw
from minifw import nn
from minifw_tests.compiler.checking import CALLS, agree


def error_of(call):
    try:
        call()
    except RuntimeError as error:
        return str(error).split(";")[0].split("version")[0]


def second_derivative(x, y, net):
    (grad,) = fw.autograd.grad(y.sum(), x, create_graph=True)
    grad.square().sum().backward()


def twice(x, y, net):
    y.sum().backward()
    return error_of(y.sum().backward)


def retained(x, y, net):
    y.sum().backward(retain_graph=True)
    y.square().sum().backward()


def after_a_write(x, y, net):
    with fw.no_grad():
        net[2].weight.add_(1)
    return error_of(y.sum().backward)


def after_a_write_to_the_result(x, y, net):
    return error_of(y.mul_(2).sum().backward)


def with_hooks(x, y, net):
    y.retain_grad(), y.register_hook(lambda grad: 3 * grad)
    handle = net[0].weight.register_hook(fw.neg)
    y.sum().backward()
    handle.remove()
    return y.grad


def profiled(x, y, net):
    with fw.profiler.profile():
        y.sum().backward()


USES = [
    lambda x, y, net: y.sum().backward(),
    lambda x, y, net: (y * y.detach()).T.sum(0).backward(fw.ones(4)),
    lambda x, y, net: y.sum().backward(inputs=[net[2].bias]),
    lambda x, y, net: fw.autograd.grad(y.sum(), [x, net[0].weight]),
    lambda x, y, net: fw.autograd.grad(y, x, fw.ones(3, 4, 2), is_grads_batched=True),
    *(second_derivative, twice, retained, after_a_write, after_a_write_to_the_result),
    *(with_hooks, profiled),
]


@pytest.mark.parametrize("use", USES)
def test_a_use_of_the_result(kernel_set, use):
    def scenario(compile):
        net = nn.Sequential(nn.Linear(3, 5), nn.ReLU(True), nn.Linear(5, 2), nn.Tanh())
        compiled = compile(net)
        for k in range(8):
            leaf = fw.randn(4, 3, requires_grad=True)
            x = leaf * 2
            yield (USES[0] if k < 4 else use)(x, compiled(x), net)
            yield leaf.grad, [p.grad for p in net.parameters()]

    assert agree(scenario).replays == 6


def test_the_backward_pass_is_a_program_too(device):
    def scenario(compile):
        net = nn.Sequential(nn.Linear(3, 5), nn.GELU(), nn.Linear(5, 2)).to(device)
        compiled = compile(net)
        for _ in CALLS:
            (y := compiled(fw.randn(4, 3).to(device))).square().sum().backward()
            yield y, [p.grad for p in net.parameters()]

    assert "gelu_x" in str((report := agree(scenario)).backward), str(report)


def test_one_result_may_lead_to_another():
    def scenario(compile):
        function = compile(
            lambda x: (hidden := x.tanh(), *(hidden * 3).sin().chunk(2)[:1], x.exp())
        )
        for _ in CALLS:
            hidden, part, other = function(x := fw.randn(4, requires_grad=True))
            yield fw.autograd.grad(part.sum(), hidden, retain_graph=True)
            part.sum().backward(), other.sum().backward()
            yield x.grad

    assert agree(scenario).replays == 4


def test_the_native_kernels_may_be_off_for_the_backward_pass_alone():
    def scenario(compile):
        compiled = compile(lambda x: (x @ x).relu())
        for k in CALLS:
            total = compiled(x := fw.randn(4, 4, requires_grad=True)).sum()
            with fw.backends.native.flags(enabled=k != 4):
                total.backward()
            yield x.grad

    assert agree(scenario).replays == 4


def test_a_sparse_gradient_stays_sparse():
    def scenario(compile):
        table = compile(nn.Embedding(9, 2, sparse=True))
        for _ in CALLS:
            table(fw.randint(9, (3,))).sum().backward()
            yield table.weight.grad

    assert agree(scenario).replays == 4


def test_a_loss_that_has_gone_backward_cannot_go_again():
    weight = fw.ones(2, requires_grad=True)

    @fw.compile
    def step():
        weight.grad = None
        (loss := weight.exp().sum()).backward()
        return loss

    losses = [step() for _ in CALLS]
    assert fw.compiler.explain(step).replays
    assert error_of(losses[-1].backward) == error_of(losses[0].backward) is not None


def test_a_users_function_keeps_its_rule():
    class Reversed(fw.autograd.Function):
        forward = staticmethod(lambda ctx, x: x * 1)
        backward = staticmethod(lambda ctx, grad: -grad)

    def scenario(compile):
        outside = compile(lambda x: Reversed.apply(x).sin())
        inside = compile(lambda x: fw.autograd.grad(Reversed.apply(x).sin().sum(), x))
        for _ in CALLS:
            outside(x := fw.randn(3, requires_grad=True)).sum().backward()
            yield x.grad, inside(x)

    assert agree(scenario).replays == 4


def test_nothing_of_a_call_is_kept():
    compiled, arrays = fw.compile(nn.Sequential(nn.Linear(3, 3), nn.Tanh())), []
    gc.disable()
    try:
        for _ in CALLS:
            (y := compiled(x := fw.randn(2, 3))).sum().backward()
            arrays += weakref.ref(x._array), weakref.ref(y._array)
        del x, y
        assert not any(array() is not None for array in arrays)
    finally:
        gc.enable()
