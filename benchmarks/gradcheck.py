"""Compares minifw's gradcheck with PyTorch's, both with their defaults, on the suite's cases.

Run from the repository's root: python -m benchmarks.gradcheck
"""

import time
import warnings
from types import ModuleType
from typing import Any

import torch

import minifw
from minifw_tests.testing.gradients import cases


def passes(framework: ModuleType, case: Any) -> bool:
    """Whether gradcheck accepts the case. The case must run, but any error in the check is a no."""
    function, inputs = case(framework)
    function(*inputs)
    try:
        return bool(framework.autograd.gradcheck(function, tuple(inputs)))
    except Exception:
        return False


def compare(framework: ModuleType) -> None:
    missed = [name for name, case in cases.WRONG.items() if passes(framework, case)]
    refused = [name for name, case in cases.AWKWARD.items() if not passes(framework, case)]
    print(f"{framework.__name__} {framework.__version__}")
    for verdict, names, total in (
        ("wrong rules passed", missed, len(cases.WRONG)),
        ("correct functions refused", refused, len(cases.AWKWARD)),
    ):
        print(f"  {verdict}: {len(names)} of {total}", *names, sep="\n    ")


def seconds(check: Any, *args: Any, repeats: int = 3, **options: Any) -> float:
    """The least processor time of several runs, which other load disturbs less than the clock."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        check(*args, **options)
        times.append(time.process_time() - start)
    return min(times)


def time_large_inputs(count: int = 100_000) -> None:
    print(f"processor seconds for {count:,} elements")
    for op, dtype in (("sin", "float64"), ("relu", "float64"), ("tanh", "float32")):
        x = cases.draw(minifw, count, dtype=dtype)
        taken = seconds(minifw.autograd.gradcheck, getattr(minifw, op), x)
        print(f"  minifw, {op} in {dtype}: {taken:.2f}")
    planted = cases.custom(
        minifw, cases.sine, lambda g, x: cases.times_at(g * x.cos(), 1234, 1.0001)
    )
    taken = seconds(minifw.autograd.gradcheck_report, planted, cases.draw(minifw, count), repeats=2)
    print(f"  minifw, locating one element that is off by 0.01%: {taken:.2f}")
    # PyTorch's default mode would build a Jacobian of count**2 entries.
    taken = seconds(torch.autograd.gradcheck, torch.sin, cases.draw(torch, count), fast_mode=True)
    print(f"  torch with fast_mode=True, sin in float64: {taken:.3f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # PyTorch warns of every input that is not float64
    compare(minifw)
    compare(torch)
    time_large_inputs()
