"""`@op`, the one declaration of a public op.

`minifw`, `Tensor`, `nn.functional`, `linalg` and `special` take their ops from it, and the index,
the stubs and the reference are written from it. Its wrapper does what all ops share: `out=`,
NumPy's names for arguments, `autocast`, `__torch_function__`, and handing the caller a result of
its own.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import FrameType, FunctionType
from typing import Any, NamedTuple, TypeVar, cast

from minifw.autograd.grad_mode import thread, under_casting
from minifw.autograd.graph import NeedsDense
from minifw.core.dtypes import DTypes
from minifw.ops.base.aliasing import Unbatched
from minifw.ops.base.autocast import Rules
from minifw.ops.base.overrides import WATCHED, hand_over, is_taken_over, meets_stranger
from minifw.ops.base.overwriting import overwrite
from minifw.ops.base.recipes import recall
from minifw.ops.base.results import compute_into, owned, write_out

_Function = TypeVar("_Function", bound=Callable[..., Any])

# The module of each namespace, by the short name that declarations use.
MODULES = {
    "minifw": "minifw",
    "F": "minifw.nn.functional",
    "fft": "minifw.fft",
    "linalg": "minifw.linalg",
    "special": "minifw.special",
    "Tensor": "minifw",
}
EXPORTS: dict[str, dict[str, Callable[..., Any]]] = {namespace: {} for namespace in MODULES}
DECLARED: list[Declaration] = []

_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim"}
_FOR_THE_WRAPPER = frozenset(("out", *_NUMPY_NAMES))


class Declaration(NamedTuple):
    """What `op` was told of one function."""

    function: Callable[..., Any]
    name: str
    paths: list[str]  # such as "F.relu". The first is its home.
    dtypes: DTypes | None
    takes_out: bool
    is_elementwise: bool
    autocast: Rules | None

    @property
    def family(self) -> str:
        """The module that declares it."""
        return getattr(self.function, "func", self.function).__module__

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        """A call that needs more than the function itself."""
        if not kwargs.keys().isdisjoint(_NUMPY_NAMES) and "dim" in _parameters(self.function):
            kwargs = _with_our_names(kwargs)
        if (casting := thread.casting) is not None:
            if self.autocast and kwargs.get("out") is None:
                args, kwargs = casting.apply(self.autocast, args, kwargs)
            # The ops within this one are left alone: a determinant's products keep their digits.
            return under_casting(None, self.call, *args, **kwargs)
        if not self.takes_out or (out := kwargs.pop("out", None)) is None:
            return self.function(*args, **kwargs)
        if not self.is_elementwise:
            return write_out(self.name, self.function(*args, **kwargs), out)

        def compute(parts: list[Any]) -> Any:
            keywords = dict(zip(kwargs, parts[len(args) :], strict=True))
            return self.function(*parts[: len(args)], **keywords)

        return compute_into(self.name, compute, [*args, *kwargs.values()], out)


def op(
    dtypes: DTypes | None = None,
    *,
    home: str | None = "minifw",
    name: str | None = None,
    aliases: str = "",
    method: bool = False,
    in_place: bool = False,
    out: bool = False,
    elementwise: bool = False,
    autocast: Rules | None = None,
) -> Callable[[_Function], _Function]:
    """Declare a function as an op. The first paragraph of its docstring goes into the reference.

    `dtypes` are those that it takes, to which the op table holds it. It is exported in `home`, and
    with `method` in `Tensor`: under its own name or `name`, and under each plain word of `aliases`.
    `in_place` adds a form such as `add_` to all of these. An alias such as `F.relu` or `F.relu_`
    gives that one name. With `out` it takes `out=`, filled in pieces if it is `elementwise`.

    An `Elementwise` class of one or two tensors can be declared too, and stands for its function.
    """

    def declare(function: _Function) -> _Function:
        if isinstance(function, type):
            declare(cast(Any, function).as_function(dtypes))
            return function
        own = name or function.__name__
        names = [own, *(alias for alias in aliases.split() if "." not in alias)]
        namespaces = [home, "Tensor"] if method else [home] if home else []
        paths = [f"{namespace}.{each}" for namespace in namespaces for each in names]
        paths += [f"{path}_" for path in paths if in_place]
        paths += [alias for alias in aliases.split() if "." in alias]
        title = f"{home}.{own}" if home in ("fft", "linalg") else own
        declaration = Declaration(function, title, paths, dtypes, out, elementwise, autocast)
        public = changing = _public(declaration, function, home, own, function.__doc__)
        if in_place:
            writing = functools.partial(overwrite, f"{own}_", function)
            plain = Declaration(writing, f"{own}_", paths, dtypes, False, False, None)
            changing = _public(plain, function, home, f"{own}_", f"`{own}`, in place.")
        for path in paths:
            namespace, _, exported = path.partition(".")
            EXPORTS[namespace][exported] = changing if exported[-1] == "_" else public
        DECLARED.append(declaration)
        return cast(_Function, public)

    return declare


# What most functions of each element are: methods too, with an in-place form and `out=`.
elementwise_op = functools.partial(op, method=True, in_place=True, out=True, elementwise=True)


def variant(
    declare: Callable[[Any], Any], name: str, *settings: Any, doc: str
) -> Callable[[_Function], _Function]:
    """Declare one of several ops that share a function, which takes the name and settings first."""

    def add(shared: _Function) -> _Function:
        # A copy, so that Python's complaints about arguments name the op.
        copy = FunctionType(shared.__code__, shared.__globals__, name, shared.__defaults__)
        copy.__qualname__, copy.__kwdefaults__ = name, shared.__kwdefaults__
        copy.__annotations__ = shared.__annotations__
        function: Any = functools.partial(copy, name, *settings)
        function.__name__, function.__doc__ = name, doc
        declare(function)
        return shared

    return add


def _public(declaration: Declaration, model: Any, home: str | None, name: str, doc: Any) -> Any:
    """The function that users call. The model gives its signature."""
    function, recipes = declaration.function, dict[bytes, Any]()

    def public(*args: Any, **kwargs: Any) -> Any:
        if WATCHED and is_taken_over(*args, *kwargs.values()):
            return hand_over(public, *args, **kwargs)
        if (result := recall(public, recipes, args, kwargs)) is not NotImplemented:
            return result
        try:
            if thread.casting is None and (not kwargs or _FOR_THE_WRAPPER.isdisjoint(kwargs)):
                result = function(*args, **kwargs)
            else:
                result = declaration.call(*args, **kwargs)
        except NeedsDense as error:
            return error.tensor._stand_in(name, args, kwargs)
        except Unbatched as error:
            if name[-1] == "_" or kwargs.get("out") is not None or kwargs.get("inplace"):
                raise
            return error.level.retry(public, error, args, kwargs)
        except Exception:
            if not meets_stranger(*args, *kwargs.values()):
                raise
            return hand_over(public, *args, **kwargs)
        return result if getattr(result, "_view", True) is None else owned(result, args, kwargs)

    # A pickle names it by its public path, which does not change when its file does.
    public.__module__ = MODULES[home] if home else model.__module__
    public.__name__, public.__qualname__ = name, f"Tensor.{name}" if home == "Tensor" else name
    public.__doc__, vars(public)["__wrapped__"] = doc, model
    public.__annotations__ = getattr(model, "__annotations__", {})
    if declaration.takes_out:
        vars(public)["__signature__"] = signature = _WithOut.__new__(_WithOut)
        signature.function = model
    return public


class _WithOut(inspect.Signature):
    """A function's signature with `out` added. It is made on first use, to spare the import."""

    function: Callable[..., Any]

    def __getattr__(self, name: str) -> Any:
        if name in ("_parameters", "_return_annotation"):
            own = inspect.signature(self.function)
            one = own.return_annotation == "Tensor"
            kind, hint = inspect.Parameter.KEYWORD_ONLY, "Tensor | None" if one else "Any"
            out = inspect.Parameter("out", kind, default=None, annotation=hint)
            parameters = [*own.parameters.values(), out]
            super().__init__(parameters, return_annotation=own.return_annotation)
        return object.__getattribute__(self, name)


@functools.cache
def _parameters(function: Callable[..., Any]) -> frozenset[str]:
    if isinstance(function, functools.partial) and function.func is overwrite:
        function = function.args[1]
    return frozenset(inspect.signature(function).parameters)


def _with_our_names(kwargs: dict[str, Any]) -> dict[str, Any]:
    """One that is given under both names is left for Python to refuse."""
    ours = {alias: name for alias, name in _NUMPY_NAMES.items() if name not in kwargs}
    return {ours.get(key, key): value for key, value in kwargs.items()}


def running_in(frame: FrameType) -> str:
    """The name of the op whose wrapper that frame runs, if any."""
    is_wrapper = frame.f_globals is globals() and frame.f_code.co_name == "public"
    return frame.f_locals["declaration"].name if is_wrapper else ""
