"""How a Tensor is copied, pickled, and sent to another process."""

from __future__ import annotations

import copy
import importlib
from typing import Any, Self

from minifw._tensor.state import TensorState
from minifw.autograd.graph import computed, wrap
from minifw.autograd.modes import handed_out
from minifw.backends import allocations, arrays
from minifw.backends.arrays import Array
from minifw.core import dtypes
from minifw.core.lazy import when_imported


def _sharing() -> Any:
    return importlib.import_module(
        "minifw._tensor.sharing"
    )  # it brings in much of `multiprocessing`


class CopyableTensor(TensorState):
    """The methods of a Tensor that make another of its class."""

    __slots__ = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not cls._pickles_itself():
            when_imported(
                "multiprocessing.reduction",
                lambda module: module.register(cls, lambda tensor: _sharing().reduce(tensor)),
            )

    @classmethod
    def _pickles_itself(cls) -> bool:
        """Whether a subclass has its own way to be pickled, which then holds everywhere."""
        ways = ("__reduce__", "__reduce_ex__")
        return any(getattr(cls, way) is not getattr(CopyableTensor, way) for way in ways)

    @classmethod
    def _adopt(cls, tensor: Any) -> Self:
        """Make a new tensor one of this class."""
        if hasattr(cls, "__torch_dispatch__"):
            raise NotImplementedError(
                f"{cls.__name__} defines __torch_dispatch__, but minifw has no dispatcher to call "
                "it; __torch_function__ works"
            )
        tensor.__class__ = cls
        return tensor

    @classmethod
    def _around(cls, array: Array, requires_grad: bool) -> Self:
        """A leaf of this class."""
        # The class comes last, as its `__torch_function__` may need attributes not yet set.
        return cls._adopt(wrap(array).requires_grad_(requires_grad))

    def __copy__(self) -> Self:
        alias = self._around(self._array, self.requires_grad)
        alias._counter = self._counter
        vars(alias).update(vars(self))
        return alias

    def __deepcopy__(self, memo: dict[Any, Any]) -> Self:
        if not self.is_leaf:
            raise RuntimeError("only leaf tensors support deepcopy; use detach().clone()")
        array = _in_copied_block(self, memo)._array
        duplicate = memo[id(self)] = self._around(array, self.requires_grad)
        duplicate._counter = memo.setdefault(id(self._counter), duplicate._counter)
        duplicate._grad = copy.deepcopy(self._grad, memo)
        duplicate.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return duplicate

    def __getstate__(self) -> Any:
        return vars(self) or None

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state or {})

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self)._unpickle, self._as_plain_data(), self.__getstate__()

    def _as_plain_data(self) -> tuple[Any, ...]:
        """The arguments for `_unpickle`."""
        values = arrays.to_host(handed_out(self))
        # Raw bytes, since a bfloat16 array would not load before `ml_dtypes` has been imported.
        raw = arrays.copy(values).view(values.dtype if self.is_complex() else f"u{values.itemsize}")
        return raw, self.dtype, str(self.device), self.requires_grad

    @classmethod
    def _unpickle(cls, raw: Array, dtype: dtypes.dtype, device: str, requires_grad: bool) -> Self:
        array = arrays.copy(raw).view(dtype._numpy)
        return cls._around(arrays.to_device(array, arrays.resolve_device(device)), requires_grad)

    def share_memory_(self) -> Self:
        """Move the tensor and its views to memory that the processes started from here see too."""
        _sharing().share(self)
        return self

    def is_shared(self) -> bool:
        """Whether the tensor is in shared memory."""
        return _sharing().is_shared(self)


def _in_copied_block(tensor: Any, memo: dict[Any, Any]) -> Any:
    """The tensor's place in a copy of its whole block, which its views will find there too."""
    if not tensor.numel():
        return tensor.detach().clone()
    key = tensor.device, allocations.bounds(allocations.block_of(tensor._array))
    if key not in memo:  # the original keeps its address taken
        memo[key] = computed(_copy_of_block, tensor), tensor._array
    return computed(_placed_like, memo[key][0], tensor)


def _copy_of_block(array: Array) -> Array:
    return arrays.copy(allocations.block_of(array))


def _placed_like(block: Array, array: Array) -> Array:
    start = arrays.address(allocations.block_of(array))
    return allocations.placed(block, *allocations.placement(array, start))
