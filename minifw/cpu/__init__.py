"""The CPU's counterpart of `minifw.cuda`."""

from minifw.cpu import amp

__all__ = ["amp"]
