"""Modules as functions of their parameters, which the transforms can then act on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from minifw._tensor import Tensor
from minifw.autograd.graph import is_tensor
from minifw.ops.array.joining import stack

_State = Mapping[str, Tensor]


def functional_call(
    module: Any,
    parameter_and_buffer_dicts: _State | Sequence[_State],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Call a module with other tensors in the places of its own, which go by their dotted names.

    With `tie_weights`, a tensor that has several names is replaced under all of them. With
    `strict`, every parameter and buffer must be given, and nothing else.
    """
    given = parameter_and_buffer_dicts
    parts: Sequence[Any] = [given] if isinstance(given, Mapping) else given
    if not all(isinstance(part, Mapping) for part in parts):
        raise ValueError("functional_call: needs dicts by name, as dict(module.named_parameters())")
    state = {name: tensor for part in parts for name, tensor in part.items()}
    if len(state) < sum(map(len, parts)):
        raise ValueError("functional_call: a name is in more than one of the dicts")
    own = dict(module.named_parameters(remove_duplicate=False))
    own |= dict(module.named_buffers(remove_duplicate=False))
    if tie_weights:
        state = _with_ties(state, own)
    if strict and (odd := state.keys() ^ own.keys()):
        raise RuntimeError(
            f"functional_call: missing keys {sorted(odd & own.keys())}, and unexpected keys "
            f"{sorted(odd & state.keys())}"
        )
    with ExitStack() as undo:
        for name, tensor in state.items():
            if tensor is not None and not is_tensor(tensor):
                raise TypeError(f"functional_call: {name} is {type(tensor).__name__}, not a Tensor")
            path, _, attribute = name.rpartition(".")
            owner = module.get_submodule(path)
            if isinstance(getattr(type(owner), attribute, None), property):
                raise ValueError(f"functional_call: {name} is computed; give what it is made from")
            tables = (table for table in (owner._parameters, owner._buffers) if attribute in table)
            table = next(tables, vars(owner))
            if attribute in table:
                undo.callback(table.__setitem__, attribute, table[attribute])
            else:
                undo.callback(table.pop, attribute)
            table[attribute] = tensor
            # A buffer that `forward` assigns to is handed back, as one that it writes to is.
            if isinstance(given, dict) and name in given:
                undo.callback(_hand_back, given, name, table, attribute)
        inputs = () if args is None else args if isinstance(args, tuple) else (args,)
        return module(*inputs, **(kwargs or {}))


def _hand_back(given: dict[str, Any], name: str, table: dict[str, Any], attribute: str) -> None:
    given[name] = table[attribute]


def _with_ties(state: dict[str, Tensor], own: dict[str, Tensor]) -> dict[str, Tensor]:
    chosen: dict[int, str] = {}
    for name in state.keys() & own.keys():
        if state[first := chosen.setdefault(id(own[name]), name)] is not state[name]:
            raise ValueError(
                f"functional_call: {first} and {name} are tied, but were given different tensors; "
                "pass tie_weights=False to untie them"
            )
    return {name: state[chosen[id(x)]] for name, x in own.items() if id(x) in chosen} | state


def stack_module_state(models: Sequence[Any]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The parameters and the buffers of modules of one class, stacked for `vmap` as new leaves."""
    if len({(type(model), model.training, *sorted(model.state_dict())) for model in models}) != 1:
        raise RuntimeError(
            "stack_module_state: needs at least one module, and all of one class, in one mode and "
            "with the same names for their state"
        )

    def stacked(states: list[dict[str, Tensor]]) -> dict[str, Tensor]:
        wholes = {name: stack([state[name] for state in states]) for name in states[0]}
        return {
            name: x.detach().requires_grad_(states[0][name].requires_grad)
            for name, x in wholes.items()
        }

    parameters = stacked([dict(model.named_parameters()) for model in models])
    return parameters, stacked([dict(model.named_buffers()) for model in models])


def replace_all_batch_norm_modules_(root: Any) -> Any:
    """Have the batch norms within a module keep no running statistics, which vmap cannot update."""
    for module in root.modules():
        if any(kind.__name__ == "_BatchNorm" for kind in type(module).__mro__):
            module.running_mean = module.running_var = module.num_batches_tracked = None
            module.track_running_stats = False
    return root
