"""`_foreach_add` and its kin, which optimizers use to call a method on each of many tensors."""

from __future__ import annotations

from typing import Any

from minifw.autograd.graph import is_tensor
from minifw.ops.registry import op, variant

_WITH_BOTH_FORMS = """
    abs add addcdiv addcmul clamp_max clamp_min div exp lerp log maximum minimum mul neg pow
    reciprocal rsqrt sign sqrt sub
"""
# Unlike the methods of their own names, these take numbers too.
_METHODS = {"maximum": "clamp_min", "minimum": "clamp_max"}
# PyTorch's names for the operands, in their order. They vary with the kind of operand.
_OPERANDS = "other exponent src tensor1 tensors1 tensor2 scalar scalars value weight weights ord"


def _for_each(name: str, method: str, self: Any, *operands: Any, **options: Any) -> Any:
    given = [self, *operands, *(options.pop(key) for key in _OPERANDS.split() if key in options)]
    if method == "pow" and isinstance(self, int | float):
        method, given = "__rpow__", given[::-1]
    has_value = method.startswith("addc") and len(given) == 4
    if has_value and is_tensor(given[3]):  # its elements are the values
        given[3] = given[3].tolist()
    results = []
    for tensor, *others in _rows(name, given):
        options |= {"value": others.pop()} if has_value else {}
        results.append(getattr(tensor, method)(*others, **options))
    return self if name.endswith("_") else tuple(results)


def _rows(name: str, given: list[Any]) -> list[tuple[Any, ...]]:
    """The arguments for each tensor. An operand is a list with an item for each, or one for all."""
    tensors = given[0]
    if not (isinstance(tensors, list | tuple) and all(map(is_tensor, tensors))):
        raise TypeError(f"{name}: the first argument must be a list or tuple of tensors")
    if any(is_tensor(operand) and operand.ndim for operand in given):
        raise RuntimeError(f"{name}: a tensor that serves the whole list must be 0-dimensional")
    columns = [x if isinstance(x, list | tuple) else [x] * len(tensors) for x in given]
    lengths = list(map(len, columns))
    if len(set(lengths)) > 1 or not tensors:
        raise RuntimeError(f"{name}: the lists must be equally long and not empty, not {lengths}")
    return list(zip(*columns, strict=True))


_NAMES = [stem + end for stem in _WITH_BOTH_FORMS.split() for end in ("", "_")]
for _name in [*_NAMES, "copy_", "norm", "zero_"]:
    _stem = _name.rstrip("_")
    _method = _name.replace(_stem, _METHODS.get(_stem, _stem))
    variant(op(), f"_foreach_{_name}", _method, doc=f"`{_name}` of each tensor in a list.")(
        _for_each
    )
