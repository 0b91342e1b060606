"""The adaptive optimizers, sparse steps, and LBFGS."""

import copy
import inspect

import pytest

import minifw
from minifw.testing import assert_close
from minifw_tests.comparing import assert_agree

DENSE = [
    ("RMSprop", {}),
    ("RMSprop", {"momentum": 0.5, "centered": True, "weight_decay": 0.1, "maximize": True}),
    ("Adagrad", {"lr": 0.1, "lr_decay": 0.1, "weight_decay": 0.1, "initial_accumulator_value": 1}),
    ("Adadelta", {"rho": 0.8, "weight_decay": 0.1}),
    ("RAdam", {"lr": 0.05, "weight_decay": 0.1}),
    ("RAdam", {"lr": 0.05, "weight_decay": 0.1, "decoupled_weight_decay": True}),
    ("NAdam", {"lr": 0.05, "weight_decay": 0.1, "momentum_decay": 0.1}),
    ("NAdam", {"weight_decay": 0.1, "decoupled_weight_decay": True, "maximize": True}),
    ("Adamax", {"lr": 0.05, "weight_decay": 0.1}),
    ("Rprop", {"lr": 0.1, "step_sizes": (0.02, 0.2)}),
    ("ASGD", {"lambd": 0.1, "t0": 5, "weight_decay": 0.1}),
    ("Adafactor", {"lr": 0.3, "weight_decay": 0.1}),
    ("Adafactor", {"eps": (0.1, 2), "d": 1.5, "beta2_decay": -0.5, "maximize": True}),
    ("LBFGS", {"lr": 0.3, "max_iter": 2, "max_eval": 5, "history_size": 3}),
    ("LBFGS", {"max_iter": 1, "max_eval": 20, "line_search_fn": "strong_wolfe"}),
    ("LBFGS", {"lr": 30, "max_iter": 1, "max_eval": 4, "line_search_fn": "strong_wolfe"}),
    ("LBFGS", {"lr": 1e-3, "max_iter": 2, "max_eval": 9, "line_search_fn": "strong_wolfe"}),
]
SPARSE = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.5, "nesterov": True}),
    ("Adagrad", {"lr": 0.1, "lr_decay": 0.1}),
    ("SparseAdam", {"lr": 0.1}),
]


def fit(fw, name, options, sparse=False, restart=False, device="cpu"):
    """An embedding table after twenty steps. Rows from 6 on are never read."""
    table = fw.nn.Embedding(8, 3, sparse=sparse).double()
    # Normal draws may differ in their last bit, and long line searches magnify that.
    fw.nn.init.uniform_(table.weight, -2, 2)
    table.to(device)  # only now, since a GPU draws other numbers
    start, rows = table.weight.detach().clone(), fw.randint(6, (20, 4)).to(device)
    optimizer = getattr(fw.optim, name)(table.parameters(), **options)
    for step in range(20):
        if restart and step == 10:
            state = copy.deepcopy(optimizer.state_dict())
            optimizer = getattr(fw.optim, name)(table.parameters())
            optimizer.load_state_dict(state)

        def closure(batch=rows[step] if sparse else rows):
            table.zero_grad()
            x = table(batch)
            loss = ((x[..., 1:] - x[..., :-1] ** 2) ** 2).mean() + ((1 - x) ** 2).mean() / 10
            loss.backward()
            return loss

        optimizer.step(closure)
    return table.weight.detach() - start


CASES = [(*case, False) for case in DENSE] + [(*case, True) for case in SPARSE]
every_case = pytest.mark.parametrize(("name", "options", "sparse"), CASES)


@every_case
@pytest.mark.filterwarnings("ignore:Converting a tensor", "ignore:Sparse invariant")
def test_twenty_steps_match_pytorch(torch, name, options, sparse):
    assert_agree(torch, lambda fw: fit(fw, name, options, sparse), 1e-6)


@every_case
def test_a_restart_changes_nothing(name, options, sparse):
    straight = fit(minifw, name, options, sparse)
    minifw.manual_seed(0)
    assert_close(fit(minifw, name, options, sparse, restart=True), straight, rtol=0, atol=0)
    assert straight[:6].all()
    assert not (sparse and straight[6:].any())


@every_case
@pytest.mark.cuda
@pytest.mark.exhaustive
def test_the_gpu_agrees_with_the_cpu(name, options, sparse):
    expected = fit(minifw, name, options, sparse)
    minifw.manual_seed(0)
    assert_close(
        fit(minifw, name, options, sparse, device="cuda").cpu(), expected, rtol=1e-6, atol=1e-6
    )


def state_after_steps(fw, name, options, shapes, dtype="float64"):
    params = [fw.rand(shape, dtype=getattr(fw, dtype)) for shape in shapes]
    optimizer = getattr(fw.optim, name)(params, **options)
    for _ in range(4):
        for param in params:
            param.grad = fw.rand_like(param) - 0.5
        optimizer.step()
    return params, optimizer.state_dict()


@pytest.mark.parametrize("name", ["ASGD", "Adafactor", "Adamax", "NAdam", "Rprop"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-7), ("bfloat16", 2e-2)])
def test_the_state_is_pytorchs(torch, name, dtype, tolerance):
    options, shapes = {"t0": 1} if name == "ASGD" else {}, [(), (3,), (2, 3, 4)]
    assert_agree(torch, lambda fw: state_after_steps(fw, name, options, shapes, dtype), tolerance)


@pytest.mark.parametrize("options", [{}, {"nesterov": False, "adjust_lr_fn": "match_rms_adamw"}])
def test_muon_matches_pytorch(torch, options):
    options = {"lr": 0.1, **options}  # steps of about 0.05, which are made in bfloat16
    assert_agree(torch, lambda fw: state_after_steps(fw, "Muon", options, [(3, 5), (6, 2)]), 3e-3)


@pytest.mark.cuda
@pytest.mark.exhaustive
def test_muon_on_the_gpu_agrees_with_the_cpu():
    expected = fit(minifw, "Muon", {})
    minifw.manual_seed(0)
    # The two devices round `addmm` differently in bfloat16. The weights move by about 0.03.
    assert_close(fit(minifw, "Muon", {}, device="cuda").cpu(), expected, rtol=0, atol=1e-3)


def test_muon_takes_only_matrices():
    with pytest.raises(ValueError, match=r"2D parameters, but got \[3\]"):
        minifw.optim.Muon([minifw.zeros(3)])


@pytest.mark.parametrize("name", [name for name in minifw.optim.__all__ if name[0].isupper()])
def test_signatures_match_pytorch(torch, name):
    ours, theirs = (inspect.signature(getattr(fw.optim, name)).parameters for fw in (minifw, torch))
    assert [(p.name, p.default, p.kind) for p in ours.values()] == [
        (p.name, p.default, p.kind) for p in theirs.values()
    ]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("RMSprop", {"alpha": -1}),
        ("Adagrad", {"lr_decay": -1}),
        ("Adadelta", {"rho": 2}),
        ("RAdam", {"betas": (0.9, 1)}),
        ("NAdam", {"momentum_decay": -1}),
        ("Rprop", {"etas": (0.5, 0.9)}),
        ("Adafactor", {"eps": (None, -1)}),
        ("Muon", {"adjust_lr_fn": "other"}),
        ("SparseAdam", {"lr": float("nan")}),
        ("LBFGS", {"line_search_fn": "armijo"}),
    ],
)
def test_an_invalid_setting_is_refused(name, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        getattr(minifw.optim, name)([minifw.zeros(1)], **options)


@pytest.mark.parametrize(("name", "sparse"), [("Adam", True), ("SparseAdam", False)])
def test_the_wrong_kind_of_gradient_is_refused(name, sparse):
    with pytest.raises(RuntimeError, match=f"{name} does not support"):
        fit(minifw, name, {}, sparse)


def test_lbfgs_takes_a_closure_that_reuses_its_result():
    x, result = minifw.tensor([3, -2, 0.5], requires_grad=True), minifw.zeros(())
    optimizer = minifw.optim.LBFGS([x])

    def closure():
        optimizer.zero_grad()
        (loss := ((x - 1) ** 4).sum()).backward()
        return result.copy_(loss.detach())

    optimizer.step(closure)
    assert closure() < 1e-6
