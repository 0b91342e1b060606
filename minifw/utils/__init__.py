"""Tools around models."""

from minifw.utils import checkpoint

__all__ = ["checkpoint"]
