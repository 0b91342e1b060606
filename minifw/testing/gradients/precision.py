"""Holds a gradient that is computed in low precision to what its dtype can deliver.

How much that is depends on the function: terms may cancel, and rounding may carry a value across a
kink. So where the gradient differs from the float64 one by more than a few roundings, the float64
run is repeated with noise of that dtype's size after every op, to see how far rounding can move it.
"""

from __future__ import annotations

import numpy as np

from minifw.backends import arrays
from minifw.backends.arrays import Array
from minifw.core import dtypes
from minifw.testing.gradients.probing import Prober

# For each dtype: the gap between 1 and the next number, the smallest number, and the largest.
_LIMITS = {
    dtypes.float32: (2.0**-23, 2.0**-126, 3.4e38),
    dtypes.bfloat16: (2.0**-7, 2.0**-126, 3.3e38),
    dtypes.float16: (2.0**-10, 2.0**-24, 65504.0),
}
_NOISY_RUNS = 32


def coarsest(float_types: set[dtypes.dtype]) -> dtypes.dtype | None:
    """The least precise of the dtypes that a run used, if it is not float64."""
    return max(
        {dtype.to_real() for dtype in float_types} & _LIMITS.keys(),
        key=lambda dtype: _LIMITS[dtype][0],
        default=None,
    )


def too_far_off(
    prober: Prober, dtype: dtypes.dtype, upstream: Array, found: Array, exact: Array
) -> Array:
    """Which elements of the low-precision gradient `found` rounding does not explain."""
    subject, (gap, smallest, largest) = prober.subject, _LIMITS[dtype]
    overflows = (abs(exact) > largest) & (found == np.sign(exact) * np.inf)
    difference = np.where(overflows, 0, abs(found - exact))
    if tolerances := prober.settings.tolerances:
        return ~(difference <= tolerances[0] + tolerances[1] * abs(exact))

    allowed = np.empty_like(exact)
    for item in subject.inputs:
        size = abs(exact[item.span])
        typical = np.median(size) if size.size else 0
        allowed[item.span] = 4 * (gap * (size + typical) + smallest)
    spread = np.zeros_like(exact)
    for attempt in range(_NOISY_RUNS):
        if (difference <= allowed + 4 * spread).all():
            break
        # It starts at the dtype's own rounding, and grows so as not to miss a narrow kink.
        amount = gap * (0.5 + 2.5 * attempt / _NOISY_RUNS)

        def shaken(values: Array, amount: float = amount) -> Array:
            noise = prober.rng.uniform(-1, 1, (2, *values.shape))
            return values * (1 + amount * noise[0]) + (values != 0) * smallest * noise[1]

        def disturb(array: Array) -> None:
            array = arrays.as_pairs(array) if arrays.is_complex(array) else array
            values = np.asarray(shaken(arrays.to_host(array)))
            array[...] = arrays.to_device(values, arrays.device_of(array))

        with subject.running(shaken(subject.point), subject.sandbox(True, disturb)) as run:
            spread = np.fmax(spread, abs(run.gradient(shaken(upstream)) - exact))
    return ~(difference <= allowed + 4 * spread)
