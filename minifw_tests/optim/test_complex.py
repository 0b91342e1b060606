"""Complex parameters."""

import copy

import pytest

import minifw
from minifw.testing import assert_close
from minifw_tests.comparing import assert_agree

OPTIONS = {
    "SGD": {"momentum": 0.5, "weight_decay": 0.1},
    "Adam": {"amsgrad": True, "weight_decay": 0.1},
    "AdamW": {"maximize": True},
    "RMSprop": {"centered": True, "momentum": 0.5},
    "Adagrad": {"initial_accumulator_value": 2},
    "LBFGS": {"max_iter": 2},
    **{name: {} for name in ("ASGD", "Adadelta", "Adamax", "NAdam", "RAdam", "Rprop")},
}


def fit(fw, name, device="cpu"):
    """A parameter, transposed where PyTorch allows, and its state after 4 steps and a restart."""
    start, target = fw.view_as_complex(fw.rand(2, 3, 3, 2, dtype=fw.float64)).to(device)
    param, state = fw.nn.Parameter(start.clone() if name == "LBFGS" else start.clone().T), None

    def closure():
        param.grad = None
        loss = fw.view_as_real(param * param - target).square().sum()
        loss.backward()
        if name != "LBFGS":
            fw.nn.utils.clip_grad_norm_([param], 1)
        return loss.detach()

    for _ in range(2):
        optimizer = getattr(fw.optim, name)([param], lr=0.1, **OPTIONS[name])
        optimizer.load_state_dict(state or optimizer.state_dict())
        optimizer.step(closure), optimizer.step(closure)
        state = copy.deepcopy(optimizer.state_dict())
    kept = {} if name == "LBFGS" else state["state"][0]
    return {k: fw.view_as_real(x) for k, x in (kept | {"": param}).items() if x.is_complex()}


@pytest.mark.parametrize("name", OPTIONS)
def test_the_steps_and_the_state_are_pytorchs(torch, name, kernel_set):
    assert_agree(torch, lambda fw: fit(fw, name), 1e-7)


@pytest.mark.cuda
def test_the_gpu_agrees_with_the_cpu():
    expected = fit(minifw, "Adam")
    minifw.manual_seed(0)
    assert_close(fit(minifw, "Adam", "cuda"), expected, check_device=False)


@pytest.mark.parametrize("name", ["Adafactor", "Muon", "SparseAdam"])
def test_the_others_refuse(name):
    param = minifw.ones(2, 2, dtype=minifw.complex64)
    param.grad = param.clone()
    with pytest.raises(RuntimeError, match="does not support complex"):
        getattr(minifw.optim, name)([param]).step()
