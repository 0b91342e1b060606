"""Watches the Python of a call: which code runs, which names it uses, and which C functions.

minifw's ops are trusted to depend on nothing but their arguments and a few settings. All other
code, its layers included, can only come by a value through a name that stands in it.
"""

from __future__ import annotations

import collections
import contextlib
import contextvars
import dis
import functools
import gc
import inspect
import itertools
import re
import sys
import threading
import types
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

from minifw.compiler import Unreplayable
from minifw.core.pytorch_paths import Alias

_TRUSTED = tuple(
    f"minifw.{name}" for name in ("_tensor", "autograd", "backends", "compiler", "core", "ops")
)
# Settings that a program can read and change. They are watched, unless an op uses them.
_SETTINGS = ("minifw.backends.cudnn", "minifw.backends.precision", "minifw.random")
_CHECKS = frozenset(("checked_index", "require"))  # kernels that raise for some values
# These are trusted when an op uses them.
_SERVANTS = (
    "cuda.",
    "cudnn.",
    "cupy.",
    "cupy_backends.",
    "cupyx.",
    "minifw.",
    "ml_dtypes.",
    "numpy.",
)

# What the trusted code can tell of, or do to, more than a guard sees.
_UNSEEN = frozenset((
    "_base", "_version", "grad_fn", "is_set_to", "is_shared", "register_hook", "retain_grad",
    "retains_grad", "register_post_accumulate_grad_hook", "share_memory_", "storage",
    "storage_offset", "untyped_storage", "set_num_threads", "get_num_threads",
))  # fmt: skip

_PURE_BUILTINS = frozenset((
    "abs", "all", "any", "bin", "callable", "chr", "divmod", "format", "getattr", "hasattr",
    "isinstance", "issubclass", "iter", "len", "max", "min", "next", "ord", "pow", "repr", "round",
    "setattr", "sorted", "sum", "vars",
))  # fmt: skip
_PURE_OF_A_CLASS = ("__instancecheck__", "__new__", "__subclasscheck__", "fromkeys")
# A method of one of these changes nothing that `state.py` would not notice.
_PLAIN_OWNERS = (
    *(list, dict, set, frozenset, tuple, str, bytes, int, float, complex, slice, range),
    *(collections.deque, types.MappingProxyType, types.GeneratorType, re.Pattern, re.Match),
    *(type(threading.RLock()), contextvars.ContextVar),
)


def is_trusted(module: str | None) -> bool:
    """Whether a module of that name belongs to the ops, or to what is beneath them."""
    return (module or "").startswith(_TRUSTED) and module not in _SETTINGS


def is_users(module: str) -> bool:
    """Whether it belongs neither to minifw, nor to Python, nor to an array library."""
    package = "collections" if module.startswith("namedtuple_") else module.partition(".")[0]
    return package not in sys.stdlib_module_names and not f"{module}.".startswith(_SERVANTS)


def is_pure(function: Any) -> bool:
    """Whether a function that is written in C depends on its arguments alone."""
    owner = function.__self__
    if isinstance(owner, types.ModuleType):
        is_builtin = owner.__name__ == "builtins" and function.__name__ in _PURE_BUILTINS
        return (
            is_builtin
            or function is sys.exc_info
            or owner.__name__ in ("_abc", "_functools", "_operator", "cmath", "math")
        )
    return isinstance(owner, _PLAIN_OWNERS) or function.__name__ in _PURE_OF_A_CLASS


def users_line(frame: FrameType | None = None) -> str:
    """The innermost line of the program's own that is running."""
    frame = frame or sys._getframe()
    while frame.f_back and not is_users(frame.f_globals.get("__name__", "")):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


class Mentions(NamedTuple):
    """The names in a piece of code. Each has a line, and if it is assigned to, one of those."""

    globals: dict[str, int]
    attributes: dict[str, int]  # and cells, and strings, which may name an attribute
    imports: list[str]


@functools.lru_cache(maxsize=16)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [each for each in dis.get_instructions(code) if each.opname != "PRECALL"]


def _strings(constant: Any) -> Iterator[str]:
    if isinstance(constant, (tuple, frozenset)):
        for item in constant:
            yield from _strings(item)
    elif isinstance(constant, str) and len(constant) < 100:
        yield from constant.split(".")
    if isinstance(constant, str) and "{" in constant:  # it may be a format, such as "{0.rate}"
        yield from re.findall(r"\.(\w+)", constant)


@functools.lru_cache(maxsize=4096)
def mentions(code: CodeType) -> Mentions:
    """What the code names."""
    found = Mentions({}, {}, [])
    for each in sorted(_instructions(code), key=lambda each: each.opname.startswith("STORE")):
        line = (each.positions and each.positions.lineno) or code.co_firstlineno
        if each.opname == "IMPORT_NAME":
            found.imports.append(each.argval)
        elif each.opname == "MATCH_CLASS":
            found.attributes["__match_args__"] = line
        elif each.opname.endswith(("_GLOBAL", "_NAME")):
            found.globals[each.argval] = line
        elif each.opcode in (*dis.hasname, *dis.hasfree, *dis.hasconst):
            found.attributes.update(dict.fromkeys(_strings(each.argval), line))
    return found


class Footprint:
    """All that is known of the Python that some calls have run."""

    def __init__(self) -> None:
        self.scopes: dict[int, tuple[CodeType, dict[str, Any]]] = {}  # by id: code, and globals
        self.trusted: dict[int, CodeType] = {}
        self.looked_up: set[str] = set()  # by `getattr`, with a name from a variable
        self.reads_any_attribute = False  # with a name that could be any

    def covers(self, other: Footprint) -> bool:
        """Whether guards that were chosen by this one serve the other."""
        return (
            self.scopes.keys() >= other.scopes.keys()
            and self.looked_up >= other.looked_up
            and self.reads_any_attribute >= other.reads_any_attribute
            and self.uses_grads() >= other.uses_grads()
        )

    def uses_grads(self) -> bool:
        """Whether the `.grad` of any tensor may have been read or changed."""
        codes = (*self.trusted.values(), *(code for code, _ in self.scopes.values()))
        return any("_grad" in code.co_names and code.co_name != "wrap" for code in codes)

    def may_name(self, attribute: str) -> bool:
        """Whether the program's own code may have used the attribute, or its private twin."""
        own = (code for code, scope in self.scopes.values() if is_users(scope.get("__name__", "")))
        names = self.looked_up.union(*(mentions(code).attributes for code in own))
        return self.reads_any_attribute or attribute in names or f"_{attribute}" in names

    def place_of(self, name: str) -> str:
        """A line that uses the name, and if there is one, of the program's own."""
        places = [
            (is_users(scope.get("__name__", "")), f"{code.co_filename}:{line}")
            for code, scope in self.scopes.values()
            if (line := (mentions(code).attributes | mentions(code).globals).get(name))
        ]
        return max(places, key=lambda place: place[0], default=(False, ""))[1]


class Watch:
    """A profile function, for one call. Each running frame is trusted, or not, or unwatched."""

    def __init__(self) -> None:
        self.footprint = Footprint()
        self.obstacle: Unreplayable | None = None
        self.is_paused = False  # for what is going to be run again at each replay
        self.has_met_check = False  # meanwhile, code has run that raises for some values
        self._has_met_manager = False  # a context manager that may handle an error
        self._users: set[int] = set()  # the ids of the program's own code objects
        self._trust: list[bool | None] = []

    def run(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Make the call."""
        collects = gc.isenabled()
        gc.disable()  # or the finalizers of unrelated objects would seem to be a part of the call
        sys.setprofile(self._on_event)
        try:
            return function(*args, **kwargs)
        finally:
            sys.setprofile(None)
            if collects:
                gc.enable()

    def may_catch(self) -> bool:
        """Whether the call's own code could handle an error that is raised at this moment."""
        frame: Any = sys._getframe()
        while (frame := frame.f_back) and frame.f_code is not Watch.run.__code__:
            has_handler = frame.f_code.co_exceptiontable and id(frame.f_code) in self._users
            if has_handler and (self._has_met_manager or _has_try(frame.f_code)):
                return True
        return False

    def _on_event(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "call":
            self._trust.append(self._on_call(frame))
        elif event == "return":
            del self._trust[-1:]
        elif event == "c_call" and self._trust[-1:] == [False]:
            self._on_c_call(frame, function)

    def _on_call(self, frame: FrameType) -> bool | None:
        module, code = frame.f_globals.get("__name__") or "", frame.f_code
        caller = self._trust[-1] if self._trust else False
        if caller is None or (caller and module.startswith(("cupy", "importlib"))):
            return None  # it is loading a part of minifw, or compiling a kernel
        if code is Alias.__getattr__.__code__:
            return None  # as for `torch.float32`; the name is guarded in the alias's home
        if self.is_paused:
            self.has_met_check |= module.startswith("minifw.") and _checks_values(code)
            if is_users(module):
                self._refuse("an op or an optimizer runs the program's own code", frame)
            return True
        if is_trusted(module) or (caller and not is_users(module) and not _is_layer(module)):
            self.footprint.trusted[id(code)] = code
            return True
        if id(code) not in self.footprint.scopes:
            self.footprint.scopes[id(code)] = code, frame.f_globals
            self._has_met_manager |= code is contextlib.suppress.__enter__.__code__
            if is_users(module):
                self._read_users(code)
        return False

    def _read_users(self, code: CodeType) -> None:
        names = mentions(code)
        self._users.add(id(code))
        is_generator = bool(code.co_flags & inspect.CO_GENERATOR)
        self._has_met_manager |= code.co_name == "__enter__" or (is_generator and _has_try(code))
        self.footprint.reads_any_attribute |= (
            "__dict__" in names.attributes or "vars" in names.globals
        )
        for name in _UNSEEN.intersection(code.co_names):
            place = f"{code.co_filename}:{names.attributes.get(name, code.co_firstlineno)}"
            self.obstacle = self.obstacle or Unreplayable(f"it uses {name}", place)

    def _on_c_call(self, frame: FrameType, function: Any) -> None:
        is_own = frame.f_globals.get("__name__", "").startswith("minifw.")
        if function in (getattr, hasattr, setattr):
            if is_own or _has_plain_name(frame):
                self.footprint.looked_up |= {x for x in frame.f_locals.values() if _is_name(x)}
            else:
                self.footprint.reads_any_attribute = True
        elif not (is_pure(function) or (is_own and function is id)):
            self._refuse(f"it calls {function.__qualname__}", frame)

    def _refuse(self, reason: str, frame: FrameType) -> None:
        self.obstacle = self.obstacle or Unreplayable(reason, users_line(frame))
        sys.setprofile(None)  # the rest of the call may as well run at its usual speed


@functools.lru_cache(maxsize=4096)
def _has_try(code: CodeType) -> bool:
    """Whether it has a handler other than that of a `with` block."""
    pairs = itertools.pairwise(each.opname for each in _instructions(code))
    return any(
        first == "PUSH_EXC_INFO" and second != "WITH_EXCEPT_START" for first, second in pairs
    )


def _checks_values(code: CodeType) -> bool:
    raises = code.co_name == "forward" and dis.opmap["RAISE_VARARGS"] in code.co_code[::2]
    return raises or not _CHECKS.isdisjoint(code.co_names)


def _is_name(value: Any) -> bool:
    return type(value) is str and value.isidentifier()


def _is_layer(module: str) -> bool:
    """Whether it is a part of minifw that stands on the ops, and may have state of its own."""
    return module.startswith("minifw.") and module not in _SETTINGS


def _has_plain_name(frame: FrameType) -> bool:
    """Whether the `getattr` that the frame is calling is given a constant or a variable."""
    *before, call = (each for each in _instructions(frame.f_code) if each.offset <= frame.f_lasti)
    if call.opname != "CALL" or call.arg not in (2, 3):
        return False
    name, *rest = before[1 - call.arg :]
    return all(
        each.opname in ("LOAD_CONST", "LOAD_DEREF", "LOAD_FAST") for each in (name, *rest)
    ) and not any(each.is_jump_target for each in (*rest, call))
