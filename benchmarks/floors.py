"""How far each workload's step is from the least time that its kernels could take here.

A kernel's floor is the longer of its multiply-adds at the best rate of a matrix product, and of the
bytes that it reads and writes at the best rate of an addition in the last-level cache. A
convolution counts with all the multiply-adds of its definition, so Winograd can beat its floor.
"""

import math
import sys
import timeit

import numpy as np
import research  # noqa: F401 - it adds its workloads, and those of `inference`
from workloads import WORKLOADS

import minifw
from minifw.backends import native


def fastest(function, repeats=30):
    return min(timeit.repeat(function, number=1, repeat=repeats))


def size_of(value):
    """The bytes of memory in an array, or in a nest of them."""
    if isinstance(value, (list, tuple)):
        return sum(map(size_of, value))
    if not isinstance(value, np.ndarray):
        return 0
    return value.itemsize * math.prod(
        n for n, step in zip(value.shape, value.strides, strict=True) if step
    )


def products_of(name, args, result):
    if name == "matmul":
        return result.size * args[0].shape[-1] * (2 if result.itemsize == 8 else 1)
    if name.startswith("convolve"):
        outputs = result if name == "convolve" else args[0]
        filters = result if name == "convolve_weight_gradient" else args[1]
        return outputs.size * filters[0].size
    operands = args[3:] if name.endswith("gradients") else args
    passes = 2 if name.endswith("gradients") else 1
    if name.startswith("attention"):
        query, key, _, _, causal, *_ = operands
        return passes * query.size * key.shape[-2] * (1 if causal else 2)
    if name.startswith("recurrence"):
        return passes * len(operands[0]) * (operands[1].size + operands[3].size)
    return 0


def bytes_of(name, args, result):
    if name == "take_rows":
        return 2 * size_of(result)
    if name == "adam_rows_step":
        return 7 * size_of(args[2])
    return size_of(args) + size_of(result)


def floor_of(step, product_rate, byte_rate):
    times = []

    def counted(name, kernel):
        def call(*args):
            if (result := kernel(*args)) is not NotImplemented:
                products, moved = products_of(name, args, result), bytes_of(name, args, result)
                times.append(max(products / product_rate, moved / byte_rate))
            return result

        return call

    table = native.kernels
    native.kernels = {name: counted(name, kernel) for name, kernel in table.items()}
    step()
    native.kernels = table
    return sum(times)


def main():
    a, b, x = minifw.ones(768, 256), minifw.ones(256, 256), minifw.ones(1 << 19)
    product_rate = a.numel() * 256 / fastest(lambda: a @ b, 2000)
    byte_rate = 2 * x.nbytes / fastest(lambda: x + 1, 2000)
    print(f"{2e-9 * product_rate:.0f} GFLOP/s, {1e-9 * byte_rate:.0f} GB/s")
    print(f"{'':18}{'floor ms':>10}{'best ms':>10}{'ratio':>8}")
    for name in sys.argv[1:] or WORKLOADS:
        step = WORKLOADS[name][1](minifw, "cpu")
        best = fastest(step)
        floor = floor_of(step, product_rate, byte_rate)
        print(f"{name:18}{1e3 * floor:10.3f}{1e3 * best:10.3f}{best / floor:8.1f}", flush=True)


if __name__ == "__main__":
    main()
