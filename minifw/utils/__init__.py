"""Tools around models."""

from minifw.utils import checkpoint, data

__all__ = ["checkpoint", "data"]
