"""Averaging weights."""

import pytest

import minifw
from minifw.testing import assert_close
from minifw_tests.comparing import assert_agree

WAYS = {
    "default": lambda swa: {},
    "even": lambda swa: {"avg_fn": swa.get_swa_avg_fn(), "use_buffers": True},
    "even, in lists": lambda swa: {"multi_avg_fn": swa.get_swa_multi_avg_fn()},
    "exponential": lambda swa: {"avg_fn": swa.get_ema_avg_fn(0.75)},
    "exponential, in lists": lambda swa: {
        "multi_avg_fn": swa.get_ema_multi_avg_fn(0.75),
        "use_buffers": True,
    },
}


def averaged(fw, way, device=None):
    swa, batches = fw.optim.swa_utils, fw.rand(4, 5, 2)
    model = fw.nn.Sequential(fw.nn.Linear(2, 3), fw.nn.BatchNorm1d(3))
    average = swa.AveragedModel(model, device, **WAYS[way](swa)).eval()
    optimizer = fw.optim.SGD(model.parameters(), 0.1)
    for batch in batches:
        model(batch)[0].sum().backward()
        optimizer.step()
        average.update_parameters(model)
    before = {name: value.clone() for name, value in average.state_dict().items()}
    swa.update_bn([(batch, None) for batch in batches], average, device)
    assert (average.training, average.module[1].momentum) == (False, 0.1)
    return before, average.state_dict(), average(batches[0].to(device or "cpu"))


@pytest.mark.parametrize("way", WAYS)
def test_averages_and_fresh_statistics_are_pytorchs(torch, way):
    assert_agree(torch, lambda fw: averaged(fw, way), 1e-4)


@pytest.mark.cuda
def test_the_average_may_be_on_a_gpu():
    expected = averaged(minifw, "even")
    minifw.manual_seed(0)
    assert_close(averaged(minifw, "even", "cuda"), expected, check_device=False, atol=1e-4, rtol=0)


@pytest.mark.parametrize("settings", [(4, "cos"), (3, "linear"), (0, "cos")])
def test_the_rates_are_pytorchs(torch, settings):
    def rates(fw):
        optimizer = fw.optim.SGD([fw.zeros(1)], 1)
        scheduler, found = fw.optim.swa_utils.SWALR(optimizer, 0.1, *settings), []
        for _ in range(7):
            found += scheduler.get_last_lr()
            optimizer.step(), scheduler.step()
        return found

    assert rates(minifw) == pytest.approx(rates(torch))


def test_bad_settings_are_refused():
    swa = minifw.optim.swa_utils
    with pytest.raises(ValueError, match="decay in"):
        swa.get_ema_multi_avg_fn(2)
    with pytest.raises(ValueError, match="'step'"):
        swa.SWALR(minifw.optim.SGD([minifw.zeros(1)]), 0.1, anneal_strategy="step")
