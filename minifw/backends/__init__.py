"""Kernels: arrays in, arrays out. Nothing here knows of Tensor or the tape."""

import sys
from types import ModuleType

from minifw.backends import cuda, native, precision
from minifw.core.lazy import loader as _loader

__all__ = ["cuda", "cudnn", "fp32_precision", "mkldnn", "mps", "native"]

__getattr__ = _loader(__name__)


class _WithProperties(ModuleType):
    fp32_precision = precision.everything.as_property()


sys.modules[__name__].__class__ = _WithProperties
