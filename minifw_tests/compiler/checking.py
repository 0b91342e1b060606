"""Runs a scenario with `compile` and without, and compares all that it gives."""

import minifw as fw
from minifw.compiler import explain
from minifw.core import pytree

CALLS = range(6)  # two to trace, and some to replay


def frozen(tree):
    """What a program could tell of the tensors in a tree, as it is now."""

    def facts(x):
        return x.to_dense().detach().clone(), x.is_sparse or (x.requires_grad, x.stride())

    return pytree.tree_map(
        lambda x: facts(x) if isinstance(x, (fw.Tensor, fw.SelectedRows)) else x, tree
    )


def assert_alike(got, want, tolerance=2e-6):
    for x, y in zip(pytree.tree_leaves(got), pytree.tree_leaves(want), strict=True):
        if fw.is_tensor(y):
            scale = (
                y.abs().nan_to_num(0, 0, 0).max().item()
                if y.is_floating_point() and y.numel()
                else 1
            )
            fw.testing.assert_close(x, y, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
        else:
            assert x == y


def agree(scenario, tolerance=2e-6):
    """`scenario(compile)` yields its findings. Gives the explanation of what it compiled last."""
    made = []

    def compile(function):
        made.append(fw.compile(function))
        return made[-1]

    findings = []
    for wrapper in compile, lambda function: function:
        fw.manual_seed(0)
        findings.append([*map(frozen, scenario(wrapper)), fw.rand(1)])
    assert_alike(*findings, tolerance)
    return explain(made[-1])


def on_inputs(function, *shapes, device="cpu", requires_grad=False):
    """The scenario that calls a function on new random tensors, and goes backward if it can."""

    def scenario(compile):
        compiled = compile(function)
        for _ in CALLS:
            inputs = [fw.randn(shape).to(device).requires_grad_(requires_grad) for shape in shapes]
            yield (result := compiled(*inputs))
            if requires_grad and fw.is_tensor(result) and result.requires_grad:
                result.backward(fw.randn(result.shape).to(device))
            yield [(x, x.grad, x._version) for x in inputs]

    return scenario
