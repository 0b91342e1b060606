"""What Python needs to know of `formulas.h`, which the native and the CUDA kernels both include."""

import os
import re

with open(os.path.join(os.path.dirname(__file__), "formulas.h"), encoding="ascii") as _file:
    SOURCE = _file.read()

_ROWS = re.findall(r" F\((\w+), +(\w+), +\((T [^)]*)", SOURCE)

# The number of operands of each elementwise formula, by its name.
FORMULAS = {name: parameters.count(",") + 1 for name, _, parameters in _ROWS}
# The place of each in the native table, by which a kernel is told to run it.
POSITIONS = {name: k for k, name in enumerate(FORMULAS)}
ON_GPU = [name for name, cost, _ in _ROWS if cost != "host"]
# Operands with no more axes than this are served on every device.
MOST_AXES = 8
