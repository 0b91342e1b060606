"""Turning the pickle in a PyTorch file into minifw's objects: as data, or running its code."""

from __future__ import annotations

import importlib
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from minifw._tensor import Tensor
from minifw._tensor.sparse import sparse_coo_tensor
from minifw.core import devices, dtypes
from minifw.core.layout import Size, layout, memory_format
from minifw.nn.parameter import Parameter
from minifw.ops.array.sparse import SelectedRows
from minifw.serialization import pytorch_names, trust
from minifw.serialization.plain_values import TRUST
from minifw.serialization.pytorch_pickler import REVERSED
from minifw.serialization.rebuilding import CheckpointError, view_of
from minifw.serialization.safe_unpickler import Rules, modern, unpickle

# Gives the flat tensor for a storage's dtype, key, device when it was saved, and element count.
Fetch = Callable[[dtypes.dtype, str, str, int], Tensor]


@dataclass
class Options:
    """What `load` has been asked."""

    runs_code: bool
    pickle_module: Any
    arguments: dict[str, Any]  # for the unpickler
    in_foreign_code: bool = False  # it stays set if unpickling fails


class _Storage:
    """Flat memory. A tensor will not do here, as the file could give one any strides."""

    def __init__(self, memory: Tensor) -> None:
        self.memory, self.is_used = memory, False


def _tuple(sizes: Any) -> Any:
    if not isinstance(sizes, tuple):
        raise CheckpointError(f"is corrupt: it has a {type(sizes).__name__} in place of sizes")
    return sizes


def _tensor(
    storage: _Storage,
    offset: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    requires_grad: bool = False,
    hooks: Any = None,
    lazy_operations: Any = None,
    *,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    copy = storage
    storage, offset, shape, strides = getattr(hooks, REVERSED, (copy, offset, shape, strides))
    if not (isinstance(copy, _Storage) and isinstance(storage, _Storage)):
        raise CheckpointError("is corrupt: a tensor has no storage")
    copy.is_used = storage.is_used = True
    memory = storage.memory if dtype is None else storage.memory.view(dtype=dtype)
    tensor = view_of(memory, offset, _tuple(shape), _tuple(strides))
    if lazy_operations:
        if memory.numel() < tensor.numel():  # carrying them out would take unbounded memory
            raise CheckpointError("holds an expanded, lazy conjugate; save its .clone() instead")
        tensor = tensor.conj() if lazy_operations.get("conj") else tensor
        tensor = -tensor if lazy_operations.get("neg") else tensor
    return tensor.requires_grad_(requires_grad is True)


def _tensor_of_dtype(*parts: Any) -> Tensor:
    """For the dtypes that have no type of storage: the bytes come with the dtype."""
    return _tensor(*parts[:6], *parts[7:8], dtype=dtypes.resolve(parts[6]))


def _with_state(tensor: Tensor, state: Any) -> Tensor:
    if state is not None:
        tensor.__setstate__(state)
    return tensor


def _parameter(data: Tensor, requires_grad: bool, hooks: Any = None, state: Any = None) -> Tensor:
    return _with_state(Parameter(data, requires_grad is True), state)


def _of_type(make: Any, kind: Any, parts: Any, state: Any) -> Tensor:
    """A tensor that has attributes, or is of a subclass."""
    if make not in (_tensor, _tensor_of_dtype) or not issubclass(kind, Tensor):
        raise CheckpointError("holds a subclass of Tensor that is not a plain, dense one")
    return _with_state(kind._adopt(make(*_tuple(parts))), state)


class _Version:
    """A class, as the file makes an instance of it, which is plain text."""

    def __new__(cls, text: str) -> Any:
        return str.__str__(text)


def _layout(name: str) -> Any:
    return layout.__members__.get(name.removeprefix("torch."), name)


def _sparse(kind: Any, parts: Any) -> Any:
    if kind is not layout.sparse_coo:
        raise CheckpointError("holds a compressed sparse tensor; save its .to_sparse() instead")
    indices, values, shape, is_coalesced, *_ = (*_tuple(parts), None)
    if not isinstance(indices, Tensor) or indices.nbytes > indices.untyped_storage().nbytes():
        raise CheckpointError("is corrupt: a sparse tensor's indices are not a dense tensor")
    if len(indices) == 1 and (values.ndim > 1 or is_coalesced is None):
        return SelectedRows(indices[0], values, shape[0])
    return sparse_coo_tensor(indices, values, shape, is_coalesced=is_coalesced)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_tensor_v3": _tensor_of_dtype,
    "torch._utils._rebuild_parameter": _parameter,
    "torch._utils._rebuild_parameter_with_state": _parameter,
    "torch._utils._rebuild_sparse_tensor": _sparse,
    "torch._tensor._rebuild_from_type_v2": _of_type,
    "torch.serialization._get_layout": _layout,
    "torch.torch_version.TorchVersion": _Version,
}
_CLASSES: dict[Any, Callable[..., Any] | None] = {
    Tensor: None,
    Size: lambda sizes: Size(_tuple(sizes)),
    Parameter: lambda data, requires_grad=True: _parameter(data, requires_grad),
    devices.device: devices.device,
}
_STORAGE_TYPES = {
    f"{module}.{name}": dtype
    for dtype, name in pytorch_names.STORAGE_TYPES.items()
    for module in ("torch", "torch.cuda")
} | {"torch.storage.UntypedStorage": dtypes.uint8}


def _counterpart(module: str, name: str) -> Any:
    """What minifw has for one of PyTorch's names, or None for any other name."""
    path = f"{module}.{name}"
    if path == "torch._C._VariableFunctionsClass":  # its attributes are the ops
        return importlib.import_module("minifw")
    found = _FUNCTIONS.get(path) or _STORAGE_TYPES.get(path) or pytorch_names.find(module, name)
    if found is None and module.partition(".")[0] == "torch":
        raise CheckpointError(f"holds {path}, which minifw lacks")
    return found


class _Rules(Rules):
    way_out = ". Allow it with minifw.serialization.add_safe_globals([{}]); or, " + TRUST
    functions = {**Rules.functions, **_FUNCTIONS}
    classes = {**Rules.classes, **_CLASSES}

    def __init__(self, fetch: Fetch, encoding: str) -> None:
        self._fetch, self.encoding = fetch, encoding
        self.storages: list[_Storage] = []
        self._trusted = trust.by_name(trust.allowed)

    def is_trusted(self, value: Any) -> bool:
        return any(value is known for known in self._trusted.values())

    def find(self, module: str, name: str) -> Any:
        if (found := self._trusted.get(f"{module}.{name}")) is not None:
            return found
        found = _counterpart(module, name)
        is_plain = isinstance(found, (dtypes.dtype, memory_format)) or found in _CLASSES
        return found if is_plain or self.is_trusted(found) else super().find(module, name)

    def persistent_load(self, reference: Any) -> Any:
        if _tuple(reference)[0] in ("module", b"module"):  # a class, along with its source
            return reference[1]
        fields: list[Any] = [part.decode() if type(part) is bytes else part for part in reference]
        _, dtype, key, saved_on, count, *view = fields
        if type(count) is not int or not isinstance(dtype, dtypes.dtype):
            raise CheckpointError(f"is corrupt: storage {key!r} has no valid dtype and size")
        memory = self._fetch(dtype, key, saved_on, count)
        if view and view[0]:  # in the oldest files, a storage can be a part of another
            memory = view_of(memory, view[0][1], (view[0][2],), (1,))
        self.storages.append(_Storage(memory))
        return self.storages[-1]


def read(file: Any, fetch: Fetch, options: Options) -> Any:
    """The object in the pickle that starts at the file's position."""
    arguments = {"encoding": "utf-8"} | options.arguments
    rules = _Rules(fetch, arguments["encoding"])
    result = _run(file, rules, arguments, options) if options.runs_code else unpickle(file, rules)
    if not all(storage.is_used for storage in rules.storages):
        raise CheckpointError("holds a storage without a tensor, which minifw lacks")
    return result


def _run(file: Any, rules: _Rules, arguments: dict[str, Any], options: Options) -> Any:
    class Unpickler((options.pickle_module or pickle).Unpickler):  # type: ignore[misc]
        def find_class(self, module: str, name: str) -> Any:
            found = _counterpart(*modern(module, name))
            return super().find_class(module, name) if found is None else found

        def persistent_load(self, reference: Any) -> Any:
            return rules.persistent_load(reference)

    options.in_foreign_code = True
    result = Unpickler(file, **arguments).load()
    options.in_foreign_code = False
    return result
