import gzip
import json
from xml.etree import ElementTree

import pytest

import minifw
from minifw import nn
from minifw.autograd.grad_mode import thread
from minifw.backends import native
from minifw.profiler import ProfilerActivity, profile, record_function, schedule


def train(device="cpu", steps=2, warm_up=False):
    model = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.LayerNorm(8)).to(device)
    optimizer = minifw.optim.Adam(model.parameters())
    x = minifw.randn(4, 8).to(device)
    if warm_up:
        model(x).sum().backward()
        optimizer.step()
    with profile(activities=[ProfilerActivity.CPU], record_shapes=True) as recorded:
        for _ in range(steps):
            with record_function("step"):
                model(x).sum().backward()
                optimizer.step()
    return recorded


def by_name(recorded):
    return {(item.key, item.phase): item for item in recorded.key_averages()}


def test_each_op_is_counted_in_both_passes_with_its_kernel_set(kernel_set):
    found = by_name(train())
    for key in [("tanh", "forward"), ("tanh", "backward"), ("Adam.step", "update")]:
        assert (found[key].count, found[key].kernels) == (2, kernel_set)
    assert found["step", ""].kernels == ""
    # Without its kernel, a fused op appears as its parts.
    assert (("layer_norm", "forward") in found) == (kernel_set == "native")


@pytest.mark.cuda
def test_the_gpus_kernels_are_named():
    found = by_name(train("cuda", warm_up=True))  # the first step makes counters on the CPU
    assert found["tanh", "backward"].kernels == found["Adam.step", "update"].kernels == "cuda"


def test_self_times_add_up_to_the_outer_blocks():
    recorded = train()
    total = sum(item.self_cpu_time_total for item in recorded.key_averages())
    assert total == pytest.approx(by_name(recorded)["step", ""].cpu_time_total)


def test_the_table_can_be_sorted_cut_and_grouped():
    averages = train().key_averages(group_by_input_shape=True)
    assert "tanh [[4, 8]]" in averages.table(sort_by="cuda_time_total")
    lines = averages.table(sort_by="cpu_time_total", row_limit=2).splitlines()
    assert (len(lines), lines[2].split()[0]) == (6, "step")
    assert lines[-1].endswith(f"{len(averages) - 2} more rows")
    with pytest.raises(ValueError, match="not 'self_cpu_memory_usage'"):
        averages.table(sort_by="self_cpu_memory_usage")


def test_the_chrome_trace_nests_ops_within_blocks(tmp_path):
    train(steps=1).export_chrome_trace(tmp_path / "trace.json")
    step, *ops = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert (step["name"], step["ph"]) == ("step", "X")
    assert {op["cat"] for op in ops} == {"forward", "backward", "update"}
    assert all(step["ts"] <= op["ts"] <= step["ts"] + step["dur"] - op["dur"] for op in ops)


def test_names_are_escaped():
    @record_function("<i>&")
    def work():
        return minifw.ones(1) + 1

    with profile() as recorded:
        work(), work()
    page = ElementTree.fromstring(f"<div>{recorded._repr_html_()}</div>")
    assert "<i>&" in [cell.text for cell in page.iter("td")]
    assert by_name(recorded)["<i>&", ""].count == 2


def test_it_leaves_nothing_behind_even_after_an_error():
    kernels = dict(native.kernels)
    with pytest.raises(RuntimeError, match="broadcast"), profile() as recorded:
        minifw.ones(2) + minifw.ones(3)
    minifw.ones(2).exp()
    assert list(by_name(recorded)) == [("ones", "forward"), ("add", "forward")]
    assert (native.kernels, thread.modes) == (kernels, ())


def test_it_works_beside_anomaly_detection():
    with minifw.autograd.detect_anomaly():
        assert by_name(train())["tanh", "backward"].count == 2
        assert minifw.is_anomaly_enabled()


def test_the_work_between_the_nodes_has_rows(kernel_set):
    table = nn.Embedding(9, 4)
    loss = table(minifw.tensor([1, 1, 2])).sum()
    with profile() as recorded:
        loss.backward()
        minifw.optim.LBFGS(table.parameters(), max_iter=1).step(lambda: loss)
    found = by_name(recorded)
    assert found["scatter_add", "backward"].kernels == kernel_set
    assert found["accumulate_grad", "backward"].count == found["LBFGS.step", "update"].count == 1


def test_profiles_may_overlap(kernel_set):
    kernels, first, second = dict(native.kernels), profile(), profile()
    for switch in (first.start, second.start, first.stop):
        switch()
        minifw.ones(9).exp()
    assert second.key_averages().elapsed > by_name(second)["exp", "forward"].cpu_time_total
    second.stop()
    for recorded in (first, second):
        found = by_name(recorded)["exp", "forward"]
        assert (found.count, found.kernels) == (2, kernel_set)
    assert native.kernels == kernels


@pytest.mark.parametrize(("accumulates", "counts"), [(False, [7, 15]), (True, [7, 22])])
def test_a_schedule_picks_the_steps(accumulates, counts):
    seen = []
    with profile(
        schedule=schedule(skip_first=1, wait=1, warmup=1, active=2, repeat=2),
        on_trace_ready=lambda ready: seen.append(by_name(ready)["exp", "forward"].count),
        acc_events=accumulates,
    ) as recorded:
        for step in range(14):
            for _ in range(step):
                minifw.ones(1).exp()
            recorded.step()
    assert seen == counts
    assert not thread.modes


@pytest.mark.parametrize("wait", [0, 2])
@pytest.mark.parametrize("repeat", [0, 2])
def test_a_schedule_is_pytorchs(torch, wait, repeat):
    options = {"wait": wait, "warmup": 1, "active": 3, "repeat": repeat, "skip_first": wait}
    ours, theirs = schedule(**options), torch.profiler.schedule(**options)
    assert [ours(k).name for k in range(30)] == [theirs(k).name for k in range(30)]


def test_pytorchs_other_spellings(tmp_path):
    with pytest.warns(UserWarning, match="no memory"):
        recorded = minifw.autograd.profiler.profile(profile_memory=True, use_cuda=False)
    with recorded, minifw.autograd.profiler.record_function("block", "arguments"):
        pass
    assert "block" in recorded.key_averages(group_by_stack_n=5).table(max_name_column_width=9)
    recorded.export_chrome_trace(tmp_path / "trace.json.gz")
    assert b'"block"' in gzip.decompress((tmp_path / "trace.json.gz").read_bytes())


def test_starting_twice_or_stopping_first_is_refused():
    with pytest.raises(RuntimeError, match="has not been started"):
        profile().stop()
    with profile() as recorded, pytest.raises(RuntimeError, match="started already"):
        recorded.start()
