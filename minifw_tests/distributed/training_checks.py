"""What each rank does to test `DistributedDataParallel` against one process on the whole batch."""

import contextlib
import copy
import dataclasses

import pytest

import minifw as fw
from minifw import distributed as dist
from minifw import nn
from minifw.distributed import differentiable
from minifw.nn import functional as F
from minifw.nn.parallel import DistributedDataParallel
from minifw.nn.parallel.distributed import sync_module_states
from minifw.testing import assert_close
from minifw.utils.checkpoint import checkpoint
from minifw_tests.cuda import models
from minifw_tests.distributed.jobs import run_checks


def agree(rank, size, make, loss_of, optimizer=fw.optim.SGD, parts=1, device="cpu", **options):
    """`loss_of(model, k, step)` is the loss on part k of the batch. Each rank has some parts."""
    fw.manual_seed(0)
    alone = make()
    fw.manual_seed(rank)  # the ranks start from different weights
    together = DistributedDataParallel(make().to(device), **options)
    optimizers = [optimizer(list(model.parameters()), 0.05) for model in (alone, together)]
    for step in range(4):
        (sum(loss_of(alone, k, step) for k in range(size * parts)) / (size * parts)).backward()
        for k in range(rank * parts, (rank + 1) * parts):
            with together.no_sync() if (k + 1) % parts else contextlib.nullcontext():
                (loss_of(together, k, step) / parts).backward()
        kinds = [[type(p.grad) for p in model.parameters()] for model in (alone, together)]
        assert kinds[0] == kinds[1]
        for each in optimizers:
            each.step()
            each.zero_grad()
    params = [list(model.parameters()) for model in (together, alone)]
    assert_close(*params, rtol=0, atol=1e-5, check_device=False)
    dist.all_gather_object(everyones := [], [p.tolist() for p in params[0]])
    assert everyones == everyones[:1] * size
    return together


def batch(k, step, *shape):
    return fw.randn(*shape, generator=fw.Generator().manual_seed(100 * step + k))


def regression(model, k, step):
    return (model(batch(k, step, 4, 3)) - 1).square().mean()


def mlp():
    return nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 2))


def check_a_convnet_in_many_buckets(rank, size):
    def make():
        seed, (model, *_) = fw.initial_seed(), models.build("convnet")
        nn.init.normal_(model[0].weight, std=0.2, generator=fw.Generator().manual_seed(seed))
        return model.to(memory_format=fw.channels_last)

    def loss(model, k, step):
        return F.cross_entropy(model(batch(k, step, 4, 1, 8, 8)), fw.arange(4) + k)

    agree(rank, size, make, loss, lambda p, lr: fw.optim.SGD(p, lr, 0.9), bucket_cap_mb=1e-4)


def norms_agree(rank, counts, device="cpu", **options):
    """Each rank has that many samples. The loss is the sum of theirs, with a gradient penalty."""
    alone = nn.BatchNorm1d(3, **options).double()
    together = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(alone)).to(device)
    whole, results = batch(0, 0, sum(counts), 3, 2).double() + 1e4, []
    for layer, x in ((alone, whole.clone()), (together, whole.split(counts)[rank].to(device))):
        output = layer(x.requires_grad_())
        (slope,) = fw.autograd.grad(output.exp().sum(), x, create_graph=True)
        slope.square().sum().backward()
        results.append([output, slope, x.grad])
    expected = [tensor.split(counts)[rank] for tensor in results[0]]
    assert_close(results[1], expected, check_device=False)
    assert_close(together.state_dict(), alone.state_dict(), check_device=False)


def check_synchronized_batch_norm(rank, size):
    norms_agree(rank, [1, 4, 2][:size], momentum=None)
    norms_agree(rank, [3, 0, 2][:size], affine=False, track_running_stats=False)


def check_training_in_a_smaller_group(rank, size):
    pair = dist.new_group([size - 2, size - 1])
    if (place := dist.get_rank(pair)) >= 0:
        fw.manual_seed(0)
        alone, x = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2)), fw.randn(2, 4, 3)
        model = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(alone), pair)
        nn.init.constant_(model[1].bias, place)  # which the first rank's replaces
        together = DistributedDataParallel(copy.deepcopy(model), process_group=pair)
        for _ in range(2):
            alone(x.view(8, 3)).exp().mean().backward()
            together(x[place]).exp().mean().backward()
        assert_close(*([p.grad for p in each.parameters()] for each in (together, alone)))
    # Ranks that have made different numbers of wrappers can still train together.
    agree(rank, size, mlp, regression)


def check_complex_parameters(rank, size):
    def loss(model, k, step):
        return model(fw.view_as_complex(batch(k, step, 4, 3, 2))).abs().mean()

    agree(rank, size, lambda: nn.Linear(3, 2, dtype=fw.complex64), loss, fw.optim.Adam)


def check_accumulation(rank, size):
    agree(rank, size, mlp, regression, fw.optim.Adam, parts=3)


class Branches(nn.Module):
    """Has tied, frozen, float64 and unused parameters, and some that only a few batches use."""

    def __init__(self):
        super().__init__()
        self.first, self.tied, self.frozen, self.rare, self.unused = (
            nn.Linear(3, 3) for _ in range(5)
        )
        self.tied.weight, self.gain = self.first.weight, nn.Parameter(fw.rand(1).double())
        self.frozen.requires_grad_(False)

    def forward(self, x, way):
        if way == "none":
            return x * 2
        y = self.tied(self.frozen(self.first(x)).tanh()) * self.gain
        return y + self.rare(x) if way == "rare" else y


def check_tied_frozen_and_unused_parameters(rank, size):
    def loss(model, k, step):
        way = {(0, 0): "rare", (1, 2): "rare", (1, 1): "none"}.get((k, step), "plain")
        getattr(model, "module", model).frozen.requires_grad_(step == 3)
        return model(batch(k, step, 4, 3).requires_grad_(), way).square().mean()

    for parts in (1, 2):
        agree(
            rank,
            size,
            Branches,
            loss,
            lambda p, lr: fw.optim.SGD(p, lr, weight_decay=1),
            parts,
            bucket_cap_mb=0,
        )


class Tables(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.plain = nn.Embedding(9, 3, sparse=True), nn.Parameter(fw.randn(9, 3))

    def forward(self, rows, tied, skips):
        y = F.embedding(rows, self.plain, sparse=True)
        y = y if skips else y + self.table(rows)
        return y @ self.table.weight.T if tied else y


def check_sparse_gradients(rank, size):
    def loss(model, k, step):
        rows = (batch(k, step, 2 + k) * 9).long() % 9
        return model(rows, (k, step) == (0, 2), (k, step) == (1, 1)).square().mean()

    for parts in (1, 2):
        model = agree(rank, size, Tables, loss, parts=parts)
        assert model._averager.buckets == []  # no whole table is sent


def check_buckets_leave_before_the_backward_pass_ends(rank, size):
    model, events = DistributedDataParallel(mlp(), bucket_cap_mb=1e-5), []
    regression(model, rank, 0).backward()
    start = model._averager.channel.start
    model._averager.channel.start = lambda *args: events.append("sent") or start(*args)
    model.module[0].register_forward_hook(
        lambda layer, x, y: y.register_hook(lambda grad: events.append("first layer")) and None
    )
    regression(model, rank, 0).backward()
    assert events.index("first layer") >= 2


class Reentrant(fw.autograd.Function):
    @staticmethod
    def forward(ctx, x, layer):
        ctx.x, ctx.layer = x.detach().requires_grad_(), layer
        return layer(x)

    @staticmethod
    def backward(ctx, grad):
        with fw.enable_grad():
            ctx.layer(ctx.x).backward(grad)
        return ctx.x.grad, None


@dataclasses.dataclass
class Result:
    value: fw.Tensor


class Awkward(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.layer = nn.Linear(3, 3), nn.Linear(3, 3)

    def forward(self, x):
        return Result(self.layer(Reentrant.apply(checkpoint(self.first, x), self.layer)))


def check_passes_within_passes_and_penalties(rank, size):
    def nested(model, k, step):
        return model(batch(k, step, 4, 3)).value.square().mean()

    def penalized(model, k, step):
        x, decay = batch(k, step, 4, 3).requires_grad_(), next(model.parameters()).square().sum()
        (slope,) = fw.autograd.grad(model(x).sum(), x, create_graph=True)
        return decay + slope.square().mean() + regression(model, k, step)

    agree(rank, size, Awkward, nested, bucket_cap_mb=0)
    agree(rank, size, mlp, penalized, bucket_cap_mb=0)


def check_each_of_two_backward_passes_is_averaged(rank, size):
    model = DistributedDataParallel(nn.Linear(1, 1, bias=False))
    for loss in [model(fw.full((1,), float(rank))) for _ in range(2)]:
        loss.backward()
    assert model.module.weight.grad.item() == pytest.approx(size - 1)


def check_buffers_follow_rank_0_at_the_next_forward_pass(rank, size):
    layer = nn.BatchNorm1d(2)
    layer.running_mean += rank
    layer._ddp_params_and_buffers_to_ignore = ["own", "bias"]
    layer.register_buffer("own", fw.tensor(rank))
    model = DistributedDataParallel(layer)
    assert layer.running_mean.tolist() == [0, 0]
    (model(fw.tensor([[0.0, 2], [2, 4]]) + rank).sum() * rank).backward()
    assert_close(layer.running_mean, (fw.tensor([1.0, 3]) + rank) / 10)
    with fw.no_grad():
        model.eval()(fw.ones(1, 2))
        if rank == 0:  # they are equal now, so there is nothing more to say
            copy.deepcopy(model)(fw.ones(1, 2))
            model(fw.ones(1, 2))
    assert_close(layer.running_mean, fw.tensor([0.1, 0.3]))
    assert (layer.own.item(), layer.bias.grad.tolist()) == (rank, [2 * rank] * 2)
    assert list(model.state_dict()) == [f"module.{name}" for name in layer.state_dict()]


def check_one_rank_may_try_a_model_without_buffers_alone(rank, size):
    model = DistributedDataParallel(nn.Linear(1, 1, bias=False))
    if rank == 0:
        model(fw.ones(1))
    dist.barrier()
    model(fw.full((1,), 2.0 * rank)).backward()
    assert (model.device.type, model.module.weight.grad.item()) == ("cpu", pytest.approx(size - 1))


def check_a_hook_that_is_added_late_runs_before_the_averaging(rank, size):
    model = DistributedDataParallel(nn.Linear(1, 1), bucket_cap_mb=0)
    loss = 10 * model(fw.ones(1))
    for param in model.parameters():
        param.register_post_accumulate_grad_hook(lambda p: p.grad.clamp_(max=rank))
    loss.backward()
    assert [p.grad.item() for p in model.parameters()] == pytest.approx([(size - 1) / 2] * 2)


def check_training_goes_on_after_a_backward_pass_has_failed(rank, size):
    def attempt(failing_layer):
        def plant(layer, x, y):
            y.register_hook(lambda grad: 1 / 0)

        with contextlib.ExitStack() as undo:
            if failing_layer is not None:
                undo.enter_context(model.module[failing_layer].register_forward_hook(plant))
            regression(model, rank, 0).backward()

    model = DistributedDataParallel(mlp(), bucket_cap_mb=0)
    attempt(None)
    expected = [p.grad.clone() for p in model.parameters()]
    for layer in (rank, 0 if rank == 1 else None):  # on all ranks, at different places; then on one
        with pytest.raises(ZeroDivisionError if layer is not None else RuntimeError):
            attempt(layer)
        model.zero_grad()
        attempt(None)
        assert_close([p.grad for p in model.parameters()], expected)
    assert not dist.channel._in_flight


def check_models_that_differ_are_refused(rank, size):
    odd = rank == size - 1
    for model, text in (
        (nn.Linear(2, 3 + odd), r"'weight' of float32 \[3, 2\] on cpu, but rank \d .*\[4, 2\]"),
        (nn.Linear(2, 2, bias=not odd), "parameter 'bias' .* nothing more"),
        (nn.Linear(2, 2).requires_grad_(not odd), "frozen parameter 'weight'"),
        (nn.Linear(2, 2, dtype=fw.float64 if odd else None), "'weight' of float64"),
    ):
        with pytest.raises(RuntimeError, match=text):
            DistributedDataParallel(model)


def check_a_device_that_the_module_is_not_on_is_refused(rank, size):
    for options in ({"device_ids": [0]}, {"output_device": 1}):
        with pytest.raises(ValueError, match=r"names cuda:\d, but the module is on cpu"):
            DistributedDataParallel(nn.Linear(1, 1), **options)


def check_a_summary_leaves_the_averaging_intact(rank, size):
    model = DistributedDataParallel(nn.Linear(2, 1))
    for _ in range(2):  # before the first step, and after it
        fw.summary(model, fw.ones(2))
        model.zero_grad()
        model(fw.ones(2) * rank).sum().backward()
        assert_close(model.module.weight.grad, fw.full((1, 2), (size - 1) / 2))


def check_a_loader_gives_each_rank_its_share(rank, size):
    dataset = list(range(4 * size))
    sampler = fw.utils.data.DistributedSampler(dataset)
    loader = fw.utils.data.DataLoader(dataset, 2, sampler=sampler, num_workers=1)
    dist.all_gather_object(shares := [], fw.cat(list(loader)).tolist())
    assert sorted(index for share in shares for index in share) == dataset


def check_gradients_flow_through_all_gather(rank, size):
    x = fw.tensor([rank + 1.0], requires_grad=True)
    gathered = fw.cat(differentiable.all_gather(x))
    (gathered.square().sum() * (rank + 1)).backward()
    assert gathered.tolist() == list(range(1, size + 1))
    assert x.grad.item() == (rank + 1) * size * (size + 1)


def check_what_a_trainer_asks_for(rank, size):
    assert dist.Backend.default_device_backend_map["cpu"] == dist.Backend.GLOO == "gloo"
    model = nn.BatchNorm1d(1)
    for tensor in model.state_dict().values():
        tensor.fill_(rank)
    sync_module_states(model, None, 1, 0, {"bias"})
    assert [x.item() for x in model.state_dict().values()] == [0, rank, 0, 0, 0]
    wrapped = DistributedDataParallel(model, static_graph=True)
    assert (wrapped.static_graph, wrapped._get_ddp_logging_data()) == (True, {})


if __name__ == "__main__":
    run_checks(globals())
