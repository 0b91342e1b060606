"""How to write a row of the op table. Each row becomes an `OpTest`."""

from typing import NamedTuple

import numpy as np

from minifw.testing import distinct_values


class Draw(NamedTuple):
    """An input in the dtype under test."""

    shape: tuple
    low: float
    high: float


class Row(NamedTuple):
    name: str  # the op's name in the table of dtypes; then, after a slash, what the row is about
    attributes: dict  # those of its OpTest

    @property
    def size_from_values(self):
        """If so, the host waits for a GPU, vmap refuses, and a trace holds for no other values."""
        return self.attributes.get("size_from_values", False)

    @property
    def op_name(self):
        return self.name.partition("/")[0]


ROWS = []


def row(name, op, reference, *inputs, **attributes):
    """Add a row. `attributes` are further ones for its OpTest, such as `dtypes` or `skip_empty`."""
    arrays = {
        f"x{k}": distinct_values(*x.shape, low=x.low, high=x.high, seed=k)
        if isinstance(x, Draw)
        else x
        for k, x in enumerate(inputs)
    }
    functions = {"op": staticmethod(op), "reference": staticmethod(reference)}
    ROWS.append(Row(name, {**functions, "inputs": arrays, **attributes}))


def between(low, high, *shape):
    return Draw(shape, low, high)


def real(*shape):
    return Draw(shape, -2.0, 2.0)


def positive(*shape):
    return Draw(shape, 0.5, 4.0)


def unit(*shape):
    return Draw(shape, -0.9, 0.9)


X = real(3, 4)
CUBE = real(2, 3, 4)
MASK = np.arange(12).reshape(3, 4) % 3 == 1
