"""Loading a `state_dict` into a tree of modules: wholly, or not at all."""

from __future__ import annotations

import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from minifw._tensor import Tensor
from minifw.autograd.grad_mode import no_grad
from minifw.nn.parameter import is_lazy

if TYPE_CHECKING:
    from minifw.nn.module import Module

_Method = TypeVar("_Method", bound=Callable[..., None])

EXTRA_STATE = "_extra_state"  # the key of what a subclass's `get_extra_state` returns
ASSIGN = "assign_to_params_buffers"  # in a module's metadata, under PyTorch's name
_COMPILED = "_orig_mod"
_REHEARSAL = "minifw.rehearsal"  # there too: check the entries, but take none

_rehearsable: set[Callable[..., None]] = set()


class IncompatibleKeys(NamedTuple):
    """What `load_state_dict` did not find, and what it had no use for."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if self.missing_keys or self.unexpected_keys:
            return f"IncompatibleKeys(missing_keys={self[0]}, unexpected_keys={self[1]})"
        return "<All keys matched successfully>"


class _WrappedHook:
    """A hook that may get its module first, without keeping it alive. It pickles as PyTorch's."""

    def __init__(self, hook: Callable[..., Any], module: Module | None = None) -> None:
        self.hook, self.module = hook, None if module is None else weakref.ref(module)

    def __call__(self, *args: Any) -> Any:
        return self.hook(self.module(), *args) if self.module else self.hook(*args)

    def __getstate__(self) -> dict[str, Any]:
        module = self.module and self.module()
        return {"hook": self.hook, "with_module": module is not None, "module": module}

    def __setstate__(self, state: dict[str, Any]) -> None:
        _WrappedHook.__init__(self, state["hook"], state.get("module"))


def rehearsable(method: _Method) -> _Method:
    """Mark a `_load_from_state_dict` that changes its module only through `load_own`."""
    _rehearsable.add(method)
    return method


def _without_compiled(key: Any) -> Any:
    if not isinstance(key, str) or _COMPILED not in key:
        return key
    return ".".join(part for part in key.split(".") if part != _COMPILED)


def load(model: Module, state: Mapping[str, Any], strict: bool, assign: bool) -> IncompatibleKeys:
    """`model.load_state_dict`."""
    versions = getattr(state, "_metadata", {})
    if not any(_COMPILED in name for name, _ in model.named_modules()):
        # PyTorch's `compile` puts a module under that name, which so gets into its checkpoints.
        state, versions = (
            {_without_compiled(key): x for key, x in each.items()} for each in (state, versions)
        )

    def attempt(options: dict[str, bool]) -> IncompatibleKeys:
        keys, faults = IncompatibleKeys([], []), list[str]()

        def visit(module: Module, entries: dict[str, Any], prefix: str) -> None:
            metadata = versions.get(prefix[:-1], {}) | options
            module._load_from_state_dict(entries, prefix, metadata, True, *keys, faults)
            for name, child in module._modules.items():
                if child is not None:
                    path = f"{prefix}{name}."
                    visit(child, {k: v for k, v in entries.items() if k.startswith(path)}, path)
            for hook in list(module._load_state_dict_post_hooks.values()):
                if hook(module, keys) is not None:
                    raise AssertionError(
                        "load_state_dict: a post-hook must edit in place and return None"
                    )

        visit(model, OrderedDict(state), "")
        complaints = [
            f"{kind} key(s) in state_dict: {', '.join(map(repr, names))}"
            for kind, names in zip(("Missing", "Unexpected"), keys, strict=True)
            if names and strict
        ]
        if complaints or faults:
            heading = f"Error(s) in loading state_dict for {type(model).__name__}:"
            raise RuntimeError("\n  ".join([heading, *complaints, *faults]))
        return keys

    # An override or a hook has to run just once, and see the new values. Only they need backups.
    plain = all(
        getattr(module._load_from_state_dict, "__func__", None) in _rehearsable
        and not (module._load_state_dict_pre_hooks or module._load_state_dict_post_hooks)
        for module in model.modules()
    )
    if plain:
        attempt({_REHEARSAL: True, ASSIGN: assign})
    with nullcontext() if plain else _undone_on_error(model):
        return attempt({ASSIGN: True} if assign else {})


@contextmanager
def _undone_on_error(model: Module) -> Iterator[None]:
    tensors = *model.parameters(), *model.buffers()
    backups = [(t, t.data, t.detach().clone()) for t in tensors if not is_lazy(t)]
    try:
        yield
    except Exception:
        for tensor, memory, values in backups:
            if not memory.is_meta and not memory.equal(values):
                memory.copy_(values)
            tensor.data = memory
        raise


def own_tensors(module: Module) -> Iterator[tuple[str, Tensor]]:
    """A module's own entries in a `state_dict`."""
    for name, tensor in (*module._parameters.items(), *module._buffers.items()):
        if tensor is not None and name not in module._non_persistent_buffers_set:
            yield name, tensor


def load_own(
    module: Module,
    has_extra_state: bool,
    state: Mapping[str, Any],
    prefix: str,
    metadata: Mapping[str, Any],
    keys: IncompatibleKeys,
    faults: list[str],
) -> None:
    """Take a module's own entries, not its children's, and note what does not fit."""
    own: dict[str, Tensor | None] = dict(own_tensors(module))
    if has_extra_state:
        own[EXTRA_STATE] = None
    for name, tensor in own.items():
        key = prefix + name
        if key not in state:
            keys.missing_keys.append(key)
        elif tensor is not None and (fault := _misfit(key, state[key], tensor)):
            faults.append(fault)
        elif tensor is not None and _is_lost(state[key], tensor) and not metadata.get(ASSIGN):
            faults.append(f"{key} has no memory on the meta device; pass assign=True")
        elif metadata.get(_REHEARSAL):
            continue
        elif tensor is None:
            module.set_extra_state(state[key])
        elif not is_lazy(state[key]):
            _take(tensor, state[key], bool(metadata.get(ASSIGN)))
    for key in state:
        child, dot, _ = (name := key.removeprefix(prefix)).partition(".")
        is_known = module._modules.get(child) is not None if dot else name in own
        if key.startswith(prefix) and not is_known:
            keys.unexpected_keys.append(key)


def _take(tensor: Tensor, value: Tensor, assign: bool) -> None:
    if is_lazy(tensor):
        tensor.materialize(value.shape)
    if assign:
        tensor.data, tensor.grad = value.reshape(tensor.shape), None
    else:
        with no_grad():
            tensor.copy_(value if tensor.ndim else value.reshape(()))


def _is_lost(value: Tensor, tensor: Tensor) -> bool:
    """Whether copying would drop the values, or find none."""
    return value.is_meta != tensor.is_meta


def _misfit(key: str, value: Any, tensor: Tensor) -> str | None:
    if not isinstance(value, Tensor):
        return f"{key} is {type(value).__name__}, not a Tensor"
    if is_lazy(tensor) or is_lazy(value):
        return None if is_lazy(tensor) else f"{key} is uninitialized, but the model's is not"
    # The oldest checkpoints have one element in place of a 0-d tensor.
    if value.shape != tensor.shape and (value.shape, tensor.shape) != ((1,), ()):
        sizes = f"got {list(value.shape)}, but the model has {list(tensor.shape)}"
        return f"size mismatch for {key}: {sizes}"
    return None
