"""What all optimizers share: parameter groups, state, and saving and loading it."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any, TypeAlias

from minifw import dtypes
from minifw._tensor import Tensor
from minifw.autograd import views
from minifw.autograd.grad_mode import enable_grad, mode, no_grad
from minifw.autograd.graph import describe
from minifw.autograd.observing import marked
from minifw.backends.arrays import Array
from minifw.backends.cuda import runtime
from minifw.backends.dispatch import quietly
from minifw.ops.creation import full, zeros_like
from minifw.sparse import SelectedRows

Params: TypeAlias = Iterable[Tensor] | Iterable[dict[str, Any]] | Iterable[tuple[str, Tensor]]
Group: TypeAlias = dict[str, Any]

required = object()  # the default of a setting that every group must give


def settings_in(arguments: dict[str, Any]) -> dict[str, Any]:
    """An optimizer's defaults, from the `locals()` at the start of its constructor."""
    return {
        name: value
        for name, value in arguments.items()
        if name not in ("self", "params", "__class__")
    }


class Optimizer:
    """The base of all optimizers. A subclass defines `step`.

    `params` holds tensors, (name, tensor) pairs, or dicts that each have `"params"` and settings of
    their own. `defaults` gives the settings that a group leaves out.
    """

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

    def _all_params(self) -> list[Tensor]:
        return [param for group in self.param_groups for param in group["params"]]

    def state_dict(self) -> dict[str, Any]:
        """The settings and the state, with each parameter replaced by its position."""
        positions = {id(param): k for k, param in enumerate(self._all_params())}
        return {
            "state": {
                positions.get(id(key), key): state for key, state in self.state.items() if state
            },
            "param_groups": [
                group | {"params": [positions[id(param)] for param in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take over a copy of what `state_dict` returned."""
        saved = copy.deepcopy(state_dict)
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
                values = {name: _placed(name, value, params[key]) for name, value in values.items()}
            state[params.get(key, key)] = values
        groups = [
            self.defaults | group | {"params": own["params"]}
            for group, own in zip(groups, self.param_groups, strict=True)
        ]
        self.__setstate__({"state": state, "param_groups": groups})

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for k, group in enumerate(self.param_groups):
            lines += [""] * bool(k) + [f"Parameter Group {k}"]
            lines += [f"    {name}: {group[name]}" for name in sorted(group) if name != "params"]
        return "\n".join([*lines, ")"])


def _placed(name: str, value: Any, param: Tensor) -> Any:
    """Loaded state, beside its parameter. The step count stays on the CPU, where it is read."""
    if isinstance(value, SelectedRows):
        return value.to(param)
    if not isinstance(value, Tensor):
        return value
    if name == "step":
        return value.cpu()
    return value.to(param) if value.is_floating_point() else value.to(param.device)


_VALID: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(
        ("alpha", "eps", "initial_accumulator_value", "lr", "lr_decay", "momentum", "weight_decay"),
        lambda value: value >= 0,
    ),
    "betas": lambda pair: len(pair) == 2 and all(0 <= beta < 1 for beta in pair),
    "rho": lambda value: 0 <= value <= 1,
}


class KernelOptimizer(Optimizer):
    """An optimizer that updates each parameter by itself, working on its array."""

    _kernel: Callable[[list[tuple[Any, ...]]], None]

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        span = marked(f"{type(self).__name__}.step", "update") if mode.observers else nullcontext()
        with no_grad(), runtime.keeping_current_device(), span:
            quietly(self._update_all)
        return loss

    def _update_all(self) -> None:
        name = f"{type(self).__name__}.step"
        calls: list[tuple[Any, ...]] = []
        try:
            for group in self.param_groups:
                for param in group["params"]:
                    if (grad := param._grad) is not None:
                        views.check_writable(name, param, False)
                        self._check_like(param, "grad", grad)
                        runtime.follow(param._array)
                        grad = -grad if group["maximize"] else grad
                        if isinstance(grad, SelectedRows):
                            call = self._update_rows(param, grad, self.state[param], group)
                        else:
                            call = self._update(param, grad._array, self.state[param], group)
                        calls += [call] if call else ()
                        views.mark_written(name, param)
        finally:  # those whose steps have been counted must take them
            if calls:
                self._kernel(calls)

    def _update(self, param: Tensor, grad: Array, state: dict[str, Any], group: Group) -> Any:
        """Update the parameter; or return its arguments for `_kernel`, which gets all at once."""
        raise NotImplementedError

    def _update_rows(
        self, param: Tensor, grad: SelectedRows, state: dict[str, Any], group: Group
    ) -> Any:
        raise RuntimeError(f"{type(self).__name__} does not support sparse gradients")

    def _buffer(self, param: Tensor, state: dict[str, Any], name: str) -> Array:
        """The array of a state tensor that is like the parameter. It starts as zeros."""
        if (buffer := state.get(name)) is None:
            buffer = state[name] = zeros_like(param)
        self._check_like(param, name, buffer)
        return buffer._array

    def _check_like(self, param: Tensor, name: str, companion: Tensor) -> None:
        own: Any = param._array
        if isinstance(companion, SelectedRows):
            fits = describe(companion) == describe(param)
        else:
            array = companion._array
            fits = (
                array.shape == own.shape and array.dtype == own.dtype and type(array) is type(own)
            )
        if not fits:
            raise RuntimeError(
                f"{type(self).__name__}.step: a parameter is {describe(param)}, but its {name} is "
                f"{describe(companion)}; move or cast the model before the first step"
            )

    def _count_step(self, state: dict[str, Any]) -> float:
        """Advance the parameter's count of steps, which is a tensor on the CPU, and return it."""
        if not isinstance(state.get("step"), Tensor):  # older checkpoints have a number
            state["step"] = full((), state.get("step", 0), dtype=dtypes.float32)
        count = state["step"]._array
        count[()] = step = count.item() + 1
        return step

    def _check_settings(self, group: Group) -> None:
        if group.get("differentiable"):
            raise ValueError(f"{type(self).__name__}: differentiable=True is not supported")
        for name in self.defaults:
            if not _VALID.get(name, lambda value: True)(group[name]):
                raise ValueError(f"{type(self).__name__}: invalid {name}: {group[name]}")
