"""Elementwise ops on operands that broadcast."""

from functools import partial

import numpy as np

import minifw as fw
from minifw.core.dtypes import FLOATS, NUMBERS
from minifw_tests.ops.table.rows import CUBE, MASK, X, between, positive, real, row, unit

# fmt: off
for name, reference, domain in [
    ("add", np.add, real), ("sub", np.subtract, real), ("mul", np.multiply, real),
    ("div", np.true_divide, positive), ("floor_divide", np.floor_divide, positive),
    ("remainder", np.remainder, positive), ("pow", np.power, positive),
    ("maximum", np.maximum, real), ("minimum", np.minimum, real),
    ("clamp_min", np.maximum, real), ("clamp_max", np.minimum, real),
    ("eq", np.equal, real), ("ne", np.not_equal, real), ("lt", np.less, real),
    ("le", np.less_equal, real), ("gt", np.greater, real), ("ge", np.greater_equal, real),
    ("logical_and", np.logical_and, real), ("logical_or", np.logical_or, real),
    ("logical_xor", np.logical_xor, real), ("bitwise_and", np.bitwise_and, real),
    ("bitwise_or", np.bitwise_or, real), ("bitwise_xor", np.bitwise_xor, real),
    ("bitwise_left_shift", np.left_shift, positive),
    ("bitwise_right_shift", np.right_shift, positive), ("isclose", np.isclose, real),
    ("rsub", lambda x, y: y - x, real), ("fmod", np.fmod, positive), ("fmax", np.fmax, real),
    ("fmin", np.fmin, real), ("atan2", lambda y, x: np.arctan2(1.0 * y, x), real),
    ("hypot", np.hypot, real), ("copysign", np.copysign, real),
    ("logaddexp", lambda x, y: np.log(np.exp(x) + np.exp(y)), real),
    ("xlogy", lambda x, y: x * np.log(1.0 * y), positive), ("nextafter", np.nextafter, real),
]:
    row(name, getattr(fw, name), reference, domain(2, 1, 4), domain(3, 1))

row("add/alpha", lambda x, y: fw.add(x, y, alpha=3), lambda x, y: x + 3 * y, X, real(4))
row("sub/from a number", lambda x: 3 - x, lambda x: 3 - x, X)
row("mul/0-d", fw.mul, np.multiply, real(), real())
row("div/of a number", lambda x: 3 / x, lambda x: 3 / x, positive(3, 4))
row("div/trunc", lambda x, y: fw.div(x, y, rounding_mode="trunc"),
    lambda x, y: np.trunc(x / y), between(-9, 9, 3, 4), positive(4), dtypes=NUMBERS)
row("pow/cube", lambda x: x**3, lambda x: x**3, X)
row("pow/of a number", lambda x: 2**x, lambda x: 2**x, positive(3, 4))
row("addcmul", lambda *xs: fw.addcmul(*xs, value=2), lambda x, y, z: x + 2 * y * z, X, X, real(4))
row("addcdiv", lambda *xs: fw.addcdiv(*xs, value=2), lambda x, y, z: x + 2 * y / z,
    X, X, positive(4))
row("lerp", fw.lerp, lambda x, y, w: x + w * (y - x), X, real(4), unit(3, 1))
row("where", fw.where, np.where, MASK, X, real(4))
row("masked_fill", lambda x, m: x.masked_fill(m, 1), lambda x, m: np.where(m, 1, x), X, MASK)
row("clamp", lambda x: x.clamp(0, 1), lambda x: np.clip(x, 0, 1), X)
row("clamp/tensors", fw.clamp, np.clip, X, between(-1.5, 0.3, 4), between(-0.3, 1.5, 3, 1),
    dtypes=FLOATS)
row("xlogy/of a number", lambda x: fw.xlogy(x, 3), lambda x: x * np.log(3), X)

for first, second in [
    ((13, 17), (13, 17)), ((2, 3, 20), (1,)), ((1, 3, 100), (100,)), ((2, 3, 4, 5), (2, 3, 1, 5)),
]:
    row(f"maximum/{first} by {second}", fw.maximum, np.maximum,
        between(-9, 9, *first), between(-7, 8, *second), dtypes=[*FLOATS, fw.int64, fw.int32])

for name, reference in [
    ("add", np.add), ("sub", np.subtract), ("mul", np.multiply), ("div", np.true_divide),
    ("maximum", np.maximum), ("minimum", np.minimum),
]:
    for axis, x, y, lined_up in [
        (0, CUBE, positive(2), np.s_[:, None, None]),
        (1, CUBE, positive(3), np.s_[:, None]),
        (1, real(2, 3, 4, 5), positive(3, 4), np.s_[..., None]),
    ]:
        row(f"{name}/{y.shape} from axis {axis}", partial(getattr(fw, name), axis=axis),
            lambda x, y, f=reference, index=lined_up: f(x, y[index]), x, y, dtypes=[fw.float32])
