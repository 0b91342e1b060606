"""The formulas of `formulas.h`, each as one launch over operands of any layout."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np

from minifw.backends import arrays
from minifw.backends.arrays import FLOAT32, Array
from minifw.backends.chain import Line, Result
from minifw.backends.cuda import launching
from minifw.backends.formulas import FORMULAS, ON_GPU


class Pointwise:
    """A kernel for a C++ expression in named operands, each of which it first makes a float."""

    def __init__(self, name: str, operands: list[str], expression: str) -> None:
        self._name, self._operands, self._expression = name, operands, expression
        self._kernel = functools.cache(self._make)

    def _make(self, *are_arrays: bool) -> Any:
        # Each array has a type of its own, and a number keeps its digits whatever they are.
        types = (chr(ord("A") + k) if array else "float64" for k, array in enumerate(are_arrays))
        inputs = ", ".join(f"{t} given_{x}" for t, x in zip(types, self._operands, strict=True))
        floats = "".join(f"const float {x} = float(given_{x});" for x in self._operands)
        code = f"{floats} result = Y(float({self._expression}));"
        return cupy.ElementwiseKernel(
            *(inputs, "Y result", code, f"minifw_{self._name}"),
            preamble=launching.FORMULAS,
            options=launching.OPTIONS,
        )

    def __call__(self, dtype: Any, *operands: Any) -> Array:
        """The result in that dtype, laid out as the first operand of its full size is."""
        return arrays.in_order_of_operands(functools.partial(self._run, dtype), operands)

    def _run(self, dtype: Any, *operands: Any) -> Array:
        shapes = {x.shape for x in operands if isinstance(x, cupy.ndarray)}
        shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
        kernel = self._kernel(*[isinstance(x, cupy.ndarray) for x in operands])
        return kernel(*operands, cupy.empty(shape, dtype))


@functools.cache
def formula(name: str) -> Pointwise:
    """The kernel for the formula of that name."""
    operands = [f"x{k}" for k in range(FORMULAS[name])]
    return Pointwise(name, operands, f"formulas::elementwise::{name}_({', '.join(operands)})")


def _by_formula(name: str, *args: Any) -> Array:
    """After the operands may come a shape that the engine is going to sum the result back to."""
    first, operands = args[0], args[: FORMULAS[name]]
    if first.dtype.char not in "feE":
        return NotImplemented
    # Terms of a sum stay in float32, so that it is rounded once.
    dtype = first.dtype if args[len(operands) :] in ((), (first.shape,)) else FLOAT32
    for operand in operands:
        if isinstance(operand, cupy.ndarray) and operand.dtype.char in "feE?":
            dtype = dtype if operand.dtype in (dtype, np.bool_) else FLOAT32
        elif not isinstance(operand, (int, float)):
            return NotImplemented
    return formula(name)(dtype, *operands)


KERNELS = {name: functools.partial(_by_formula, name) for name in ON_GPU}


def chain(lines: Sequence[Line], inputs: int, results: Sequence[Result], dtype: Any) -> Any:
    """`chain.on_host` for the GPU, as one launch. It has no sums."""
    constants = [x for line in lines for x in line.operands if type(x) is float]
    numbers = (f"float(c{k})" for k in range(len(constants)))
    code = [f"const float v{k} = float(x{k});" for k in range(inputs)]
    for formula, operands, variable in lines:
        names = ", ".join(next(numbers) if type(x) is float else f"v{x}" for x in operands)
        code.append(f"const float v{variable} = formulas::elementwise::{formula}_({names});")
    code += [f"y{k} = v{inputs + k};" for k in range(len(results))]
    outputs = ", ".join(f"float32 y{k}" for k in range(len(results)))

    @functools.cache
    def kernel(*types: str) -> Any:
        given = [f"{name} x{k}" for k, name in enumerate(types)]
        given += [f"float64 c{k}" for k in range(len(constants))]
        return cupy.ElementwiseKernel(
            *(", ".join(given), outputs, "".join(code), "minifw_chain"),
            preamble=launching.FORMULAS,
            options=launching.OPTIONS,
        )

    def run(*given: Array) -> list[Array]:
        made = [cupy.ndarray(result.shape, dtype, strides=result.strides) for result in results]
        kernel(*(x.dtype.name for x in given))(*given, *constants, *made)
        return made

    return run
