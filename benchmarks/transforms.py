"""Times `func`'s transforms beside PyTorch's, and checks that the numbers agree.

    python transforms.py [NAME ...]

Each framework runs each case in a process of its own, in turns, for the sake of the peak memory.
"""

import argparse
import importlib
import json
import math
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

BATCH = 64


def per_sample_gradients(T: Any, model: Any, inputs: Any, labels: Any) -> Callable[[], Any]:
    weights = {name: parameter.detach() for name, parameter in model.named_parameters()}

    def loss(weights: Any, x: Any, y: Any) -> Any:
        logits = T.func.functional_call(model, weights, x[None])
        return T.nn.functional.cross_entropy(logits.flatten(0, -2), y.reshape(-1))

    mapped = T.func.vmap(T.func.grad(loss), in_dims=(None, 0, 0))
    return lambda: mapped(weights, inputs, labels).values()


def convnet(T: Any) -> Callable[[], Any]:
    nn = T.nn
    model = nn.Sequential(
        *(nn.Conv2d(3, 32, 3, padding=1), nn.GroupNorm(4, 32), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(64 * 8 * 8, 64), nn.ReLU(), nn.Linear(64, 10)),
    )
    return per_sample_gradients(T, model, T.randn(BATCH, 3, 32, 32), T.randint(10, (BATCH,)))


def transformer(T: Any) -> Callable[[], Any]:
    nn = T.nn
    blocks = [nn.TransformerEncoderLayer(64, 4, 256, 0.0, "gelu", batch_first=True) for _ in "12"]
    model = nn.Sequential(nn.Embedding(256, 64), *blocks, nn.Linear(64, 256))
    return per_sample_gradients(T, model, *T.randint(256, (2, BATCH, 32)))


def hessian(T: Any) -> Callable[[], Any]:
    """For the 1,249 parameters of an MLP."""
    nn = T.nn
    model = nn.Sequential(
        nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1)
    )
    weights = {name: parameter.detach() for name, parameter in model.named_parameters()}
    x, y = T.randn(BATCH, 4), T.randn(BATCH, 1)
    second = T.func.hessian(
        lambda w: nn.functional.mse_loss(T.func.functional_call(model, w, x), y)
    )
    return lambda: [block for row in second(weights).values() for block in row.values()]


CASES = {case.__name__: case for case in (convnet, transformer, hessian)}


def measure(framework: str, name: str, seconds: float = 3) -> dict[str, Any]:
    T = importlib.import_module(framework)
    T.manual_seed(0)
    step = CASES[name](T)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    sizes, times = [float(x.double().norm()) for x in step()], []
    while sum(times) < seconds:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {"sizes": sizes, "time": statistics.median(times), "peak": peak, "rise": peak - before}


def in_process(framework: str, name: str) -> dict[str, Any]:
    command = [sys.executable, __file__, name, "--alone", framework]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--alone", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.alone:
        print(json.dumps(measure(options.alone, *options.names)))
        return
    ratios = []
    for name in options.names:
        turns = [[in_process(f, name) for f in ("minifw", "torch")] for _ in range(options.turns)]
        ours, theirs = (min(runs, key=lambda run: run["time"]) for runs in zip(*turns, strict=True))
        pairs = zip(ours["sizes"], theirs["sizes"], strict=True)
        agrees = all(math.isclose(*pair, rel_tol=1e-3, abs_tol=1e-4) for pair in pairs)
        ratios.append(theirs["time"] / ours["time"])
        print(
            f"{name}: {ours['time'] * 1e3:.1f} ms against {theirs['time'] * 1e3:.1f}, "
            f"{ratios[-1]:.2f} times as fast; peak {ours['peak'] >> 10} MB against "
            f"{theirs['peak'] >> 10}, of which the calls {ours['rise'] >> 10} against "
            f"{theirs['rise'] >> 10}; {'agrees' if agrees else 'DISAGREES'}"
        )
    print(f"geometric mean: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
