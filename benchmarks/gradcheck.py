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


def small_cases(fw: Any, rows: int, columns: int) -> dict[str, tuple[Any, tuple[Any, ...]]]:
    x, other = cases.draw(fw, rows, columns), cases.draw(fw, columns, rows, seed=1)
    fw.manual_seed(0)
    model = fw.nn.Sequential(fw.nn.Linear(columns, 2), fw.nn.Tanh()).double()
    return {
        "sin": (fw.sin, (x,)),
        "relu": (fw.relu, (x,)),
        "product": (lambda a, b: a * b.T, (x, other)),
        "matmul": (fw.matmul, (x, other)),
        "layer_norm": (lambda a: fw.nn.functional.layer_norm(a, [columns]), (x,)),
        "Function": (cases.custom(fw, cases.sine, lambda g, a: g * a.cos()), (x,)),
        "Module": (lambda a, *_: model(a), (x, *model.parameters())),
    }


def time_small_inputs() -> None:
    print("processor milliseconds in float64: minifw / torch")
    for shape in (1, 4), (4, 4), (4, 8), (8, 8):
        ours, theirs = small_cases(minifw, *shape), small_cases(torch, *shape)
        for name in ours:
            checks = (
                (minifw.autograd.gradcheck, *ours[name]),
                (torch.autograd.gradcheck, *theirs[name]),
            )
            turns = [[1e3 * seconds(*check) for check in checks] for _ in range(10)]
            own, other = map(min, zip(*turns, strict=True))
            print(f"  {name} of {list(shape)}: {own:.1f} / {other:.1f} = {own / other:.1f}")
    x = cases.draw(minifw, 2, 256, dtype="float32")
    taken = seconds(minifw.autograd.gradcheck_report, cases.unbiased_layer_norm(minifw), x)
    print(f"  minifw, reporting a wrong layer norm of [2, 256] in float32: {1e3 * taken:.0f}")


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
    time_small_inputs()
    time_large_inputs()
