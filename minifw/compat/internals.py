"""The corners of PyTorch that only libraries use: names that are real here, or rightly do nothing.

A string says where the value is, so that nothing loads before it is asked for.
"""

from __future__ import annotations

import dataclasses
import datetime
import typing
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import minifw
from minifw import compiler, jit
from minifw.autograd.grad_mode import no_grad
from minifw.backends import native
from minifw.compat.settings import accelerator, hint
from minifw.core import devices, dtypes, layout
from minifw.ops.array.conversion import read_destination
from minifw.ops.base import overrides


def _check(cond: Any, message: Any = None, error: type[Exception] = RuntimeError) -> None:
    if not cond:
        raise error(message() if callable(message) else message or "a condition does not hold")


def _parse_to(
    *args: Any, device: Any = None, dtype: Any = None, non_blocking: bool = False, **format: Any
) -> tuple[Any, ...]:
    return *read_destination(args, device, dtype), non_blocking, format.get("memory_format")


def _softmax_backward_data(grad: Any, output: Any, dim: int, dtype: dtypes.dtype) -> Any:
    return (output * (grad - (grad * output).sum(dim, keepdim=True))).to(dtype)


def _masked_mean(input: Any, dim: Any = None, *, keepdim: bool = False, mask: Any) -> Any:
    counts = mask.expand_as(input).sum(dim, keepdim)
    return input.where(mask, 0).sum(dim, keepdim) / counts


def _masked_var(
    input: Any, dim: Any = None, unbiased: bool = True, *, keepdim: bool = False, mask: Any
) -> Any:
    deviations = (input - _masked_mean(input, dim, keepdim=True, mask=mask)).where(mask, 0)
    freedom = (mask.expand_as(input).sum(dim, keepdim) - int(unbiased)).clamp(min=0)
    return deviations.square().sum(dim, keepdim) / freedom


def _never(*args: Any, **kwargs: Any) -> bool:
    return False


def _decorating(*args: Any, **kwargs: Any) -> Callable[[Any], Any]:
    return jit.ignore


# Libraries describe, as they load, how a tensor would be spread. Only a DTensor could act on it.
_PLACEMENTS = {
    name: dataclasses.make_dataclass(name, fields, frozen=True)
    for name, fields in {"Partial": [], "Replicate": [], "Shard": ["dim"]}.items()
}

# By the module's path.
INTERNALS: dict[str, dict[str, Any]] = {
    "": {
        "_assert": lambda condition, message: _check(condition, message, AssertionError),
        "_assert_async": _check,
        "_check": _check,
        "_check_tensor_all": lambda cond, message=None: _check(cond.all(), message),
        "_check_tensor_all_with": lambda error, cond, message: _check(cond.all(), message, error),
        "_check_with": lambda error, cond, message: _check(cond, message, error),
        "_softmax_backward_data": _softmax_backward_data,
        "expand_copy": lambda input, size: input.expand(size).clone(
            memory_format=layout.contiguous_format
        ),
        "ops": "minifw.compat.vision_ops:ops",
        "sym_float": float,
        "sym_int": int,
        "sym_max": max,
        "sym_min": min,
        "torch": "torch",
    },
    "_C": {
        "DisableTorchFunction": overrides.DisableTorchFunction,
        "DisableTorchFunctionSubclass": overrides.DisableTorchFunctionSubclass,
        "DispatchKeySet": lambda key: frozenset([key]),
        "Generator": "minifw:Generator",
        "_disabled_torch_function_impl": overrides._disabled_torch_function_impl,
        "_get_accelerator": lambda: accelerator.current_accelerator() or devices.CPU,
        "_get_privateuse1_backend_name": lambda: "privateuseone",
        "_get_tracing_state": lambda: None,
        "_log_api_usage_once": hint,
    },
    "_C._nn": {"_parse_to": _parse_to},
    "_dynamo": {
        **dict.fromkeys(("allow_in_graph", "assume_constant_result"), jit.ignore),
        "disable": compiler.disable,
        "reset": "minifw.compiler:reset",
        **dict.fromkeys(("graph_break", "mark_dynamic", "mark_static_address"), hint),
        "config": SimpleNamespace(cache_size_limit=8, capture_scalar_outputs=False, verbose=False),
        "is_compiling": compiler.is_compiling,
    },
    # It keeps `x[i]` from reading a 0-d tensor into Python, which indexing never does here.
    "_dynamo._trace_wrapped_higher_order_op": {"TransformGetItemToIndex": hint},
    "_dynamo.utils": {"is_compile_supported": lambda device_type: True},
    "_inductor.config": {},
    "_tensor_str": {"printoptions": "minifw._tensor.printing:printoptions"},
    "_utils": {"_element_size": lambda dtype: dtype.itemsize},
    "backends.cpu": {"get_cpu_capability": lambda: (native.instruction_set() or "default").upper()},
    "distributed": {
        "is_mpi_available": "minifw.distributed:is_available",
        "is_torchelastic_launched": _never,
    },
    "distributed.constants": {"default_pg_timeout": datetime.timedelta(minutes=30)},
    "distributed.distributed_c10d": {
        "_get_default_group": lambda: minifw.distributed.membership.world("_get_default_group")
    },
    "distributed.utils": {
        "_sync_module_states": "minifw.nn.parallel.distributed:sync_module_states"
    },
    "distributed.tensor": _PLACEMENTS,
    "distributed.tensor.placement_types": _PLACEMENTS,
    "fx": {"wrap": lambda fn_or_name: fn_or_name},
    "jit": dict.fromkeys(("_overload_method", "_script_if_tracing"), jit.ignore),
    "jit.annotations": {
        name: getattr(typing, name) for name in ("Dict", "List", "Optional", "Tuple")
    },
    "masked": {"mean": _masked_mean, "var": _masked_var},
    "nn.modules.module": {
        "_EXTRA_STATE_KEY_SUFFIX": "minifw.nn.state_dicts:EXTRA_STATE",
        "_IncompatibleKeys": "minifw.nn.state_dicts:IncompatibleKeys",
    },
    "onnx": {"is_in_onnx_export": _never, "register_custom_op_symbolic": hint},
    "onnx.symbolic_helper": {"parse_args": _decorating},
    "optim.optimizer": {
        "ParamsT": typing.Iterable[Any],
        "_default_to_fused_or_foreach": lambda *args, **kwargs: (False, False),
        "_use_grad_for_differentiable": no_grad,
    },
    "profiler": {"kineto_available": lambda: True},
    "storage": {name: f"minifw:{name}" for name in ("TypedStorage", "UntypedStorage")},
    "types": {
        "Device": devices.DeviceLike | None,
        "Number": int | float | bool,
        "_device": devices.device,
        "_dtype": dtypes.dtype,
        "_size": layout.Size | list[int] | tuple[int, ...],
    },
    "utils._python_dispatch": {"is_traceable_wrapper_subclass": _never},
}
