# Written by docs/tools/generate.py.
# fmt: off
"""minifw: PyTorch's programming model in a small, readable package on NumPy and CuPy."""

from collections.abc import Sequence
from minifw import amp as amp
from minifw import autograd as autograd
from minifw import backends as backends
from minifw import compat as compat
from minifw import compiler as compiler
from minifw import cpu as cpu
from minifw import cuda as cuda
from minifw import distributed as distributed
from minifw import distributions as distributions
from minifw import fft as fft
from minifw import func as func
from minifw import hub as hub
from minifw import jit as jit
from minifw import library as library
from minifw import linalg as linalg
from minifw import multiprocessing as multiprocessing
from minifw import nn as nn
from minifw import optim as optim
from minifw import profiler as profiler
from minifw import random as random
from minifw import serialization as serialization
from minifw import sparse as sparse
from minifw import special as special
from minifw import testing as testing
from minifw import utils as utils
from minifw import vision as vision
from minifw._tensor import Tensor as Tensor
from minifw._tensor.dlpack import from_dlpack as from_dlpack
from minifw._tensor.dlpack import to_dlpack as to_dlpack
from minifw._tensor.legacy import BFloat16Tensor as BFloat16Tensor
from minifw._tensor.legacy import BoolTensor as BoolTensor
from minifw._tensor.legacy import ByteTensor as ByteTensor
from minifw._tensor.legacy import CharTensor as CharTensor
from minifw._tensor.legacy import DoubleTensor as DoubleTensor
from minifw._tensor.legacy import FloatTensor as FloatTensor
from minifw._tensor.legacy import HalfTensor as HalfTensor
from minifw._tensor.legacy import IntTensor as IntTensor
from minifw._tensor.legacy import LongTensor as LongTensor
from minifw._tensor.legacy import ShortTensor as ShortTensor
from minifw._tensor.legacy import set_default_tensor_type as set_default_tensor_type
from minifw._tensor.legacy import typename as typename
from minifw._tensor.printing import set_printoptions as set_printoptions
from minifw._tensor.storage import TypedStorage as TypedStorage
from minifw._tensor.storage import UntypedStorage as UntypedStorage
from minifw.amp.autocast_mode import autocast as autocast
from minifw.amp.autocast_mode import clear_autocast_cache as clear_autocast_cache
from minifw.amp.autocast_mode import get_autocast_cpu_dtype as get_autocast_cpu_dtype
from minifw.amp.autocast_mode import get_autocast_dtype as get_autocast_dtype
from minifw.amp.autocast_mode import get_autocast_gpu_dtype as get_autocast_gpu_dtype
from minifw.amp.autocast_mode import is_autocast_cpu_enabled as is_autocast_cpu_enabled
from minifw.amp.autocast_mode import is_autocast_enabled as is_autocast_enabled
from minifw.amp.grad_scaler import GradScaler as GradScaler
from minifw.autograd.grad_mode import enable_grad as enable_grad
from minifw.autograd.grad_mode import inference_mode as inference_mode
from minifw.autograd.grad_mode import is_grad_enabled as is_grad_enabled
from minifw.autograd.grad_mode import is_inference_mode_enabled as is_inference_mode_enabled
from minifw.autograd.grad_mode import no_grad as no_grad
from minifw.autograd.grad_mode import set_grad_enabled as set_grad_enabled
from minifw.autograd.graph import is_tensor as is_tensor
from minifw.backends.arrays import get_default_device as get_default_device
from minifw.backends.cuda.runtime import OutOfMemoryError as OutOfMemoryError
from minifw.backends.native import get_num_threads as get_num_threads
from minifw.backends.native import set_num_threads as set_num_threads
from minifw.compat.settings import are_deterministic_algorithms_enabled as are_deterministic_algorithms_enabled
from minifw.compat.settings import get_deterministic_debug_mode as get_deterministic_debug_mode
from minifw.compat.settings import get_device_module as get_device_module
from minifw.compat.settings import get_float32_matmul_precision as get_float32_matmul_precision
from minifw.compat.settings import get_num_interop_threads as get_num_interop_threads
from minifw.compat.settings import is_deterministic_algorithms_warn_only_enabled as is_deterministic_algorithms_warn_only_enabled
from minifw.compat.settings import set_deterministic_debug_mode as set_deterministic_debug_mode
from minifw.compat.settings import set_float32_matmul_precision as set_float32_matmul_precision
from minifw.compat.settings import set_flush_denormal as set_flush_denormal
from minifw.compat.settings import set_num_interop_threads as set_num_interop_threads
from minifw.compat.settings import use_deterministic_algorithms as use_deterministic_algorithms
from minifw.compiler import compile as compile
from minifw.core import devices
from minifw.core import dtypes
from minifw.core import layout as _layout
from minifw.core.devices import device as device
from minifw.core.devices import set_default_device as set_default_device
from minifw.core.dtypes import bfloat16 as bfloat16
from minifw.core.dtypes import bool as bool
from minifw.core.dtypes import can_cast as can_cast
from minifw.core.dtypes import complex128 as complex128
from minifw.core.dtypes import complex64 as complex64
from minifw.core.dtypes import dtype as dtype
from minifw.core.dtypes import finfo as finfo
from minifw.core.dtypes import float16 as float16
from minifw.core.dtypes import float32 as float32
from minifw.core.dtypes import float64 as float64
from minifw.core.dtypes import float8_e4m3fn as float8_e4m3fn
from minifw.core.dtypes import float8_e4m3fnuz as float8_e4m3fnuz
from minifw.core.dtypes import float8_e5m2 as float8_e5m2
from minifw.core.dtypes import float8_e5m2fnuz as float8_e5m2fnuz
from minifw.core.dtypes import float8_e8m0fnu as float8_e8m0fnu
from minifw.core.dtypes import get_default_dtype as get_default_dtype
from minifw.core.dtypes import iinfo as iinfo
from minifw.core.dtypes import int16 as int16
from minifw.core.dtypes import int32 as int32
from minifw.core.dtypes import int64 as int64
from minifw.core.dtypes import int8 as int8
from minifw.core.dtypes import promote_types as promote_types
from minifw.core.dtypes import set_default_dtype as set_default_dtype
from minifw.core.dtypes import uint16 as uint16
from minifw.core.dtypes import uint32 as uint32
from minifw.core.dtypes import uint64 as uint64
from minifw.core.dtypes import uint8 as uint8
from minifw.core.layout import Size as Size
from minifw.core.layout import Size as _Size
from minifw.core.layout import channels_last as channels_last
from minifw.core.layout import channels_last_3d as channels_last_3d
from minifw.core.layout import contiguous_format as contiguous_format
from minifw.core.layout import layout as layout
from minifw.core.layout import memory_format as memory_format
from minifw.core.layout import preserve_format as preserve_format
from minifw.core.layout import sparse_coo as sparse_coo
from minifw.core.layout import strided as strided
from minifw.func import vmap as vmap
from minifw.inspection.anomaly import is_anomaly_enabled as is_anomaly_enabled
from minifw.inspection.layers import summary as summary
from minifw.inspection.tape import draw_graph as draw_graph
from minifw.ops.array.creation import Options
from minifw.ops.array.sparse import SelectedRows as SelectedRows
from minifw.ops.base.arguments import Dims
from minifw.ops.base.arguments import Ints
from minifw.ops.base.arguments import Operand
from minifw.ops.linalg.factorizations import OlderSvdResult
from minifw.ops.linalg.lu import LuResult
from minifw.ops.linalg.qr import GeqrfResult
from minifw.ops.linalg.qr import QrResult
from minifw.ops.linalg.solving import SlogdetResult
from minifw.ops.linalg.solving import TriangularSolveResult
from minifw.ops.math.exponents import Parts
from minifw.ops.nn.adaptive_pooling import OutputSize
from minifw.ops.nn.convolution import Padding
from minifw.ops.reduce.histograms import Histogram
from minifw.ops.reduce.sorting import Extremes
from minifw.ops.reduce.sorting import Found
from minifw.random import Generator as Generator
from minifw.random import Generator as _Generator
from minifw.random import default_generator as default_generator
from minifw.random import get_rng_state as get_rng_state
from minifw.random import initial_seed as initial_seed
from minifw.random import manual_seed as manual_seed
from minifw.random import seed as seed
from minifw.random import set_rng_state as set_rng_state
from minifw.serialization import load as load
from minifw.serialization import save as save
from typing import Any
from typing import Unpack
import builtins
import numpy as np

__all__ = [
    "BFloat16Tensor", "BoolTensor", "ByteTensor", "CharTensor", "DoubleTensor", "FloatTensor",
    "Generator", "GradScaler", "HalfTensor", "IntTensor", "LongTensor", "OutOfMemoryError",
    "SelectedRows", "ShortTensor", "Size", "Tensor", "TypedStorage", "UntypedStorage", "abs",
    "abs_", "absolute", "absolute_", "accelerator", "acos", "acos_", "acosh", "acosh_",
    "adaptive_avg_pool1d", "adaptive_max_pool1d", "add", "add_", "addbmm", "addbmm_", "addcdiv",
    "addcdiv_", "addcmul", "addcmul_", "addmm", "addmm_", "addmv", "addmv_", "addr", "addr_",
    "adjoint", "all", "allclose", "amax", "amin", "aminmax", "amp", "angle", "any", "arange",
    "arccos", "arccos_", "arccosh", "arccosh_", "arcsin", "arcsin_", "arcsinh", "arcsinh_",
    "arctan", "arctan2", "arctan2_", "arctan_", "arctanh", "arctanh_",
    "are_deterministic_algorithms_enabled", "argmax", "argmin", "argsort", "argwhere", "as_strided",
    "as_strided_", "as_strided_scatter", "as_tensor", "asarray", "asin", "asin_", "asinh", "asinh_",
    "atan", "atan2", "atan2_", "atan_", "atanh", "atanh_", "atleast_1d", "atleast_2d", "atleast_3d",
    "autocast", "autograd", "avg_pool1d", "backends", "baddbmm", "baddbmm_", "bartlett_window",
    "batch_norm", "bernoulli", "bfloat16", "bilinear", "bincount", "binomial", "bitwise_and",
    "bitwise_and_", "bitwise_left_shift", "bitwise_left_shift_", "bitwise_not", "bitwise_not_",
    "bitwise_or", "bitwise_or_", "bitwise_right_shift", "bitwise_right_shift_", "bitwise_xor",
    "bitwise_xor_", "blackman_window", "block_diag", "bmm", "bool", "broadcast_shapes",
    "broadcast_tensors", "broadcast_to", "bucketize", "can_cast", "cartesian_prod", "cat", "cdist",
    "cdouble", "ceil", "ceil_", "celu", "celu_", "cfloat", "chain_matmul", "channel_shuffle",
    "channels_last", "channels_last_3d", "cholesky", "cholesky_inverse", "cholesky_solve", "chunk",
    "clamp", "clamp_", "clamp_max", "clamp_max_", "clamp_min", "clamp_min_", "clear_autocast_cache",
    "clip", "clip_", "clone", "column_stack", "combinations", "compat", "compile", "compiler",
    "complex", "complex128", "complex64", "concat", "concatenate", "conj", "conj_physical",
    "conj_physical_", "contiguous_format", "conv1d", "conv2d", "conv3d", "conv_transpose1d",
    "conv_transpose2d", "conv_transpose3d", "copysign", "copysign_", "corrcoef", "cos", "cos_",
    "cosh", "cosh_", "cosine_similarity", "count_nonzero", "cov", "cpu", "cross", "ctc_loss",
    "cuda", "cummax", "cummin", "cumprod", "cumprod_", "cumsum", "cumsum_", "cumulative_trapezoid",
    "default_generator", "deg2rad", "deg2rad_", "det", "detach", "device", "diag", "diag_embed",
    "diagflat", "diagonal", "diagonal_scatter", "diff", "digamma", "digamma_", "dist",
    "distributed", "distributions", "div", "div_", "divide", "divide_", "dot", "double",
    "draw_graph", "dropout", "dsmm", "dsplit", "dstack", "dtype", "e", "einsum", "embedding",
    "empty", "empty_like", "empty_permuted", "empty_strided", "enable_grad", "eq", "eq_", "equal",
    "erf", "erf_", "erfc", "erfc_", "erfinv", "erfinv_", "exp", "exp2", "exp2_", "exp_", "expm1",
    "expm1_", "eye", "fft", "fill_", "finfo", "fix", "fix_", "flatten", "flip", "fliplr", "flipud",
    "float", "float16", "float32", "float64", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2",
    "float8_e5m2fnuz", "float8_e8m0fnu", "float_power", "floor", "floor_", "floor_divide",
    "floor_divide_", "fmax", "fmin", "fmod", "fmod_", "frac", "frac_", "frexp", "from_dlpack",
    "from_file", "from_numpy", "frombuffer", "full", "full_like", "func", "functional", "gather",
    "gcd", "gcd_", "ge", "ge_", "geqrf", "ger", "get_autocast_cpu_dtype", "get_autocast_dtype",
    "get_autocast_gpu_dtype", "get_default_device", "get_default_dtype",
    "get_deterministic_debug_mode", "get_device", "get_device_module",
    "get_float32_matmul_precision", "get_num_interop_threads", "get_num_threads", "get_rng_state",
    "gradient", "greater", "greater_", "greater_equal", "greater_equal_", "group_norm", "gt", "gt_",
    "half", "hamming_window", "hann_window", "hardshrink", "heaviside", "heaviside_", "histc",
    "histogram", "histogramdd", "hsplit", "hstack", "hub", "hypot", "hypot_", "i0", "i0_", "igamma",
    "igamma_", "igammac", "igammac_", "iinfo", "imag", "index_add", "index_copy", "index_fill",
    "index_put", "index_put_", "index_reduce", "index_select", "inf", "inference_mode",
    "initial_seed", "inner", "instance_norm", "int", "int16", "int32", "int64", "int8", "inverse",
    "is_anomaly_enabled", "is_autocast_cpu_enabled", "is_autocast_enabled", "is_complex", "is_conj",
    "is_deterministic_algorithms_warn_only_enabled", "is_floating_point", "is_grad_enabled",
    "is_inference", "is_inference_mode_enabled", "is_neg", "is_nonzero", "is_same_size",
    "is_signed", "is_storage", "is_tensor", "isclose", "isfinite", "isin", "isinf", "isnan",
    "isneginf", "isposinf", "isreal", "istft", "jit", "kaiser_window", "kron", "kthvalue",
    "layer_norm", "layout", "lcm", "lcm_", "ldexp", "ldexp_", "le", "le_",
    "legacy_contiguous_format", "lerp", "lerp_", "less", "less_", "less_equal", "less_equal_",
    "lgamma", "lgamma_", "library", "linalg", "linspace", "load", "log", "log10", "log10_", "log1p",
    "log1p_", "log2", "log2_", "log_", "log_softmax", "logaddexp", "logaddexp2", "logcumsumexp",
    "logdet", "logical_and", "logical_and_", "logical_not", "logical_not_", "logical_or",
    "logical_or_", "logical_xor", "logical_xor_", "logit", "logit_", "logspace", "logsumexp",
    "long", "lt", "lt_", "lu", "lu_solve", "lu_unpack", "manual_seed", "masked_fill",
    "masked_fill_", "masked_scatter", "masked_scatter_", "masked_select", "matmul", "matrix_exp",
    "matrix_power", "max", "max_pool1d", "max_pool2d", "max_pool3d", "maximum", "mean", "median",
    "memory_format", "meshgrid", "min", "minimum", "mm", "mode", "moveaxis", "movedim", "mps",
    "msort", "mul", "mul_", "multinomial", "multiply", "multiply_", "multiprocessing", "mv",
    "mvlgamma", "mvlgamma_", "nan", "nan_to_num", "nan_to_num_", "nanmean", "nanmedian",
    "nanquantile", "nansum", "narrow", "narrow_copy", "ne", "ne_", "neg", "neg_", "negative",
    "negative_", "nextafter", "nextafter_", "nn", "no_grad", "nonzero", "nonzero_static", "norm",
    "normal", "not_equal", "not_equal_", "numel", "ones", "ones_like", "optim", "orgqr", "ormqr",
    "outer", "overrides", "pairwise_distance", "pca_lowrank", "pdist", "permute", "pi", "pinverse",
    "pixel_shuffle", "pixel_unshuffle", "poisson", "polar", "polygamma", "positive", "pow", "pow_",
    "prelu", "preserve_format", "prod", "profiler", "promote_types", "put", "qr", "quantile",
    "rad2deg", "rad2deg_", "rand", "rand_like", "randint", "randint_like", "randn", "randn_like",
    "random", "randperm", "range", "ravel", "real", "reciprocal", "reciprocal_", "relu", "relu_",
    "remainder", "remainder_", "renorm", "renorm_", "repeat_interleave", "reshape", "resize_as_",
    "resolve_conj", "resolve_neg", "result_type", "rms_norm", "roll", "rot90", "round", "round_",
    "row_stack", "rrelu", "rrelu_", "rsqrt", "rsqrt_", "rsub", "save", "scalar_tensor", "scatter",
    "scatter_add", "scatter_reduce", "searchsorted", "seed", "segment_reduce", "select",
    "select_scatter", "selu", "selu_", "serialization", "set_default_device", "set_default_dtype",
    "set_default_tensor_type", "set_deterministic_debug_mode", "set_float32_matmul_precision",
    "set_flush_denormal", "set_grad_enabled", "set_num_interop_threads", "set_num_threads",
    "set_printoptions", "set_rng_state", "sgn", "sgn_", "short", "sigmoid", "sigmoid_", "sign",
    "sign_", "signbit", "sin", "sin_", "sinc", "sinc_", "sinh", "sinh_", "slice_scatter", "slogdet",
    "softmax", "sort", "sparse", "sparse_coo", "sparse_coo_tensor", "special", "split",
    "split_with_sizes", "spmm", "sqrt", "sqrt_", "square", "square_", "squeeze", "stack", "std",
    "std_mean", "stft", "strided", "sub", "sub_", "subtract", "subtract_", "sum", "summary", "svd",
    "svd_lowrank", "swapaxes", "swapdims", "t", "take", "take_along_dim", "tan", "tan_", "tanh",
    "tanh_", "tensor", "tensor_split", "tensordot", "testing", "threshold", "threshold_", "tile",
    "to_dlpack", "topk", "trace", "transpose", "trapezoid", "trapz", "triangular_solve", "tril",
    "tril_", "tril_indices", "triu", "triu_", "triu_indices", "true_divide", "true_divide_",
    "trunc", "trunc_", "typename", "uint16", "uint32", "uint64", "uint8", "unbind", "unflatten",
    "unique", "unique_consecutive", "unravel_index", "unsafe_chunk", "unsafe_split", "unsqueeze",
    "use_deterministic_algorithms", "utils", "vander", "var", "var_mean", "vdot", "version",
    "view_as_complex", "view_as_real", "vision", "vmap", "vsplit", "vstack", "where", "xlogy",
    "xlogy_", "xpu", "zero_", "zeros", "zeros_like",
]
__version__: str
def _foreach_abs(self: Any, *operands: Any, **options: Any) -> Any:
    """`abs` of each tensor in a list."""
def _foreach_abs_(self: Any, *operands: Any, **options: Any) -> Any:
    """`abs_` of each tensor in a list."""
def _foreach_add(self: Any, *operands: Any, **options: Any) -> Any:
    """`add` of each tensor in a list."""
def _foreach_add_(self: Any, *operands: Any, **options: Any) -> Any:
    """`add_` of each tensor in a list."""
def _foreach_addcdiv(self: Any, *operands: Any, **options: Any) -> Any:
    """`addcdiv` of each tensor in a list."""
def _foreach_addcdiv_(self: Any, *operands: Any, **options: Any) -> Any:
    """`addcdiv_` of each tensor in a list."""
def _foreach_addcmul(self: Any, *operands: Any, **options: Any) -> Any:
    """`addcmul` of each tensor in a list."""
def _foreach_addcmul_(self: Any, *operands: Any, **options: Any) -> Any:
    """`addcmul_` of each tensor in a list."""
def _foreach_clamp_max(self: Any, *operands: Any, **options: Any) -> Any:
    """`clamp_max` of each tensor in a list."""
def _foreach_clamp_max_(self: Any, *operands: Any, **options: Any) -> Any:
    """`clamp_max_` of each tensor in a list."""
def _foreach_clamp_min(self: Any, *operands: Any, **options: Any) -> Any:
    """`clamp_min` of each tensor in a list."""
def _foreach_clamp_min_(self: Any, *operands: Any, **options: Any) -> Any:
    """`clamp_min_` of each tensor in a list."""
def _foreach_copy_(self: Any, *operands: Any, **options: Any) -> Any:
    """`copy_` of each tensor in a list."""
def _foreach_div(self: Any, *operands: Any, **options: Any) -> Any:
    """`div` of each tensor in a list."""
def _foreach_div_(self: Any, *operands: Any, **options: Any) -> Any:
    """`div_` of each tensor in a list."""
def _foreach_exp(self: Any, *operands: Any, **options: Any) -> Any:
    """`exp` of each tensor in a list."""
def _foreach_exp_(self: Any, *operands: Any, **options: Any) -> Any:
    """`exp_` of each tensor in a list."""
def _foreach_lerp(self: Any, *operands: Any, **options: Any) -> Any:
    """`lerp` of each tensor in a list."""
def _foreach_lerp_(self: Any, *operands: Any, **options: Any) -> Any:
    """`lerp_` of each tensor in a list."""
def _foreach_log(self: Any, *operands: Any, **options: Any) -> Any:
    """`log` of each tensor in a list."""
def _foreach_log_(self: Any, *operands: Any, **options: Any) -> Any:
    """`log_` of each tensor in a list."""
def _foreach_maximum(self: Any, *operands: Any, **options: Any) -> Any:
    """`maximum` of each tensor in a list."""
def _foreach_maximum_(self: Any, *operands: Any, **options: Any) -> Any:
    """`maximum_` of each tensor in a list."""
def _foreach_minimum(self: Any, *operands: Any, **options: Any) -> Any:
    """`minimum` of each tensor in a list."""
def _foreach_minimum_(self: Any, *operands: Any, **options: Any) -> Any:
    """`minimum_` of each tensor in a list."""
def _foreach_mul(self: Any, *operands: Any, **options: Any) -> Any:
    """`mul` of each tensor in a list."""
def _foreach_mul_(self: Any, *operands: Any, **options: Any) -> Any:
    """`mul_` of each tensor in a list."""
def _foreach_neg(self: Any, *operands: Any, **options: Any) -> Any:
    """`neg` of each tensor in a list."""
def _foreach_neg_(self: Any, *operands: Any, **options: Any) -> Any:
    """`neg_` of each tensor in a list."""
def _foreach_norm(self: Any, *operands: Any, **options: Any) -> Any:
    """`norm` of each tensor in a list."""
def _foreach_pow(self: Any, *operands: Any, **options: Any) -> Any:
    """`pow` of each tensor in a list."""
def _foreach_pow_(self: Any, *operands: Any, **options: Any) -> Any:
    """`pow_` of each tensor in a list."""
def _foreach_reciprocal(self: Any, *operands: Any, **options: Any) -> Any:
    """`reciprocal` of each tensor in a list."""
def _foreach_reciprocal_(self: Any, *operands: Any, **options: Any) -> Any:
    """`reciprocal_` of each tensor in a list."""
def _foreach_rsqrt(self: Any, *operands: Any, **options: Any) -> Any:
    """`rsqrt` of each tensor in a list."""
def _foreach_rsqrt_(self: Any, *operands: Any, **options: Any) -> Any:
    """`rsqrt_` of each tensor in a list."""
def _foreach_sign(self: Any, *operands: Any, **options: Any) -> Any:
    """`sign` of each tensor in a list."""
def _foreach_sign_(self: Any, *operands: Any, **options: Any) -> Any:
    """`sign_` of each tensor in a list."""
def _foreach_sqrt(self: Any, *operands: Any, **options: Any) -> Any:
    """`sqrt` of each tensor in a list."""
def _foreach_sqrt_(self: Any, *operands: Any, **options: Any) -> Any:
    """`sqrt_` of each tensor in a list."""
def _foreach_sub(self: Any, *operands: Any, **options: Any) -> Any:
    """`sub` of each tensor in a list."""
def _foreach_sub_(self: Any, *operands: Any, **options: Any) -> Any:
    """`sub_` of each tensor in a list."""
def _foreach_zero_(self: Any, *operands: Any, **options: Any) -> Any:
    """`zero_` of each tensor in a list."""
def _sample_dirichlet(input: Tensor, generator: _Generator | None = None) -> Tensor:
    """Dirichlet variates along the last axis, differentiable in the concentrations.

    No element is 0 or 1.
    """
def _standard_gamma(input: Tensor, generator: _Generator | None = None) -> Tensor:
    """Gamma variates of rate 1 and the input's shapes, differentiable in those. None is zero."""
def abs(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The absolute value of each element."""
def abs_(input: Tensor) -> Tensor:
    """`abs`, in place."""
absolute = abs
absolute_ = abs_
def acos(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse cosine of each element."""
def acos_(input: Tensor) -> Tensor:
    """`acos`, in place."""
def acosh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse hyperbolic cosine of each element."""
def acosh_(input: Tensor) -> Tensor:
    """`acosh`, in place."""
def adaptive_avg_pool1d(input: Tensor, output_size: OutputSize) -> Tensor:
    """The mean of each bin of the 1-D grid. A size of None keeps the input's."""
def adaptive_max_pool1d(input: Tensor, output_size: OutputSize) -> tuple[Tensor, Tensor]:
    """`nn.functional.adaptive_max_pool1d`, always with the indices."""
def add(input: Operand, other: Operand, *, alpha: builtins.float = 1, axis: builtins.int | None = None, out: Tensor | None = None) -> Tensor:
    """input + alpha * other. `axis` is the axis of `input` that the first of `other` meets."""
def add_(input: Operand, other: Operand, *, alpha: builtins.float = 1, axis: builtins.int | None = None, out: Tensor | None = None) -> Tensor:
    """`add`, in place."""
def addbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: builtins.float = 1, alpha: builtins.float = 1, out: Tensor | None = None) -> Tensor:
    """Like `addmm`, for the sum of the products of two equally long batches of matrices."""
def addbmm_(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: builtins.float = 1, alpha: builtins.float = 1) -> Tensor:
    """`addbmm`, in place."""
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: builtins.float = 1, out: Tensor | None = None) -> Tensor:
    """input + value * tensor1 / tensor2."""
def addcdiv_(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: builtins.float = 1) -> Tensor:
    """`addcdiv`, in place."""
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: builtins.float = 1, out: Tensor | None = None) -> Tensor:
    """input + value * tensor1 * tensor2."""
def addcmul_(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: builtins.float = 1) -> Tensor:
    """`addcmul`, in place."""
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: builtins.float = 1, alpha: builtins.float = 1, out: Tensor | None = None) -> Tensor:
    """beta * input + alpha * mm(mat1, mat2). If beta is 0, not even a NaN in the input counts."""
def addmm_(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: builtins.float = 1, alpha: builtins.float = 1) -> Tensor:
    """`addmm`, in place."""
def addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: builtins.float = 1, alpha: builtins.float = 1, out: Tensor | None = None) -> Tensor:
    """Like `addmm`, for the product of a matrix and a vector."""
def addmv_(input: Tensor, mat: Tensor, vec: Tensor, *, beta: builtins.float = 1, alpha: builtins.float = 1) -> Tensor:
    """`addmv`, in place."""
def addr(input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: builtins.float = 1, alpha: builtins.float = 1, out: Tensor | None = None) -> Tensor:
    """Like `addmm`, for the outer product of two vectors."""
def addr_(input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: builtins.float = 1, alpha: builtins.float = 1) -> Tensor:
    """`addr`, in place."""
def adjoint(input: Tensor) -> Tensor:
    """The conjugate transpose of each matrix. It is also the attribute `mH`, and for one `H`."""
def all(input: Tensor, dim: Dims = None, keepdim: builtins.bool = False, *, out: Tensor | None = None) -> Tensor:
    """Whether every element over `dim`, or of the whole tensor, is nonzero."""
def allclose(input: Tensor, other: Tensor, rtol: builtins.float = 1e-05, atol: builtins.float = 1e-08, equal_nan: builtins.bool = False) -> builtins.bool:
    """Whether all elements are close, in the sense of `isclose`."""
def amax(input: Tensor, dim: Dims = None, keepdim: builtins.bool = False, *, out: Tensor | None = None) -> Tensor:
    """The largest value over `dim`, or of everything."""
def amin(input: Tensor, dim: Dims = None, keepdim: builtins.bool = False, *, out: Tensor | None = None) -> Tensor:
    """The smallest value over `dim`, or of everything."""
def aminmax(input: Tensor, *, dim: builtins.int | None = None, keepdim: builtins.bool = False, out: Any = None) -> Extremes:
    """The smallest and the largest value along `dim`, or of everything."""
def angle(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The angle of each number in the complex plane, in [-π, π]."""
def any(input: Tensor, dim: Dims = None, keepdim: builtins.bool = False, *, out: Tensor | None = None) -> Tensor:
    """Whether some element over `dim`, or of the whole tensor, is nonzero."""
def arange(start: builtins.float | None = None, end: builtins.float | None = None, step: builtins.float = 1, **options: Unpack[Options]) -> Tensor:
    """start, start + step, and so on, stopping before `end`. One number alone is the end."""
arccos = acos
arccos_ = acos_
arccosh = acosh
arccosh_ = acosh_
def arcsin(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse sine of each element."""
def arcsin_(input: Tensor) -> Tensor:
    """`asin`, in place."""
def arcsinh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse hyperbolic sine of each element."""
def arcsinh_(input: Tensor) -> Tensor:
    """`asinh`, in place."""
def arctan(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse tangent of each element."""
def arctan2(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The angle of the point (other, input), in [-π, π]."""
def arctan2_(input: Tensor, other: Tensor) -> Tensor:
    """`atan2`, in place."""
def arctan_(input: Tensor) -> Tensor:
    """`atan`, in place."""
def arctanh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse hyperbolic tangent of each element."""
def arctanh_(input: Tensor) -> Tensor:
    """`atanh`, in place."""
def argmax(input: Tensor, dim: builtins.int | None = None, keepdim: builtins.bool = False, *, out: Tensor | None = None) -> Tensor:
    """The position of the first maximum along `dim`, or in the flattened tensor."""
def argmin(input: Tensor, dim: builtins.int | None = None, keepdim: builtins.bool = False, *, out: Tensor | None = None) -> Tensor:
    """The position of the first minimum along `dim`, or in the flattened tensor."""
def argsort(input: Tensor, dim: builtins.int = -1, descending: builtins.bool = False, *, stable: builtins.bool = False) -> Tensor:
    """The positions that sort the tensor along `dim`. It is stable; NaN counts as largest."""
def argwhere(input: Tensor) -> Tensor:
    """The positions of the nonzero elements, one row each."""
def as_strided(input: Tensor, size: Sequence[builtins.int], stride: Sequence[builtins.int], storage_offset: builtins.int | None = None) -> Tensor:
    """Any view of the input's storage. One whose elements overlap in part refuses writes."""
def as_strided_(input: Tensor, size: Sequence[builtins.int], stride: Sequence[builtins.int], storage_offset: builtins.int | None = None) -> Tensor:
    """`as_strided`, in place. The tensor must not require grad."""
def as_strided_scatter(input: Tensor, src: Tensor, size: Sequence[builtins.int], stride: Sequence[builtins.int], storage_offset: builtins.int | None = None) -> Tensor:
    """A copy of the input, with `src` in the place of that `as_strided` view of it."""
def as_tensor(data: Any, dtype: dtypes.dtype | None = None, device: devices.DeviceLike | None = None) -> Tensor:
    """The data as a tensor, sharing its memory and its history wherever that is possible."""
def asarray(obj: Any, *, dtype: dtypes.dtype | None = None, device: devices.DeviceLike | None = None, copy: builtins.bool | None = None, requires_grad: builtins.bool | None = None) -> Tensor:
    """`as_tensor`, which also takes buffers and DLPack. `copy` demands or forbids a copy."""
asin = arcsin
asin_ = arcsin_
asinh = arcsinh
asinh_ = arcsinh_
atan = arctan
atan2 = arctan2
atan2_ = arctan2_
atan_ = arctan_
atanh = arctanh
atanh_ = arctanh_
def atleast_1d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor with at least one axis. Several, or a list of them, give a tuple."""
def atleast_2d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor with at least two axes: a vector becomes a row."""
def atleast_3d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor with at least three axes: [N] becomes [1, N, 1], and [M, N] becomes [M, N, 1]."""
def avg_pool1d(input: Tensor, kernel_size: Ints, stride: Ints | None = None, padding: Ints = 0, ceil_mode: builtins.bool = False, count_include_pad: builtins.bool = True, divisor_override: builtins.int | None = None) -> Tensor:
    """The mean of each 1-D window, or its sum over `divisor_override`."""
def baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: builtins.float = 1, alpha: builtins.float = 1, out: Tensor | None = None) -> Tensor:
    """Like `addmm`, for two equally long batches of matrices."""
def baddbmm_(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: builtins.float = 1, alpha: builtins.float = 1) -> Tensor:
    """`baddbmm`, in place."""
def bartlett_window(window_length: builtins.int, periodic: builtins.bool = True, **options: Unpack[Options]) -> Tensor:
    """A triangle that rises from 0 to 1 and falls again."""
def batch_norm(input: Tensor, weight: Tensor | None, bias: Tensor | None, running_mean: Tensor | None, running_var: Tensor | None, training: builtins.bool, momentum: builtins.float, eps: builtins.float, cudnn_enabled: builtins.bool) -> Tensor:
    """`nn.functional.batch_norm` without defaults, and with the weight and the bias first."""
def bernoulli(input: Tensor, p: builtins.float | None = None, *, generator: _Generator | None = None, out: Tensor | None = None) -> Tensor:
    """Ones with the input's probabilities (or with probability `p`), and zeros."""
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input1 @ weight[k] @ input2 + bias[k] for each k, for a weight [out, in1, in2]."""
def bincount(input: Tensor, weights: Tensor | None = None, minlength: builtins.int = 0) -> Tensor:
    """For each number from 0 up: how often it occurs in a vector, or the sum of its weights."""
def binomial(count: Tensor, prob: Tensor, generator: _Generator | None = None) -> Tensor:
    """The number of successes in `count` trials, each of probability `prob`. It has no gradient."""
def bitwise_and(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """input & other."""
def bitwise_and_(input: Tensor, other: Operand) -> Tensor:
    """`bitwise_and`, in place."""
def bitwise_left_shift(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """input << other."""
def bitwise_left_shift_(input: Tensor, other: Operand) -> Tensor:
    """`bitwise_left_shift`, in place."""
def bitwise_not(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """~input."""
def bitwise_not_(input: Tensor) -> Tensor:
    """`bitwise_not`, in place."""
def bitwise_or(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """input | other."""
def bitwise_or_(input: Tensor, other: Operand) -> Tensor:
    """`bitwise_or`, in place."""
def bitwise_right_shift(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """input >> other."""
def bitwise_right_shift_(input: Tensor, other: Operand) -> Tensor:
    """`bitwise_right_shift`, in place."""
def bitwise_xor(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """input ^ other."""
def bitwise_xor_(input: Tensor, other: Operand) -> Tensor:
    """`bitwise_xor`, in place."""
def blackman_window(window_length: builtins.int, periodic: builtins.bool = True, **options: Unpack[Options]) -> Tensor:
    """One period of 0.42 - 0.5·cos(t) + 0.08·cos(2t)."""
def block_diag(*tensors: Tensor) -> Tensor:
    """A matrix with the tensors along its diagonal, and zeros elsewhere. A vector is a row."""
def bmm(input: Tensor, mat2: Tensor, out_dtype: dtypes.dtype | None = None, *, out: Tensor | None = None) -> Tensor:
    """The products of two equally long batches of matrices. `out_dtype` is as for `mm`."""
def broadcast_shapes(*shapes: Ints) -> _Size:
    """The shape that tensors of these shapes broadcast to."""
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors, all expanded to one shape."""
def broadcast_to(input: Tensor, size: Sequence[builtins.int]) -> Tensor:
    """The same as `expand`."""
def bucketize(input: Operand, boundaries: Tensor, *, out_int32: builtins.bool = False, right: builtins.bool = False, out: Tensor | None = None) -> Tensor:
    """For each value, how many of the sorted boundaries are below it (with `right`, or equal)."""
def cartesian_prod(*tensors: Tensor) -> Tensor:
    """A row for each way to take one element from each vector. A single vector stays as it is."""
def cat(tensors: Sequence[Tensor], dim: builtins.int = 0, *, out: Tensor | None = None) -> Tensor:
    """Join tensors along an existing axis. An empty vector fits with anything."""
def cdist(x1: Tensor, x2: Tensor, p: builtins.float = 2.0, compute_mode: str = 'use_mm_for_euclid_dist_if_necessary') -> Tensor:
    """The p-norm distances [..., m, n] between the rows of x1 [..., m, d] and x2 [..., n, d].

    For p = 2 and over 25 rows it uses a matrix product, which is fast but loses digits of small
    distances; `compute_mode` can force or forbid that.
    """
def ceil(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The smallest whole number that is not below each element."""
def ceil_(input: Tensor) -> Tensor:
    """`ceil`, in place."""
def celu(input: Tensor, alpha: builtins.float = 1.0, inplace: builtins.bool = False) -> Tensor:
    """x where it is positive, else alpha * (exp(x / alpha) - 1)."""
def celu_(input: Tensor, alpha: builtins.float = 1.0, inplace: builtins.bool = False) -> Tensor:
    """`celu`, in place."""
def chain_matmul(*matrices: Tensor, out: Tensor | None = None) -> Tensor:
    """`linalg.multi_dot`, of one or more matrices and no vectors."""
def channel_shuffle(input: Tensor, groups: builtins.int) -> Tensor:
    """Cut the channels of [batch, channels, ...] into groups, and take one from each in turn."""
def cholesky(input: Tensor, upper: builtins.bool = False, *, out: Tensor | None = None) -> Tensor:
    """`linalg.cholesky`."""
def cholesky_inverse(input: Tensor, upper: builtins.bool = False, *, out: Tensor | None = None) -> Tensor:
    """The inverse of the matrix whose Cholesky factor is given."""
def cholesky_solve(input: Tensor, input2: Tensor, upper: builtins.bool = False, *, out: Tensor | None = None) -> Tensor:
    """The X with A @ X = input, where `input2` is the Cholesky factor of A."""
def chunk(input: Tensor, chunks: builtins.int, dim: builtins.int = 0) -> tuple[Tensor, ...]:
    """At most `chunks` views of equal size; the last may be shorter."""
def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None, *, out: Tensor | None = None) -> Tensor:
    """Each element, brought into [min, max]. Where min is above max, the result is max."""
def clamp_(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """`clamp`, in place."""
def clamp_max(input: Tensor, max: Operand, *, out: Tensor | None = None) -> Tensor:
    """Each element, or `max` if that is smaller."""
def clamp_max_(input: Tensor, max: Operand) -> Tensor:
    """`clamp_max`, in place."""
def clamp_min(input: Tensor, min: Operand, *, out: Tensor | None = None) -> Tensor:
    """Each element, or `min` if that is larger."""
def clamp_min_(input: Tensor, min: Operand) -> Tensor:
    """`clamp_min`, in place."""
clip = clamp
clip_ = clamp_
def clone(input: Tensor, *, memory_format: _layout.memory_format = ...) -> Tensor:
    """A copy, through which gradients flow."""
def column_stack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join tensors along axis 1. A vector counts as a column."""
def combinations(input: Tensor, r: builtins.int = 2, with_replacement: builtins.bool = False) -> Tensor:
    """A row for each way to choose r elements of a vector, regardless of their order."""
def complex(real: Tensor, imag: Tensor, *, out: Tensor | None = None) -> Tensor:
    """real + 1j * imag."""
concat = cat
concatenate = cat
def conj(input: Tensor) -> Tensor:
    """A view of the complex conjugates. A real tensor is returned itself."""
def conj_physical(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The complex conjugates, as a copy. A real tensor is returned itself."""
def conj_physical_(input: Tensor) -> Tensor:
    """`conj_physical`, in place."""
def conv1d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: Ints = 1, padding: Padding = 0, dilation: Ints = 1, groups: builtins.int = 1) -> Tensor:
    """Slide 1-D filters [out, in / groups, ...] over an input [batch, in, ...], and add the bias.

    The padding is `"same"`, `"valid"`, an amount, or for each axis one or a pair (before, after).
    """
def conv2d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: Ints = 1, padding: Padding = 0, dilation: Ints = 1, groups: builtins.int = 1) -> Tensor:
    """Slide 2-D filters [out, in / groups, ...] over an input [batch, in, ...], and add the bias.

    The padding is `"same"`, `"valid"`, an amount, or for each axis one or a pair (before, after).
    """
def conv3d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: Ints = 1, padding: Padding = 0, dilation: Ints = 1, groups: builtins.int = 1) -> Tensor:
    """Slide 3-D filters [out, in / groups, ...] over an input [batch, in, ...], and add the bias.

    The padding is `"same"`, `"valid"`, an amount, or for each axis one or a pair (before, after).
    """
def conv_transpose1d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: Ints = 1, padding: Ints = 0, output_padding: Ints = 0, groups: builtins.int = 1, dilation: Ints = 1) -> Tensor:
    """The gradient of the 1-D convolution for its input, with filters [in, out / groups, ...]."""
def conv_transpose2d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: Ints = 1, padding: Ints = 0, output_padding: Ints = 0, groups: builtins.int = 1, dilation: Ints = 1) -> Tensor:
    """The gradient of the 2-D convolution for its input, with filters [in, out / groups, ...]."""
def conv_transpose3d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: Ints = 1, padding: Ints = 0, output_padding: Ints = 0, groups: builtins.int = 1, dilation: Ints = 1) -> Tensor:
    """The gradient of the 3-D convolution for its input, with filters [in, out / groups, ...]."""
def copysign(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """The magnitude of `input`, with the sign of `other`."""
def copysign_(input: Tensor, other: Operand) -> Tensor:
    """`copysign`, in place."""
def corrcoef(input: Tensor) -> Tensor:
    """Pearson's correlation coefficients of the rows. One row gives a 0-d result."""
def cos(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The cosine of each element."""
def cos_(input: Tensor) -> Tensor:
    """`cos`, in place."""
def cosh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The hyperbolic cosine of each element."""
def cosh_(input: Tensor) -> Tensor:
    """`cosh`, in place."""
def cosine_similarity(x1: Tensor, x2: Tensor, dim: builtins.int = 1, eps: builtins.float = 1e-08) -> Tensor:
    """The cosine of the angle between vectors along `dim`. No length counts as less than `eps`."""
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    """The number of nonzero elements over `dim`, or in the whole tensor."""
def cov(input: Tensor, *, correction: builtins.int = 1, fweights: Tensor | None = None, aweights: Tensor | None = None) -> Tensor:
    """The covariances of the rows. One row gives a 0-d result.

    `fweights` says how often each column was observed, and `aweights` how much it counts.
    """
def cross(input: Tensor, other: Tensor, dim: builtins.int | None = None, *, out: Tensor | None = None) -> Tensor:
    """`linalg.cross`, except that `dim` defaults to the first axis of size 3."""
def ctc_loss(log_probs: Tensor, targets: Tensor, input_lengths: Tensor | Sequence[builtins.int], target_lengths: Tensor | Sequence[builtins.int], blank: builtins.int = 0, reduction: builtins.int = 1, zero_infinity: builtins.bool = False) -> Tensor:
    """`nn.functional.ctc_loss`, where `reduction` is 0 for none, 1 for the mean, 2 for the sum."""
def cummax(input: Tensor, dim: builtins.int, *, out: Any = None) -> Found:
    """The largest value so far along `dim`, and where it was last seen."""
def cummin(input: Tensor, dim: builtins.int, *, out: Any = None) -> Found:
    """The smallest value so far along `dim`, and where it was last seen."""
def cumprod(input: Tensor, dim: builtins.int, *, dtype: dtypes.dtype | None = None, out: Tensor | None = None) -> Tensor:
    """The running product along `dim`. Integers and booleans are multiplied in int64."""
def cumprod_(input: Tensor, dim: builtins.int, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """`cumprod`, in place."""
def cumsum(input: Tensor, dim: builtins.int, *, dtype: dtypes.dtype | None = None, out: Tensor | None = None) -> Tensor:
    """The running sum along `dim`. Integers and booleans are summed in int64."""
def cumsum_(input: Tensor, dim: builtins.int, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """`cumsum`, in place."""
def cumulative_trapezoid(y: Tensor, x: Tensor | None = None, *, dx: builtins.float | None = None, dim: builtins.int = -1) -> Tensor:
    """`trapezoid` up to each sample after the first."""
def deg2rad(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Degrees, in radians."""
def deg2rad_(input: Tensor) -> Tensor:
    """`deg2rad`, in place."""
def det(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The determinant."""
def detach(input: Tensor) -> Tensor:
    """A tensor on the same memory that is not on the tape."""
def diag(input: Tensor, diagonal: builtins.int = 0, *, out: Tensor | None = None) -> Tensor:
    """The matrix with a vector on its diagonal, or a copy of a matrix's diagonal."""
def diag_embed(input: Tensor, offset: builtins.int = 0, dim1: builtins.int = -2, dim2: builtins.int = -1) -> Tensor:
    """Square matrices in `dim1` and `dim2`, zero but for the input's last axis on a diagonal."""
def diagflat(input: Tensor, offset: builtins.int = 0) -> Tensor:
    """The matrix with all of the input's elements on a diagonal."""
def diagonal(input: Tensor, offset: builtins.int = 0, dim1: builtins.int = 0, dim2: builtins.int = 1) -> Tensor:
    """A view with a diagonal of two axes as its last axis. A positive offset is above the main."""
def diagonal_scatter(input: Tensor, src: Tensor, offset: builtins.int = 0, dim1: builtins.int = 0, dim2: builtins.int = 1) -> Tensor:
    """A copy of the input, with `src` in the place of a `diagonal`."""
def diff(input: Tensor, n: builtins.int = 1, dim: builtins.int = -1, prepend: Tensor | None = None, append: Tensor | None = None, *, out: Tensor | None = None) -> Tensor:
    """x[i + 1] - x[i] along `dim`, taken n times, after joining `prepend` and `append` on."""
def digamma(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The derivative of `lgamma`."""
def digamma_(input: Tensor) -> Tensor:
    """`digamma`, in place."""
def dist(input: Tensor, other: Tensor, p: builtins.float = 2) -> Tensor:
    """The p-norm of input - other."""
def div(input: Operand, other: Operand, *, rounding_mode: str | None = None, axis: builtins.int | None = None, out: Tensor | None = None) -> Tensor:
    """input / other: exactly, or rounded by `"floor"` or `"trunc"`. `axis` is as in `add`."""
def div_(input: Operand, other: Operand, *, rounding_mode: str | None = None, axis: builtins.int | None = None, out: Tensor | None = None) -> Tensor:
    """`div`, in place."""
divide = div
divide_ = div_
def dot(input: Tensor, tensor: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inner product of two vectors."""
def dropout(input: Tensor, p: builtins.float, train: builtins.bool) -> Tensor:
    """`nn.functional.dropout` without defaults, and with `train` for `training`."""
def dsmm(input: Tensor, mat2: Tensor, out_dtype: dtypes.dtype | None = None, *, out: Tensor | None = None) -> Tensor:
    """The product of two matrices. With `out_dtype=float32`, that of half types is not rounded."""
def dsplit(input: Tensor, indices_or_sections: Ints) -> tuple[Tensor, ...]:
    """Like `hsplit`, along axis 2."""
def dstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join tensors along axis 2, after `atleast_3d`."""
def einsum(*args: Any) -> Tensor:
    """A sum of products in Einstein's notation, such as `einsum("bij,bjk->bik", a, b)`.

    Without `->`, the output has the subscripts that occur once, in alphabetical order. The operands
    are contracted in pairs, in an order that keeps the intermediate results small.
    """
def embedding(weight: Tensor, indices: Tensor, padding_idx: builtins.int = -1, scale_grad_by_freq: builtins.bool = False, sparse: builtins.bool = False) -> Tensor:
    """`nn.functional.embedding` with the weight first. A negative `padding_idx` means none."""
def empty(*sizes: Any, size: Sequence[builtins.int] | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor of that size, not initialised."""
def empty_like(input: Tensor, *, memory_format: _layout.memory_format = ..., **options: Unpack[Options]) -> Tensor:
    """A tensor like the input, not initialised."""
def empty_permuted(size: Sequence[builtins.int], physical_layout: Sequence[builtins.int], **options: Unpack[Options]) -> Tensor:
    """A tensor that is not initialised, with its axes in memory in that order."""
def empty_strided(size: Sequence[builtins.int], stride: Sequence[builtins.int], **options: Unpack[Options]) -> Tensor:
    """A tensor of that size and those strides, not initialised."""
def eq(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """input == other."""
def eq_(input: Tensor, other: Operand) -> Tensor:
    """`eq`, in place."""
def equal(input: Tensor, other: Tensor) -> builtins.bool:
    """Whether the two have the same shape and the same elements."""
def erf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The error function of each element."""
def erf_(input: Tensor) -> Tensor:
    """`erf`, in place."""
def erfc(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """1 - erf(x), accurate for large x."""
def erfc_(input: Tensor) -> Tensor:
    """`erfc`, in place."""
def erfinv(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse of the error function, on [-1, 1]."""
def erfinv_(input: Tensor) -> Tensor:
    """`erfinv`, in place."""
def exp(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """e to the power of each element."""
def exp2(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """2 to the power of each element."""
def exp2_(input: Tensor) -> Tensor:
    """`exp2`, in place."""
def exp_(input: Tensor) -> Tensor:
    """`exp`, in place."""
def expm1(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """exp(x) - 1, accurate near zero."""
def expm1_(input: Tensor) -> Tensor:
    """`expm1`, in place."""
def eye(n: builtins.int, m: builtins.int | None = None, **options: Unpack[Options]) -> Tensor:
    """An n by m matrix with ones on its diagonal. By default it is square."""
def fill_(input: Tensor, value: Operand) -> Tensor:
    """Set every element to a number, or to a 0-d tensor."""
def fix(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Each element, rounded toward zero."""
def fix_(input: Tensor) -> Tensor:
    """`trunc`, in place."""
def flatten(input: Tensor, start_dim: builtins.int = 0, end_dim: builtins.int = -1) -> Tensor:
    """Merge the axes from `start_dim` to `end_dim` into one."""
def flip(input: Tensor, *axes: Any, dims: Sequence[builtins.int] | None = None) -> Tensor:
    """A copy with the elements along those axes in reverse order."""
def fliplr(input: Tensor) -> Tensor:
    """A copy with axis 1 reversed."""
def flipud(input: Tensor) -> Tensor:
    """A copy with axis 0 reversed."""
def float_power(input: Operand, exponent: Operand, *, out: Tensor | None = None) -> Tensor:
    """`pow` in double precision, whatever the dtypes of the operands."""
def floor(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The largest whole number that is not above each element."""
def floor_(input: Tensor) -> Tensor:
    """`floor`, in place."""
def floor_divide(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """input // other."""
def floor_divide_(input: Operand, other: Operand) -> Tensor:
    """`floor_divide`, in place."""
def fmax(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The larger of each pair of elements; if one is NaN, the other."""
def fmin(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The smaller of each pair of elements; if one is NaN, the other."""
def fmod(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """The remainder of a division that rounds toward zero. It has the sign of `input`."""
def fmod_(input: Tensor, other: Operand) -> Tensor:
    """`fmod`, in place."""
def frac(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The fractional part of each element, which has the element's sign."""
def frac_(input: Tensor) -> Tensor:
    """`frac`, in place."""
def frexp(input: Tensor, *, out: Any = None) -> Parts:
    """Mantissas of a size in [0.5, 1) and int32 exponents, from which `ldexp` makes the input."""
def from_file(filename: str, shared: builtins.bool = False, size: builtins.int = 0, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """A vector of `size` elements that maps a file. Writes reach the file only if `shared`."""
def from_numpy(ndarray: np.ndarray[Any, Any]) -> Tensor:
    """A tensor on the array's own memory: a write to either shows in both."""
def frombuffer(buffer: Any, *, dtype: dtypes.dtype, count: builtins.int = -1, offset: builtins.int = 0, requires_grad: builtins.bool = False) -> Tensor:
    """A vector on the memory of a buffer, from that byte. A read-only one refuses writes."""
def full(size: Sequence[builtins.int], fill_value: Operand, **options: Unpack[Options]) -> Tensor:
    """A tensor of that size, filled with one value, whose type decides the default dtype."""
def full_like(input: Tensor, fill_value: Operand, *, memory_format: _layout.memory_format = ..., **options: Unpack[Options]) -> Tensor:
    """A tensor like the input, filled with one value."""
def gather(input: Tensor, dim: builtins.int, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """For dim=1, result[i][j] = input[i][index[i][j]]; likewise along any other dim."""
def gcd(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The greatest common divisor. That of 0 and 0 is 0."""
def gcd_(input: Tensor, other: Tensor) -> Tensor:
    """`gcd`, in place."""
def ge(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """input >= other."""
def ge_(input: Tensor, other: Operand) -> Tensor:
    """`ge`, in place."""
def geqrf(input: Tensor, *, out: Any = None) -> GeqrfResult:
    """QR as LAPACK packs it: R, and below that the reflections for `linalg.householder_product`."""
def ger(input: Tensor, vec2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The matrix of the products of each element of one vector with each of another."""
def gradient(input: Tensor, *, spacing: Operand | Sequence[Operand] | None = None, dim: Dims = None, edge_order: builtins.int = 1) -> tuple[Tensor, ...]:
    """The derivative along each of `dim`, by central differences, and one-sided ones at the edges.

    `spacing` is the distance of the samples; or for each dim, that or a vector of coordinates.
    """
def greater(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """input > other."""
def greater_(input: Tensor, other: Operand) -> Tensor:
    """`gt`, in place."""
greater_equal = ge
greater_equal_ = ge_
def group_norm(input: Tensor, num_groups: builtins.int, weight: Tensor | None = None, bias: Tensor | None = None, eps: builtins.float = 1e-05, cudnn_enabled: builtins.bool = True) -> Tensor:
    """`nn.functional.group_norm`."""
gt = greater
gt_ = greater_
def hamming_window(window_length: builtins.int, periodic: builtins.bool = True, alpha: builtins.float = 0.54, beta: builtins.float = 0.46, **options: Unpack[Options]) -> Tensor:
    """One period of alpha - beta·cos."""
def hann_window(window_length: builtins.int, periodic: builtins.bool = True, **options: Unpack[Options]) -> Tensor:
    """One period of a cosine, raised so that it starts at 0."""
def hardshrink(input: Tensor, lambd: builtins.float = 0.5, *, out: Tensor | None = None) -> Tensor:
    """0 where |x| is at most `lambd`, else x."""
def heaviside(input: Tensor, values: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The step function: 1 above zero, 0 below, and `values` at zero."""
def heaviside_(input: Tensor, values: Tensor) -> Tensor:
    """`heaviside`, in place."""
def histc(input: Tensor, bins: builtins.int = 100, min: builtins.float = 0, max: builtins.float = 0, *, out: Tensor | None = None) -> Tensor:
    """The counts in equal bins from `min` to `max`, or over all values if these two are equal."""
def histogram(input: Tensor, bins: builtins.int | Tensor = 100, *, range: Sequence[builtins.float] | None = None, weight: Tensor | None = None, density: builtins.bool = False, out: Any = None) -> Histogram:
    """The total weight in each bin, and the edges. `bins` is the edges, or a number of equal bins.

    These span `range`, or else all values. With `density`, the result integrates to 1.
    """
def histogramdd(input: Tensor, bins: Ints | Sequence[Tensor], range: Sequence[builtins.float] | None = None, weight: Tensor | None = None, density: builtins.bool = False) -> Histogram:
    """`histogram` of points whose coordinates lie along the last axis.

    `bins` may be given for each coordinate, and `range` lists the two limits of each in turn.
    """
def hsplit(input: Tensor, indices_or_sections: Ints) -> tuple[Tensor, ...]:
    """Views along axis 1, or along a vector: so many equal parts, or those between positions."""
def hstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join tensors along axis 1, or vectors end to end."""
def hypot(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """sqrt(input² + other²), with no overflow in the squares."""
def hypot_(input: Tensor, other: Tensor) -> Tensor:
    """`hypot`, in place."""
def i0(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The modified Bessel function of the first kind and order 0."""
def i0_(input: Tensor) -> Tensor:
    """`i0`, in place."""
def igamma(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The regularised lower incomplete gamma function, of shape `input`, up to `other`."""
def igamma_(input: Tensor, other: Tensor) -> Tensor:
    """`igamma`, in place."""
def igammac(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """1 - igamma(input, other), accurate where that is small."""
def igammac_(input: Tensor, other: Tensor) -> Tensor:
    """`igammac`, in place."""
def imag(input: Tensor) -> Tensor:
    """A view of the imaginary parts. It is also the attribute `imag`."""
def index_add(input: Tensor, dim: builtins.int, index: Tensor, source: Tensor, *, alpha: builtins.float = 1, out: Tensor | None = None) -> Tensor:
    """`index_add_` on a copy."""
def index_copy(input: Tensor, dim: builtins.int, index: Tensor, source: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`index_copy_` on a copy."""
def index_fill(input: Tensor, dim: builtins.int, index: Tensor, value: Operand) -> Tensor:
    """`index_fill_` on a copy."""
def index_put(input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: builtins.bool = False) -> Tensor:
    """`index_put_` on a copy."""
def index_put_(input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: builtins.bool = False) -> Tensor:
    """input[indices] = values; or with `accumulate`, += with repeats counted."""
def index_reduce(input: Tensor, dim: builtins.int, index: Tensor, source: Tensor, reduce: str, *, include_self: builtins.bool = True, out: Tensor | None = None) -> Tensor:
    """`index_reduce_` on a copy."""
def index_select(input: Tensor, dim: builtins.int, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The slices along `dim` that a vector of positions names."""
def inner(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The sums of products over the last axis of each. A 0-d operand just multiplies."""
def instance_norm(input: Tensor, weight: Tensor | None, bias: Tensor | None, running_mean: Tensor | None, running_var: Tensor | None, use_input_stats: builtins.bool, momentum: builtins.float, eps: builtins.float, cudnn_enabled: builtins.bool) -> Tensor:
    """`nn.functional.instance_norm` without defaults, and with the weight and the bias first."""
def inverse(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse. For `inv(A) @ B`, `solve` is faster and more accurate."""
def is_conj(input: Tensor) -> builtins.bool:
    """Whether the tensor is a conjugated view of another."""
def is_neg(input: Tensor) -> builtins.bool:
    """Whether the tensor is the imaginary part of a conjugated view."""
def is_nonzero(input: Tensor) -> builtins.bool:
    """Whether a tensor's one element is not zero."""
def is_same_size(input: Tensor, other: Tensor) -> builtins.bool:
    """Whether the two have one shape."""
def is_storage(obj: Any) -> builtins.bool:
    """Whether the object is a storage."""
def isclose(input: Tensor, other: Tensor, rtol: builtins.float = 1e-05, atol: builtins.float = 1e-08, equal_nan: builtins.bool = False) -> Tensor:
    """Where |input - other| <= atol + rtol * |other|."""
def isfinite(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Where the input is neither infinite nor NaN."""
def isin(elements: Operand, test_elements: Operand, *, assume_unique: builtins.bool = False, invert: builtins.bool = False, out: Tensor | None = None) -> Tensor:
    """Whether each of `elements` is among `test_elements`. One of the two may be a number."""
def isinf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Where the input is infinite."""
def isnan(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Where the input is NaN."""
def isneginf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Where the input is minus infinity."""
def isposinf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Where the input is plus infinity."""
def isreal(input: Tensor) -> Tensor:
    """Where the imaginary part is zero."""
def istft(input: Tensor, n_fft: builtins.int, hop_length: builtins.int | None = None, win_length: builtins.int | None = None, window: Tensor | None = None, center: builtins.bool = True, normalized: builtins.bool = False, onesided: builtins.bool | None = None, length: builtins.int | None = None, return_complex: builtins.bool = False) -> Tensor:
    """The signal whose `stft` is nearest to the input. Some window has to cover each point."""
def kaiser_window(window_length: builtins.int, periodic: builtins.bool = True, beta: builtins.float = 12.0, **options: Unpack[Options]) -> Tensor:
    """i0(beta·sqrt(1 - x²)) / i0(beta), for x from -1 to 1. A larger beta makes it narrower."""
def kron(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The Kronecker product: a block `other`, scaled, in the place of each element of `input`."""
def kthvalue(input: Tensor, k: builtins.int, dim: builtins.int = -1, keepdim: builtins.bool = False, *, out: Any = None) -> Found:
    """The k-th smallest value along `dim`, counting from 1, and where it came from."""
def layer_norm(input: Tensor, normalized_shape: Sequence[builtins.int], weight: Tensor | None = None, bias: Tensor | None = None, eps: builtins.float = 1e-05, cudnn_enable: builtins.bool = True) -> Tensor:
    """`nn.functional.layer_norm`."""
def lcm(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The least common multiple, or 0 where either is 0."""
def lcm_(input: Tensor, other: Tensor) -> Tensor:
    """`lcm`, in place."""
def ldexp(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """input * 2 ** other. Integer exponents are exact, even where the power would overflow."""
def ldexp_(input: Tensor, other: Tensor) -> Tensor:
    """`ldexp`, in place."""
def le(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """input <= other."""
def le_(input: Tensor, other: Operand) -> Tensor:
    """`le`, in place."""
def lerp(input: Tensor, end: Tensor, weight: Operand, *, out: Tensor | None = None) -> Tensor:
    """input + weight * (end - input)."""
def lerp_(input: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """`lerp`, in place."""
def less(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """input < other."""
def less_(input: Tensor, other: Operand) -> Tensor:
    """`lt`, in place."""
less_equal = le
less_equal_ = le_
def lgamma(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The logarithm of the absolute value of the gamma function."""
def lgamma_(input: Tensor) -> Tensor:
    """`lgamma`, in place."""
def linspace(start: Operand, end: Operand, steps: builtins.int, **options: Unpack[Options]) -> Tensor:
    """`steps` evenly spaced values from `start` to `end`, both included."""
def log(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The natural logarithm of each element."""
def log10(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The logarithm to base 10 of each element."""
def log10_(input: Tensor) -> Tensor:
    """`log10`, in place."""
def log1p(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """log(1 + x), accurate near zero."""
def log1p_(input: Tensor) -> Tensor:
    """`log1p`, in place."""
def log2(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The logarithm to base 2 of each element."""
def log2_(input: Tensor) -> Tensor:
    """`log2`, in place."""
def log_(input: Tensor) -> Tensor:
    """`log`, in place."""
def log_softmax(input: Tensor, dim: builtins.int | None = None, dtype: dtypes.dtype | None = None) -> Tensor:
    """log(softmax(x)), without the underflow of computing it that way."""
def logaddexp(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """log(exp(input) + exp(other)), with no overflow in the exponentials."""
def logaddexp2(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """log2(2 ** input + 2 ** other), with no overflow in the powers."""
def logcumsumexp(input: Tensor, dim: builtins.int, *, out: Tensor | None = None) -> Tensor:
    """log(cumsum(exp(x))) along `dim`, without overflow."""
def logdet(input: Tensor) -> Tensor:
    """The logarithm of the determinant: NaN if that is real and negative."""
def logical_and(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """Where both are nonzero."""
def logical_and_(input: Tensor, other: Operand) -> Tensor:
    """`logical_and`, in place."""
def logical_not(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Where the input is zero."""
def logical_not_(input: Tensor) -> Tensor:
    """`logical_not`, in place."""
def logical_or(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """Where either is nonzero."""
def logical_or_(input: Tensor, other: Operand) -> Tensor:
    """`logical_or`, in place."""
def logical_xor(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """Where exactly one is nonzero."""
def logical_xor_(input: Tensor, other: Operand) -> Tensor:
    """`logical_xor`, in place."""
def logit(input: Tensor, eps: builtins.float | None = None, *, out: Tensor | None = None) -> Tensor:
    """log(x / (1 - x)), after clamping x to [eps, 1 - eps] if eps is given."""
def logit_(input: Tensor, eps: builtins.float | None = None) -> Tensor:
    """`logit`, in place."""
def logspace(start: Operand, end: Operand, steps: builtins.int, base: builtins.float = 10.0, **options: Unpack[Options]) -> Tensor:
    """`base` to the power of each value of `linspace(start, end, steps)`."""
def logsumexp(input: Tensor, dim: Dims, keepdim: builtins.bool = False, *, out: Tensor | None = None) -> Tensor:
    """log(sum(exp(x))) over `dim`, without overflow."""
lt = less
lt_ = less_
def lu(A: Tensor, pivot: builtins.bool = True, get_infos: builtins.bool = False, out: Any = None) -> Any:
    """`linalg.lu_factor_ex`, whose `info` is left out unless `get_infos` asks for it."""
def lu_solve(input: Tensor, LU_data: Tensor, LU_pivots: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`linalg.lu_solve`, with the right-hand side first."""
def lu_unpack(LU_data: Tensor, LU_pivots: Tensor, unpack_data: builtins.bool = True, unpack_pivots: builtins.bool = True, *, out: Any = None) -> LuResult:
    """The P, L and U of what `linalg.lu_factor` gives. Those that are not asked for are empty."""
def masked_fill(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """`value` where the mask is true, else the input."""
def masked_fill_(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """`masked_fill`, in place."""
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """The input, with the elements of `source` taken in order to where the mask is true."""
def masked_scatter_(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """`masked_scatter`, in place."""
def masked_select(input: Tensor, mask: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A vector of the elements where the mask is true."""
def matmul(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """input @ other. A vector counts as a row on the left or a column on the right."""
def matrix_exp(input: Tensor) -> Tensor:
    """The sum of input ** k / k! in matrix powers. The host waits for a GPU to find the norm."""
def matrix_power(input: Tensor, n: builtins.int, *, out: Tensor | None = None) -> Tensor:
    """The product of `n` copies of a square matrix, or for a negative `n` of its inverse."""
def max(input: Tensor, dim: Any = None, keepdim: builtins.bool = False, *, out: Any = None) -> Any:
    """The largest element; with a dim, (values, indices) along it; with a tensor, `maximum`."""
def max_pool1d(input: Tensor, kernel_size: Ints, stride: Ints | None = None, padding: Ints = 0, dilation: Ints = 1, ceil_mode: builtins.bool = False, return_indices: builtins.bool = False) -> Any:
    """The maximum of each 1-D window, and on request its flat position in its channel."""
def max_pool2d(input: Tensor, kernel_size: Ints, stride: Ints | None = None, padding: Ints = 0, dilation: Ints = 1, ceil_mode: builtins.bool = False, return_indices: builtins.bool = False) -> Any:
    """The maximum of each 2-D window, and on request its flat position in its channel."""
def max_pool3d(input: Tensor, kernel_size: Ints, stride: Ints | None = None, padding: Ints = 0, dilation: Ints = 1, ceil_mode: builtins.bool = False, return_indices: builtins.bool = False) -> Any:
    """The maximum of each 3-D window, and on request its flat position in its channel."""
def maximum(input: Tensor, other: Tensor, *, axis: builtins.int | None = None, out: Tensor | None = None) -> Tensor:
    """The larger of each pair of elements, or NaN if either is. `axis` is as in `add`."""
def mean(input: Tensor, dim: Dims = None, keepdim: builtins.bool = False, *, dtype: dtypes.dtype | None = None, out: Tensor | None = None) -> Tensor:
    """The mean over `dim`, or of everything."""
def median(input: Tensor, dim: builtins.int | None = None, keepdim: builtins.bool = False, *, out: Any = None) -> Any:
    """The middle value, or the lower of two; with a dim, (values, indices) along it."""
def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """Views of N vectors on one N-dimensional grid, the k-th running along axis k.

    With `indexing="xy"` the first two change axes, as the x and y of an image do.
    """
def min(input: Tensor, dim: Any = None, keepdim: builtins.bool = False, *, out: Any = None) -> Any:
    """The smallest element; with a dim, (values, indices) along it; with a tensor, `minimum`."""
def minimum(input: Tensor, other: Tensor, *, axis: builtins.int | None = None, out: Tensor | None = None) -> Tensor:
    """The smaller of each pair of elements, or NaN if either is. `axis` is as in `add`."""
mm = dsmm
def mode(input: Tensor, dim: builtins.int = -1, keepdim: builtins.bool = False, *, out: Any = None) -> Found:
    """The most frequent value along `dim`, or the smallest of those, and its last position."""
def moveaxis(input: Tensor, source: Ints, destination: Ints) -> Tensor:
    """Move axes to new positions. The others keep their order."""
movedim = moveaxis
def msort(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The values in order along the first axis."""
def mul(input: Operand, other: Operand, *, axis: builtins.int | None = None, out: Tensor | None = None) -> Tensor:
    """input * other. `axis` is as in `add`."""
def mul_(input: Operand, other: Operand, *, axis: builtins.int | None = None, out: Tensor | None = None) -> Tensor:
    """`mul`, in place."""
def multinomial(input: Tensor, num_samples: builtins.int, replacement: builtins.bool = False, *, generator: _Generator | None = None, out: Tensor | None = None) -> Tensor:
    """Positions drawn from a vector, or from each row, in proportion to the weights there."""
multiply = mul
multiply_ = mul_
def mv(input: Tensor, vec: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The product of a matrix and a vector."""
def mvlgamma(input: Tensor, p: builtins.int, *, out: Tensor | None = None) -> Tensor:
    """The logarithm of the gamma function of dimension p, for elements above (p - 1) / 2."""
def mvlgamma_(input: Tensor, p: builtins.int) -> Tensor:
    """`mvlgamma`, in place."""
def nan_to_num(input: Tensor, nan: builtins.float | None = 0.0, posinf: builtins.float | None = None, neginf: builtins.float | None = None, *, out: Tensor | None = None) -> Tensor:
    """NaN and the infinities, replaced: by default with 0 and the dtype's finite extremes."""
def nan_to_num_(input: Tensor, nan: builtins.float | None = 0.0, posinf: builtins.float | None = None, neginf: builtins.float | None = None) -> Tensor:
    """`nan_to_num`, in place."""
def nanmean(input: Tensor, dim: Dims = None, keepdim: builtins.bool = False, *, dtype: dtypes.dtype | None = None, out: Tensor | None = None) -> Tensor:
    """`mean` of the elements that are not NaN."""
def nanmedian(input: Tensor, dim: builtins.int | None = None, keepdim: builtins.bool = False, *, out: Any = None) -> Any:
    """`median` of the elements that are not NaN."""
def nanquantile(input: Tensor, q: Operand, dim: builtins.int | None = None, keepdim: builtins.bool = False, *, interpolation: str = 'linear', out: Tensor | None = None) -> Tensor:
    """`quantile` of the elements that are not NaN."""
def nansum(input: Tensor, dim: Dims = None, keepdim: builtins.bool = False, *, dtype: dtypes.dtype | None = None, out: Tensor | None = None) -> Tensor:
    """`sum` of the elements that are not NaN."""
def narrow(input: Tensor, dim: builtins.int, start: builtins.int, length: builtins.int) -> Tensor:
    """The view of `length` positions along `dim`, from `start`."""
def narrow_copy(input: Tensor, dim: builtins.int, start: builtins.int, length: builtins.int, *, out: Tensor | None = None) -> Tensor:
    """A contiguous copy of what `narrow` gives."""
def ne(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """input != other."""
def ne_(input: Tensor, other: Operand) -> Tensor:
    """`ne`, in place."""
def neg(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The negative of each element."""
def neg_(input: Tensor) -> Tensor:
    """`neg`, in place."""
negative = neg
negative_ = neg_
def nextafter(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The neighbour of each element of `input`, in the direction of `other`."""
def nextafter_(input: Tensor, other: Tensor) -> Tensor:
    """`nextafter`, in place."""
def nonzero(input: Tensor, *, as_tuple: builtins.bool = False) -> Any:
    """The positions of the nonzero elements: one row each, or one tensor for each axis."""
def nonzero_static(input: Tensor, *, size: builtins.int, fill_value: builtins.int = -1, out: Tensor | None = None) -> Tensor:
    """`nonzero`, cut or padded to `size` rows, so that the host need not wait for their number."""
def norm(input: Tensor, p: builtins.float | str | None = 'fro', dim: Dims = None, keepdim: builtins.bool = False, out: Tensor | None = None, dtype: dtypes.dtype | None = None) -> Tensor:
    """The p-norm of the elements over `dim`, or of all of them. `"fro"` means p = 2.

    `"nuc"` is the sum of the singular values of the matrices that two dims span.
    """
def normal(mean: Operand = 0.0, std: Operand = 1.0, size: Sequence[builtins.int] | None = None, *, generator: _Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """Normal numbers, in the shape that mean and std broadcast to; for two numbers, in `size`.

    As in PyTorch, the gradient is zero. To learn them, use `mean + std * randn_like(std)`.
    """
not_equal = ne
not_equal_ = ne_
def ones(*sizes: Any, size: Sequence[builtins.int] | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor of that size, filled with 1."""
def ones_like(input: Tensor, *, memory_format: _layout.memory_format = ..., **options: Unpack[Options]) -> Tensor:
    """A tensor like the input, filled with 1."""
def orgqr(input: Tensor, tau: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The first columns of the product of the reflections I - tau[k] * v[k] @ v[k].mH.

    v[k] is column k of the input, with a one on the diagonal and zeros above it.
    """
def ormqr(input: Tensor, tau: Tensor, other: Tensor, left: builtins.bool = True, transpose: builtins.bool = False, *, out: Tensor | None = None) -> Tensor:
    """Q @ other, or other @ Q, for the complete Q of `geqrf`, or with `transpose` its adjoint."""
outer = ger
def pairwise_distance(x1: Tensor, x2: Tensor, p: builtins.float = 2.0, eps: builtins.float = 1e-06, keepdim: builtins.bool = False) -> Tensor:
    """The p-norm of x1 - x2 + eps along the last axis."""
def pca_lowrank(A: Tensor, q: builtins.int | None = None, center: builtins.bool = True, niter: builtins.int = 2) -> tuple[Tensor, Tensor, Tensor]:
    """`svd_lowrank` of samples in rows, less their mean. V's columns are the principal axes."""
def pdist(input: Tensor, p: builtins.float = 2.0) -> Tensor:
    """The p-norm distance of each row to each later one: the upper triangle of `cdist`, flat."""
def permute(input: Tensor, *order: Any, dims: Sequence[builtins.int] | None = None) -> Tensor:
    """The axes in a new order."""
def pinverse(input: Tensor, rcond: builtins.float = 1e-15) -> Tensor:
    """`linalg.pinv`, with a fixed default for `rcond`."""
def pixel_shuffle(input: Tensor, upscale_factor: builtins.int) -> Tensor:
    """Rearrange [..., C·r², H, W] into [..., C, H·r, W·r], for the factor r."""
def pixel_unshuffle(input: Tensor, downscale_factor: builtins.int) -> Tensor:
    """Rearrange [..., C, H·r, W·r] into [..., C·r², H, W]: the inverse of `pixel_shuffle`."""
def poisson(input: Tensor, generator: _Generator | None = None) -> Tensor:
    """Counts from Poisson distributions with the input's rates. The gradient is zero."""
def polar(abs: Tensor, angle: Tensor, *, out: Tensor | None = None) -> Tensor:
    """abs * exp(1j * angle)."""
def polygamma(n: builtins.int, input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The n-th derivative of `digamma`."""
def positive(input: Tensor) -> Tensor:
    """The input itself."""
def pow(input: Operand, exponent: Operand, *, out: Tensor | None = None) -> Tensor:
    """input ** exponent."""
def pow_(input: Operand, exponent: Operand) -> Tensor:
    """`pow`, in place."""
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """`leaky_relu` with a learnable slope: one for each channel (axis 1), or one for all."""
def prod(input: Tensor, dim: builtins.int | None = None, keepdim: builtins.bool = False, *, dtype: dtypes.dtype | None = None, out: Tensor | None = None) -> Tensor:
    """The product along `dim`, or of everything. Integers and booleans are multiplied in int64."""
def put(input: Tensor, index: Tensor, source: Tensor, accumulate: builtins.bool = False) -> Tensor:
    """`put_` on a copy."""
def qr(input: Tensor, some: builtins.bool = True, *, out: Any = None) -> QrResult:
    """`linalg.qr`, reduced or else complete."""
def quantile(input: Tensor, q: Operand, dim: builtins.int | None = None, keepdim: builtins.bool = False, *, interpolation: str = 'linear', out: Tensor | None = None) -> Tensor:
    """The value a fraction q of the way through the sorted elements; a vector q adds axis 0.

    Between two elements it is `"linear"`, `"lower"`, `"higher"`, `"nearest"` or `"midpoint"`.
    """
def rad2deg(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Radians, in degrees."""
def rad2deg_(input: Tensor) -> Tensor:
    """`rad2deg`, in place."""
def rand(*sizes: Any, size: Sequence[builtins.int] | None = None, generator: _Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor of that size, uniform in [0, 1)."""
def rand_like(input: Tensor, *, generator: _Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor like the input, uniform in [0, 1)."""
def randint(low: Any = None, high: Any = None, size: Sequence[builtins.int] | None = None, *, generator: _Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """Whole numbers in [low, high), as `randint(high, size)` or `randint(low, high, size)`."""
def randint_like(input: Tensor, low: builtins.int | None = None, high: builtins.int | None = None, *, generator: _Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor like the input, of whole numbers in [low, high). One bound alone is `high`."""
def randn(*sizes: Any, size: Sequence[builtins.int] | None = None, generator: _Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor of that size, from the standard normal distribution."""
def randn_like(input: Tensor, *, generator: _Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor like the input, from the standard normal distribution."""
def randperm(n: builtins.int, *, generator: _Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """The numbers from 0 to n - 1, in random order."""
def range(start: builtins.float, end: builtins.float, step: builtins.float = 1, **options: Unpack[Options]) -> Tensor:
    """Like `arange`, but it includes `end`, and gives floats by default. It is deprecated."""
def ravel(input: Tensor) -> Tensor:
    """The elements as a contiguous vector: a view if the input is contiguous, else a copy."""
def real(input: Tensor) -> Tensor:
    """A view of the real parts. It is also the attribute `real`."""
def reciprocal(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """One over each element."""
def reciprocal_(input: Tensor) -> Tensor:
    """`reciprocal`, in place."""
def relu(input: Tensor, inplace: builtins.bool = False) -> Tensor:
    """max(x, 0)."""
def relu_(input: Tensor, inplace: builtins.bool = False) -> Tensor:
    """`relu`, in place."""
def remainder(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """input % other, which has the sign of `other`."""
def remainder_(input: Operand, other: Operand) -> Tensor:
    """`remainder`, in place."""
def renorm(input: Tensor, p: builtins.float, dim: builtins.int, maxnorm: builtins.float, *, out: Tensor | None = None) -> Tensor:
    """Scale down each slice along `dim` whose p-norm is above `maxnorm`, to that norm."""
def renorm_(input: Tensor, p: builtins.float, dim: builtins.int, maxnorm: builtins.float) -> Tensor:
    """`renorm`, in place."""
def repeat_interleave(input: Tensor, repeats: Tensor | builtins.int | None = None, dim: builtins.int | None = None, *, output_size: builtins.int | None = None) -> Tensor:
    """Repeat each slice along `dim`, or each element: all so many times, or each by its own count.

    Given counts alone, it repeats their positions. `output_size`, the sum of a tensor of counts,
    spares the wait for a GPU.
    """
def reshape(input: Tensor, *sizes: Any, shape: Sequence[builtins.int] | None = None) -> Tensor:
    """The elements in a new shape, of which one size may be -1: a view if possible, else a copy."""
def resize_as_(input: Tensor, the_template: Tensor, *, memory_format: _layout.memory_format = ...) -> Tensor:
    """`resize_` to the shape of another tensor."""
def resolve_conj(input: Tensor) -> Tensor:
    """A copy of a conjugated view. Any other tensor is returned itself."""
def resolve_neg(input: Tensor) -> Tensor:
    """A copy if `is_neg`. Any other tensor is returned itself."""
def result_type(tensor1: Operand, tensor2: Operand) -> dtypes.dtype:
    """The dtype that an arithmetic op gives for these operands."""
def rms_norm(input: Tensor, normalized_shape: Sequence[builtins.int], weight: Tensor | None = None, eps: builtins.float | None = None) -> Tensor:
    """x / sqrt(mean(x ** 2) + eps) * weight, over the last axes, of that shape.

    `eps` defaults to the machine epsilon of float64 for that dtype, and else of float32.
    """
def roll(input: Tensor, shifts: Ints, dims: Ints | None = None) -> Tensor:
    """Shift the elements along `dims`, wrapping round. Without `dims`, as if flattened."""
def rot90(input: Tensor, k: builtins.int = 1, dims: Sequence[builtins.int] = (0, 1)) -> Tensor:
    """A copy turned by `k` quarter turns, from the first of `dims` towards the second."""
def round(input: Tensor, *, decimals: builtins.int = 0, out: Tensor | None = None) -> Tensor:
    """Each element, rounded to that many decimals; halves go to the even neighbour."""
def round_(input: Tensor, *, decimals: builtins.int = 0) -> Tensor:
    """`round`, in place."""
def row_stack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join tensors along axis 0. A vector counts as a row."""
def rrelu(input: Tensor, lower: builtins.float = 0.125, upper: builtins.float = 0.3333333333333333, training: builtins.bool = False, generator: _Generator | None = None) -> Tensor:
    """`leaky_relu` with slopes that are uniform in [lower, upper] in training, else their mean."""
def rrelu_(input: Tensor, lower: builtins.float = 0.125, upper: builtins.float = 0.3333333333333333, training: builtins.bool = False, generator: _Generator | None = None) -> Tensor:
    """`rrelu`, in place."""
def rsqrt(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """One over the square root of each element."""
def rsqrt_(input: Tensor) -> Tensor:
    """`rsqrt`, in place."""
def rsub(input: Tensor, other: Operand, *, alpha: builtins.float = 1) -> Tensor:
    """other - alpha * input."""
def scalar_tensor(s: Operand, **options: Unpack[Options]) -> Tensor:
    """A 0-d tensor with that value. Whatever its type, the dtype defaults to the default one."""
def scatter(input: Tensor, dim: builtins.int, index: Tensor, src: Operand | None = None, *, value: builtins.float | None = None, reduce: str | None = None, out: Tensor | None = None) -> Tensor:
    """`scatter_` on a copy."""
def scatter_add(input: Tensor, dim: builtins.int, index: Tensor, src: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`scatter_add_` on a copy."""
def scatter_reduce(input: Tensor, dim: builtins.int, index: Tensor, src: Tensor, reduce: str, *, include_self: builtins.bool = True, out: Tensor | None = None) -> Tensor:
    """`scatter_reduce_` on a copy."""
def searchsorted(sorted_sequence: Tensor, input: Operand, *, out_int32: builtins.bool = False, right: builtins.bool = False, side: str | None = None, sorter: Tensor | None = None, out: Tensor | None = None) -> Tensor:
    """Where each value would go along the last axis to keep it sorted: before its equals, or after.

    `sorter` holds the positions that sort the sequence, if it is not sorted already.
    """
def segment_reduce(data: Tensor, reduce: str, *, lengths: Tensor | None = None, offsets: Tensor | None = None, axis: builtins.int = 0, unsafe: builtins.bool = False, initial: builtins.float | None = None) -> Tensor:
    """The sum, mean, prod, max or min of each segment along `axis`, starting from `initial`.

    The segments have the given `lengths`, or lie between `offsets`. `unsafe` skips checking those.
    """
def select(input: Tensor, dim: builtins.int, index: builtins.int) -> Tensor:
    """The view at one position along `dim`, without that axis."""
def select_scatter(input: Tensor, src: Tensor, dim: builtins.int, index: builtins.int) -> Tensor:
    """A copy of the input, with `src` in the place of `select(input, dim, index)`."""
def selu(input: Tensor, inplace: builtins.bool = False) -> Tensor:
    """`elu`, with the alpha and the scale that preserve a mean of 0 and a variance of 1."""
def selu_(input: Tensor, inplace: builtins.bool = False) -> Tensor:
    """`selu`, in place."""
def sgn(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`sign`, which for a complex number is z / |z|, and 0 for 0."""
def sgn_(input: Tensor) -> Tensor:
    """`sgn`, in place."""
def sigmoid(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """1 / (1 + exp(-x))."""
def sigmoid_(input: Tensor) -> Tensor:
    """`sigmoid`, in place."""
def sign(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """-1, 0 or 1 for each element."""
def sign_(input: Tensor) -> Tensor:
    """`sign`, in place."""
def signbit(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Where the input is negative, counting -0.0."""
def sin(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The sine of each element."""
def sin_(input: Tensor) -> Tensor:
    """`sin`, in place."""
def sinc(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """sin(πx) / (πx), which is 1 at 0."""
def sinc_(input: Tensor) -> Tensor:
    """`sinc`, in place."""
def sinh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The hyperbolic sine of each element."""
def sinh_(input: Tensor) -> Tensor:
    """`sinh`, in place."""
def slice_scatter(input: Tensor, src: Tensor, dim: builtins.int = 0, start: builtins.int | None = None, end: builtins.int | None = None, step: builtins.int = 1, *, out: Tensor | None = None) -> Tensor:
    """A copy of the input, with `src` in the place of `start:end:step` along `dim`."""
def slogdet(A: Tensor, *, out: Any = None) -> SlogdetResult:
    """The determinant's sign, and the logarithm of its size, which does not overflow."""
def softmax(input: Tensor, dim: builtins.int | None = None, dtype: dtypes.dtype | None = None) -> Tensor:
    """exp(x), scaled so that it sums to one along `dim`."""
def sort(input: Tensor, dim: builtins.int = -1, descending: builtins.bool = False, *, stable: builtins.bool = False, out: Any = None) -> Found:
    """The values in order along `dim`, and where each came from."""
def sparse_coo_tensor(indices: Any = None, values: Any = None, size: Sequence[builtins.int] | None = None, *, dtype: dtypes.dtype | None = None, device: devices.DeviceLike | None = None, requires_grad: builtins.bool = False, check_invariants: builtins.bool | None = None, is_coalesced: builtins.bool | None = None) -> Tensor:
    """Zeros, with `values[k]` added at `indices[:, k]`. The indices are always checked.

    The size defaults to the least that holds them. A size alone gives a tensor with no entries.
    """
def split(tensor: Tensor, split_size_or_sections: builtins.int | Sequence[builtins.int], dim: builtins.int = 0) -> tuple[Tensor, ...]:
    """Views of consecutive parts: of one size (the last may be shorter), or of the listed sizes."""
def split_with_sizes(input: Tensor, split_sizes: Sequence[builtins.int], dim: builtins.int = 0) -> tuple[Tensor, ...]:
    """`split` into parts of the listed sizes."""
spmm = dsmm
def sqrt(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The square root of each element."""
def sqrt_(input: Tensor) -> Tensor:
    """`sqrt`, in place."""
def square(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Each element times itself."""
def square_(input: Tensor) -> Tensor:
    """`square`, in place."""
def squeeze(input: Tensor, dim: Ints | None = None, *more: builtins.int) -> Tensor:
    """Drop the axes of size 1: all of them, or those among `dim`."""
def stack(tensors: Sequence[Tensor], dim: builtins.int = 0, *, out: Tensor | None = None) -> Tensor:
    """Join tensors of one shape along a new axis."""
def std(input: Tensor, dim: Dims = None, unbiased: builtins.bool | None = None, keepdim: builtins.bool = False, *, correction: builtins.float | None = None, out: Tensor | None = None) -> Tensor:
    """The square root of `var`."""
def std_mean(input: Tensor, dim: Dims = None, unbiased: builtins.bool | None = None, keepdim: builtins.bool = False, *, correction: builtins.float | None = None) -> tuple[Tensor, Tensor]:
    """`std` and `mean` together."""
def stft(input: Tensor, n_fft: builtins.int, hop_length: builtins.int | None = None, win_length: builtins.int | None = None, window: Tensor | None = None, center: builtins.bool = True, pad_mode: str = 'reflect', normalized: builtins.bool = False, onesided: builtins.bool | None = None, return_complex: builtins.bool | None = None, align_to_window: builtins.bool | None = None) -> Tensor:
    """The `fft` of each windowed frame of a signal or a batch, as [..., frequencies, frames].

    Frame t starts at t * hop_length. With `center` its middle is there, and with `align_to_window`
    the start of its window. By default a real signal gives only the frequencies of `rfft`.
    """
def sub(input: Operand, other: Operand, *, alpha: builtins.float = 1, axis: builtins.int | None = None, out: Tensor | None = None) -> Tensor:
    """input - alpha * other. `axis` is as in `add`."""
def sub_(input: Operand, other: Operand, *, alpha: builtins.float = 1, axis: builtins.int | None = None, out: Tensor | None = None) -> Tensor:
    """`sub`, in place."""
subtract = sub
subtract_ = sub_
def sum(input: Tensor, dim: Dims = None, keepdim: builtins.bool = False, *, dtype: dtypes.dtype | None = None, out: Tensor | None = None) -> Tensor:
    """The sum over `dim`, or of everything. Integers and booleans are summed in int64."""
def svd(input: Tensor, some: builtins.bool = True, compute_uv: builtins.bool = True, *, out: Any = None) -> OlderSvdResult:
    """`linalg.svd`, by default reduced, and with V for Vh. Without `compute_uv`, both are zeros."""
def svd_lowrank(A: Tensor, q: builtins.int | None = 6, niter: builtins.int | None = 2, M: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """U, S and V, of rank `q`, with U @ diag(S) @ V.mH near A - M.

    Each of the `niter` rounds of products with the matrix makes the estimate better.
    """
def swapaxes(input: Tensor, axis0: builtins.int, axis1: builtins.int) -> Tensor:
    """`transpose`, by NumPy's names."""
def swapdims(input: Tensor, dim0: builtins.int, dim1: builtins.int) -> Tensor:
    """Swap two axes."""
def t(input: Tensor) -> Tensor:
    """The transpose of a matrix. A vector or a 0-d tensor stays as it is."""
def take(input: Tensor, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The elements at positions in the flattened input, in the shape of `index`."""
def take_along_dim(input: Tensor, indices: Tensor, dim: builtins.int | None = None, *, out: Tensor | None = None) -> Tensor:
    """`gather`, where the other axes broadcast. Without `dim`, both tensors are flattened."""
def tan(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The tangent of each element."""
def tan_(input: Tensor) -> Tensor:
    """`tan`, in place."""
def tanh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The hyperbolic tangent of each element."""
def tanh_(input: Tensor) -> Tensor:
    """`tanh`, in place."""
def tensor(data: Any, **options: Unpack[Options]) -> Tensor:
    """A new tensor with a copy of the data: numbers, nested lists, an array or a tensor."""
def tensor_split(input: Tensor, indices_or_sections: builtins.int | Sequence[builtins.int] | Tensor | None = None, dim: builtins.int = 0, *, indices: Sequence[builtins.int] | None = None, sections: builtins.int | None = None) -> tuple[Tensor, ...]:
    """Views of so many parts of nearly equal size, or of the parts between the listed positions."""
def tensordot(a: Tensor, b: Tensor, dims: Any = 2, out: Tensor | None = None) -> Tensor:
    """Contract the last `dims` axes of a with the first of b, or two given lists of axes."""
def threshold(input: Tensor, threshold: builtins.float, value: builtins.float, inplace: builtins.bool = False) -> Tensor:
    """x where it is above the threshold, else `value`."""
def threshold_(input: Tensor, threshold: builtins.float, value: builtins.float, inplace: builtins.bool = False) -> Tensor:
    """`threshold`, in place."""
def tile(input: Tensor, *repeats: Any, dims: Sequence[builtins.int] | None = None) -> Tensor:
    """`repeat`, where leading axes that have no count stay as they are."""
def topk(input: Tensor, k: builtins.int, dim: builtins.int = -1, largest: builtins.bool = True, sorted: builtins.bool = True, *, out: Any = None) -> Found:
    """The k largest (or smallest) values along `dim`, in order, and where each came from."""
def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
transpose = swapdims
def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: builtins.float | None = None, dim: builtins.int = -1) -> Tensor:
    """The integral along `dim` by the trapezoidal rule, for samples at `x`, or `dx` (1) apart."""
trapz = trapezoid
def triangular_solve(input: Tensor, A: Tensor, upper: builtins.bool = True, transpose: builtins.bool = False, unitriangular: builtins.bool = False, *, out: Any = None) -> TriangularSolveResult:
    """`linalg.solve_triangular(A, input)`, and a copy of A for each system."""
def tril(input: Tensor, diagonal: builtins.int = 0, *, out: Tensor | None = None) -> Tensor:
    """The matrices in the last two axes, with zeros above a diagonal."""
def tril_(input: Tensor, diagonal: builtins.int = 0) -> Tensor:
    """`tril`, in place."""
def tril_indices(row: builtins.int, col: builtins.int, offset: builtins.int = 0, **options: Unpack[Options]) -> Tensor:
    """The rows, and under them the columns, of the elements that `tril` keeps."""
def triu(input: Tensor, diagonal: builtins.int = 0, *, out: Tensor | None = None) -> Tensor:
    """The matrices in the last two axes, with zeros below a diagonal."""
def triu_(input: Tensor, diagonal: builtins.int = 0) -> Tensor:
    """`triu`, in place."""
def triu_indices(row: builtins.int, col: builtins.int, offset: builtins.int = 0, **options: Unpack[Options]) -> Tensor:
    """The rows, and under them the columns, of the elements that `triu` keeps."""
true_divide = div
true_divide_ = div_
trunc = fix
trunc_ = fix_
def unbind(input: Tensor, dim: builtins.int = 0) -> tuple[Tensor, ...]:
    """The views at each position along `dim`."""
def unflatten(input: Tensor, dim: builtins.int, sizes: Sequence[builtins.int]) -> Tensor:
    """Split one axis into several."""
def unique(input: Tensor, sorted: builtins.bool = True, return_inverse: builtins.bool = False, return_counts: builtins.bool = False, dim: builtins.int | None = None) -> Any:
    """The distinct elements, or slices along `dim`, always in order. No two NaNs are equal.

    On request it also gives where each element went in the result, and how many went to each.
    """
def unique_consecutive(input: Tensor, return_inverse: builtins.bool = False, return_counts: builtins.bool = False, dim: builtins.int | None = None) -> Any:
    """Like `unique`, but it merges only neighbours, and does not sort."""
def unravel_index(indices: Tensor, shape: Ints) -> tuple[Tensor, ...]:
    """The coordinates in a tensor of that shape of positions in its flattened form."""
unsafe_chunk = chunk
def unsafe_split(input: Tensor, split_size: builtins.int, dim: builtins.int = 0) -> tuple[Tensor, ...]:
    """The same as `split`: the checks on writes to views stay on."""
def unsqueeze(input: Tensor, dim: builtins.int) -> Tensor:
    """Insert an axis of size 1."""
def vander(x: Tensor, N: builtins.int | None = None, increasing: builtins.bool = False) -> Tensor:
    """A column for each power of a vector, from N - 1 down to 0. By default it is square."""
def var(input: Tensor, dim: Dims = None, unbiased: builtins.bool | None = None, keepdim: builtins.bool = False, *, correction: builtins.float | None = None, out: Tensor | None = None) -> Tensor:
    """The variance over `dim`, dividing by the count less `correction` (1 by default)."""
def var_mean(input: Tensor, dim: Dims = None, unbiased: builtins.bool | None = None, keepdim: builtins.bool = False, *, correction: builtins.float | None = None) -> tuple[Tensor, Tensor]:
    """`var` and `mean` together."""
def vdot(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`dot`, with the conjugate of the first vector."""
def view_as_complex(input: Tensor) -> Tensor:
    """The inverse of `view_as_real`. The two parts of each number must be neighbours in memory."""
def view_as_real(input: Tensor) -> Tensor:
    """A view with a last axis of size 2, for the real and the imaginary part."""
def vsplit(input: Tensor, indices_or_sections: Ints) -> tuple[Tensor, ...]:
    """Like `hsplit`, along axis 0."""
vstack = row_stack
def where(condition: Tensor, input: Operand | None = None, other: Operand | None = None, *, out: Any = None) -> Any:
    """`input` where the condition holds, else `other`. Alone, the condition's true positions."""
def xlogy(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """input * log(other), or 0 where input is 0 and other is not NaN."""
def xlogy_(input: Operand, other: Operand) -> Tensor:
    """`xlogy`, in place."""
def zero_(input: Tensor) -> Tensor:
    """Set every element to zero."""
def zeros(*sizes: Any, size: Sequence[builtins.int] | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor of that size, filled with 0."""
def zeros_like(input: Tensor, *, memory_format: _layout.memory_format = ..., **options: Unpack[Options]) -> Tensor:
    """A tensor like the input, filled with 0."""
functional: Any
accelerator: Any
mps: Any
version: Any
xpu: Any
overrides: Any
e: builtins.float
inf: builtins.float
nan: builtins.float
pi: builtins.float
double: dtype
float: dtype
half: dtype
long: dtype
int: dtype
short: dtype
cdouble: dtype
cfloat: dtype
legacy_contiguous_format: memory_format
get_device = Tensor.get_device
is_complex = Tensor.is_complex
is_floating_point = Tensor.is_floating_point
is_inference = Tensor.is_inference
is_signed = Tensor.is_signed
numel = Tensor.numel
