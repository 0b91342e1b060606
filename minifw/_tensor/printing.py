"""A tensor as text, laid out as PyTorch lays it out."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from minifw.autograd.modes import handed_out
from minifw.backends import arrays
from minifw.backends.dispatch import quietly
from minifw.backends.stand_in import StandIn
from minifw.core import dtypes
from minifw.ops.base.overrides import WATCHED

if TYPE_CHECKING:
    from minifw._tensor import Tensor

_PROFILES: dict[str, dict[str, Any]] = {
    "default": {"precision": 4, "threshold": 1000, "edgeitems": 3, "linewidth": 80},
    "short": {"precision": 2, "threshold": 1000, "edgeitems": 2, "linewidth": 80},
    "full": {"precision": 4, "threshold": math.inf, "edgeitems": 3, "linewidth": 80},
}
_options: dict[str, Any] = {**_PROFILES["default"], "sci_mode": None}
_PREFIX = "tensor("


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Set how tensors print. Above `threshold` elements, only `edgeitems` show at each end."""
    if profile is not None and profile not in _PROFILES:
        raise ValueError(f"set_printoptions: profile is one of {list(_PROFILES)}, not {profile!r}")
    given = {
        "precision": precision,
        "threshold": threshold,
        "edgeitems": edgeitems,
        "linewidth": linewidth,
    }
    _options.update(_PROFILES[profile] if profile else {}, sci_mode=sci_mode)
    _options.update({name: value for name, value in given.items() if value is not None})


@contextlib.contextmanager
def printoptions(**options: Any) -> Iterator[None]:
    """`set_printoptions`, for a block."""
    before = dict(_options)
    set_printoptions(**options)
    try:
        yield
    finally:
        _options.update(before)


def format_tensor(tensor: Tensor) -> str:
    """The values, followed by whatever about the tensor they do not show."""
    if type(tensor._array) is StandIn:
        return repr(tensor._array)
    array = handed_out(tensor)
    prefix = f"{type(tensor).__name__}(" if type(tensor) in WATCHED else _PREFIX
    if tensor.is_meta:
        return _with_notes(f"{prefix}...", tensor, [f"size={array.shape}"], False)
    size = [f"size={array.shape}"] if not array.size and array.ndim != 1 else []
    text = prefix + quietly(_format_values, array, len(prefix))
    return _with_notes(text, tensor, size, bool(array.size))


def format_sparse(tensor: Any) -> str:
    """The indices and the values, each as a tensor."""
    lines = []
    for name, part in ("indices", tensor._indices()), ("values", tensor._values()):
        start, size = f"{name}={_PREFIX}", f", size={tuple(part.shape)}" * (not part.numel())
        values = quietly(_format_values, handed_out(part), len(_PREFIX + start))
        lines.append(f"{start}{values}{size})")
    text = _PREFIX + f",\n{' ' * len(_PREFIX)}".join(lines)
    return _with_notes(text, tensor, [f"size={tuple(tensor.shape)}", f"nnz={tensor._nnz()}"], True)


def _with_notes(text: str, tensor: Tensor, sizes: list[str], shows_values: bool) -> str:
    notes = [f"device='{tensor.device}'"] * (tensor.device != arrays.get_default_device()) + sizes
    default = dtypes.get_default_dtype()
    evident = (default.to_complex(), dtypes.int64, dtypes.bool) if shows_values else ()
    if tensor.dtype not in (default, *evident):
        notes.append(f"dtype={tensor.dtype}")
    if tensor.is_sparse:
        notes.append(f"layout={tensor.layout}")
    if tensor.requires_grad:
        notes.append("requires_grad=True" if tensor.is_leaf else f"grad_fn={tensor.grad_fn}")

    margin = text.index("(") + 1
    column = math.inf if tensor.is_sparse else len(text) - text.rfind("\n") + 1
    for note in notes:
        width = len(note.replace("minifw.", "torch."))  # so that lines break where PyTorch's do
        if column + width + 2 > _options["linewidth"]:
            text, column = f"{text},\n{' ' * margin}{note}", margin + width
        else:
            text, column = f"{text}, {note}", column + width + 2
    return text + ")"


def _format_values(array: arrays.Array, margin: int) -> str:
    if not array.size:
        return "[]"
    edge = _options["edgeitems"]
    cut = [array.size > _options["threshold"] and size > 2 * edge for size in array.shape]
    for axis, size in enumerate(array.shape):
        if cut[axis]:
            array = array.take([*range(edge), *range(size - edge, size)], axis)
    values = arrays.to_host(array)
    values = values.astype(arrays.widest(values)) if arrays.is_inexact(values) else values
    write, width = (_complex_writer if arrays.is_complex(values) else _real_writer)(values)

    def nested(part: Any, axis: int) -> str:
        if axis == len(cut):
            return write(part)
        items, indent = [nested(item, axis + 1) for item in part], margin + axis
        innermost = axis == len(cut) - 1
        if cut[axis]:
            items.insert(edge, " ..." if innermost else "...")
        if innermost:
            count = max(1, (_options["linewidth"] - indent) // (width + 2))
            items = [", ".join(items[k : k + count]) for k in range(0, len(items), count)]
        separator = "," + "\n" * max(1, len(cut) - axis - 1) + " " * (indent + 1)
        return f"[{separator.join(items)}]"

    return nested(values.tolist(), 0)


def _real_writer(values: arrays.Array) -> tuple[Callable[[Any], str], int]:
    """What writes each of the values in a column, and the width of that."""
    write, measured = _float_writer(values) if arrays.is_float(values) else (str, values)
    width = max((len(write(value)) for value in measured.reshape(-1).tolist()), default=1)
    return lambda value: write(value).rjust(width), width


def _complex_writer(values: arrays.Array) -> tuple[Callable[[Any], str], int]:
    (real, real_width), (imag, imag_width) = map(_real_writer, (values.real, values.imag))

    def write(value: complex) -> str:
        return f"{real(value.real)}+{imag(value.imag).lstrip()}j".replace("+-", "-")

    return write, real_width + imag_width + 1


def _float_writer(values: arrays.Array) -> tuple[Callable[[Any], str], arrays.Array]:
    """One notation for all the values, and those of them that decide the columns' width."""
    telling = values[np.isfinite(values) & (values != 0)]
    least, most = float(abs(telling).min(initial=np.inf)), float(abs(telling).max(initial=0))
    scientific = _options["sci_mode"]
    if scientific is None:
        scientific = most > 1000 * least or most > 1e8 or least < 1e-4
    if not scientific and (telling == np.ceil(telling)).all():
        return lambda value: f"{value:.0f}{'.' if math.isfinite(value) else ''}", telling
    return f"{{:.{_options['precision']}{'e' if scientific else 'f'}}}".format, telling
