"""PyTorch's wrapper for splitting a batch among GPUs, for programs that use it on one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from minifw._tensor import Tensor
from minifw.backends.cuda import runtime
from minifw.core import devices
from minifw.nn.module import Module
from minifw.nn.utils.rnn import PackedSequence


def _moved(value: Any, device: devices.DeviceLike) -> Any:
    if isinstance(value, (Tensor, PackedSequence)):  # whose batch sizes stay on the CPU
        return value.to(device)
    if isinstance(value, dict):
        return {key: _moved(item, device) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        return getattr(value, "_make", type(value))([_moved(item, device) for item in value])
    return value


def call_on_own_device(wrapper: Any, inputs: Any, kwargs: Any) -> Any:
    """Call a wrapper's module with the inputs moved to its GPU, if it has one."""
    first = next(wrapper.module.parameters(), None)
    if first is not None and first.is_cuda:
        inputs, kwargs = _moved((inputs, kwargs), first.device)
    elif first is None and wrapper.device_ids and runtime.device_count():
        inputs, kwargs = _moved((inputs, kwargs), wrapper.device_ids[0])
    output = wrapper.module(*inputs, **kwargs)
    if wrapper.output_device is None or not runtime.device_count():
        return output
    return _moved(output, wrapper.output_device)


class DataParallel(Module):
    """Calls `module` on the whole batch, so there is nothing to split along `dim`.

    It moves the module to the GPU in `device_ids`, the inputs to the module's GPU, and the result
    to `output_device`. On a machine without a GPU all stays where it is, as in PyTorch.
    """

    output_device: devices.DeviceLike | None = None  # PyTorch's files from a CPU have none

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[devices.DeviceLike] | None = None,
        output_device: devices.DeviceLike | None = None,
        dim: int = 0,
    ) -> None:
        super().__init__()
        self.module, self.device_ids = module, list(device_ids or ())
        self.output_device, self.dim = output_device, dim
        if len(self.device_ids) > 1:
            raise ValueError(f"DataParallel: runs on one device, but got {self.device_ids}")
        if self.device_ids and runtime.device_count():
            module.to(self.device_ids[0])

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return call_on_own_device(self, inputs, kwargs)
