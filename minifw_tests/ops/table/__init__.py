"""The op table: for each op, a call, a NumPy reference, and what to draw its inputs from."""

import importlib
import pkgutil

from minifw_tests.ops.table.rows import ROWS

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")

__all__ = ["ROWS"]
