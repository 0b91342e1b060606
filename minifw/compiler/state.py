"""Finds all the Python state that a call can reach, and gives each piece of it a guard.

It starts from the function and its arguments, and goes through containers, and through the
attributes and globals that the code names. An object that it cannot see into is an obstacle.
"""

from __future__ import annotations

import builtins
import collections
import contextvars
import functools
import itertools
import logging
import operator
import re
import sys
import threading
import types
import weakref
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np

from minifw import random
from minifw._tensor import Tensor
from minifw.autograd.grad_mode import thread
from minifw.compiler import Unreplayable
from minifw.compiler.guards import NUMBERS, Guards, contents
from minifw.compiler.watching import Footprint, Mentions, is_pure, is_trusted, is_users, mentions
from minifw.core import devices, dtypes, layout
from minifw.core.pytorch_paths import Alias, Lazy
from minifw.nn import Module
from minifw.optim import Optimizer

ATOMS = (dtypes.dtype, devices.device, layout.memory_format, layout.layout, np.generic, range)

# Nothing that a call could read of these ever changes.
_INERT = (
    *(*ATOMS, np.dtype, np.ufunc, type(np.sum), re.Pattern, types.CodeType, types.UnionType),
    *(types.GetSetDescriptorType, types.MethodDescriptorType, types.WrapperDescriptorType),
    *(types.ClassMethodDescriptorType, types.MemberDescriptorType, types.NotImplementedType),
    *(type(vars(Mentions)["globals"]), type(threading.RLock()), type(thread)),
    type(vars(Mapping)["_abc_impl"]),
)
# The other classes of C's making that it can see into, each with the attributes that lead further.
_PARTS: dict[type, str] = {
    **dict.fromkeys((object, type, tuple, list, dict, set, frozenset, int, float, str), ""),
    **dict.fromkeys((collections.deque, collections.OrderedDict, types.SimpleNamespace), ""),
    **dict.fromkeys((types.ModuleType, types.MappingProxyType, weakref.ref), ""),
    **dict.fromkeys((staticmethod, classmethod), "__func__"),
    collections.defaultdict: "default_factory",
    functools.partial: "func args keywords",
    property: "fget fset",
    slice: "start stop step",
    types.BuiltinFunctionType: "__self__",
    types.FunctionType: "",
    types.MethodType: "__func__ __self__",
    types.MethodWrapperType: "__self__",
}
_SAFE_MODULES = ("_thread", "builtins", "collections", "functools", "itertools", "numpy", "types")
_HIGHER_ORDER = frozenset(
    ("accumulate", "defaultdict", "filter", "iter", "map", "reduce", "starmap")
)
_IMMUTABLE, _ON_HEAP = 1 << 8, 1 << 9  # among the flags of a class
_LARGEST, _LONGEST = 200_000, 10_000  # objects in all, and in one container


@functools.lru_cache(maxsize=1024)
def _is_in_c(kind: type) -> bool:
    is_immutable = kind.__flags__ & (_IMMUTABLE | _ON_HEAP) != _ON_HEAP
    return is_immutable or isinstance(vars(kind).get("__new__"), types.BuiltinFunctionType)


def _is_impure(x: Any) -> bool:
    return type(x) is types.BuiltinFunctionType and not is_pure(x)


class Snapshot:
    """The guards for all that some roots lead to, and the objects of minifw's among that."""

    def __init__(self, roots: Iterable[Any], footprint: Footprint) -> None:
        self.guards = Guards()
        self.tensors: list[Tensor] = []
        self.generators: list[random.Generator] = []
        self.optimizers: list[Optimizer] = []
        self.obstacle: Unreplayable | None = None
        self.objects: dict[Any, Any] = {}  # by id
        self.more_names: set[str] = set()  # that objects on the way will look up
        self._caches: list[tuple[Any, Any, str]] = []
        self._footprint, self._maps = footprint, False
        self._pending = [(root, "") for root in roots]
        self._names = {"_buffers", "_modules", "_parameters", "forward", *footprint.looked_up}
        for code, scope in footprint.scopes.values():
            self._visit_code(code, scope)
        while self._pending and not self.obstacle:
            x, name = self._pending.pop()
            try:
                self._visit(x, name)
            except Exception as error:  # as the parameters of a lazy module do
                self._refuse(f"looking at {name or 'an argument'} raises {error!r}", name)

    @classmethod
    def of(cls, roots: list[Any], footprint: Footprint) -> Snapshot:
        """One that has followed the `more_names` too."""
        while not (snapshot := cls(roots, footprint)).more_names <= snapshot._names:
            footprint.looked_up |= snapshot.more_names
        return snapshot

    def mind_caches(self) -> None:
        """Refuse a call that has asked an `lru_cache`, whose contents cannot be seen."""
        for cache, counts, name in self._caches:
            if cache.cache_info() != counts:
                self._refuse(f"it calls {name}, which is cached", name)

    def _refuse(self, reason: str, name: str) -> None:
        self.obstacle = self.obstacle or Unreplayable(reason, self._footprint.place_of(name))

    def _follow(self, name: str, reader: Callable[..., Any], *args: Any) -> None:
        self._pending.append((self.guards.add(name, reader, *args), name))

    def _follow_key(self, mapping: Mapping[str, Any], key: str) -> None:
        if key in mapping:
            self._follow(key, operator.getitem, mapping, key)
        else:
            self.guards.add(key, operator.contains, mapping, key)

    def _follow_items(self, name: str, *views: Collection[Any]) -> None:
        if len(views[0]) > _LONGEST:
            return self._refuse(f"it can reach too many objects, through {name}", name)
        self.guards.add_items(name, *views)
        self._pending += zip(itertools.chain(*views), itertools.repeat(name))

    def _visit_code(self, code: types.CodeType, scope: dict[str, Any]) -> None:
        module, names = scope.get("__name__", ""), mentions(code)
        # An optimizer's own update is run again at each replay, and reads these for itself.
        is_base = module in ("minifw.optim.optimizer", "minifw.optim.parameterwise")
        self._names |= names.attributes.keys() - ({"param_groups", "state"} if is_base else set())
        self._names.add(code.co_name)
        passes_function = ("key",) in code.co_consts or not _HIGHER_ORDER.isdisjoint(code.co_names)
        self._maps |= is_users(module) and passes_function
        for name in names.globals:
            if (id(scope), name) not in self.objects:
                self.objects[id(scope), name] = value = scope.get(name, vars(builtins).get(name))
                self._pending.append((value, name))
                # Nobody replaces a function or an import within minifw, or within Python's library.
                if is_users(module) or not (callable(value) or type(value) is types.ModuleType):
                    self._follow_key(scope, name)
        for name in names.imports:
            self._follow_key(sys.modules, name)
            self._follow_key(sys.modules, name.partition(".")[0])
            if name not in sys.modules:
                self._refuse(f"it imports {name}", name)

    def _visit(self, x: Any, name: str) -> None:
        kind = type(x)
        if kind in NUMBERS or id(x) in self.objects or issubclass(kind, _INERT):
            return
        self.objects[id(x)] = x
        if len(self.objects) + len(self._pending) > _LARGEST:
            return self._refuse(f"it can reach too many objects, through {name}", name)
        if issubclass(kind, type):
            return self._visit_class(x, name)
        if kind is types.FunctionType:
            return self._visit_function(x, name)
        if kind in (operator.attrgetter, operator.itemgetter):
            keys = [key for key in x.__reduce__()[1] if kind is operator.attrgetter]
            return self.more_names.update(part for key in keys for part in key.split("."))
        if kind.__module__.startswith("minifw.compiler"):  # it passes a traced call straight on
            return self._pending.append((getattr(x, "__wrapped__", None), name))
        if kind is type(mentions):  # an `lru_cache`. Those of minifw hold what never changes.
            if not x.__module__.startswith("minifw."):
                self._caches.append((x, x.cache_info(), name))
            return self._pending.append((x.__wrapped__, name))
        if kind is contextvars.ContextVar:
            return self._follow(name, contents, x.get)
        base = next(filter(_is_in_c, kind.__mro__))
        if base not in _PARTS and not issubclass(base, tuple):
            what = "a NumPy array" if kind is np.ndarray else f"a {kind.__name__}"
            return self._refuse(f"it uses {name or 'an argument'}, which is {what}", name)
        if issubclass(kind, types.ModuleType):
            own = Lazy._fetched.__get__(x)  # `vars` would have a lazy module load all its names
            if issubclass(kind, Alias):
                self._pending.append((x._home(), name))
            elif is_users(x.__name__):
                self._count_attributes(own, name)
            is_open = self._footprint.reads_any_attribute and is_users(x.__name__)
            return self._visit_attributes(own, is_open)
        if _is_impure(x):
            # A profile function does not see the calls that C makes.
            return self._refuse(f"it may call {x.__qualname__}", name) if self._maps else None
        self._visit_parts(x, base, name)
        if base is not kind or kind is types.SimpleNamespace:
            self._visit_instance(x, name)

    def _visit_parts(self, x: Any, base: Any, name: str) -> None:
        if base is functools.partial and _is_impure(x.func):
            self._refuse(f"it may call {x.func.__qualname__}", name)
        if base is not types.BuiltinFunctionType or not isinstance(x.__self__, types.ModuleType):
            self._pending += [(getattr(x, part), name) for part in _PARTS.get(base, "").split()]
        if issubclass(base, (tuple, frozenset)):
            self._pending += zip(base.__iter__(x), itertools.repeat(name))
        elif issubclass(base, Mapping):
            self._follow_items(name, base.keys(x), base.values(x))
        elif issubclass(base, (list, set, collections.deque)):
            self._follow_items(name, x)
        elif base is weakref.ref:
            self._follow(name, operator.call, x)

    def _visit_instance(self, x: Any, name: str) -> None:
        kind = type(x)
        if issubclass(kind, Tensor):
            if x.is_sparse:
                return self._refuse(f"it uses {name}, which is sparse", name)
            for field in "_array", "_node":
                self.guards.add(name, getattr, x, field)
            self.tensors.append(x)
            self._pending.append((x._view and x._view.base, name))
        elif issubclass(kind, random.Generator):
            self.generators.append(x)
            return self._visit_attributes(vars(x), False)  # a draw looks its stream up afresh
        elif issubclass(kind, Optimizer) and "param_groups" in vars(x):
            self.optimizers.append(x)
            self.guards.add_items(name, self.guards.add(name, getattr, x, "param_groups"))
            for group in x.param_groups:
                self._follow_key(group, "params")
        self._follow(name, type, x)
        # A logger leads to all others and to their files, but is only used by its methods.
        is_open = self._footprint.reads_any_attribute and not issubclass(kind, logging.Logger)
        is_open |= kind is types.SimpleNamespace  # its `repr` and `==` name no attribute
        is_open |= any(
            is_users(getattr(getattr(kind, hook, None), "__module__", None) or "builtins")
            for hook in ("__getattr__", "__getattribute__")
        )
        if kind.__dictoffset__:
            own = object.__getattribute__(x, "__dict__")
            if issubclass(kind, (Module, Optimizer, Tensor)):  # many, and so a cheaper test
                self._count_attributes(own, name or kind.__name__)
            else:
                self.guards.add(name, object.__getattribute__, x, "__dict__")
                self.guards.add_items(f"an attribute of {name or kind.__name__}", own)
            self._visit_attributes(own, is_open)
        for owner in kind.__mro__:
            slots = () if _is_in_c(owner) or is_trusted(owner.__module__) else vars(owner).items()
            for key, slot in slots if "__slots__" in vars(owner) else ():
                if type(slot) is types.MemberDescriptorType and (is_open or key in self._names):
                    self._follow(key, contents, functools.partial(slot.__get__, x))

    def _count_attributes(self, own: Mapping[str, Any], name: str) -> None:
        """The call may have looked for one that is not there yet."""
        self.guards.add_size(f"an attribute of {name}", own)

    def _visit_attributes(self, own: Mapping[str, Any], is_open: bool) -> None:
        for key in own if is_open else own.keys() & self._names:
            if not (is_open and key.startswith("__") and key not in self._names):
                self._follow_key(own, key)

    def _visit_class(self, kind: type, name: str) -> None:
        if _is_in_c(kind):
            is_safe = kind.__module__ in _SAFE_MODULES and kind is not threading.local
            if not (is_safe or issubclass(kind, BaseException)):
                self._refuse(f"it uses the class {kind.__name__}", name)
            return
        own = vars(kind)
        self._pending += [(other, name) for other in (*kind.__bases__, type(kind))]
        self._count_attributes(own, kind.__name__)
        if "__match_args__" in self._names:
            self.more_names.update(own.get("__match_args__", ()))
        is_open = self._footprint.reads_any_attribute and is_users(kind.__module__)
        self._visit_attributes(own, is_open)
        for key, member in own.items():
            if key.startswith("__") and key not in self._names and self._has_run(member):
                self._follow_key(own, key)

    def _has_run(self, function: Any) -> bool:
        key = id(function.__code__) if type(function) is types.FunctionType else 0
        return key in self._footprint.scopes or key in self._footprint.trusted

    def _visit_function(self, function: Any, name: str) -> None:
        if is_trusted(function.__globals__.get("__name__")):  # it may decorate, as for `no_grad`
            return self._pending.append((vars(function).get("__wrapped__"), name))
        if is_users(function.__module__ or ""):
            self._count_attributes(vars(function), name)
        self._visit_attributes(vars(function), False)
        if self._has_run(function):
            for part in "__code__", "__defaults__", "__kwdefaults__":
                if getattr(function, part) is not None:
                    self._follow(name, getattr, function, part)
            cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
            for key, cell in cells:
                read = functools.partial(getattr, cell, "cell_contents")
                if contents(read) is read:
                    self.guards.add(key, contents, read)
                else:
                    self._follow(key, getattr, cell, "cell_contents")
