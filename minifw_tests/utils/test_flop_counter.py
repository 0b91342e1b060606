"""Counting FLOPs."""

import importlib
import threading

import pytest

import minifw
from minifw import nn
from minifw.utils.flop_counter import FlopCounterMode

MODELS = {
    "nested": (
        lambda nn: nn.Sequential(nn.Linear(4, 5), nn.Sequential(nn.Linear(5, 6))),
        (2, 3, 4),
    ),
    "conv1d": (lambda nn: nn.Conv1d(4, 6, 3, stride=2, padding=1), (2, 4, 9)),
    "grouped": (lambda nn: nn.Conv2d(4, 6, (3, 2), groups=2, dilation=2), (2, 4, 7, 6)),
    "conv3d": (lambda nn: nn.Conv3d(2, 3, 2), (1, 2, 3, 4, 5)),
    "transposed": (lambda nn: nn.ConvTranspose2d(4, 6, 3, 2, groups=2), (2, 4, 5, 5)),
    "transformer": (lambda nn: nn.TransformerEncoderLayer(8, 2, 16), (5, 3, 8)),
    "gru": (lambda nn: nn.GRU(4, 5), (3, 2, 4)),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("backward", [False, True])
def test_each_modules_count_is_pytorchs(torch, name, backward):
    def counts(framework):
        build, shape = MODELS[name]
        model, x = build(framework.nn), framework.ones(shape, requires_grad=True)
        module = importlib.import_module(f"{framework.__name__}.utils.flop_counter")
        with module.FlopCounterMode(display=False) as counter:
            y = model(x * 2)
            if backward:
                y[0].sum().backward()
        return {path: sum(ops.values()) for path, ops in counter.get_flop_counts().items()}

    # Attention calls its `out_proj` as a module, which gives minifw one more entry.
    assert counts(minifw).items() >= counts(torch).items()


def test_attention_is_two_products_and_twice_that_backward(device):
    q = minifw.ones(2, 3, 5, 8, requires_grad=True, device=device)
    with FlopCounterMode(display=False) as counter:
        y = nn.functional.scaled_dot_product_attention(q, q, q, is_causal=True)
        assert counter.get_total_flops() == 2 * (2 * 2 * 3 * 5 * 5 * 8)
        y.sum().backward()
    assert counter.get_total_flops() == 6 * (2 * 2 * 3 * 5 * 5 * 8)


def test_the_table_goes_down_to_a_depth_and_each_block_starts_anew(capsys):
    model, counter = MODELS["nested"][0](nn), FlopCounterMode()
    for _ in range(2):
        with counter:
            model(minifw.ones(100, 4))
    shown = capsys.readouterr().out
    assert "Sequential.1  " in shown
    assert "Sequential.1.0" not in shown
    assert "10,000 FLOP in all" in shown
    assert "Sequential.1.0" in counter.get_table(3)


def test_errors_and_other_threads_leave_the_paths_alone():
    model = nn.Sequential(nn.Linear(2, 2))
    with FlopCounterMode(model, display=False) as counter:
        with pytest.raises(RuntimeError):
            model(minifw.ones(3))
        other = threading.Thread(target=model, args=(minifw.ones(2),))
        other.start()
        other.join()
        model[0](minifw.ones(2))
    assert counter.get_flop_counts() == {"Global": {"addmm": 8}, "Sequential.0": {"addmm": 8}}
    assert not any(nn.hooks.everywhere.values())


def test_a_custom_mapping_is_refused():
    with pytest.raises(NotImplementedError, match="custom_mapping"):
        FlopCounterMode(custom_mapping={"mm": len})
