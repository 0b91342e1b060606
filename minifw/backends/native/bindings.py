"""The native kernels, under the names and with the arguments of their reference kernels."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from minifw.backends.formulas import FORMULAS
from minifw.backends.native import layers, windows

# These check their own arguments and make their own results, which saves time on small arrays.
_DIRECT = (
    "adam_rows_step", "adam_steps", "add_into", "assign", "checked_index", "converted",
    "cross_entropy", "cross_entropy_gradients", "extreme_positions", "first_in_order", "matmul",
    "mersenne_coins", "mersenne_normal", "mersenne_permutation", "mersenne_uniform",
    "mersenne_words", "moments", "running", "sgd_steps", "sparse_product", "take_at", "take_rows",
    "total", "true_positions",
)  # fmt: skip


def kernels_of(extension: Any) -> dict[str, Callable[..., Any]]:
    """All the kernels of one build of the extension, by name."""
    names = (*_DIRECT, "all_unchanged", "run_chain", *FORMULAS)
    table = {name: getattr(extension, name) for name in names}
    for family in (layers, windows):
        table |= {name: functools.partial(vars(family)[name], extension) for name in family.__all__}
    if sys.platform == "darwin":
        from minifw.backends.native import accelerate

        table |= accelerate.products(extension) if accelerate.is_at_hand() else {}
    return table
