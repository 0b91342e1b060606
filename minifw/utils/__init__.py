"""Tools around models."""

from minifw.core.lazy import loader as _loader

__all__ = ["benchmark", "checkpoint", "data", "dlpack", "flop_counter", "swap_tensors"]

__getattr__ = _loader(__name__, {"utils.swapping": "swap_tensors"})
