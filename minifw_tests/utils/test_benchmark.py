"""Timing statements. A clock that only the statement moves makes the results exact."""

import pickle
import re

import pytest

import minifw
from minifw.utils.benchmark import Compare, Measurement, TaskSpec, Timer


def ticking(*durations):
    """A timer whose statement takes those seconds in turn."""
    runs = []
    return Timer(
        "runs.append(durations[len(runs) % len(durations)])",
        timer=lambda: sum(runs),
        globals={"runs": runs, "durations": durations},
    )


def measured(*times, **names):
    return Measurement(1, list(times), TaskSpec("f()", "pass", **names))


def test_a_statement_sees_torch_its_setup_and_its_threads(device):
    before, seen = minifw.get_num_threads(), []
    stmt = """
        x + 1
        seen.append(torch.get_num_threads())
    """
    setup = f"x = torch.ones(3, device='{device}')"
    result = Timer(stmt, setup, globals={"seen": seen}, label="add", num_threads=3).timeit(5)
    assert (seen, result.number_per_run, result.label) == ([3] * 7, 5, "add")
    with pytest.raises(ZeroDivisionError):
        Timer("1 / 0", num_threads=3).timeit(1)
    assert minifw.get_num_threads() == before


def test_blocks_are_timed_for_as_long_as_asked():
    calls = []
    result = ticking(0.25).blocked_autorange(lambda *call: calls.append(call), min_run_time=1)
    assert (result.times, calls) == ([0.25] * 4, [(1, 0.25)] * 4)
    assert Timer().blocked_autorange(min_run_time=0.01).number_per_run > 100


def test_adaptive_timing_stops_when_steady_or_out_of_time():
    assert len(ticking(0.25).adaptive_autorange().times) == 4
    noisy = ticking(0.25, 0.75).adaptive_autorange(max_run_time=5)
    assert 5 < sum(noisy.raw_times) < 6
    assert "scatter" in repr(noisy)


def test_the_statistics_are_pytorchs(torch):
    from torch.utils import benchmark

    times = [1.2345e-3, 1.3e-3, 1.25e-3, 1.26e-3, 1.27e-3]
    ours = pickle.loads(pickle.dumps(Measurement(10, times, TaskSpec("f()", "", label="a"))))
    theirs = benchmark.Measurement(10, times, benchmark.TaskSpec("f()", "", label="a"))
    for name in ("mean", "median", "iqr", "times", "significant_figures", "has_warnings", "title"):
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name)), name


def test_a_comparison(capsys):
    table = Compare(
        [
            measured(1.21e-3, label="sum", sub_label="small", description="a"),
            measured(1.27e-3, label="sum", sub_label="small", description="a"),
            measured(4e-3, label="sum", sub_label="small", description="b"),
            measured(9e-3, label="sum", sub_label="large", description="b", env="v2"),
        ]
    )
    table.print()
    assert capsys.readouterr().out.splitlines() == [
        "sum         Threads    a    b",
        "-----------------------------",
        "small             1  1.2  4.0",
        "large (v2)        1       9.0",
        "-----------------------------",
        "Times are in ms.",
    ]
    table.trim_significant_figures()
    table.colorize()
    assert re.findall(r"\[(3\d)m *([\d.]+)", str(table)) == [
        ("32", "1.2"),
        ("32", "4"),
        ("31", "9"),
    ]
    table.colorize(rowwise=True)
    assert re.findall(r"\[(3\d)m", str(table)) == ["32", "31", "32"]


@pytest.mark.parametrize(
    "call",
    [
        lambda: Timer(print),
        lambda: Timer(language="c++"),
        lambda: Timer().timeit(0),
        lambda: Compare([1.0]),
    ],
)
def test_bad_arguments(call):
    with pytest.raises(ValueError):
        call()
