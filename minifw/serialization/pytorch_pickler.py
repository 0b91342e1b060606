"""Pickling any object as PyTorch would have, with its tensors' memory left outside."""

from __future__ import annotations

import io
import pickle
import sys
from collections import OrderedDict
from enum import Enum
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from minifw._tensor import Tensor
from minifw._tensor.sparse import SparseTensor
from minifw._tensor.storage import UntypedStorage
from minifw.core import trees
from minifw.core.layout import Size, layout
from minifw.nn.module import Module
from minifw.nn.parameter import Buffer, Parameter
from minifw.ops.array.sparse import SelectedRows
from minifw.random import Generator
from minifw.serialization import pytorch_layers, pytorch_names, storages
from minifw.serialization.storages import Place, Storage

REVERSED = "minifw_reversed"


class _Name(NamedTuple):
    """One of PyTorch's globals. Pickle's own way to name one is to import it."""

    module: str
    name: str

    def __call__(self) -> None:
        """Pickle wants what it is to call to be callable here too."""


class _Reference(tuple[Any, ...]):
    """Refers to a storage, outside the pickle."""


class _Call:
    """Stands for the result of a call that the reader makes."""

    def __init__(self, function: Any, args: tuple[Any, ...]) -> None:
        self.parts = function, args

    def __reduce__(self) -> tuple[Any, ...]:
        return self.parts


class _Slot(NamedTuple):
    """A gap for the arguments that say where a tensor lies, which the later ones bear on."""

    tensor: Tensor
    requires_grad: bool


def _utility(name: str) -> _Name:
    return _Name("torch._utils", name)


def _layout(name: str) -> _Call:
    return _Call(_Name("torch.serialization", "_get_layout"), (f"torch.{name}",))


def _reduce_tensor(tensor: Tensor) -> tuple[Any, ...]:
    version = 2 if tensor.dtype in pytorch_names.STORAGE_TYPES else 3  # which takes the dtype
    rebuild, state = _utility(f"_rebuild_tensor_v{version}"), tensor.__getstate__()
    if isinstance(tensor, Parameter):
        parts: Any = _Call(rebuild, _Slot(tensor, False)), tensor.requires_grad, OrderedDict()
        if state is None:
            return _utility("_rebuild_parameter"), parts
        return _utility("_rebuild_parameter_with_state"), (*parts, state)
    kind, slot = (
        Tensor if type(tensor) is Buffer else type(tensor),
        _Slot(tensor, tensor.requires_grad),
    )
    if kind is Tensor and state is None:
        return rebuild, slot
    return _Name("torch._tensor", "_rebuild_from_type_v2"), (rebuild, kind, slot, state)


def _reduce(value: Any, protocol: int) -> Any:
    """How PyTorch pickles its counterpart of the value, where that is not the value's own way."""
    kind = type(value)
    if isinstance(value, Tensor) and not value._pickles_itself():
        return _reduce_tensor(value)
    if isinstance(value, Module) and (more := pytorch_layers.attributes_for(value)):
        match value.__reduce_ex__(protocol):
            case make, arguments, dict(state), *rest:
                return make, arguments, state | more, *rest
    if kind is SelectedRows:
        parts = value.rows[None], value.values, value.shape, None
        return _utility("_rebuild_sparse_tensor"), (_layout("sparse_coo"), parts)
    if kind is SparseTensor:
        indices, values, *rest = value.__reduce__()[1]
        parts = indices.contiguous(), values, Size(rest[0]), rest[1]
        return _utility("_rebuild_sparse_tensor"), (_layout("sparse_coo"), parts)
    if isinstance(value, UntypedStorage):
        raise TypeError("a storage alone could not be loaded again; save a tensor on it")
    if kind is Size:
        return Size, (tuple(value),)
    if kind is Generator:
        return Generator, (value.device,), (value.initial_seed(), None, value.get_state())
    if kind is layout:
        return _layout(value.name).parts
    if kind is np.memmap:
        return np.asarray(value).__reduce__()
    return NotImplemented


def _pickler_class(module: Any) -> Any:
    # The pickler that is written in C cannot name what it has not imported.
    base = module.Pickler if issubclass(module.Pickler, pickle._Pickler) else pickle._Pickler

    class Pickler(base):  # type: ignore[misc, valid-type]
        """Leaves its bytes in `parts`, with a `_Slot` between them for each tensor."""

        def __init__(self, protocol: int) -> None:
            self.parts: list[Any] = []
            self.trail: list[Any] = []  # after a failure: the object at fault, and those around it
            super().__init__(SimpleNamespace(write=self.parts.append), protocol)
            self.framer.start_framing = lambda: None  # a frame has to know its length
            self._others = module.Pickler(io.BytesIO(), protocol)
            if hasattr(self._others, "dispatch_table"):
                self.dispatch_table = self._others.dispatch_table

        def reducer_override(self, obj: Any) -> Any:
            if (own := _reduce(obj, self.proto)) is not NotImplemented:
                return own
            other = getattr(self._others, "reducer_override", lambda obj: own)(obj)
            is_left = other is NotImplemented and isinstance(obj, Enum)
            if is_left and obj.__reduce_ex__(self.proto)[0] is getattr:
                return type(obj), (obj.value,)  # Python 3.11.4's way would not load without trust
            return other

        def save(self, obj: Any, save_persistent_id: bool = True) -> None:
            kind = type(obj)
            if kind in (int, float):  # there may be millions
                self.dispatch[kind](self, obj)
            elif kind is _Slot:
                self.write(obj)
            elif kind is _Name:
                self.write(pickle.GLOBAL + f"{obj.module}\n{obj.name}\n".encode())
            elif kind is _Reference:
                self.save_pers(tuple(obj))
            elif kind is bytes and len(obj) >> 30:  # protocol 2 stops at 4 GB, and writes text
                self.write(pickle.BINBYTES8 + len(obj).to_bytes(8, "little"))
                self.write(obj)
            elif isinstance(obj, str) and kind.__module__.startswith("minifw."):  # a version
                self.save(str(obj))
            elif path := pytorch_names.path_of(obj):
                self.save(_Name(*path))
            else:
                try:
                    super().save(obj, save_persistent_id)
                except Exception:
                    self.trail.append(obj)
                    raise

    return Pickler


def pickled(
    obj: Any, module: Any, protocol: int, is_zip: bool
) -> tuple[list[bytes], list[Storage]]:
    """The parts of the pickle, and the storages that it refers to by their positions."""
    Pickler = _pickler_class(module)
    main, places_writer = Pickler(protocol), Pickler(protocol)
    places_writer.fast = True  # its memo would clash with that of the pickle that it writes into
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(3 * limit)  # a level of nesting takes more frames here than it does in C
    try:
        main.dump(obj)
    except (AttributeError, TypeError, pickle.PicklingError) as error:
        raise _blame(main.trail, error) from error
    finally:
        sys.setrecursionlimit(limit)
    slots = [part for part in main.parts if type(part) is _Slot]
    places = storages.places([slot.tensor for slot in slots])
    keys: dict[Storage, str] = {}

    def arguments(tensor: Tensor, place: Place) -> tuple[Any, ...]:
        key = keys.setdefault(place.storage, str(len(keys)))
        name = pytorch_names.STORAGE_TYPES.get(tensor.dtype)
        kind = _Name("torch", name) if name else _Name("torch.storage", "UntypedStorage")
        fields = "storage", kind, key, str(tensor.device), place.storage.count
        reference = _Reference(fields if is_zip else (*fields, None))
        return reference, place.offset, tuple(tensor.shape), place.strides

    def filled(tensor: Tensor, requires_grad: bool) -> bytes:
        place = places[id(tensor)]
        hooks: OrderedDict[Any, Any] = OrderedDict()
        if min(place.strides, default=0) < 0:
            # PyTorch has no such view. It gets a copy, and overlooks this attribute.
            setattr(hooks, REVERSED, arguments(tensor, place))
            place = storages.apart(tensor)
        places_writer.parts.clear()
        untyped = () if tensor.dtype in pytorch_names.STORAGE_TYPES else (tensor.dtype,)
        places_writer.save((*arguments(tensor, place), requires_grad, hooks, *untyped))
        return b"".join(places_writer.parts)

    return [filled(*part) if type(part) is _Slot else part for part in main.parts], list(keys)


def _blame(trail: list[Any], error: Exception) -> Exception:
    """The error, with the way from the saved object to the part that cannot be pickled."""
    path, outer = "obj", trail[-1]
    for inner in reversed(trail[:-1]):
        for key, part in trees.parts_of(outer).items():
            if part is inner:
                path += f"[{key!r}]" if isinstance(outer, (dict, list, tuple)) else f".{key}"
                outer = inner
                break
    return type(error)(f"save: cannot pickle {path}, of type {type(outer).__name__}: {error}")
