"""DLPack, under the path where PyTorch has it."""

from minifw._tensor.dlpack import from_dlpack, to_dlpack

__all__ = ["from_dlpack", "to_dlpack"]
