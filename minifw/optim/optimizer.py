"""What all optimizers share: parameter groups, hooks, state, and saving and loading it."""

from __future__ import annotations

import copy
import functools
import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, TypeAlias

from minifw._tensor import Tensor
from minifw.autograd.hooks import RemovableHandle
from minifw.core import trees
from minifw.core.missing import explains_missing
from minifw.core.slips import warn
from minifw.nn.hooks import Handle
from minifw.ops.array.sparse import SelectedRows
from minifw.ops.math.complex_numbers import view_as_real

Params: TypeAlias = Iterable[Tensor] | Iterable[dict[str, Any]] | Iterable[tuple[str, Tensor]]
Group: TypeAlias = dict[str, Any]
_Hook = Callable[..., Any]

required = object()  # the default of a setting that every group must give

_global_pre_hooks: dict[int, _Hook] = {}
_global_post_hooks: dict[int, _Hook] = {}


def register_optimizer_step_pre_hook(hook: _Hook) -> RemovableHandle:
    """`register_step_pre_hook` for all optimizers. It runs before their own."""
    return RemovableHandle(_global_pre_hooks, hook)


def register_optimizer_step_post_hook(hook: _Hook) -> RemovableHandle:
    """`register_step_post_hook` for all optimizers. It runs after their own."""
    return RemovableHandle(_global_post_hooks, hook)


def _with_hooks(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        self = args[0]
        if self._is_stepping:  # by `super().step()`
            return step(*args, **kwargs)
        for hook in (*_global_pre_hooks.values(), *self._hooks_for("step_pre")):
            args, kwargs = hook(self, args, kwargs) or (args, kwargs)
        self._has_stepped = self._is_stepping = True
        try:
            loss = step(*args, **kwargs)
        finally:
            self._is_stepping = False
        for hook in (*self._hooks_for("step_post"), *_global_post_hooks.values()):
            hook(self, args, kwargs)
        return loss

    vars(hooked)["runs_hooks"] = True
    return hooked


def real_view(tensor: Tensor) -> Tensor:
    """A complex tensor as pairs, on the same memory. Any other stays as it is."""
    return view_as_real(tensor.detach()) if tensor.is_complex() else tensor


def settings_in(arguments: dict[str, Any]) -> dict[str, Any]:
    """An optimizer's defaults, from the `locals()` at the start of its constructor."""
    return {
        name: value
        for name, value in arguments.items()
        if name not in ("self", "params", "__class__")
    }


@explains_missing("optim.Optimizer")
class Optimizer:
    """The base of all optimizers. A subclass defines `step`.

    `params` holds tensors, (name, tensor) pairs, or dicts that each have `"params"` and settings of
    their own. `defaults` gives the settings that a group leaves out.
    """

    _has_stepped = False  # schedulers ask, to point out a `step` that comes too early
    _is_stepping = False
    _scalars: ClassVar[tuple[str, ...]] = ("step",)  # the state that stays on the CPU, uncast

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        step = cls.step  # it may come from a base that is no Optimizer
        is_new = "step" in vars(cls) or not (step is Optimizer.step or hasattr(step, "runs_hooks"))
        if is_new and inspect.isfunction(step):
            cls.step = _with_hooks(step)  # type: ignore[method-assign]

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("an optimizer takes an iterable of tensors or dicts, not one tensor")
        groups: list[Any] = list(params)
        if not groups:
            raise ValueError("optimizer got an empty parameter list")
        self.defaults = defaults
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[Group] = []
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def __getstate__(self) -> dict[str, Any]:
        """A copy has no hooks."""
        return {k: v for k, v in vars(self).items() if k not in ("_hook_tables", "_is_stepping")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Take over a copied or loaded state. Subclasses extend this, to fill in newer settings."""
        vars(self).update(state)

    def add_param_group(self, param_group: Group) -> None:
        """Optimize more parameters, with settings of their own."""
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError("parameters must come in a fixed order, which a set does not have")
        params = [given] if isinstance(given, Tensor) else list(given)
        if params and all(isinstance(item, tuple) for item in params):
            param_group["param_names"], params = map(list, zip(*params, strict=True))
        named = {"param_names" in group for group in (*self.param_groups, param_group)}
        if len(named) > 1:
            raise ValueError("either all parameter groups have names, or none has")
        if len(set(map(id, params))) < len(params):
            warn("a parameter is listed twice in one group, so it will be stepped twice")
        taken = {id(param) for group in self.param_groups for param in group["params"]}
        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(
                    f"an optimizer can only optimize Tensors, not {type(param).__name__}"
                )
            if not (param.is_leaf or param.retains_grad):
                raise ValueError("can't optimize a non-leaf Tensor")
            if id(param) in taken:
                raise ValueError("some parameters appear in more than one parameter group")
        param_group["params"] = params
        for name, default in self.defaults.items():
            if param_group.setdefault(name, default) is required:
                raise ValueError(f"a parameter group gives no value for {name}, which is required")
        self._check_settings(param_group)
        self.param_groups.append(param_group)

    def _check_settings(self, group: Group) -> None:
        """Refuse a group whose settings make no sense."""

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradients of all parameters, or fill them with zeros."""
        for group in self.param_groups:
            for param in group["params"]:
                param._clear_grad(set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters. A closure computes the loss and its gradients, and is returned."""
        raise NotImplementedError(f"{type(self).__name__} must define step")

    @staticmethod
    def _group_tensors_by_device_and_dtype(
        lists: list[list[Any]], with_indices: bool = False
    ) -> dict[Any, tuple[list[list[Any]], list[int]]]:
        """Parallel lists, split by the kind of the first one's tensors, for `_foreach` steps."""
        kinds: dict[Any, list[int]] = {}
        for k, tensor in enumerate(lists[0]):
            kinds.setdefault((tensor.device, tensor.dtype), []).append(k)
        return {
            kind: ([[row[k] for k in ks if row] for row in lists], ks if with_indices else [])
            for kind, ks in kinds.items()
        }

    def _hooks_for(self, event: str) -> list[_Hook]:
        return list(vars(self).get("_hook_tables", {}).get(event, {}).values())

    def _add_hook(self, event: str, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        # The tables are made here, since an optimizer that wraps another often skips `__init__`.
        table = vars(self).setdefault("_hook_tables", {}).setdefault(event, {})
        return Handle(table, hook, prepend)

    def register_step_pre_hook(self, hook: _Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` before each step. It may return a new pair.

        The first of `args` is the optimizer.
        """
        return self._add_hook("step_pre", hook)

    def register_step_post_hook(self, hook: _Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` after each step."""
        return self._add_hook("step_post", hook)

    def register_state_dict_pre_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer)` before each `state_dict`."""
        return self._add_hook("save_pre", hook, prepend)

    def register_state_dict_post_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` on what `state_dict` makes. It may return another."""
        return self._add_hook("save_post", hook, prepend)

    def register_load_state_dict_pre_hook(
        self, hook: _Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` on what is to be loaded. It may return another."""
        return self._add_hook("load_pre", hook, prepend)

    def register_load_state_dict_post_hook(
        self, hook: _Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(optimizer)` after each `load_state_dict`."""
        return self._add_hook("load_post", hook, prepend)

    def _passed_through(self, event: str, state_dict: dict[str, Any]) -> dict[str, Any]:
        for hook in self._hooks_for(event):
            if (changed := hook(self, state_dict)) is not None:
                state_dict = changed
        return state_dict

    def _all_params(self) -> list[Tensor]:
        return [param for group in self.param_groups for param in group["params"]]

    def state_dict(self) -> dict[str, Any]:
        """The settings and the state, with each parameter replaced by its position."""
        for hook in self._hooks_for("save_pre"):
            hook(self)
        positions = {id(param): k for k, param in enumerate(self._all_params())}
        saved = {
            "state": {
                positions.get(id(key), key): state for key, state in self.state.items() if state
            },
            "param_groups": [
                group | {"params": [positions[id(param)] for param in group["params"]]}
                for group in self.param_groups
            ],
        }
        return self._passed_through("save_post", saved)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take over a copy of what `state_dict` returned."""
        saved = copy.deepcopy(self._passed_through("load_pre", dict(state_dict)))
        groups = saved["param_groups"]
        theirs, ours = ([len(g["params"]) for g in side] for side in (groups, self.param_groups))
        if theirs != ours:
            raise ValueError(
                f"the loaded state has parameter groups of sizes {theirs}, but the optimizer {ours}"
            )
        keys = [key for group in groups for key in group["params"]]
        params = dict(zip(keys, self._all_params(), strict=True))
        state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        for key, values in saved["state"].items():
            if key in params:
                values = {
                    name: _placed(value, params[key], name in self._scalars)
                    for name, value in values.items()
                }
            state[params.get(key, key)] = values
        groups = [
            self.defaults | _names(own) | group | {"params": own["params"]}
            for group, own in zip(groups, self.param_groups, strict=True)
        ]
        self.__setstate__({"state": state, "param_groups": groups})
        for hook in self._hooks_for("load_post"):
            hook(self)

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for k, group in enumerate(self.param_groups):
            lines += [""] * bool(k) + [f"Parameter Group {k}"]
            lines += [f"    {name}: {group[name]}" for name in sorted(group) if name != "params"]
        return "\n".join([*lines, ")"])


def _names(group: Group) -> Group:
    return {"param_names": group["param_names"]} if "param_names" in group else {}


def _placed(value: Any, param: Tensor, is_scalar: bool) -> Any:
    """Loaded state, beside its parameter. The likes of the step count stay where they are read."""
    if isinstance(value, SelectedRows):
        return value.to(param)
    if not isinstance(value, Tensor):
        return trees.replaced(value, Tensor, lambda tensor: _placed(tensor, param, is_scalar))
    if is_scalar:
        return value.cpu()
    is_alike = value.dtype._category == param.dtype._category
    return value.to(param) if is_alike else value.to(param.device)
