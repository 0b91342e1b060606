"""Optimizer steps and the unscaling of gradients, on the kernels of `src/updates.cu`."""

from __future__ import annotations

import functools
import itertools
import struct
from collections import defaultdict
from typing import Any

import cupy
import numpy as np

from minifw.backends.arrays import Array
from minifw.backends.cuda import launching, runtime
from minifw.backends.cuda.launching import THREADS, per_element, serves
from minifw.core.layout import axis_order

__all__ = ["adam_rows_step", "adam_steps", "sgd_steps", "unscale_gradients"]

_launch = functools.partial(launching.launch, "updates.cu")

_Call = tuple[Any, ...]
_JOB = struct.Struct("5Q7d2q")
_PART = 16 * THREADS  # the elements of one block


def _lie_alike(first: Array, *others: Array | None) -> bool:
    """Whether they are dense GPU arrays of floats, with their elements in the same order."""
    if not (runtime.holds(first) and serves(first)):
        return False
    order = None if first.flags.c_contiguous else axis_order(first)
    given = (x for x in (first, *others) if x is not None)
    return all((x if order is None else x.transpose(order)).flags.c_contiguous for x in given)


def _overlap(calls: list[_Call]) -> bool:
    spans = sorted((call[0].data.ptr, call[0].nbytes) for call in calls)
    return any(start + size > later for (start, size), (later, _) in itertools.pairwise(spans))


def _run_all(kernel: str, arrays: int, alike: int, calls: list[_Call]) -> list[_Call]:
    """One launch for the calls of each GPU and dtype; the calls that it does not serve come back.

    A call starts with that many arrays, of which the first `alike` have to lie alike in memory.
    """
    left: list[_Call] = []
    batches: dict[Any, list[_Call]] = defaultdict(list)
    for call in calls:
        served = _lie_alike(*call[:alike])
        (batches[call[0].device.id, call[0].dtype] if served else left).append(call)
    for (index, dtype), batch in batches.items():
        if _overlap(batch):  # they have to take their turns
            left += batch
            continue
        table, blocks = [], 0
        for call in batch:
            pointers = [0 if x is None else x.data.ptr for x in (*call[:arrays], None, None, None)]
            settings = (*call[arrays:], *[0] * 7)
            table.append(_JOB.pack(*pointers[:5], *settings[:7], call[0].size, blocks))
            blocks += -(-call[0].size // _PART)
        with runtime.using(index):  # the table goes up without the host waiting
            jobs = np.frombuffer(b"".join(table), np.uint8)
            _launch(kernel, dtype, ((blocks,), (THREADS,)), cupy.asarray(jobs), len(batch), _PART)
    return left


sgd_steps = functools.partial(_run_all, "sgd_steps", 3, 3)
adam_steps = functools.partial(_run_all, "adam_steps", 5, 5)
unscale_gradients = functools.partial(_run_all, "unscale", 2, 1)


def adam_rows_step(rows: Array, parameter: Array, grad: Array, *rest: Any) -> Any:
    tables, settings = (parameter, *rest[:2]), rest[2:]
    if not serves(grad) or not all(table.flags.c_contiguous for table in tables):
        return NotImplemented
    operands = *tables, grad, rows, len(rows), len(parameter), grad.size // len(rows), *settings
    return _launch("adam_rows", grad.dtype, per_element(grad.size), *operands)
