"""Each layer against PyTorch's, on the GPU against the CPU, and through a copy."""

import copy
import inspect
import pickle
import warnings

import pytest

import minifw
from minifw.autograd.graph import tensors_in
from minifw.testing import assert_close
from minifw_tests.comparing import assert_agree
from minifw_tests.nn.layers import LAYERS, build
from minifw_tests.nn.test_lazy import LAZY

every_layer = pytest.mark.parametrize("case", LAYERS)


def flat(result):
    if isinstance(result, (tuple, list)):
        return [tensor for item in result for tensor in flat(item)]
    return [result] if hasattr(result, "requires_grad") else []


def loss_of(fw, outputs):
    weights = (fw.linspace(-1, 2, y.numel(), device=y.device).view(y.shape) for y in outputs)
    return sum((y * w).mean() for y, w in zip(outputs, weights, strict=True) if y.requires_grad)


def first_pass(fw, module, inputs, keywords):
    outputs = flat(module(*inputs, **keywords))
    loss_of(fw, outputs).backward()
    leaves = [*flat(inputs), *module.parameters()]
    return [outputs, [leaf.grad for leaf in leaves if leaf.requires_grad]]


@every_layer
def test_weights_outputs_gradients_and_twenty_steps_match_pytorch(torch, case):
    def program(fw):
        with warnings.catch_warnings(action="ignore" if fw is torch else "error"):
            module, inputs, keywords = build(fw, case)
            start = copy.deepcopy(module.state_dict())
            results = [
                list(start),
                start,
                copy.deepcopy(first_pass(fw, module, inputs, keywords)[1]),
            ]
            optimizer = fw.optim.SGD([*module.parameters(), fw.zeros(1)], 0.05, momentum=0.5)
            for _ in range(20 if start else 1):
                optimizer.zero_grad()
                outputs, _ = first_pass(fw, module, inputs, keywords)
                optimizer.step()
            return [
                *results,
                outputs,
                module.state_dict(),
                flat(module.eval()(*inputs, **keywords)),
            ]

    assert_agree(torch, program, 2e-4)


def test_every_layer_is_in_the_table():
    exported = {name for name in minifw.nn.__all__ if name[0].isupper()} - {
        "LinearCrossEntropyOptions"
    }
    containers = {"ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"}
    parts = {"Module", "Parameter", "RNNBase", "TransformerDecoder", "TransformerEncoder"}
    parts |= {"Buffer", "DataParallel"}
    exported -= {*LAZY, "SyncBatchNorm", "UninitializedBuffer", "UninitializedParameter"}
    assert exported - {name for name, *_ in LAYERS.values()} == containers | parts


@pytest.mark.parametrize("name", sorted({name for name, *_ in LAYERS.values()} - {"RNN"}))
def test_signatures_match_pytorch(torch, name):
    def parameters(fw):
        found = inspect.signature(getattr(fw.nn, name)).parameters.values()
        return [(p.name, None if callable(p.default) else p.default) for p in found]

    # Hardtanh's deprecated pair, and what a layer without settings inherits and then refuses.
    unused = {"min_value", "max_value"} if parameters(minifw) else {"args", "kwargs"}
    assert parameters(minifw) == [pair for pair in parameters(torch) if pair[0] not in unused]


@every_layer
def test_a_copy_behaves_the_same(case):
    module, inputs, keywords = build(minifw, case)
    twins = [copy.deepcopy(module), pickle.loads(pickle.dumps(module))]
    results = []
    for each in (module, *twins):
        minifw.manual_seed(1)
        results.append(tensors_in(each(*inputs, **keywords)))
        assert repr(each).startswith(LAYERS[case][0] + "(")
    assert_close(results[1:], results[:1] * 2, rtol=0, atol=0)


@pytest.mark.cuda
@pytest.mark.exhaustive
@every_layer
def test_the_gpu_agrees_with_the_cpu(case):
    results = []
    for device in ("cpu", "cuda"):
        minifw.manual_seed(1)
        module, *inputs = build(minifw, case, device)
        results.append(first_pass(minifw, module.eval(), *inputs))
    assert_close(*results, rtol=1e-4, atol=1e-5, check_device=False)
