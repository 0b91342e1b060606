"""The figures that `compare.py` does not give.

python spot_checks.py [demo] [integers] [loader] [scaling] [drift]
"""

import importlib
import inspect
import json
import os
import resource
import statistics
import subprocess
import sys
import time
import timeit
from pathlib import Path

import numpy as np
from workloads import WORKLOADS

import minifw
from minifw import nn
from minifw.backends import kernels
from minifw.backends.dispatch import quietly
from minifw.backends.window import Window
from minifw.demo import datasets, training


def in_turns(*functions, turns):
    """The median time of each. Taking turns lets a drift in the machine's speed hit them all."""
    times = [[timeit.timeit(function, number=1) for function in functions] for _ in range(turns)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def python(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, env=os.environ | environment, check=True, capture_output=True
    ).stdout


def demo():
    """The whole process of `minifw demo`, against its source with PyTorch's name put in."""
    parts = (
        inspect.getsource(training),
        *map(inspect.getsource, (datasets.Split, datasets._split, datasets.load_digits)),
    )
    source = (
        "\n".join(parts)
        .replace("from minifw.demo.datasets import Split", "")
        .replace("minifw", "torch")
    )
    source = source.replace(
        "import math",
        "import math, numpy as np; from pathlib import Path; from typing import NamedTuple",
    )
    source += f"""
__file__ = {datasets.__file__!r}
data, test = load_digits()
torch.manual_seed(0)
train(network := make_network(8, 8, 10), data, 10)
print(accuracy(network, test))
"""
    ours, theirs = in_turns(
        lambda: python("-m", "minifw", "demo"), lambda: python("-c", source), turns=5
    )
    print(f"demo: {ours:.2f} s, PyTorch {theirs:.2f} s, speed {theirs / ours:.1f}")


def integers():
    """`conv2d_relu` on uint8 and int8, against the float32 convolution."""
    window, layout = Window((3, 3), (1, 1), (1, 1), (1, 1), (1, 1)), minifw.contiguous_format
    for batch, channels, side in [(8, 64, 56), (32, 64, 16), (8, 128, 28), (8, 256, 14)]:
        x = minifw.randint(256, (batch, channels, side, side), dtype=minifw.uint8)
        weight = minifw.randint(-128, 128, (channels, channels, 3, 3), dtype=minifw.int8)
        floats = x.float().numpy(), weight.float().numpy(), None, window, 1, layout, 0.0
        whole, direct = in_turns(
            lambda x=x, weight=weight: nn.functional.conv2d_relu(x, weight, padding=1),
            lambda floats=floats: quietly(kernels.convolve, *floats),
            turns=25,
        )
        print(f"integers {list(x.shape)}: {1e3 * whole:.1f} ms, speed {direct / whole:.2f}")


def loader():
    """One shuffled epoch of a TensorDataset, against PyTorch's loader."""
    for shape, batch in [((20_000, 16), 32), ((60_000, 1, 28, 28), 64), ((10_000, 3, 32, 32), 128)]:
        times = []
        for name in ("minifw", "torch"):
            fw, data = map(importlib.import_module, (name, f"{name}.utils.data"))
            samples = data.TensorDataset(fw.rand(shape), fw.arange(shape[0]))
            batches = data.DataLoader(samples, batch, shuffle=True)
            times += in_turns(lambda batches=batches: sum(1 for _ in batches), turns=5)
        print(f"loader {list(shape)} by {batch}: speed {times[1] / times[0]:.1f}")


def scaling():
    """How time and peak memory grow at ten times the batch size."""
    compare = Path(__file__).with_name("compare.py")
    for name in (name for name, (group, _) in WORKLOADS.items() if group != "small"):
        runs = [
            [
                json.loads(python(compare, "--child", "minifw", name, "time", BATCH_SCALE=scale))
                for scale in ("1", "10")
            ]
            for _ in range(2)
        ]
        small, large = (
            min(column, key=lambda run: run["ms"]) for column in zip(*runs, strict=True)
        )
        slower, bigger = (large[key] / small[key] for key in ("ms", "mb"))
        print(f"scaling {name}: time {slower:.1f}, memory {bigger:.1f}", flush=True)


def drift():
    """Peak memory over 2,000 training steps, each on a batch of another shape."""
    rng, lstm = np.random.default_rng(0), nn.LSTM(32, 32)
    body = nn.Sequential(nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 32, 3))
    optimizer = minifw.optim.Adam([*body.parameters(), *lstm.parameters()])
    peaks, start = [], time.perf_counter()
    for step in range(1, 2001):
        optimizer.zero_grad()
        rows = body(minifw.randn(rng.integers(2, 17), 3, *rng.integers(8, 49, 2))).mean(3).mT
        lstm(nn.functional.scaled_dot_product_attention(rows, rows, rows))[
            0
        ].square().mean().backward()
        optimizer.step()
        if step % 250 == 0:
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10)
    print(f"drift: peak MB after each 250 steps {peaks}, in {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (drift, demo, integers, scaling, loader)}
    for name in sys.argv[1:] or checks:
        checks[name]()
