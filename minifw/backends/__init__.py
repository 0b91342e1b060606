"""Kernels: arrays in, arrays out. Nothing here knows of Tensor or the tape."""

from minifw.backends import native

__all__ = ["native"]
