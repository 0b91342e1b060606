"""Asserting that two results are the same, but for rounding."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from minifw._tensor import Tensor
from minifw.autograd.graph import is_tensor
from minifw.core import dtypes
from minifw.ops.array.creation import tensor

# (rtol, atol), as in PyTorch. Integers and booleans must be equal.
_TOLERANCES = {
    dtypes.float64: (1e-7, 1e-7),
    dtypes.float32: (1.3e-6, 1e-5),
    dtypes.float16: (1e-3, 1e-5),
    dtypes.bfloat16: (1.6e-2, 1e-5),
}


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raise an AssertionError unless |actual - expected| <= atol + rtol * |expected| throughout.

    It takes tensors, arrays, numbers, and sequences and mappings of them. The tolerances come from
    the dtype, unless both are given. `msg` replaces the error's text, or rewrites it.
    """
    if (rtol is None) != (atol is None):
        raise ValueError("assert_close: give both rtol and atol, or neither")
    asked = {"shape": True, "dtype": check_dtype, "device": check_device, "stride": check_stride}
    attributes = [name for name in asked if asked[name]]
    for path, first, second in _pairs(actual, expected, ""):
        if not allow_subclasses and type(first) is not type(second):
            raise TypeError(f"assert_close: {type(first).__name__} is not {type(second).__name__}")
        if first is None or second is None:
            complaint = None if first is second else "Only one of the values is None."
        else:
            found, wanted = _as_tensor(first), _as_tensor(second)
            defaults = max(_TOLERANCES.get(t.dtype.to_real(), (0.0, 0.0)) for t in (found, wanted))
            tolerances = defaults if rtol is None or atol is None else (rtol, atol)
            complaint = _unlike(found, wanted, attributes)
            complaint = complaint or _apart(found, wanted, *tolerances, equal_nan)
        if complaint:
            text = complaint + (f"\n\nThe failure occurred for item {path}" if path else "")
            raise AssertionError(
                text if msg is None else msg if isinstance(msg, str) else msg(text)
            )


def _pairs(actual: Any, expected: Any, path: str) -> Iterator[tuple[str, Any, Any]]:
    for kind, keys_of in ((Mapping, list), (Sequence, lambda items: list(range(len(items))))):
        if isinstance(actual, kind) and isinstance(expected, kind) and not isinstance(actual, str):
            keys, others = keys_of(actual), keys_of(expected)
            if set(keys) != set(others):
                raise AssertionError(f"The keys or lengths do not match{path}: {keys} != {others}")
            for key in keys:
                yield from _pairs(actual[key], expected[key], f"{path}[{key!r}]")
            return
    yield path, actual, expected


def _as_tensor(value: Any) -> Tensor:
    if is_tensor(value):
        return value
    if not isinstance(value, (int, float, complex, np.ndarray, np.generic)):
        raise TypeError(f"assert_close: cannot compare {type(value).__name__} with its counterpart")
    return tensor(np.asarray(value))


def _unlike(actual: Tensor, expected: Tensor, attributes: list[str]) -> str | None:
    for name in attributes:
        found, wanted = (
            t.stride() if name == "stride" else getattr(t, name) for t in (actual, expected)
        )
        if found != wanted:
            return f"The values for attribute {name!r} do not match: {found} != {wanted}."
    return None


def _apart(
    actual: Tensor, expected: Tensor, rtol: float, atol: float, equal_nan: bool
) -> str | None:
    first, second = actual.numpy(force=True), expected.numpy(force=True)
    with np.errstate(all="ignore"):
        wide = np.complex128 if actual.is_complex() or expected.is_complex() else np.float64
        found, wanted = first.astype(wide), second.astype(wide)
        close = np.isclose(found, wanted, rtol, atol, equal_nan)
        if not (rtol or atol or actual.dtype._is_inexact or expected.dtype._is_inexact):
            close = first == second  # float64 cannot tell large integers apart
        if close.all():
            return None
        absolute = abs(found - wanted)
        lines = [f"Mismatched elements: {np.sum(~close)} / {close.size} ({np.mean(~close):.1%})"]
        for kind, gaps, limit in (
            ("absolute", absolute, atol),
            ("relative", absolute / abs(wanted), rtol),
        ):
            index = tuple(
                map(int, np.unravel_index(np.where(close, -1, gaps).argmax(), close.shape))
            )
            lines.append(
                f"Greatest {kind} difference: {gaps[index]:.6g} at index {index}, where "
                f"{first[index]} is not {second[index]} (up to {limit} allowed)"
            )
    return f"Tensor-likes are not {'close' if rtol or atol else 'equal'}!\n\n" + "\n".join(lines)
