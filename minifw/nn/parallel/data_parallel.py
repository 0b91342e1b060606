"""PyTorch's wrapper for splitting a batch among GPUs, for programs that use it on one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from minifw import devices
from minifw._tensor import Tensor
from minifw.nn.module import Module


def _moved(value: Any, device: devices.DeviceLike) -> Any:
    if isinstance(value, dict):
        return {key: _moved(item, device) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        return getattr(value, "_make", type(value))([_moved(item, device) for item in value])
    return value.to(device) if isinstance(value, Tensor) else value


def call_on_own_device(module: Module, output_device: Any, inputs: Any, kwargs: Any) -> Any:
    """Call a module with the inputs moved to its GPU, if it is on one."""
    first = next(module.parameters(), None)
    if first is None or not first.is_cuda:
        return module(*inputs, **kwargs)
    output = module(*_moved(inputs, first.device), **_moved(kwargs, first.device))
    return output if output_device is None else _moved(output, output_device)


class DataParallel(Module):
    """Calls `module` on the whole batch, moved to the module's GPU if it is on one."""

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

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return call_on_own_device(self.module, self.output_device, inputs, kwargs)
