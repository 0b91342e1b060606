"""SGD, Adam and AdamW."""

import pytest

import minifw
from minifw import optim
from minifw_tests.comparing import assert_agree, assert_same

SETTINGS = [
    ("SGD", {}),
    ("SGD", {"weight_decay": 0.1, "maximize": True}),
    ("SGD", {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.9, "nesterov": True}),
    ("Adam", {}),
    ("Adam", {"betas": (0.5, 0.6), "eps": 1e-2, "amsgrad": True}),
    ("Adam", {"weight_decay": 0.1, "maximize": True}),
    ("Adam", {"weight_decay": 0.1, "decoupled_weight_decay": True}),
    ("AdamW", {}),
    ("AdamW", {"weight_decay": 0.3, "amsgrad": True, "maximize": True}),
]
every_setting = pytest.mark.parametrize(("name", "options"), SETTINGS)


def start(fw, name, options, dtype="float32"):
    dtype = getattr(fw, dtype)
    params = [fw.rand(shape, dtype=dtype) for shape in [(37,), (), (5, 3), (3, 5)]]
    params[-1] = params[-1].T
    groups = [{"params": params[:2]}, {"params": params[2:], "lr": 0.003}]
    return params, getattr(fw.optim, name)(groups, lr=0.01, **options)


def descend(fw, params, optimizer, steps):
    for step in range(steps):
        for param in params:
            param.grad = fw.rand(param.shape, dtype=param.dtype) - 0.5
        if step % 3 == 0:
            params[0].grad = None
        optimizer.step()


@every_setting
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-6), ("float64", 1e-14)])
def test_20_steps_match_pytorch(torch, kernel_set, name, options, dtype, tolerance):
    def program(fw):
        params, optimizer = start(fw, name, options, dtype)
        descend(fw, params, optimizer, 20)
        return params, optimizer.state_dict(), repr(optimizer)

    assert_agree(torch, program, tolerance)


@every_setting
def test_a_loaded_state_resumes_exactly_and_is_not_shared(kernel_set, name, options):
    params, optimizer = start(minifw, name, options)
    descend(minifw, params, optimizer, 4)
    twins, resumed = start(minifw, name, {})
    for twin, param in zip(twins, params, strict=True):
        twin.copy_(param)
    resumed.load_state_dict(optimizer.state_dict())
    for run in ((params, optimizer), (twins, resumed)):
        minifw.manual_seed(1)
        descend(minifw, *run, 4)
    assert_same(twins, params)


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda params: optim.SGD(params, 0.1, momentum=0.5), 1 - 0.2 - 0.3),
        (lambda params: optim.Adam(params, 0.1), 1 - 0.1 - 0.1),
        (lambda params: optim.AdamW(params, 0.1, weight_decay=1), (0.9 - 0.1) * 0.9 - 0.1),
    ],
)
def test_two_steps_with_a_closure(kernel_set, make, expected):
    x = minifw.ones((), requires_grad=True)
    optimizer = make([x])

    def closure():
        optimizer.zero_grad()
        loss = 2 * x
        loss.backward()
        return loss

    assert optimizer.step(closure).item() == 2
    optimizer.step(closure)
    assert x.item() == pytest.approx(expected)


def test_adamw_stays_decoupled_after_loading_adams_state():
    params = [minifw.ones(1)]
    optimizer = optim.AdamW(params)
    optimizer.load_state_dict(optim.Adam(params).state_dict())
    assert optimizer.param_groups[0]["decoupled_weight_decay"]


def test_a_step_invalidates_a_tape_that_saved_the_parameter(kernel_set):
    x = minifw.ones(2, requires_grad=True)
    loss = (x * x).sum()
    loss.backward(retain_graph=True)
    optim.SGD([x]).step()
    with pytest.raises(RuntimeError, match="modified"):
        loss.backward()


def test_a_gradient_that_no_longer_fits_is_refused(kernel_set):
    x = minifw.ones(1)
    x.grad = minifw.ones(1)
    x.data = minifw.ones(3)
    with pytest.raises(RuntimeError, match=r"grad is float32 \[1\]"):
        optim.SGD([x]).step()


@pytest.mark.parametrize(
    ("use", "error"),
    [
        (lambda x: optim.SGD(x), TypeError),
        (lambda x: optim.SGD([]), ValueError),
        (lambda x: optim.SGD([x * 2]), ValueError),
        (lambda x: optim.SGD([x], lr=-1), ValueError),
        (lambda x: optim.SGD([x], nesterov=True), ValueError),
        (lambda x: optim.SGD([{"params": [x]}, {"params": [x]}]), ValueError),
        (lambda x: optim.Adam([x], betas=(0.9, 1)), ValueError),
        (lambda x: optim.Adam([x], differentiable=True), ValueError),
        (lambda x: optim.Adam([x]).load_state_dict({"state": {}, "param_groups": []}), ValueError),
    ],
)
def test_bad_arguments(use, error):
    with pytest.raises(error):
        use(minifw.ones(1, requires_grad=True))


@pytest.mark.parametrize("name", ["Adam", "RMSprop", "Adagrad", "Adadelta", "RAdam"])
def test_a_step_counts_as_a_write_to_the_state(name):
    param = minifw.ones(1, requires_grad=True)
    optimizer, param.grad = getattr(optim, name)([param]), minifw.ones(1)
    optimizer.step()
    losses = [minifw.ones(1, requires_grad=True) * t for t in optimizer.state[param].values()]
    optimizer.step()
    for loss in losses:
        with pytest.raises(RuntimeError, match="left it at version"):
            loss.backward()


def test_loading_keeps_the_names_and_places_nested_state():
    param = minifw.ones(1, dtype=minifw.float64)
    state = optim.SGD([param]).state_dict() | {"state": {0: {"history": [minifw.ones(1)]}}}
    (optimizer := optim.SGD([("weight", param)])).load_state_dict(state)
    assert optimizer.param_groups[0]["param_names"] == ["weight"]
    assert optimizer.state[param]["history"][0].dtype is minifw.float64
