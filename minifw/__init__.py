"""minifw: PyTorch's programming model in a small, readable package on NumPy and CuPy."""

import math as _math

import numpy as _numpy  # noqa: F401  (it loads faster from here than deep within other imports)

from minifw._tensor import Tensor
from minifw.core import dtypes as _dtypes
from minifw.core import former_paths as _former_paths
from minifw.core import layout as _layout
from minifw.core import pytorch_paths as _pytorch_paths
from minifw.core.lazy import loader as _loader
from minifw.ops.families import NAMESPACES as _NAMESPACES

__version__ = "0.2.0"

# The names that are neither ops nor modules, by the module that has them.
# `docs/tools/generate.py` spells all of them out in `__init__.pyi`, for editors and type checkers.
_HOMES = {
    "_tensor": "Tensor",
    "_tensor.dlpack": "from_dlpack to_dlpack",
    "_tensor.legacy": "BFloat16Tensor BoolTensor ByteTensor CharTensor DoubleTensor FloatTensor "
    "HalfTensor IntTensor LongTensor ShortTensor set_default_tensor_type typename",
    "_tensor.printing": "set_printoptions",
    "_tensor.storage": "TypedStorage UntypedStorage",
    "amp.autocast_mode": "autocast clear_autocast_cache get_autocast_cpu_dtype get_autocast_dtype "
    "get_autocast_gpu_dtype is_autocast_cpu_enabled is_autocast_enabled",
    "amp.grad_scaler": "GradScaler",
    "autograd.grad_mode": "enable_grad inference_mode is_grad_enabled is_inference_mode_enabled "
    "no_grad set_grad_enabled",
    "autograd.graph": "is_tensor",
    "backends.arrays": "get_default_device",
    "backends.cuda.runtime": "OutOfMemoryError",
    "backends.native": "get_num_threads set_num_threads",
    "compat.settings": "are_deterministic_algorithms_enabled get_deterministic_debug_mode "
    "get_device_module get_float32_matmul_precision get_num_interop_threads "
    "set_deterministic_debug_mode set_flush_denormal "
    "is_deterministic_algorithms_warn_only_enabled set_float32_matmul_precision "
    "set_num_interop_threads use_deterministic_algorithms",
    "compiler": "compile",
    "core.devices": "device set_default_device",
    "core.dtypes": "can_cast dtype finfo get_default_dtype iinfo promote_types set_default_dtype "
    + " ".join(_dtypes.BY_NAME),
    "core.layout": "Size channels_last channels_last_3d contiguous_format layout memory_format "
    "preserve_format sparse_coo strided",
    "func": "vmap",
    "inspection.anomaly": "is_anomaly_enabled",
    "inspection.layers": "summary",
    "inspection.tape": "draw_graph",
    "ops.array.sparse": "SelectedRows",
    "random": "Generator default_generator get_rng_state initial_seed manual_seed seed "
    "set_rng_state",
    "serialization": "load save",
}
_ALSO_FUNCTIONS = (
    "get_device",
    "is_complex",
    "is_floating_point",
    "is_inference",
    "is_signed",
    "numel",
)
_OTHER_NAMES = {
    **{name: getattr(_math, name) for name in ("e", "inf", "nan", "pi")},
    **dict(double=_dtypes.float64, float=_dtypes.float32, half=_dtypes.float16),
    **dict(long=_dtypes.int64, int=_dtypes.int32, short=_dtypes.int16),
    **dict(cdouble=_dtypes.complex128, cfloat=_dtypes.complex64),
    "legacy_contiguous_format": _layout.contiguous_format,
    **{name: getattr(Tensor, name) for name in _ALSO_FUNCTIONS},
}
_MODULES = ["compat", *(path for path in _pytorch_paths.HOMES if path and "." not in path)]
_OPS = _NAMESPACES["minifw"]

_NAMES = [*_OPS.family_of, *" ".join(_HOMES.values()).split(), *_OTHER_NAMES, *_MODULES]

__all__ = sorted(name for name in _NAMES if name[0] != "_")
__getattr__ = _loader(__name__, _HOMES, _OPS)
__dir__ = __all__.copy

_pytorch_paths.offer_in_minifw()
_former_paths.offer()
globals().update(_OTHER_NAMES)
