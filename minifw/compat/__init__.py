"""Running PyTorch programs as they are. Nothing is aliased until `install` is called."""

from minifw.compat.aliases import install

__all__ = ["install"]
