"""Pruning: a parameter `name` becomes `name_orig * name_mask`, computed before each forward pass.

An `amount` is a count if it is an int, and else a share of what has not been pruned yet.
`importance_scores` stand in for the parameter's values when these are ranked.
"""

from __future__ import annotations

import abc
import numbers
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from minifw._tensor import Tensor
from minifw.core.layout import contiguous_format
from minifw.nn.module import Module, _Module
from minifw.nn.utils.vectors import parameters_to_vector
from minifw.ops.array.creation import ones_like
from minifw.ops.random import rand, rand_like


class BasePruningMethod(abc.ABC):
    """A forward pre-hook that masks a parameter. A subclass defines `compute_mask`.

    Its `PRUNING_TYPE` says what it gets of a tensor that has been pruned before: the remaining
    elements (`"unstructured"`), the remaining slices along `dim` (`"structured"`), or all
    (`"global"`).
    """

    PRUNING_TYPE: str
    _tensor_name: str

    @abc.abstractmethod
    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """A copy of `default_mask` with more zeros, given the scores `t`."""

    def apply_mask(self, module: Module) -> Tensor:
        """The pruned tensor."""
        original = getattr(module, f"{self._tensor_name}_orig")
        return getattr(module, f"{self._tensor_name}_mask").to(original.dtype) * original

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self._tensor_name, self.apply_mask(module))

    @classmethod
    def apply(
        cls,
        module: Module,
        name: str,
        *args: Any,
        importance_scores: Tensor | None = None,
        **kwargs: Any,
    ) -> BasePruningMethod:
        """Prune with `cls(*args, **kwargs)`, on top of any earlier pruning. Returns the hook."""
        method, tensor = cls(*args, **kwargs), getattr(module, name)
        method._tensor_name = name
        key, earlier = _hook_for(module, name)
        if earlier:
            method = PruningContainer(
                *earlier if isinstance(earlier, PruningContainer) else [earlier], method
            )
        elif name not in module._parameters:
            raise TypeError(f"prune: {name!r} is not a parameter of {type(module).__name__}")
        before = getattr(module, f"{name}_mask").clone() if earlier else None
        mask = method._mask_for(tensor, before, importance_scores)
        if earlier:
            del module._forward_pre_hooks[key]
        else:
            module.register_parameter(f"{name}_orig", tensor)
            delattr(module, name)
        module.register_buffer(f"{name}_mask", mask)
        module.register_forward_pre_hook(method)
        method(module, ())
        return method

    def _mask_for(self, t: Tensor, mask: Tensor | None, scores: Tensor | None) -> Tensor:
        scores = t if scores is None else scores
        _check_shape("importance_scores", scores, t)
        return self.compute_mask(
            scores.detach(), default_mask=ones_like(t) if mask is None else mask
        )

    def prune(
        self, t: Tensor, default_mask: Tensor | None = None, importance_scores: Tensor | None = None
    ) -> Tensor:
        """A pruned copy of any tensor."""
        return t * self._mask_for(t, default_mask, importance_scores)

    def remove(self, module: Module) -> None:
        """Make the pruned tensor a plain parameter, whose zeros can be trained again."""
        name, original = self._tensor_name, getattr(module, f"{self._tensor_name}_orig")
        original.data = self.apply_mask(module)
        for suffix in ("", "_orig", "_mask"):
            delattr(module, name + suffix)
        module.register_parameter(name, original)


def _hook_for(module: Module, name: str) -> tuple[int, BasePruningMethod | None]:
    for key, hook in module._forward_pre_hooks.items():
        if isinstance(hook, BasePruningMethod) and hook._tensor_name == name:
            return key, hook
    return -1, None


def _check_shape(what: str, given: Tensor, tensor: Tensor) -> None:
    if given.shape != tensor.shape:
        raise AssertionError(
            f"prune: {what} has shape {list(given.shape)}, but the tensor {list(tensor.shape)}"
        )


def _slices(t: Tensor, dim: int) -> Tensor:
    """A row for each slice along `dim`."""
    if t.ndim < 2:
        raise ValueError(f"prune: structured pruning needs 2 or more axes, but got {list(t.shape)}")
    return t.movedim(dim, 0).flatten(1)


class PruningContainer(BasePruningMethod):
    """The methods that have pruned one tensor, in their order."""

    def __init__(self, *args: BasePruningMethod) -> None:
        self._pruning_methods: tuple[BasePruningMethod, ...] = ()
        for method in args:
            self.add_pruning_method(method)

    def add_pruning_method(self, method: BasePruningMethod) -> None:
        """Add the method that is to make the next mask."""
        if not isinstance(method, BasePruningMethod):
            raise TypeError(f"PruningContainer: {type(method).__name__} is no BasePruningMethod")
        name = vars(self).setdefault("_tensor_name", method._tensor_name)
        if name != method._tensor_name:
            raise ValueError(f"PruningContainer: prunes {name!r}, not {method._tensor_name!r}")
        self._pruning_methods += (method,)

    def __len__(self) -> int:
        return len(self._pruning_methods)

    def __iter__(self) -> Iterator[BasePruningMethod]:
        return iter(self._pruning_methods)

    def __getitem__(self, idx: int) -> BasePruningMethod:
        return self._pruning_methods[idx]

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        method: Any = self[-1]
        mask = default_mask.to(t.dtype, copy=True)
        left: Any = ...
        if method.PRUNING_TYPE == "unstructured":
            left = mask == 1
        elif method.PRUNING_TYPE == "structured":
            left = (*[slice(None)] * (method.dim % t.ndim), _slices(mask, method.dim).any(1))
        elif method.PRUNING_TYPE != "global":
            raise ValueError(f"prune: unknown PRUNING_TYPE {method.PRUNING_TYPE!r}")
        mask[left] = method.compute_mask(t[left], default_mask=mask[left]).to(mask.dtype)
        return mask


class Identity(BasePruningMethod):
    """Prunes nothing."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask


class CustomFromMask(BasePruningMethod):
    """Prunes where `mask` is zero."""

    PRUNING_TYPE = "global"

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        _check_shape("the mask", self.mask, default_mask)
        return default_mask * self.mask.to(default_mask)


class _ByRank(BasePruningMethod):
    """Prunes the elements, or the slices, with the lowest scores."""

    PRUNING_TYPE = "unstructured"
    amount: float
    dim: int

    def __init__(self, amount: float) -> None:
        if not isinstance(amount, numbers.Real):
            raise TypeError(f"prune: amount must be an int or a float, not {amount!r}")
        if not 0 <= amount <= (amount if isinstance(amount, numbers.Integral) else 1):
            raise ValueError(f"prune: amount must be a count, or a share in [0, 1], not {amount}")
        self.amount = amount

    @abc.abstractmethod
    def _scores(self, t: Tensor) -> Tensor:
        """One for each element of a vector, or for each row of a matrix."""

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        is_structured = self.PRUNING_TYPE == "structured"
        scores = self._scores(_slices(t, self.dim) if is_structured else t.flatten())
        size, is_count = len(scores), isinstance(self.amount, numbers.Integral)
        if (count := round(self.amount * (1 if is_count else size))) > size:
            raise ValueError(f"prune: amount={count} is more than the {size} that are left")
        mask = default_mask.clone(memory_format=contiguous_format)
        ranked = mask.movedim(self.dim, 0) if is_structured else mask.view(-1)
        ranked[scores.topk(count, largest=False, sorted=False).indices] = 0
        return mask


class RandomUnstructured(_ByRank):
    """Prunes elements at random."""

    def _scores(self, t: Tensor) -> Tensor:
        return -rand_like(t)


class L1Unstructured(_ByRank):
    """Prunes the elements of the least magnitude."""

    def _scores(self, t: Tensor) -> Tensor:
        return t.abs()


class RandomStructured(_ByRank):
    """Prunes slices along `dim` at random."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, dim: int = -1) -> None:
        super().__init__(amount)
        self.dim = dim

    def _scores(self, t: Tensor) -> Tensor:
        return rand(len(t))


class LnStructured(_ByRank):
    """Prunes the slices along `dim` of the least `n`-norm."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, n: float | str, dim: int = -1) -> None:
        super().__init__(amount)
        self.n, self.dim = n, dim

    def _scores(self, t: Tensor) -> Tensor:
        return t.norm(self.n, 1)


def identity(module: _Module, name: str) -> _Module:
    """Give the parameter a mask of ones, so that a pruned model's `state_dict` can be loaded."""
    Identity.apply(module, name)
    return module


def custom_from_mask(module: _Module, name: str, mask: Tensor) -> _Module:
    """Prune where `mask` is zero."""
    CustomFromMask.apply(module, name, mask)
    return module


def random_unstructured(module: _Module, name: str, amount: float) -> _Module:
    """Prune elements at random."""
    RandomUnstructured.apply(module, name, amount)
    return module


def l1_unstructured(
    module: _Module, name: str, amount: float, importance_scores: Tensor | None = None
) -> _Module:
    """Prune the elements of the least magnitude."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_structured(module: _Module, name: str, amount: float, dim: int) -> _Module:
    """Prune slices along `dim` at random."""
    RandomStructured.apply(module, name, amount, dim)
    return module


def ln_structured(
    module: _Module,
    name: str,
    amount: float,
    n: float | str,
    dim: int,
    importance_scores: Tensor | None = None,
) -> _Module:
    """Prune the slices along `dim` of the least `n`-norm."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: type[BasePruningMethod],
    importance_scores: Mapping[tuple[Module, str], Tensor] | None = None,
    **kwargs: Any,
) -> None:
    """Prune several (module, name) pairs as one tensor, with `pruning_method(**kwargs)`."""
    method, tensors = pruning_method(**kwargs), {pair: getattr(*pair) for pair in parameters}
    if method.PRUNING_TYPE != "unstructured":
        raise TypeError(f"global_unstructured: {pruning_method.__name__} is not unstructured")
    method._tensor_name = "all"
    scores = [(importance_scores or {}).get(pair, t).detach() for pair, t in tensors.items()]
    masks = [getattr(module, f"{name}_mask", ones_like(t)) for (module, name), t in tensors.items()]
    joint = PruningContainer(method).compute_mask(*map(parameters_to_vector, (scores, masks)))
    for pair, part in zip(tensors, joint.split([mask.numel() for mask in masks]), strict=True):
        custom_from_mask(*pair, part.view(tensors[pair].shape))


def remove(module: _Module, name: str) -> _Module:
    """Make the pruned tensor a plain parameter, whose zeros can be trained again."""
    key, method = _hook_for(module, name)
    if method is None:
        raise ValueError(f"prune.remove: {name!r} of {type(module).__name__} has not been pruned")
    method.remove(module)
    del module._forward_pre_hooks[key]
    return module


def is_pruned(module: Module) -> bool:
    """Whether the module, or any below it, has a pruned parameter."""
    hooks = (hook for layer in module.modules() for hook in layer._forward_pre_hooks.values())
    return any(isinstance(hook, BasePruningMethod) for hook in hooks)
