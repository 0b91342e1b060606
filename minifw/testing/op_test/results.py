"""How `OpTest` holds the results of an op to the expected ones."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from minifw._tensor import Tensor
from minifw.autograd.graph import is_tensor, tensors_in
from minifw.core import dtypes
from minifw.ops.array.creation import tensor
from minifw.testing.comparison import assert_close
from minifw.testing.op_test.case import is_inexact

# How far a result may be off, relative to the largest of its elements.
_ROUNDING = {
    dtypes.float64: 1e-9,
    dtypes.complex128: 1e-9,
    dtypes.float32: 1e-5,
    dtypes.complex64: 1e-5,
    dtypes.float16: 2e-3,
    dtypes.bfloat16: 1.6e-2,
}


class Tolerance(NamedTuple):
    """What an element may be off by: `rtol` and `atol`, plus its dtype's rounding if asked for."""

    rtol: float = 0
    atol: float = 0
    rounding: bool = True


ROUNDING_ONLY = Tolerance()


def require(condition: bool, complaint: str) -> None:
    """`assert`, but `python -O` does not remove it."""
    if not condition:
        raise AssertionError(complaint)


def finest(
    candidates: Iterable[dtypes.dtype | None], like: dtypes.dtype | None
) -> dtypes.dtype | None:
    """The most precise of the complex dtypes if `like` is one, and else of the floating ones."""
    kin = dtypes.COMPLEX if like in dtypes.COMPLEX else dtypes.FLOATS
    return next(filter(set(candidates).__contains__, kin), None)


def compare(
    results: Any,
    expected: Any,
    inputs: Any,
    tolerance: Tolerance = ROUNDING_ONLY,
    *,
    what: str = "output",
    same_kind: bool = False,
) -> None:
    """Compare values and shapes. With `same_kind`, floats, integers and booleans must not mix."""
    # Cancellation leaves a small result with the rounding error of its larger inputs.
    least = max(map(_magnitude, filter(is_inexact, tensors_in(inputs))), default=0)
    for label, result, value in _paired(results, expected, what):
        found, wanted = _on_host(result), _on_host(value)
        if same_kind:
            require(
                _kind(found) == _kind(wanted),
                f"{label} is {found.dtype}, but {_kind(wanted)} are expected",
            )
        rtol = atol = 0.0
        if is_inexact(found):
            rounding = max(_ROUNDING.get(x.dtype, 0) for x in (found, wanted)) * tolerance.rounding
            wanted = wanted.to(found.dtype)  # where it may overflow, as the result does
            rtol = tolerance.rtol
            atol = tolerance.atol + rounding * max(_magnitude(wanted), least / 100)
        else:
            whole = not wanted.is_floating_point() or bool((wanted == wanted.round()).all())
            require(whole, f"{label} is {found.dtype}, but fractions are expected")
            wanted = wanted.long().to(found.dtype)
        named = partial("{}: {}".format, label)
        assert_close(found, wanted, rtol=rtol, atol=atol, equal_nan=True, msg=named)


def gradient_tolerances(gradients: list[Tensor], relative: float) -> tuple[float, float]:
    """The (rtol, atol) that allow a relative error, on top of the gradients' own rounding.

    `atol` is for the elements near 0. It follows the gradients' size, or tiny ones would all pass.
    """
    rounding = 4 * max(_ROUNDING[gradient.dtype] for gradient in gradients)
    sizes = [size for size in map(_magnitude, gradients) if size] or [0]
    return relative + rounding, 1e-3 * relative * min(sizes) + rounding * max(sizes)


def check_unchanged(inputs: dict[str, Any], before: dict[str, Any]) -> None:
    """The inputs still equal the copies that were made before the op ran."""
    for name in inputs:
        named = partial("the op changed its input {!r}: {}".format, name)
        now, then = tensors_in(inputs[name]), tensors_in(before[name])
        assert_close(now, then, rtol=0, atol=0, equal_nan=True, msg=named)


def check_placement(results: Any, inputs: Any, keeps_dtype: bool) -> None:
    """The results are on the inputs' device, and floats have the inputs' floating-point dtype."""
    devices = {x.device for x in tensors_in(inputs)}
    floats = {x.dtype.to_real() for x in tensors_in(inputs) if is_inexact(x)}
    for y in tensors_in(results):
        require(
            not devices or y.device in devices, f"an output is on {y.device}, unlike the inputs"
        )
        if keeps_dtype and len(floats) == 1 and is_inexact(y):
            require(
                y.dtype.to_real() in floats,
                f"an output is {y.dtype}, for inputs of {next(iter(floats))}; "
                "set keeps_dtype = False if that is meant",
            )


def _paired(results: Any, expected: Any, what: str) -> list[tuple[str, Any, Any]]:
    """Each result with its expected value: by key if both have keys, and otherwise in order."""
    if isinstance(results, Mapping) and isinstance(expected, Mapping):
        require(
            results.keys() == expected.keys(),
            f"the {what}s are {list(results)}, but {list(expected)} are expected",
        )
        return [(f"{what} {key!r}", results[key], expected[key]) for key in results]
    found, wanted = _listed(results), _listed(expected)
    require(len(found) == len(wanted), f"{len(found)} {what}s, but {len(wanted)} are expected")
    return [(f"{what} {k}", found[k], wanted[k]) for k in range(len(found))]


def _listed(result: Any) -> list[Any]:
    if isinstance(result, Mapping):
        return list(result.values())
    return list(result) if isinstance(result, (tuple, list)) else [result]


def _on_host(value: Any) -> Tensor:
    return value.detach().cpu() if is_tensor(value) else tensor(np.asarray(value))


def _kind(x: Tensor) -> str:
    if x.is_complex():
        return "complex numbers"
    return (
        "floats" if x.is_floating_point() else "booleans" if x.dtype is dtypes.bool else "integers"
    )


def _magnitude(x: Tensor) -> float:
    sizes = abs(x.numpy(force=True).astype(np.complex128 if x.is_complex() else np.float64))
    return float(sizes[np.isfinite(sizes)].max(initial=0))
