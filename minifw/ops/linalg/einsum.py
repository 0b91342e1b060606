"""Contractions over any axes, each done as one matrix product."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from minifw.autograd.graph import is_tensor
from minifw.core import dtypes
from minifw.core.dtypes import COMPLEX, NUMBERS
from minifw.ops.base.arguments import axes_of, check_numeric, check_same_dtype, check_tensors
from minifw.ops.base.autocast import WIDEST_ON_GPU, Rules, to_half, to_widest
from minifw.ops.base.results import write_out
from minifw.ops.linalg.products import matmul
from minifw.ops.registry import op

if TYPE_CHECKING:
    from minifw._tensor import Tensor

# A subscript. Under an ellipsis it is a negative number, so that those axes line up from the last.
Label: TypeAlias = str | int

_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"  # `string` is slow to import


class _Term(NamedTuple):
    tensor: Tensor
    labels: list[Label]

    def arranged(self, order: Iterable[Label]) -> Tensor:
        """The tensor with its axes in that order, in which labels that it lacks are passed over."""
        axes = [self.labels.index(label) for label in order if label in self.labels]
        return self.tensor if axes == sorted(axes) else self.tensor.permute(axes)


def _reshaped(x: Tensor, shape: Sequence[int]) -> Tensor:
    return x if x._array.shape == tuple(shape) else x.reshape(shape)


def _labels(subscripts: str, hidden: int) -> list[Label]:
    """The labels for subscripts whose ellipsis, if they have one, covers `hidden` axes."""
    before, ellipsis, after = subscripts.partition("...")
    if not set(before + after) <= set(_LETTERS):
        raise RuntimeError(
            f"einsum: subscripts are letters and at most one '...', but got {subscripts!r}"
        )
    return [*before, *range(-hidden if ellipsis else 0, 0), *after]


def _parse(equation: str, operands: Sequence[Tensor]) -> tuple[list[_Term], list[Label]]:
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    if inputs.count(",") + 1 != len(operands):
        raise RuntimeError(
            f"einsum: {equation!r} is for {inputs.count(',') + 1} operands, but got {len(operands)}"
        )
    terms = []
    for subscripts, x in zip(inputs.split(","), operands, strict=True):
        terms.append(_Term(x, _labels(subscripts, x.ndim - len(subscripts) + len("..."))))
        if len(terms[-1].labels) != x.ndim:
            raise RuntimeError(
                f"einsum: subscripts {subscripts!r} do not fit an operand of shape {list(x.shape)}"
            )
    if not arrow:
        output = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    known = {label for term in terms for label in term.labels}
    result = _labels(output, sum(isinstance(label, int) for label in known))
    if len(known.intersection(result)) < len(result):
        raise RuntimeError(
            f"einsum: the output of {equation!r} repeats a subscript, or has one that no input has"
        )
    return terms, result


def _sizes(terms: list[_Term]) -> dict[Label, int]:
    sizes: dict[Label, int] = {}
    for x, labels in terms:
        for label, size in zip(labels, x.shape, strict=True):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                raise RuntimeError(
                    f"einsum: subscript {label if isinstance(label, str) else '...'} has the sizes "
                    f"{sizes[label]} and {size}, which do not broadcast"
                )
    return sizes


def _simplified(term: _Term, sizes: dict[Label, int]) -> _Term:
    """The term with each label once and at its full size: diagonals taken, stretched axes gone."""
    x, labels = term
    while repeated := [label for label in labels if labels.count(label) > 1]:
        first, second, *_ = (k for k, label in enumerate(labels) if label == repeated[0])
        if x.shape[first] != x.shape[second]:
            raise RuntimeError(
                f"einsum: subscript {repeated[0]} is repeated for axes of different sizes in "
                f"{list(term.tensor.shape)}"
            )
        x = x.diagonal(0, first, second)
        labels = [*labels[:first], *labels[first + 1 : second], *labels[second + 1 :], repeated[0]]
    labels = [label for label, size in zip(labels, x.shape, strict=True) if size == sizes[label]]
    return _Term(_reshaped(x, [sizes[label] for label in labels]), labels)


def _summed(term: _Term, needed: set[Label]) -> _Term:
    x, labels = term
    axes = [k for k, label in enumerate(labels) if label not in needed]
    kept = [label for label in labels if label in needed]
    return _Term(x.sum(axes, dtype=x.dtype), kept) if axes else term


def _contract(a: _Term, b: _Term, needed: set[Label], sizes: dict[Label, int]) -> _Term:
    """The product of two terms, summed over the shared labels that are not needed later."""
    batch = [label for label in a.labels if label in b.labels and label in needed]
    inner = [label for label in a.labels if label in b.labels and label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    labels = batch + rows + columns

    def spread(term: _Term) -> Tensor:
        shape = [sizes[label] if label in term.labels else 1 for label in labels]
        return _reshaped(term.arranged(labels), shape)

    def matrices(term: _Term, *sides: list[Label]) -> Tensor:
        groups = [*([label] for label in batch), *sides]
        shape = [math.prod(sizes[label] for label in group) for group in groups]
        return _reshaped(term.arranged(itertools.chain(*groups)), shape)

    if not inner:
        return _Term(spread(a) * spread(b), labels)
    product = matmul(matrices(a, rows, inner), matrices(b, inner, columns))
    return _Term(_reshaped(product, [sizes[label] for label in labels]), labels)


def _needed(terms: list[_Term], without: Sequence[int], output: list[Label]) -> set[Label]:
    return set(output).union(*(term.labels for k, term in enumerate(terms) if k not in without))


def _best_pair(terms: list[_Term], output: list[Label], sizes: dict[Label, int]) -> tuple[int, int]:
    """The greedy choice: no outer product while others remain, then the smallest result."""

    def cost(pair: tuple[int, int]) -> tuple[bool, int, int]:
        a, b = (set(terms[k].labels) for k in pair)
        result = (a | b) & _needed(terms, pair, output)
        size, work = (math.prod(sizes[label] for label in labels) for labels in (result, a | b))
        return bool(a and b and not a & b), size, work

    return min(itertools.combinations(range(len(terms)), 2), key=cost)


def _from_sublists(args: Sequence[Any]) -> tuple[Any, ...]:
    """The equation and the operands, from `operand, subscripts, ..., [output subscripts]`."""

    def spelled(sublist: Sequence[Any]) -> str:
        if any(item is not ... and item not in range(len(_LETTERS)) for item in sublist):
            raise ValueError(f"einsum: subscripts must lie in [0, 52), but got {list(sublist)}")
        return "".join("..." if item is ... else _LETTERS[item] for item in sublist)

    output = "->" + spelled(args[-1]) if len(args) % 2 else ""
    return ",".join(map(spelled, args[1::2])) + output, *args[:-1:2]


def _low_if_contracting(
    half: dtypes.dtype, tensors: list[Tensor], args: Any
) -> dtypes.dtype | None:
    """On the CPU, PyTorch lowers the precision only where it comes to a matrix product."""
    equation = args[0] if isinstance(args[0], str) else _from_sublists(args)[0]
    inputs, _, output = equation.partition("->")
    summed = set(inputs) & set(_LETTERS) - set(output)
    shared = any(sum(letter in term for term in inputs.split(",")) > 1 for letter in summed)
    return half if shared else None


@op(NUMBERS + COMPLEX, autocast=Rules(cpu=_low_if_contracting, cuda=to_half))
def einsum(*args: Any) -> Tensor:
    """A sum of products in Einstein's notation, such as `einsum("bij,bjk->bik", a, b)`.

    Without `->`, the output has the subscripts that occur once, in alphabetical order. The operands
    are contracted in pairs, in an order that keeps the intermediate results small.
    """
    if len(args) < 2:
        raise ValueError("einsum: needs an equation and at least one operand")
    equation, *operands = args if isinstance(args[0], str) else _from_sublists(args)
    if len(operands) == 1 and isinstance(operands[0], (list, tuple)):
        operands = list(operands[0])
    check_tensors("einsum", *operands)
    terms, output = _parse(equation, operands)
    sizes = _sizes(terms)
    terms = [_simplified(term, sizes) for term in terms]
    if len(terms) == 1:  # as in `sum`, integers are summed in int64
        x = terms[0].arranged([*output, *(label for label in sizes if label not in output)])
        return x.sum(list(range(len(output), x.ndim))) if x.ndim > len(output) else x[...]
    if len(sizes) > len(output):
        check_same_dtype("einsum", **{f"operand {k}": x for k, x in enumerate(operands)})
        check_numeric("einsum", operands[0])
    terms = [_summed(term, _needed(terms, [k], output)) for k, term in enumerate(terms)]
    while len(terms) > 1:
        i, j = _best_pair(terms, output, sizes) if len(terms) > 2 else (0, 1)
        terms[i] = _contract(terms[i], terms[j], _needed(terms, (i, j), output), sizes)
        del terms[j]
    return terms[0].arranged(output)


@op(NUMBERS + COMPLEX, autocast=Rules(cpu=to_half, cuda=to_widest))
def tensordot(a: Tensor, b: Tensor, dims: Any = 2, out: Tensor | None = None) -> Tensor:
    """Contract the last `dims` axes of a with the first of b, or two given lists of axes."""
    check_same_dtype("tensordot", a=a, b=b)
    check_numeric("tensordot", a)
    if is_tensor(dims):
        dims = dims.item() if dims.numel() == 1 else dims.tolist()
    if isinstance(dims, int):
        if not 0 <= dims <= min(a.ndim, b.ndim):
            raise RuntimeError(
                f"tensordot: cannot contract {dims} axes of {list(a.shape)} and {list(b.shape)}"
            )
        dims = list(range(-dims, 0)), list(range(dims))
    left, right = (
        () if given in ((), []) else axes_of("tensordot", given, x.ndim)
        for given, x in zip(dims, (a, b), strict=True)
    )
    pairs = dict(zip(right, left, strict=False))
    if len(left) != len(right) or any(
        a.shape[i] != b.shape[j] and 1 not in (a.shape[i], b.shape[j]) for j, i in pairs.items()
    ):
        raise RuntimeError(
            f"tensordot: axes {list(left)} of {list(a.shape)} do not match axes {list(right)} of "
            f"{list(b.shape)}"
        )
    labels = [pairs.get(k, a.ndim + k) for k in range(b.ndim)]
    kept = [label for label in (*range(a.ndim), *labels) if label not in left]
    return write_out("tensordot", einsum(a, range(a.ndim), b, labels, kept), out)


@op(NUMBERS + COMPLEX, method=True, out=True, autocast=WIDEST_ON_GPU)
def inner(input: Tensor, other: Tensor) -> Tensor:
    """The sums of products over the last axis of each. A 0-d operand just multiplies."""
    check_tensors("inner", input, other)
    if not input.ndim or not other.ndim:
        return input * other
    if input.shape[-1] != other.shape[-1]:
        raise RuntimeError(
            f"inner: the last axes of {list(input.shape)} and {list(other.shape)} differ"
        )
    return tensordot(input, other, ([-1], [-1]))
