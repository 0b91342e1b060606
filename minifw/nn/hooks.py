"""Running a module's hooks around its `forward`, and around its part of the backward pass."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from minifw._tensor import Tensor
from minifw.autograd.function import Function
from minifw.autograd.grad_mode import is_grad_enabled
from minifw.autograd.hooks import RemovableHandle
from minifw.core import trees
from minifw.core.slips import warn

if TYPE_CHECKING:
    from minifw.nn.module import Module

_Grads = tuple[Tensor | None, ...]

TABLES = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
# These do not make a call take the slow way. The first two mark hooks of other tables by their ids.
OTHER_TABLES = (
    "_forward_hooks_always_called", "_state_dict_hooks_in_place", "_state_dict_pre_hooks",
    "_state_dict_hooks", "_load_state_dict_pre_hooks", "_load_state_dict_post_hooks",
)  # fmt: skip

# The hooks for all modules. The last three tables are for what is put into those registries.
everywhere: dict[str, dict[int, Any]] = {
    name: {} for name in (*TABLES, OTHER_TABLES[0], "_parameters", "_buffers", "_modules")
}


class WithKeywords(NamedTuple):
    """A forward hook that is also given the call's keyword arguments."""

    hook: Callable[..., Any]


class Handle(RemovableHandle):
    """Enters a hook last in its table, or first. While it is there, its id is in `marks` too."""

    def __init__(
        self, table: dict[int, Any], hook: Any, prepend: bool = False, marks: Any = None
    ) -> None:
        # Hooks that were pickled in another process may have the ids that come next in this one.
        self.id = next(key for key in self._ids if key not in table)
        self._hooks, self._marks = table, {} if marks is None else marks
        table[self.id], self._marks[self.id] = hook, True
        for key in list(table)[:-1] if prepend else ():
            table[key] = table.pop(key)

    def remove(self) -> None:
        super().remove()
        self._marks.pop(self.id, None)


def adopt(module: Module) -> None:
    """Put the hooks of an unpickled module into effect. PyTorch records them in more tables."""
    state = vars(module)
    for table in ("_forward_pre_hooks", "_forward_hooks"):
        for key in state.pop(f"{table}_with_kwargs", ()):
            state[table][key] = WithKeywords(state[table][key])
    state.update({table: {} for table in OTHER_TABLES if table not in state})
    state["_hooked"] = any(map(state.get, TABLES))


def _hooks_of(module: Module, table: str) -> list[Any]:
    return [*everywhere[table].values(), *getattr(module, table).values()]


def _forward_hooks_of(module: Module) -> list[tuple[Any, bool]]:
    """Each with whether it is to run even after an error."""
    return [
        (hook, tables["_forward_hooks_always_called"].get(key, False))
        for tables in (everywhere, vars(module))
        for key, hook in tables["_forward_hooks"].items()
    ]


def call_with_hooks(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`module.forward(*args, **kwargs)`, between the module's hooks."""
    output = pending = None

    def run(hook: Any) -> Any:
        keywords = isinstance(hook, WithKeywords)
        return hook.hook(module, args, kwargs, output) if keywords else hook(module, args, output)

    try:
        for hook in _hooks_of(module, "_forward_pre_hooks"):
            if isinstance(hook, WithKeywords):
                args, kwargs = hook.hook(module, args, kwargs) or (args, kwargs)
            elif (changed := hook(module, args)) is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        watched = _hooks_of(module, "_backward_hooks") or _hooks_of(module, "_backward_pre_hooks")
        watch = _BackwardWatch(module, args) if watched and is_grad_enabled() else None
        args = watch.args if watch else args
        output = module.forward(*args, **kwargs)
        for hook, _ in (pending := iter(_forward_hooks_of(module))):
            output = output if (changed := run(hook)) is None else changed
    except Exception:
        for hook in (hook for hook, always in pending or _forward_hooks_of(module) if always):
            try:
                run(hook)
            except Exception as second:
                warn(f"a forward hook with always_call=True failed after another error: {second}")
        raise
    return watch.outputs(output) if watch else output


class BackwardHook(Function):
    """Passes tensors on as they are, and their gradients through a function."""

    @staticmethod
    def forward(ctx: Any, on_grads: Callable[[_Grads], _Grads], *tensors: Tensor) -> Any:
        ctx.on_grads = on_grads
        ctx.set_materialize_grads(False)
        return tensors

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        return None, *ctx.on_grads(grads)


def _tapped(
    values: tuple[Any, ...], on_grads: Callable[[_Grads], _Grads]
) -> tuple[Any, ...] | None:
    """The values, such that `on_grads` gets a gradient or None for each; None if none has one."""
    places = [
        k for k, value in enumerate(values) if isinstance(value, Tensor) and value.requires_grad
    ]
    count = len(values)

    def on_some(grads: _Grads) -> _Grads:
        found = dict(zip(places, grads, strict=True))
        changed = on_grads(tuple(found.get(k) for k in range(count)))
        return tuple(changed[k] for k in places)

    if not places:
        return None
    passed = dict(
        zip(places, BackwardHook.apply(on_some, *(values[k] for k in places)), strict=True)
    )
    return tuple(passed.get(k, value) for k, value in enumerate(values))


class _BackwardWatch:
    """Runs a module's backward hooks for one call of it."""

    def __init__(self, module: Module, args: tuple[Any, ...]) -> None:
        # The tape holds these functions, so they must not lead back to a tensor that is on it.
        seen: list[_Grads] = []
        count = len(args)

        def on_input_grads(grads: _Grads) -> _Grads:
            return _run("_backward_hooks", module, grads, seen.pop()) if seen else grads

        def on_output_grads(grads: _Grads) -> _Grads:
            seen[:] = [grads := _run("_backward_pre_hooks", module, grads)]
            if not has_input_grads:
                on_input_grads((None,) * count)
            return grads

        tapped = _tapped(args, on_input_grads)
        has_input_grads = tapped is not None
        self.args, self._on_output_grads = tapped or args, on_output_grads

    def outputs(self, output: Any) -> Any:
        """The output, with a gradient reported for each item if it is a tuple, else each tensor."""
        items = output if isinstance(output, tuple) else (output,)
        if tapped := _tapped(items, self._on_output_grads):
            return (
                trees.with_parts(output, dict(enumerate(tapped))) if items is output else tapped[0]
            )
        found = tuple(trees.leaves(output, Tensor))
        if not found and output is not None:
            warn(f"backward hooks cannot run: no tensor is found in a {type(output).__name__}")
        others = iter(_tapped(found, self._on_output_grads) or found)
        return trees.replaced(output, Tensor, lambda tensor: next(others))


def _run(table: str, module: Module, grads: _Grads, *more: _Grads) -> _Grads:
    for hook in _hooks_of(module, table):
        if (changed := hook(module, grads, *more)) is not None:
            if len(changed) != len(grads):
                raise RuntimeError(
                    f"a backward hook returned {len(changed)} gradients, not {len(grads)}"
                )
            grads = tuple(changed)
    return grads
