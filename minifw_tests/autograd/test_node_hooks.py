"""Hooks on a `grad_fn`, and on what the tape saves."""

import pytest

import minifw as fw


def listed(grads):
    return [grad if grad is None else grad.tolist() for grad in grads]


def around_a_product(T, log):
    x, y = T.tensor([1.0, 2.0], requires_grad=True), T.tensor(3.0, requires_grad=True)
    z = x * y
    z.register_hook(lambda grad: grad + 1)
    z.grad_fn.register_prehook(lambda outputs: (2 * outputs[0],))
    z.grad_fn.register_hook(lambda inputs, outputs: (inputs[0] + outputs[0], inputs[1]))
    z.grad_fn.register_hook(lambda inputs, outputs: log.append([listed(inputs), listed(outputs)]))
    z.grad_fn.register_prehook(log.append).remove()
    z.sum().backward()
    return listed([x.grad, y.grad])


def on_a_leaf(T, log):
    x = T.ones(2, requires_grad=True)
    node = x.expand_as(x).grad_fn.next_functions[0][0]
    node.register_prehook(lambda outputs: log.append(x.grad))
    node.register_hook(lambda inputs, outputs: log.append([inputs, x.grad.tolist()]))
    (x * 2).sum().backward()


def on_indexing_and_several_results(T, log):
    x = T.tensor([[2.0, 0.0], [0.0, 3.0]], requires_grad=True)
    values = T.linalg.eigh(x).eigenvalues
    for node in values.grad_fn, (first := values[0]).grad_fn:
        node.register_hook(lambda inputs, outputs: log.append([listed(inputs), listed(outputs)]))
    first.backward()


def edges(T, log):
    x, w, b = (T.ones(*shape, requires_grad=True) for shape in ([2, 2], [2, 2], [2]))
    names = {id(x): "x", id(b): "b", id(w): "w"}
    results = x * w, 2 * x, x + 1, x.sum(0), x.t(), x @ w, T.cat([w, x.detach(), x])
    for result in (*results, T.where(x > 0, w, x), x.softmax(0)):
        log.append([node and names[id(node.variable)] for node, _ in result.grad_fn.next_functions])
    bias, input, _ = T.nn.functional.linear(x, w, b).grad_fn.next_functions
    return bias[0].variable is b, input[0].variable is x


def packed(T, log):
    def unpack(values):
        log.append("unpack")
        return T.tensor(values)

    class Cube(T.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, grad):
            return 3 * ctx.saved_tensors[0] ** 2 * grad

    x = T.tensor([1.0, 2.0], requires_grad=True)
    with T.autograd.graph.saved_tensors_hooks(lambda x: x.round().tolist(), unpack):
        y = Cube.apply(x * 1.25).sum() + (x * x).sum()
    y.backward(retain_graph=True)
    y.backward()
    return x.grad.tolist()


@pytest.mark.parametrize(
    "program", [around_a_product, on_a_leaf, on_indexing_and_several_results, edges, packed]
)
def test_a_program_agrees_with_pytorch(torch, program):
    ours, theirs = [], []
    assert (program(fw, ours), ours) == (program(torch, theirs), theirs)


def test_saving_on_the_cpu_changes_no_derivative(device):
    def function(x):
        with fw.autograd.graph.save_on_cpu():
            return (x * 2).sin_().mul_(x).exp()

    x = fw.rand(3, dtype=fw.float64, device=device, requires_grad=True)
    assert fw.autograd.gradgradcheck(function, x)
    assert fw.autograd.gradcheck(function, x)


def test_a_write_to_what_a_hook_kept_uncopied_is_noticed():
    with fw.autograd.graph.save_on_cpu():
        y = fw.ones(2, requires_grad=True).exp()
    y.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y.sum().backward()


def test_a_hook_that_returns_the_wrong_gradients_is_refused():
    for result, complaint in [((), "returned 0 gradients"), ((fw.ones(3),), r"\[3\]")]:
        y = fw.ones(2, requires_grad=True).exp()
        y.grad_fn.register_prehook(lambda outputs, result=result: result)
        with pytest.raises(RuntimeError, match=complaint):
            y.sum().backward()


def test_a_sparse_gradient_stays_sparse_past_hooks():
    table, seen = fw.nn.Embedding(3, 2, sparse=True), []
    rows = table(fw.tensor([0, 0]))
    rows.grad_fn.register_hook(lambda inputs, outputs: seen.append(inputs[0].is_sparse))
    rows.sum().backward()
    assert (seen, table.weight.grad.is_sparse) == ([True], True)


def test_hooks_see_parameters_and_may_change_the_layout_but_not_the_shape():
    layer, x, seen = fw.nn.LayerNorm(4), fw.randn(2, 3, 4, requires_grad=True), []
    expected = fw.autograd.grad(layer(x * 1).square().sum(), x)

    def run(unpack):
        with fw.autograd.graph.saved_tensors_hooks(lambda x: seen.append(x) or x.clone(), unpack):
            y = layer(x * 1)
        return fw.autograd.grad(y.square().sum(), x)

    fw.testing.assert_close(run(fw.testing.non_contiguous), expected)
    assert any(x is layer.weight for x in seen)
    assert any(not x.is_leaf for x in seen)
    with pytest.raises(RuntimeError, match="was packed"):
        run(lambda x: x[None])
