"""Tools around models."""

from minifw.utils import checkpoint, data, dlpack

__all__ = ["checkpoint", "data", "dlpack"]
