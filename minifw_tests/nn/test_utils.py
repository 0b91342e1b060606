"""`nn.init`, `nn.utils` and `utils.checkpoint`."""

import tracemalloc
import warnings

import pytest

import minifw as fw
from minifw import nn
from minifw.testing import assert_close
from minifw.utils.checkpoint import checkpoint, checkpoint_sequential
from minifw_tests.comparing import assert_agree


@pytest.mark.parametrize(
    ("name", "shape", "args"),
    [
        *((name, (6, 4, 3), ()) for name in ("xavier_uniform_", "xavier_normal_", "dirac_")),
        ("kaiming_normal_", (6, 5), (0.1, "fan_out")),
        ("trunc_normal_", (6, 5), (0.5, 0.7, -1, 1)),
        ("trunc_normal_", (40,), (0, 0.02)),
        ("trunc_normal_", (40,), (0, 1, 0.9, 1.3)),
        ("orthogonal_", (3, 2, 4), (2,)),
        ("orthogonal_", (7, 3), ()),
        ("eye_", (3, 5), ()),
        ("dirac_", (6, 2, 3, 3), (2,)),
    ],
)
def test_initial_values_match_pytorch(torch, name, shape, args):
    assert_agree(torch, lambda fw: getattr(fw.nn.init, name)(fw.empty(shape), *args), 1e-5)


@pytest.mark.parametrize("norm_type", [1, 2, float("inf")])
def test_clipping_matches_pytorch(torch, norm_type):
    def program(fw):
        layer, utils = fw.nn.Linear(3, 2), fw.nn.utils
        layer(fw.randn(4, 3)).square().sum().backward()
        norms = [
            utils.clip_grad_norm_(layer.parameters(), limit, norm_type) for limit in (99, 1, 1)
        ]
        utils.clip_grad_value_(layer.weight, 0.1)
        return [*norms, utils.parameters_to_vector(p.grad for p in layer.parameters())]

    assert_agree(torch, program, 1e-5)


def test_clipping_counts_a_repeated_sparse_row_once():
    table = nn.Embedding(5, 1, sparse=True)
    table(fw.tensor([2, 2, 2, 4, 4, 4, 4])).sum().backward()
    assert nn.utils.clip_grad_norm_(table.parameters(), 1.0).item() == 5
    assert_close(table.weight.grad.to_dense().flatten(), fw.tensor([0, 0, 0.6, 0, 0.8]))


def test_parameters_go_to_a_vector_and_back():
    layer = nn.Linear(2, 1)
    nn.utils.vector_to_parameters(fw.arange(3.0), layer.parameters())
    assert (layer.bias.item(), nn.utils.parameters_to_vector(layer.parameters()).tolist()) == (
        2,
        [0, 1, 2],
    )


@pytest.mark.filterwarnings("ignore:.*weight_norm:FutureWarning")
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("weight_norm", {}),
        ("weight_norm", {"dim": None}),
        ("weight_norm", {"dim": 1}),
        ("spectral_norm", {}),
    ],
)
def test_normalised_weights_match_pytorch(torch, kind, options):
    def program(fw):
        layer = getattr(fw.nn.utils, kind)(fw.nn.ConvTranspose1d(2, 3, 2), **options)
        optimizer, x = fw.optim.SGD(layer.parameters(), 0.1), fw.randn(4, 2, 5)
        for _ in range(5):
            optimizer.zero_grad()
            (layer(x).square().mean() + layer(-x).mean()).backward()
            optimizer.step()
        state = {key: value.clone() for key, value in layer.state_dict().items()}
        return [list(state), state, getattr(fw.nn.utils, f"remove_{kind}")(layer).state_dict()]

    assert_agree(torch, program, 1e-5)


@pytest.mark.parametrize("name", ["GRU", "LSTM"])
@pytest.mark.parametrize("batch_first", [True, False])
def test_packed_sequences_match_pytorch(torch, name, batch_first):
    def program(fw):
        rnn, layer = fw.nn.utils.rnn, getattr(fw.nn, name)(3, 2, 2, bidirectional=True)
        sequences = [fw.randn(length, 3, requires_grad=True) for length in (2, 5, 1, 3)]
        padded = rnn.pad_sequence(sequences, batch_first, 9.0)
        packed = rnn.pack_padded_sequence(padded, [2, 5, 1, 3], batch_first, enforce_sorted=False)
        start = fw.randn(4, 4, 2)
        output, state = layer(packed, (start, start) if name == "LSTM" else start)
        result = rnn.pad_packed_sequence(output, batch_first, -1.0, 6)
        (result[0].square().sum() + state[0].sum()).backward()
        return [padded, packed, result, state, [x.grad for x in sequences]]

    assert_agree(torch, program, 1e-5)


def test_a_packed_batch_gives_what_each_sequence_gives_alone():
    layer, sequences = nn.LSTM(3, 2, bidirectional=True), [fw.randn(n, 3) for n in (2, 4, 1)]
    output, _ = layer(nn.utils.rnn.pack_sequence(sequences, enforce_sorted=False))
    assert_close(nn.utils.rnn.unpack_sequence(output), [layer(x)[0] for x in sequences])
    with pytest.raises(RuntimeError, match="sorted"):
        nn.utils.rnn.pack_sequence(sequences)


def test_a_checkpoint_gives_the_same_derivatives_and_random_numbers():
    model = nn.Sequential(nn.Linear(4, 4), nn.Dropout(), nn.Tanh(), nn.Linear(4, 4), nn.SiLU())
    x, results = fw.randn(3, 4), []
    for run in (
        model,
        lambda x: checkpoint(model, x),
        lambda x: checkpoint_sequential(model, 2, x),
    ):
        fw.manual_seed(1)
        first = fw.autograd.grad(run(x).sum(), model.parameters(), create_graph=True)
        second = fw.autograd.grad(sum(grad.square().sum() for grad in first), model.parameters())
        results.append([first, second, fw.rand(2)])
    assert_close(results[1:], results[:1] * 2)


def test_a_checkpoint_keeps_no_activations():
    def held(run):
        tracemalloc.start()
        loss = run(nn.Sequential(*[nn.Tanh()] * 10), fw.ones(100_000, requires_grad=True)).sum()
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        loss.backward()
        return size

    assert held(checkpoint) < held(lambda model, x: model(x)) / 5


def test_a_checkpoint_notices_a_changed_input():
    x = fw.ones(2, requires_grad=True).clone()
    y = checkpoint(lambda x: (x + 1).exp(), x)
    x += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@pytest.mark.parametrize(
    ("kind", "args", "rank"),
    [
        ("Linear", (4, 6), 1),
        ("Conv2d", (4, 6, 2), 2),
        ("ConvTranspose2d", (4, 6, 2, 1, 0, 0, 2), 2),
    ],
)
@pytest.mark.parametrize("plain", [False, True])
def test_a_fused_layer_does_the_work_of_both(kind, args, rank, plain):
    layer = getattr(nn, kind)(*args, bias=not plain)
    norm = getattr(nn, f"BatchNorm{rank}d")(6, affine=not plain)
    x = fw.randn(5, 4, *[3, 3] * (rank - 1))
    for tensor in (*norm.parameters(), norm.running_mean, norm.running_var):
        nn.init.uniform_(tensor, 0.5, 2)
    fuse = nn.utils.fuse_linear_bn_eval if rank == 1 else nn.utils.fuse_conv_bn_eval
    with pytest.raises(AssertionError, match="evaluation mode"):
        fuse(layer, norm)
    fused = fuse(layer.eval(), norm.eval(), *[True] * ("Transpose" in kind))
    assert_close(fused(x), norm(layer(x)))


def test_fused_weights_clipping_in_two_steps_and_sparse_starts_match_pytorch(torch):
    def program(fw):
        utils, layer = fw.nn.utils, fw.nn.Linear(3, 5)
        layer(fw.rand(3)).sum().backward()
        total = utils.get_total_norm([p.grad for p in layer.parameters()], 3)
        utils.clip_grads_with_norm_(layer.parameters(), 0.5, total)
        fused = utils.fuse_linear_bn_weights(
            layer.weight, None, *fw.rand(2, 5), 0.1, *fw.rand(2, 5)
        )
        sparse = fw.nn.init.sparse_(fw.empty(5, 3), 0.3)
        return total, layer.weight.grad, fused, [p.requires_grad for p in fused], sparse

    assert_agree(torch, program, 1e-6)


def test_skip_init_leaves_the_random_stream_alone():
    class Drawing(nn.Linear):
        def reset_parameters(self):
            self.noise = fw.rand(3)
            nn.init.trunc_normal_(self.weight.detach().zero_())

    state = fw.get_rng_state()
    layer = nn.utils.skip_init(Drawing, 2, 3, dtype=fw.float64)
    assert (layer.weight.dtype, layer.weight.is_cpu) == (fw.float64, True)
    assert fw.get_rng_state().equal(state)
    assert Drawing(2, 3).weight.all()


def test_only_the_convolutions_of_that_rank_change_their_format():
    model = nn.Sequential(nn.Conv2d(2, 3, 2), nn.Conv3d(2, 3, 2))
    nn.utils.convert_conv2d_weight_memory_format(model, fw.channels_last)
    nn.utils.convert_conv3d_weight_memory_format(model, fw.channels_last_3d)
    assert [layer.weight.stride(1) for layer in model] == [1, 1]
    model.to(memory_format=fw.contiguous_format).to(memory_format=fw.channels_last_3d)
    assert [layer.weight.stride(1) for layer in model] == [4, 1]


@pytest.mark.filterwarnings("ignore:Complex modules")
def test_which_casts_reach_complex_tensors(torch):
    def program(fw):
        model = fw.nn.Sequential(fw.nn.Linear(1, 1, dtype=fw.complex64), fw.nn.BatchNorm1d(1))
        casts = model.double, lambda: model.to(fw.complex128), model.half
        return [
            [str(x.dtype).split(".")[1] for x in cast().state_dict().values()] for cast in casts
        ]

    assert_agree(torch, program)


def test_a_complex_orthogonal_start_is_unitary():
    q = nn.init.orthogonal_(fw.empty(2, 3, dtype=fw.complex64))
    assert q.imag.all()
    assert (q @ q.mH - fw.eye(2)).abs().max() < 1e-6


def test_clipping_by_its_older_name():
    weight = nn.Parameter(fw.zeros(2))
    weight.grad = fw.tensor([3.0, 4.0])
    with warnings.catch_warnings(action="ignore"):
        assert nn.utils.clip_grad_norm([weight], 1) == 5
    assert_close(weight.grad, fw.tensor([0.6, 0.8]))
