"""TF32, cuDNN and events."""

import pytest

import minifw as fw
from minifw.backends import precision
from minifw.backends.cuda import runtime
from minifw.nn import functional as F
from minifw_tests.cuda.checking import check
from minifw_tests.processes import output_of

pytestmark = pytest.mark.cuda

ODD = 1 + 2**-13  # TF32 takes it for 1


def rounds(function, *shapes):
    """Whether a sum of products of ODD and 1 comes out as if of ones."""
    first, second = fw.full(shapes[0], ODD, device="cuda"), fw.ones(shapes[1], device="cuda")
    return function(first, second).flatten()[0].item() % 1 == 0


def test_products_follow_the_switch_for_matmul(watch):
    assert not rounds(fw.mm, (64, 64), (64, 64))
    fw.set_float32_matmul_precision("high")
    assert rounds(fw.mm, (64, 64), (64, 64))
    assert not rounds(F.conv2d, (1, 64, 8, 8), (64, 64, 1, 1))


def test_convolution_follows_the_switch_for_cudnn(watch, convolver):
    assert not rounds(F.conv2d, (1, 64, 8, 8), (64, 64, 1, 1))
    fw.backends.cudnn.allow_tf32 = True
    assert rounds(F.conv2d, (1, 64, 8, 8), (64, 64, 1, 1))
    assert not rounds(fw.mm, (64, 64), (64, 64))


def test_integers_and_gradcheck_never_use_tf32(convolver):
    precision.conv.allow_tf32 = True
    x, weight = fw.full((1, 2, 3, 3), 32767).short(), fw.full((2, 2, 1, 1), 3).short()
    assert F.conv2d_relu(x.cuda(), weight.cuda()).tolist() == F.conv2d_relu(x, weight).tolist()
    x, weight = (fw.randn(2, 2, 3, 3, device="cuda", requires_grad=True) for _ in range(2))
    assert fw.autograd.gradcheck(F.conv2d, (x, weight))


def test_cudnn_is_off_until_it_is_asked_for(monkeypatch):
    code = "import minifw; print(minifw.backends.cuda.runtime.choices.cudnn)"
    monkeypatch.delenv("MINIFW_CUDNN", raising=False)
    assert output_of("-c", code) == "False\n"
    monkeypatch.setenv("MINIFW_CUDNN", "1")
    assert output_of("-c", code) == "True\n"


def test_cudnn_plans_each_layout_once_and_can_be_turned_off(watch, cudnn):
    from minifw_tests.cuda_on_host.cudnn import plans_built

    runtime.part("graphs")._plan.cache_clear()
    plans_built.clear()
    x, weight = (fw.randn(2, 2, 3, 3, device="cuda", requires_grad=True) for _ in range(2))
    with watch() as activity:
        for _ in range(3):
            F.conv2d(x, weight).sum().backward()
        with fw.backends.cudnn.flags(enabled=False):
            F.conv2d(x, weight).sum().backward()
    assert sorted(plans_built) == ["conv_dgrad", "conv_fprop", "conv_wgrad"]
    assert activity.launches.count("cudnn_conv_fprop") == 3
    assert fw.backends.cudnn.is_available()
    assert fw.backends.cudnn.version() == 91900


def test_cudnn_keeps_to_the_terms_of_the_definition(watch, cudnn):
    from minifw_tests.cuda_on_host.cudnn import plans_run

    F.conv2d(*fw.ones(2, 1, 1, 3, 3, device="cuda"))
    assert plans_run[-1][0] >= {"FFT", "REDUCED_PRECISION_REDUCTION", "WINOGRAD"}


def test_the_block_of_cudnn_switches_obeys_fp32_precision():
    with fw.backends.cudnn.flags(allow_tf32=False, fp32_precision="tf32"):
        assert fw.backends.cudnn.fp32_precision == fw.backends.cudnn.conv.fp32_precision == "tf32"
    with pytest.raises(RuntimeError, match="'fp8'"), fw.backends.cudnn.flags(fp32_precision="fp8"):
        pass


def test_cudnn_gets_aligned_memory(cudnn):
    check(lambda x, w: F.conv2d(x[1:].view(1, 2, 3, 3), w), fw.randn(19), fw.randn(2, 2, 2, 2))


@pytest.mark.parametrize(("width", "served"), [(8, True), (12, False), (136, False)])
def test_attention_without_a_cudnn_plan_falls_to_the_fused_kernel(watch, cudnn, width, served):
    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v).mul_(2)

    with watch() as activity:
        check(attend, *fw.randn(3, 1, 2, 3, width), dtype=fw.bfloat16, slack=2)
    assert ("cudnn_sdpa_backward" in activity.launches) == served
    assert ("minifw_scores_gradient" in activity.launches) != served


def test_events_time_the_work_between_them():
    start, end, untimed = fw.cuda.Event(True), fw.cuda.Event(enable_timing=True), fw.cuda.Event()
    assert start.query()
    with pytest.raises(ValueError, match="record"):
        start.elapsed_time(end)
    start.record()
    fw.ones(1000, device="cuda").exp()
    end.record()
    untimed.record()
    end.synchronize()
    assert end.query()
    assert start.elapsed_time(end) > 0
    with pytest.raises(ValueError, match="enable_timing"):
        start.elapsed_time(untimed)
