"""Holds a gradient that is computed in low precision to what its dtype can deliver.

How much that is depends on the function: terms may cancel, and rounding may carry a value across a
kink. So where the gradient differs from the float64 one by more than a few roundings, the float64
run is repeated with noise of that dtype's size after every op, to see how far rounding can move it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from minifw.backends import arrays
from minifw.backends.arrays import Array
from minifw.core import dtypes
from minifw.testing.gradients.probing import Prober
from minifw.testing.gradients.sandbox import Sandbox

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


def complaint(dtype: dtypes.dtype) -> str:
    """What to say of a derivative that is `too_far_off`."""
    return (
        "is right when everything is widened to float64, but as written it is further off than "
        f"rounding to {dtype._name} explains"
    )


def too_far_off(
    prober: Prober,
    dtype: dtypes.dtype,
    derive: Callable[[Array, Array, Sandbox], Array],
    seed: Array,
    found: Array,
    spans: Iterable[slice],
) -> tuple[Array, Array]:
    """Which elements of `found` rounding does not explain, and the float64 values for all.

    `derive(point, seed, sandbox)` gives the derivative, in which each of the spans is one tensor.
    """
    subject, (gap, smallest, largest) = prober.subject, _LIMITS[dtype]
    exact = derive(subject.point, seed, subject.sandbox(True))
    overflows = (abs(exact) > largest) & (found == np.sign(exact) * np.inf)
    difference = np.where(overflows, 0, abs(found - exact))
    if tolerances := prober.settings.tolerances:
        return ~(difference <= tolerances[0] + tolerances[1] * abs(exact)), exact

    allowed = np.empty_like(exact)
    for span in spans:
        size = abs(exact[span])
        typical = np.median(size) if size.size else 0
        allowed[span] = 4 * (gap * (size + typical) + smallest)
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

        noisy = derive(shaken(subject.point), shaken(seed), subject.sandbox(True, disturb))
        spread = np.fmax(spread, abs(noisy - exact))
    return ~(difference <= allowed + 4 * spread), exact
