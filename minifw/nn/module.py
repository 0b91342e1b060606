"""Module: a function together with the parameters, buffers and other modules that it uses."""

from __future__ import annotations

import builtins
import importlib
import textwrap
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self, TypeVar

from minifw._tensor import Tensor
from minifw.autograd.grad_mode import no_grad, thread
from minifw.autograd.hooks import RemovableHandle
from minifw.backends.arrays import resolve_device
from minifw.core import devices, dtypes, layout
from minifw.core.missing import explains_missing
from minifw.nn import hooks, state_dicts
from minifw.nn.error_path import name_the_module
from minifw.nn.parameter import Buffer, Parameter, is_lazy
from minifw.nn.state_dicts import IncompatibleKeys, _WrappedHook
from minifw.ops.array.conversion import read_destination
from minifw.ops.array.creation import empty, empty_like

_REGISTRIES = ("_parameters", "_buffers", "_modules")
_Hook = Callable[..., Any]


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


@explains_missing("nn.Module")
class Module:
    """The base of all layers and models. Assign its parts in `__init__`, and define `forward`."""

    # Subclasses use plain names such as `_get` for their own, so our helpers have two underscores.

    call_super_init = False  # whether `__init__` goes on to the bases that come after Module
    _version = 1  # stored in a `state_dict`, so that `_load_from_state_dict` can upgrade older ones

    training: bool
    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Any]
    _non_persistent_buffers_set: set[str]
    _forward_pre_hooks: dict[int, Any]
    _forward_hooks: dict[int, Any]
    _backward_pre_hooks: dict[int, _Hook]
    _backward_hooks: dict[int, _Hook]
    _hooked: bool  # whether a call has to look for hooks; see also `_GlobalHandle`

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        vars(self).update({name: {} for name in (*_REGISTRIES, *hooks.TABLES, *hooks.OTHER_TABLES)})
        vars(self).update(training=True, _non_persistent_buffers_set=set(), _hooked=False)
        if self.call_super_init:
            super().__init__(*args, **kwargs)
        elif args or kwargs:
            raise TypeError(
                f"{type(self).__name__}: Module.__init__ takes no arguments, unless "
                "call_super_init is set to pass them on"
            )

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        hooks.adopt(self)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """The computation. Call the module itself, so that its hooks run too."""
        raise NotImplementedError(
            f'Module [{type(self).__name__}] is missing the required "forward" function'
        )

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # `__call__` is `_call_impl` itself, which saves each layer a call, until that is replaced.
        if cls._call_impl is not Module._call_impl and cls.__call__ is Module.__call__:
            cls.__call__ = lambda self, *args, **kwargs: self._call_impl(*args, **kwargs)  # type: ignore[method-assign]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            if self._hooked:
                return hooks.call_with_hooks(self, args, kwargs)
            if thread.forward_of:
                return thread.forward_of(self)(*args, **kwargs)
            return self.forward(*args, **kwargs)
        except Exception as error:
            name_the_module(error, self)
            raise

    _call_impl = __call__

    def __add_hook(
        self, name: str, hook: Any, prepend: bool = False, marks: Any = None
    ) -> RemovableHandle:
        vars(self)["_hooked"] |= name in hooks.TABLES
        return hooks.Handle(getattr(self, name), hook, prepend, marks)

    def register_forward_pre_hook(
        self, hook: _Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before each forward. It may return other arguments.

        `with_kwargs` makes that `hook(module, args, kwargs)`, which may return a new pair.
        """
        return self.__add_hook(
            "_forward_pre_hooks", hooks.WithKeywords(hook) if with_kwargs else hook, prepend
        )

    def register_forward_hook(
        self,
        hook: _Hook,
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """Call `hook(module, args, output)` after each forward. It may return another output.

        `with_kwargs` makes that `hook(module, args, kwargs, output)`. With `always_call` it runs
        after an error too, and its output may then be None.
        """
        marks = self._forward_hooks_always_called if always_call else None
        return self.__add_hook(
            "_forward_hooks", hooks.WithKeywords(hook) if with_kwargs else hook, prepend, marks
        )

    def register_full_backward_pre_hook(
        self, hook: _Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, grad_output)` as gradients arrive. It may return others."""
        return self.__add_hook("_backward_pre_hooks", hook, prepend)

    def register_full_backward_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)` once the inputs' gradients are known.

        It may return others in place of `grad_input`. Only positional arguments count as inputs.
        """
        return self.__add_hook("_backward_hooks", hook, prepend)

    register_backward_hook = register_full_backward_hook

    def register_state_dict_pre_hook(self, hook: _Hook) -> RemovableHandle:
        """Call `hook(module, prefix, keep_vars)` before the module enters a `state_dict`."""
        return self.__add_hook("_state_dict_pre_hooks", hook)

    def register_state_dict_post_hook(self, hook: _Hook) -> RemovableHandle:
        """Call `hook(module, state_dict, prefix, local_metadata)` after that, to edit in place."""
        return self.__add_hook("_state_dict_hooks", hook, marks=self._state_dict_hooks_in_place)

    def _register_state_dict_hook(self, hook: _Hook) -> RemovableHandle:
        """The older form, whose hook may also return another dict, if this module is the root."""
        return self.__add_hook("_state_dict_hooks", hook)

    def register_load_state_dict_pre_hook(self, hook: _Hook) -> RemovableHandle:
        """Call `hook` before the module loads: with it, and `_load_from_state_dict`'s arguments."""
        return self._register_load_state_dict_pre_hook(hook, with_module=True)

    def _register_load_state_dict_pre_hook(
        self, hook: _Hook, with_module: bool = False
    ) -> RemovableHandle:
        wrapped = _WrappedHook(hook, self if with_module else None)
        return self.__add_hook("_load_state_dict_pre_hooks", wrapped)

    def register_load_state_dict_post_hook(self, hook: _Hook) -> RemovableHandle:
        """Call `hook(module, incompatible_keys)` once the module and its children have loaded.

        It may edit the two lists, which `strict` goes by.
        """
        return self.__add_hook("_load_state_dict_post_hooks", hook)

    def __register(self, registry: str, name: str, value: Any, kind: builtins.type) -> None:
        if registry not in vars(self):
            raise AttributeError(f"cannot assign {name!r} before Module.__init__() has been called")
        if value is not None and not isinstance(value, kind):
            raise TypeError(
                f"cannot assign {type(value).__name__} as {name!r}: "
                f"a {kind.__name__} or None is expected"
            )
        if not isinstance(name, str):
            raise TypeError(f"a name must be a string, but got {name!r}")
        if not name or "." in name:
            raise KeyError(f"a name can't be empty or contain '.', but got {name!r}")
        if name not in vars(self)[registry] and hasattr(self, name):
            raise KeyError(f"attribute {name!r} already exists")
        is_placeholder = value is None and kind is Parameter
        for hook in () if is_placeholder else list(hooks.everywhere[registry].values()):
            value = value if (changed := hook(self, name, value)) is None else changed
        vars(self)[registry][name] = value

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter, or with None a place for one."""
        if isinstance(param, Parameter) and not param.is_leaf:
            raise ValueError(f"parameter {name!r} is the result of an op, so it cannot be trained")
        self.__register("_parameters", name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add state that is not learned. It is in the `state_dict` if it is persistent."""
        self.__register("_buffers", name, tensor, Tensor)
        fleeting = self._non_persistent_buffers_set
        (fleeting.discard if persistent else fleeting.add)(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child."""
        self.__register("_modules", name, module, Module)

    register_module = add_module

    def __get(self, target: str, kind: builtins.type) -> Any:
        path, _, name = target.rpartition(".")
        owner = self.get_submodule(path)
        found = getattr(owner, name, None)
        if not isinstance(found, kind) or (kind is Tensor and name not in owner._buffers):
            raise AttributeError(f"{type(self).__name__} has no {kind.__name__} {target!r}")
        return found

    def get_submodule(self, target: str) -> Module:
        """The module at a dotted path."""
        return self.__get(target, Module) if target else self

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Put a module at a dotted path. With `strict`, there must be one to replace."""
        if strict:
            self.get_submodule(target)
        path, _, name = target.rpartition(".")
        self.get_submodule(path).add_module(name, module)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a dotted path."""
        return self.__get(target, Parameter)

    def get_buffer(self, target: str) -> Tensor:
        """The buffer at a dotted path."""
        return self.__get(target, Tensor)

    def __registry_of(self, name: str) -> str | None:
        return next((r for r in _REGISTRIES if name in vars(self).get(r, ())), None)

    def compile(self, *args: Any, **options: Any) -> None:
        """`minifw.compile`, in place: `forward` is replayed, and any hooks run around it."""
        compile = importlib.import_module("minifw.compiler").compile
        vars(self)["forward"] = compile(self.forward, *args, **options)

    def __getattr__(self, name: str) -> Any:
        attributes = self.__dict__
        for registry in _REGISTRIES:
            if name in attributes.get(registry, ()):
                return attributes[registry][name]
        return object.__getattribute__(self, name)  # it fails again, with the error that led here

    def __setattr__(self, name: str, value: Any) -> None:
        current = self.__registry_of(name)
        wanted = current
        if isinstance(value, Parameter):
            wanted = "_parameters"
        elif isinstance(value, Module) and current != "_parameters":
            wanted = "_modules"
        elif isinstance(value, Buffer) and current in (None, "_buffers"):
            vars(self).pop(name, None)
            self.register_buffer(name, value, value.persistent)
            return
        if wanted is None:
            object.__setattr__(self, name, value)
            return
        if wanted != current and (current or name in vars(self)):
            delattr(self, name)
        if wanted == "_parameters":
            self.register_parameter(name, value)
        elif wanted == "_modules":
            self.__register(wanted, name, value, Module)
        else:
            # An override need not take `persistent`, so it is left out where it is the default.
            fleeting = name in self._non_persistent_buffers_set
            self.register_buffer(name, value, *[False] * fleeting)

    def __delattr__(self, name: str) -> None:
        registry = self.__registry_of(name)
        if registry is None:
            object.__delattr__(self, name)
        else:
            del vars(self)[registry][name]
            self._non_persistent_buffers_set.discard(name)

    def __dir__(self) -> list[str]:
        registered = [name for registry in _REGISTRIES for name in vars(self)[registry]]
        return [*super().__dir__(), *(name for name in registered if name.isidentifier())]

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """Each distinct child, with its name."""
        seen = set()
        for name, child in self._modules.items():
            if child is not None and child not in seen:
                seen.add(child)
                yield name, child

    def children(self) -> Iterator[Module]:
        """Each distinct child."""
        return (child for _, child in self.named_children())

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all those below it, with their dotted paths."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, _joined(prefix, name), remove_duplicate)

    def modules(self) -> Iterator[Module]:
        """This module and all those below it."""
        return (module for _, module in self.named_modules())

    def _named_tensors(
        self, registry: str, prefix: str, recurse: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        seen = set()
        below = self.named_modules(prefix=prefix, remove_duplicate=remove_duplicate)
        for path, module in below if recurse else [(prefix, self)]:
            for name, tensor in vars(module)[registry].items():
                if tensor is not None and not (remove_duplicate and id(tensor) in seen):
                    seen.add(id(tensor))
                    yield _joined(path, name), tensor

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Each parameter, with its dotted path. A tied one comes once."""
        return self._named_tensors("_parameters", prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Each parameter: what an optimizer takes."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Each buffer, with its dotted path."""
        return self._named_tensors("_buffers", prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Each buffer."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def apply(self, fn: Callable[[Module], Any]) -> Self:
        """Call `fn` on every module below this one, children first, and then on this one."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Set training mode, which layers such as dropout and batch norm heed."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: the mode must be a bool, but is {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """The same as `train(False)`."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Unfreeze all parameters, or freeze them."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradients of all parameters, or fill them with zeros."""
        for parameter in self.parameters():
            parameter._clear_grad(set_to_none)

    def to(
        self,
        *args: Any,
        device: devices.DeviceLike | None = None,
        dtype: dtypes.dtype | None = None,
        non_blocking: bool = False,
        memory_format: layout.memory_format = layout.preserve_format,
    ) -> Self:
        """Move the parameters and buffers to a device, and cast the real and complex floats."""
        return self.__convert(*read_destination(args, device, dtype), memory_format, True)

    def __convert(
        self,
        target: devices.device | None = None,
        dtype: dtypes.dtype | None = None,
        memory_format: layout.memory_format = layout.preserve_format,
        casts_complex: bool = False,
    ) -> Self:
        """What `to` and its kin do. They do not call each other, as an override of one may."""
        if dtype is not None and not dtype._is_inexact:
            raise TypeError(
                f"Module.to: takes only floating-point or complex dtypes, but got {dtype}"
            )

        def converted(tensor: Tensor) -> Tensor:
            fits = tensor.ndim in (4, 5) and layout.RANKS.get(memory_format) in (None, tensor.ndim)
            format = memory_format if fits else layout.preserve_format
            is_cast = tensor.is_floating_point() or (casts_complex and tensor.is_complex())
            return tensor.to(device=target, dtype=dtype if is_cast else None, memory_format=format)

        # A buffer that several modules share is converted once. The list keeps the ids in use.
        buffers = list(self.buffers())
        shared = {id(buffer): converted(buffer) for buffer in buffers}
        return self._apply(lambda t: shared[id(t)] if id(t) in shared else converted(t))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Convert each tensor. Subclasses extend this, for tensors that they did not register."""
        for child in self.children() if recurse else ():
            child._apply(fn)
        # Parameters keep their identity, so that optimizers and ties to them hold.
        with no_grad():
            for parameter in (p for p in self._parameters.values() if p is not None):
                parameter.data = fn(parameter)
                if (grad := parameter.grad) is not None:
                    parameter.grad = fn(grad) if isinstance(grad, Tensor) else grad.to(parameter)
        for name, buffer in self._buffers.items():
            if is_lazy(buffer):
                buffer.data = fn(buffer)
            elif buffer is not None:
                self._buffers[name] = fn(buffer)
        return self

    def cpu(self) -> Self:
        """Move to the CPU."""
        return self.__convert(devices.CPU)

    def cuda(self, device: devices.DeviceLike | None = None) -> Self:
        """Move to a GPU: by default, the current one."""
        return self.__convert(resolve_device("cuda" if device is None else device))

    def to_empty(self, *, device: devices.DeviceLike | None, recurse: bool = True) -> Self:
        """Give the parameters and buffers new memory on a device, which is not initialised."""
        return self._apply(lambda tensor: empty_like(tensor, device=device), recurse)

    def share_memory(self) -> Self:
        """Move the parameters and buffers to shared memory, for other processes to train too."""
        return self._apply(Tensor.share_memory_)

    def get_extra_state(self) -> Any:
        """Override this, and `set_extra_state`, to keep any picklable value in the `state_dict`."""
        raise RuntimeError(f"{type(self).__name__} does not define get_extra_state")

    def set_extra_state(self, state: Any) -> None:
        """Override this to take back what `get_extra_state` returned."""
        raise RuntimeError(f"{type(self).__name__} does not define set_extra_state")

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        """Enter this module's own state, not its children's. Subclasses extend this."""
        for name, tensor in state_dicts.own_tensors(self):
            destination[prefix + name] = tensor if keep_vars or is_lazy(tensor) else tensor.detach()
        if type(self).get_extra_state is not Module.get_extra_state:
            destination[prefix + state_dicts.EXTRA_STATE] = self.get_extra_state()

    def state_dict(
        self,
        destination: dict[str, Any] | None = None,
        prefix: str = "",
        keep_vars: bool = False,
    ) -> dict[str, Any]:
        """The parameters and persistent buffers by dotted path. They share the module's memory."""
        if destination is None:
            destination = OrderedDict()
            vars(destination)["_metadata"] = OrderedDict()
        metadata = {"version": self._version}
        if hasattr(destination, "_metadata"):
            destination._metadata[prefix[:-1]] = metadata
        for hook in list(self._state_dict_pre_hooks.values()):
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(destination, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                path = f"{prefix}{name}."
                child.state_dict(destination=destination, prefix=path, keep_vars=keep_vars)
        for key, hook in list(self._state_dict_hooks.items()):
            if (changed := hook(self, destination, prefix, metadata)) is not None:
                if key in self._state_dict_hooks_in_place:
                    raise RuntimeError("state_dict: a post-hook must edit in place and return None")
                destination = changed
        return destination

    @state_dicts.rehearsable
    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Take this module's own entries, not its children's. Subclasses extend this."""
        for hook in list(self._load_state_dict_pre_hooks.values()):
            hook(
                state_dict,
                prefix,
                local_metadata,
                strict,
                missing_keys,
                unexpected_keys,
                error_msgs,
            )
        keys = (
            IncompatibleKeys(missing_keys, unexpected_keys) if strict else IncompatibleKeys([], [])
        )
        has_extra = type(self).set_extra_state is not Module.set_extra_state
        state_dicts.load_own(self, has_extra, state_dict, prefix, local_metadata, keys, error_msgs)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy in a `state_dict`. If it does not fit, all faults are named and no tensor changes.

        With `assign`, the tensors take over the memory, dtype and device of the given ones.
        """
        if not isinstance(state_dict, Mapping):
            raise TypeError(
                f"load_state_dict: expected a dict, but got {type(state_dict).__name__}"
            )
        return state_dicts.load(self, state_dict, strict, assign)

    def extra_repr(self) -> str:
        """The settings that printing the module shows."""
        return ""

    def _unusual(self, usual: dict[str, Any]) -> list[str]:
        """For `extra_repr`: the attributes that do not have their usual values."""
        found = {name: getattr(self, name) for name in usual}
        return [f"{name}={value}" for name, value in found.items() if value != usual[name]]

    def _children_repr(self) -> Iterator[str]:
        return (f"({name}): {child!r}" for name, child in self._modules.items())

    def _get_name(self) -> str:
        return type(self).__name__

    def __repr__(self) -> str:
        lines = [*self.extra_repr().splitlines(), *self._children_repr()]
        if len(lines) <= 1 and not self._modules:
            return f"{self._get_name()}({''.join(lines)})"
        body = textwrap.indent("\n".join(lines), "  ")
        return f"{self._get_name()}(\n{body}\n)"

    # These come last, since they hide the built-in types from the rest of the class.

    def type(self, dst_type: Any) -> Self:
        """Cast to a dtype as `to` does, or to a legacy type such as `minifw.FloatTensor`."""
        destination = read_destination((empty(0).type(dst_type),), None, None)
        return self.__convert(*destination, casts_complex=True)

    def double(self) -> Self:
        """Cast to float64. Like its kin, it leaves complex tensors as they are."""
        return self.__convert(dtype=dtypes.float64)

    def float(self) -> Self:
        """Cast to float32."""
        return self.__convert(dtype=dtypes.float32)

    def half(self) -> Self:
        """Cast to float16."""
        return self.__convert(dtype=dtypes.float16)

    def bfloat16(self) -> Self:
        """Cast to bfloat16."""
        return self.__convert(dtype=dtypes.bfloat16)


_Module = TypeVar("_Module", bound=Module)  # for a function that returns the kind that it gets


class _GlobalHandle(hooks.Handle):
    """While there are global hooks, a property hides each module's own `_hooked`.

    That way a call has only one flag to test, and pays nothing for them when there are none.
    """

    def __init__(self, table: str, hook: Any, marks: Any = None) -> None:
        super().__init__(hooks.everywhere[table], hook, marks=marks)
        if table in hooks.TABLES:
            Module._hooked = property(lambda module: True)  # type: ignore[assignment]

    def remove(self) -> None:
        super().remove()
        if "_hooked" in vars(Module) and not any(hooks.everywhere[name] for name in hooks.TABLES):
            del Module._hooked


def register_module_forward_pre_hook(hook: _Hook) -> RemovableHandle:
    """`register_forward_pre_hook` for all modules. Such hooks run before a module's own."""
    return _GlobalHandle("_forward_pre_hooks", hook)


def register_module_forward_hook(
    hook: _Hook, *, with_kwargs: bool = False, always_call: bool = False
) -> RemovableHandle:
    """`register_forward_hook` for all modules."""
    marks = hooks.everywhere["_forward_hooks_always_called"] if always_call else None
    return _GlobalHandle("_forward_hooks", hooks.WithKeywords(hook) if with_kwargs else hook, marks)


def register_module_full_backward_pre_hook(hook: _Hook) -> RemovableHandle:
    """`register_full_backward_pre_hook` for all modules."""
    return _GlobalHandle("_backward_pre_hooks", hook)


def register_module_full_backward_hook(hook: _Hook) -> RemovableHandle:
    """`register_full_backward_hook` for all modules."""
    return _GlobalHandle("_backward_hooks", hook)


register_module_backward_hook = register_module_full_backward_hook


def register_module_parameter_registration_hook(hook: _Hook) -> RemovableHandle:
    """Call `hook(module, name, parameter)` as any module gets one. It may return another."""
    return _GlobalHandle("_parameters", hook)


def register_module_buffer_registration_hook(hook: _Hook) -> RemovableHandle:
    """Call `hook(module, name, buffer)` as any module gets one. It may return another."""
    return _GlobalHandle("_buffers", hook)


def register_module_module_registration_hook(hook: _Hook) -> RemovableHandle:
    """Call `hook(module, name, child)` as any module gets one. It may return another."""
    return _GlobalHandle("_modules", hook)
