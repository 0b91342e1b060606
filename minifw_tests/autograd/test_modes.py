"""The stack of modes, and that nothing goes round it."""

import copy
import io
import pickle

import numpy as np
import pytest

import minifw as fw
from minifw import nn, optim
from minifw.autograd.grad_mode import thread
from minifw.autograd.modes import Mode
from minifw.nn import functional as F
from minifw.utils.checkpoint import checkpoint
from minifw_tests.tracing import Tracer, assert_replays, traced


class Logging(Mode):
    def __init__(self, name, log):
        self.name, self.log = name, log

    def op(self, op, args):
        self.log.append((self.name, op.name))
        return op.apply(*args)


def test_an_op_passes_each_mode_once_from_the_top_and_modes_leave_in_any_order():
    x, log = fw.ones(2), []
    lower, upper = Logging("lower", log).start(), Logging("upper", log).start()
    x.sin()
    lower.stop()
    x.cos()
    upper.stop()
    x.tan()
    assert log == [("upper", "sin"), ("lower", "sin"), ("upper", "cos")]


def test_an_error_leaves_the_stack_as_it_was():
    with Mode() as mode:
        with pytest.raises(RuntimeError, match="do not broadcast"):
            fw.ones(2) + fw.ones(3)
        assert thread.modes == (mode,)
    assert thread.modes == ()


def test_a_backward_pass_under_a_mode_records_nothing():
    x = fw.ones(3, requires_grad=True)
    with Mode():
        (x * x).sum().backward()
    assert (x.grad.tolist(), x.grad.requires_grad) == ([2, 2, 2], False)


def test_the_tracer_notices_a_bypass():
    with pytest.raises(AssertionError, match="a tensor that no op made"):
        traced(lambda x: x * fw.from_numpy(np.ones(2, np.float32)), [fw.ones(2)])


READS = {
    "apply_": lambda x: x.apply_(abs),
    "map_": lambda x: x.map_(x, max),
    "item": fw.Tensor.item,
    "tolist": fw.Tensor.tolist,
    "numpy": fw.Tensor.numpy,
    "asarray": np.asarray,
    "bool": bool,
    "repr": repr,
    "data_ptr": fw.Tensor.data_ptr,
    "dlpack": np.from_dlpack,
    "pickle": pickle.dumps,
    "save": lambda x: fw.save(x, io.BytesIO()),
    "share_memory_": fw.Tensor.share_memory_,
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_a_mode_is_told_of_each_read(read):
    with Tracer([x := fw.ones(1)]) as tracer:
        read(x)
    assert tracer.reads


class Pair(fw.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x, x.sin()

    @staticmethod
    def backward(ctx, first, second):
        (x,) = ctx.saved_tensors
        return 2 * x * first + x.cos() * second


def gradient(function):
    def program(x, y, *rest):
        x.requires_grad_()
        for _ in range(2):  # the second pass adds to `.grad`
            result = function(x, y, *rest)
            (result * result).sum().backward()
        return result, x.grad.to_dense()

    return program


def hooked(x, y, position):
    middle = x * y
    middle.register_hook(lambda grad: grad * y)
    middle.retain_grad()
    return middle + middle


def written_at(x, y, position):
    result = x * 1
    row = result[position]
    row.mul_(y[0])
    result[:, position] = y[:, 0]
    return result + row


def clipped(x, y, position):
    x.requires_grad_()
    (x * y).sum().backward()
    return nn.utils.clip_grad_norm_([x], 2.0), x.grad


def unscaled(x, y, position):
    scaler, optimizer = fw.GradScaler("cpu"), optim.SGD([x.requires_grad_()])
    scaler.scale((x * y).sum()).backward()
    scaler.unscale_(optimizer)
    return x.grad


IN_PLACE_WITHOUT_A_ROW = {
    "as_strided_": lambda x, y: x.detach().as_strided_((3, 3), (1, 3)),
    "resize_": lambda x, y: x.detach().resize_(12)[:9].view(3, 3),
    "resize_as_": lambda x, y: x.detach().resize_as_(y[0]),
    "set_": lambda x, y: x.detach().set_(y.detach()),
    "bernoulli_": lambda x, y: x.bernoulli_(y.sigmoid()),
    "cauchy_": lambda x, y: x.cauchy_(),
    "geometric_": lambda x, y: x.geometric_(0.5),
    "log_normal_": lambda x, y: x.log_normal_(),
    "fill_diagonal_": lambda x, y: x.fill_diagonal_(2),
    "swapaxes_": lambda x, y: x.swapaxes_(0, 1),
    "copy_": lambda x, y: x.copy_(y[0]),
    "exponential_": lambda x, y: x.exponential_(),
    "fill_": lambda x, y: x.fill_(y.sum()),
    "float_power_": lambda x, y: x.double().float_power_(2).float(),
    "normal_": lambda x, y: x.normal_(),
    "random_": lambda x, y: x.random_(5),
    "squeeze_": lambda x, y: x[None].squeeze_(),
    "t_": lambda x, y: x.t_(),
    "transpose_": lambda x, y: x.transpose_(0, 1),
    "uniform_": lambda x, y: x.uniform_(),
    "unsqueeze_": lambda x, y: x.unsqueeze_(1),
    "zero_": lambda x, y: x.zero_(),
}
PROGRAMS = {
    **{
        name: gradient(lambda x, y, position, form=form: form(x * y, y) + x)
        for name, form in IN_PLACE_WITHOUT_A_ROW.items()
    },
    "a 0-d index": gradient(lambda x, y, position: x[position] * x[1:, position, None]),
    "a write through a 0-d index": gradient(written_at),
    "a 0-d fill value": lambda x, y, position: (
        fw.full((2,), position),
        fw.full_like(x, y.sum()),
        x.masked_fill(y > 0, position),
    ),
    "out": lambda x, y, position: (fw.sin(x, out=y), fw.cat([x, x], out=x.new_empty(0))),
    "out, resized in its memory": lambda x, y, position: fw.sum(x, 0, out=y.view(-1)[:0]),
    "new tensors": lambda x, y, position: x + fw.eye(3) + fw.arange(3) + fw.tensor([1, 2, 3]),
    "an array as an operand": lambda x, y, position: x[[2, 0]] * np.arange(3),
    "new_tensor": lambda x, y, position: fw.as_tensor(x, fw.float64).new_tensor(1.5) + y,
    "deepcopy": lambda x, y, position: copy.deepcopy([x, x[1], nn.Parameter(y)]),
    "draws": lambda x, y, position: (
        fw.bernoulli(x.sigmoid()),
        fw.multinomial(y.exp(), 2, True),
        fw.normal(x, y.abs()),
        fw.randperm(4),
    ),
    "an unused draw": lambda x, y, position: [fw.rand(3), x][1],
    "dropout": gradient(lambda x, y, position: F.dropout(x * y, inplace=True)),
    "running statistics": gradient(
        lambda x, y, position: F.batch_norm(x, y[0], y[1], training=True)
    ),
    "an overwritten operand": gradient(lambda x, y, position: (z := x * y).mul_(z)),
    "a Function": gradient(lambda x, y, position: Pair.apply(x)[1]),
    "hooks": gradient(hooked),
    "checkpoint": gradient(
        lambda x, y, position: checkpoint(F.dropout, x @ y, use_reentrant=False)
    ),
    "a sparse gradient": gradient(lambda x, y, position: F.embedding(position, x, sparse=True)),
    "clipping": clipped,
    "unscaling": unscaled,
}


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_a_program_replays_on_other_values(program, kernel_set):
    inputs, others = ([k * fw.randn(3, 3), k * fw.randn(3, 3), fw.tensor(k - 1)] for k in (1, 3))
    assert not assert_replays(program, inputs, others).depends_on_values()


def test_a_copy_by_tensor_replays():
    with pytest.warns(UserWarning, match="has no history"):
        assert_replays(lambda x: fw.tensor(x, dtype=fw.float64), [fw.ones(2)], [fw.randn(2)])


def test_a_0d_index_gives_a_view_and_may_change_before_backward():
    x, position = fw.ones(3, 2, requires_grad=True), fw.tensor(0)
    row = x[position]
    position += 2
    row.sum().backward()
    assert (row.data_ptr(), x.grad.tolist()) == (x.data_ptr(), [[1, 1], [0, 0], [0, 0]])


OPTIMIZERS = {
    "SGD": dict(lr=0.1, momentum=0.9, weight_decay=0.1, maximize=True),
    "Adam": dict(amsgrad=True),
    "AdamW": {},
    "RMSprop": dict(centered=True, momentum=0.5, weight_decay=0.1),
    "Adagrad": dict(lr_decay=0.1),
    "Adadelta": {},
    "RAdam": dict(weight_decay=0.1, decoupled_weight_decay=True),
    "NAdam": dict(weight_decay=0.1),
    "Adamax": {},
    "Rprop": {},
    "ASGD": dict(t0=2),
    "Adafactor": dict(lr=0.5),
    "Muon": {},
    "SparseAdam": {},
    "LBFGS": dict(lr=0.1, max_iter=3),
}


def training(name, sparse=False):
    """An optimizer of one table, and a function that takes a step."""
    table, target = fw.randn(5, 3, requires_grad=True), fw.randn(2, 3)
    optimizer, rows = getattr(optim, name)([table], **OPTIMIZERS[name]), fw.tensor([3, 1])

    def closure():
        optimizer.zero_grad()
        loss = (F.embedding(rows, table, sparse=sparse) - target).square().sum()
        loss.backward()
        return loss

    def tensors():
        return [table, target, rows, *fw.autograd.graph.tensors_in(optimizer.state[table])]

    return lambda: optimizer.step(closure), tensors


def test_every_optimizer_is_listed():
    assert set(OPTIMIZERS) == set(optim.__all__) - {"Optimizer", "lr_scheduler", "swa_utils"}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_training_step_replays_on_other_values_at_a_later_step(name, kernel_set):
    (step, tensors), (other_step, others) = (training(name, name == "SparseAdam") for _ in "12")
    step()
    # These two keep numbers and lists in Python, which a trace holds fixed.
    for _ in range(1 if name in ("SparseAdam", "LBFGS") else 7):
        other_step()
    with Tracer(tensors()) as tracer:
        loss = step()
    slots = [tracer.slot(x) for x in (loss, *tensors())]
    replayed = tracer.replay([x.detach().clone() for x in others()], slots)
    for found, expected in zip(replayed, [other_step(), *others()], strict=True):
        assert fw.equal(found, expected)
    # LBFGS asks whether to go on, and the replay has checked that it got the same answers.
    assert {dtype for _, _, dtype in tracer.reads} == ({fw.bool} if name == "LBFGS" else set())


@pytest.mark.parametrize("name", ["SGD", "Adagrad"])
def test_a_sparse_step_replays(name):
    def program(table, rows):
        optimizer = getattr(optim, name)([table.requires_grad_()], lr=0.1)
        F.embedding(rows, table, sparse=True).square().sum().backward()
        optimizer.step()

    inputs, others = ([fw.randn(5, 2), fw.tensor(rows)] for rows in ([1, 3, 1], [0, 4, 4]))
    assert_replays(program, inputs, others)


class Unsound(fw.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return grad * fw.nan


def test_autocast_the_profiler_anomaly_detection_and_gradcheck_work_together():
    layer, x = nn.Linear(3, 2), fw.randn(4, 3, requires_grad=True)
    watching = fw.profiler.profile(), fw.autograd.detect_anomaly(), fw.autocast("cpu")
    with watching[0] as profile, watching[1], watching[2]:
        assert layer(x).dtype is fw.bfloat16
        assert fw.autograd.gradcheck(lambda x: layer(x).float().tanh(), x)
        assert layer(x).dtype is fw.bfloat16  # no widened weight has stayed in autocast's cache
        with pytest.raises(fw.autograd.GradcheckError, match=r"gradient of Unsound .* made NaN"):
            fw.autograd.gradcheck(Unsound.apply, x)
    seen = {(average.key, average.phase) for average in profile.key_averages()}
    assert {("addmm", "forward"), ("tanh", "backward")} < seen
    assert thread.modes == ()


def test_the_profiler_and_anomaly_detection_work_within_a_checked_function():
    def function(x):
        with fw.profiler.profile() as profile, fw.autograd.detect_anomaly():
            result = x.sin() * x
        names.append({average.key for average in profile.key_averages()})
        return result

    names = []
    assert fw.autograd.gradcheck(function, fw.randn(3, requires_grad=True))
    assert all({"sin", "mul"} <= seen for seen in names)
